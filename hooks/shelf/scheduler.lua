--- Why a thread leaves its CPU, from `prev_state` of sched:sched_switch. Kernel code calls these.
local scheduler = {}

local STATES, ENDED = 0xff, 0x30 -- a preemption sets only the bit above the states

---@param state integer
---@return boolean
function scheduler.could_run(state) return bit.band(state, STATES) == 0 end

---@param state integer
---@return boolean
function scheduler.has_ended(state) return bit.band(state, ENDED) ~= 0 end

return scheduler
