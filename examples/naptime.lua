-- Shows each sleep that a program asks for, and how long it really took.
--
--   hookperf ./naptime.lua -- COMMAND
local hp = require "hookperf"
local report = require "hookperf.report"

local TIMER_ABSTIME = 1

local tell = hp.user(function(comm, asked, slept)
  local wish = asked and "for " .. report.duration(asked) or "for a deadline"
  print(("%s asked %s and slept %s"):format(report.escape(comm), wish, report.duration(slept)))
end)

hp.span("syscalls:sys_enter_nanosleep,syscalls:sys_enter_clock_nanosleep", function(s)
  local time = s.fields.rqtp
  if bit.band(s.fields.flags or 0, TIMER_ABSTIME) ~= 0 then
    tell(s.comm, nil, s.duration)
  elseif time.tv_sec then
    tell(s.comm, time.tv_sec * 1e9 + time.tv_nsec, s.duration)
  end
end)
