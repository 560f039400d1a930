-- hookperf record -s slow_call.lua --set call=fsync --set ms=100 -p PID
-- A flight recorder: when one system call takes too long, keep the five seconds that led up to it.
local hp = require "hookperf"
local report = require "hookperf.report"

local call = hp.option("call", "fsync", "the system call to watch")
local limit = hp.option("ms", 100, "how many milliseconds are too many") * 1e6
local entered, last_snapshot = {}, -math.huge

hp.keep_last(5)
hp.event("cpu-clock", { freq = 999, call_graph = "fp" })
hp.event("syscalls:sys_enter_" .. call, { name = "enter" })
hp.event("syscalls:sys_exit_" .. call, { name = "exit" })

hp.on("sample", function(s)
  entered[s.tid] = s.time
end, { event = "enter" })

hp.on("sample", function(s)
  local took = s.time - (entered[s.tid] or s.time)
  entered[s.tid] = nil
  -- Slow calls come in bursts, and one snapshot covers five seconds of them.
  if took > limit and s.time - last_snapshot > 5e9 then
    last_snapshot = s.time
    print(("%s took %s in %s: %s"):format(call, report.duration(took), s.comm, hp.snapshot()))
  end
end, { event = "exit" })
