-- Shows each new thread, by the function that it starts in.
--
--   hookperf ./threadsnoop.lua -- COMMAND
local hp = require "hookperf"
local report = require "hookperf.report"

local tell = hp.user(function(pid, comm, start)
  local name = hp.symbolize(start, pid).symbol or ("0x%x"):format(start)
  print(("%s (%d) starts %s"):format(report.escape(comm), pid, report.escape(name)))
end)

hp.kernel("uprobe:libc:pthread_create", function(s) tell(s.pid, s.comm, s.fields.arg3) end)
