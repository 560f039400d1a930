-- hookperf record -s processes.lua --no-output -- make
-- Each program that a command runs, and for how long.
local hp = require "hookperf"
local report = require "hookperf.report"

local started = {}

hp.event "dummy" -- no samples: only the comings and goings of tasks

hp.on("exec", function(task)
  started[task.pid] = task.time
end)

hp.on("exit", function(task)
  if task.tid == task.pid and started[task.pid] then
    print(report.duration(task.time - started[task.pid]), report.escape(task.comm))
    started[task.pid] = nil
  end
end)
