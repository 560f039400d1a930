-- Folded stacks, for flamegraph.pl, speedscope and the tool diff
--
--   hookperf folded -- COMMAND > stacks.txt
--   hookperf folded -i perf.data
--   hookperf record -s folded -- COMMAND    # keeps perf.data too
--
-- Each line is `thread;main;callee WEIGHT`. The weight is the sum of the samples' periods, which
-- for cpu-clock is nanoseconds. With --wall, a wait ends in [waiting] or [preempted].
local hp = require "hookperf"
local profile = require "hookperf.profile"

local path = hp.option("output", "-", "the file to write; - is stdout")
local event = hp.option("event", nil, "which event, of several (default: the first with a sample)")
local marks_kernel = hp.option("mark_kernel", false, "end the name of a kernel frame with _[k]")

local file = assert(hp.output(path, { required = true }))
local profiles = profile.collect { has_no_lines = true }

profile.on_report(function()
  local chosen = profile.choose(profiles, event)
  if chosen then
    profile.fold(chosen.entries, marks_kernel and "_[k]" or "", file)
    file:commit()
  end
end, file)
