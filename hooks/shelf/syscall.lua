--- System calls, for the tools that follow a few of them.
local hp = require "hookperf"

local MOST_NUMBER = 1023

local syscall = {}

local exists = {}
for number = 0, MOST_NUMBER do
  exists[hp.syscall_name(number) or ""] = true
end

--- The entries of those calls that this architecture has: arm64 lacks `open`, for example.
---@param names string with spaces between
---@return string events with commas between
function syscall.entries(names)
  local events = {}
  for name in names:gmatch "%S+" do
    events[#events + 1] = exists[name] and "syscalls:sys_enter_" .. name or nil
  end
  return table.concat(events, ",")
end

--- What a call returned, or the name of its error.
---@param result integer
---@return integer|string
function syscall.outcome(result) return result < 0 and hp.errno_name(result) or result end

return syscall
