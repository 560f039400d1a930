--- Blocked time by stack, from recorded context switches. It needs no BPF, and keeps the times.
local stacks = require "hookperf.profile.stacks"
local tally = require "hookperf.profile.tally"
local wall = require "hookperf.profile.wall"

local sleeps = {}

local BLOCKED = { name = "blocked", is_time = true, rank = 0 }

---@param shortest number the nanoseconds that a sleep must last to count
---@return fun(): profile.Entry[] list_entries for `record_end`
function sleeps.collect(shortest)
  local whole = tally.new(nil, nil, true)
  wall.watch(stacks.numbered, function(thread, nanoseconds)
    if thread.wait == "waiting" and nanoseconds >= shortest then
      whole.add(BLOCKED, thread, thread.stack, nanoseconds, 1, nil, thread.since, true)
    end
  end)
  return function()
    return whole.profiles[1] and whole.profiles[1].entries or {}
  end
end

return sleeps
