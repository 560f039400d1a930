-- Folded stacks, for flamegraph.pl, speedscope and diffs
--
--   hookperf record -s folded -- COMMAND > stacks.txt
--   hookperf replay -s folded -i perf.data
--
-- Each line is `thread;main;callee WEIGHT`. The weight is the sum of the samples' periods, which
-- for cpu-clock is nanoseconds.
local hp = require "hookperf"
local output = require "shelf.output"
local profile = require "shelf.profile"

local path = hp.option("output", "-", "the file to write; - is stdout")
local event = hp.option("event", nil, "which event, of several (default: the first with a sample)")
local marks_kernel = hp.option("mark_kernel", false, "end the name of a kernel frame with _[k]")

local file = assert(output.file(path))
local profiles = profile.collect()

hp.on("record_end", function()
  local names, chosen = {}, not event and profiles[1]
  for i, one in ipairs(profiles) do
    names[i], chosen = one.name, one.name == event and one or chosen
  end
  if chosen then
    profile.fold(chosen.entries, marks_kernel and "_[k]" or "", file)
    file:commit()
  end
  if #names > (chosen and 1 or 0) and not (chosen and event) then
    local text = "folded %s; choose with --set event=NAME among: %s"
    output.say(text, chosen and chosen.name or "nothing", table.concat(names, ", "))
  end
end)
