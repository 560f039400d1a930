-- hookperf threads --save-memory perl.memory -- env -i perl orders.pl
local testing = require "hookperf.testing"

it("names the subs of a Perl that waits, and trusts none of its memory", function()
  local run = testing.load "folded" -- or a module of your own; the shipped ones come by themselves
  assert.same({
    { runtime = "perl", symbol = "Shop::is_paid", file = "orders.pl", line = 6 },
    { runtime = "perl", symbol = "Shop::__ANON__", file = "orders.pl", line = 9 },
    { runtime = "perl", symbol = "(main)", file = "orders.pl", line = 9 },
  }, run:stacks("perl.memory")[1].stack)
  run:scribble "perl.memory"
  assert.same({}, run:faults())
end)
