-- hookperf test writes_spec.lua
local testing = require "hookperf.testing"

it("ignores small writes", function()
  local run = testing.load("writes.lua", { set = { min = 4096 } })
  run:start()
  assert.equal(4096, run.maps.config:get(0).min_bytes)
  assert.is_false(run:sample { event = "syscalls:sys_enter_write", comm = "cc", fields = { count = 10 } })
  run:advance(1.5)  -- seconds on a virtual clock; fires timers
  run:finish()
  assert.matches("0 kept, 1 dropped", run:output())
  assert.same({}, run:faults())
end)
