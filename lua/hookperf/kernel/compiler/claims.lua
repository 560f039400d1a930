--- How a run of a program gets a frame to itself, though it may be interrupted or preempted.

---@class hookperf.Frames: hookperf.MapReference
---@field size integer? of the frame that the program needs
---@field crowd hookperf.MapReference? has a frame for each task that finds none on its CPU

local claims = {}

local COUNT = { base = "frame" }

---@param code hookperf.Code
---@return table input
local function own_key(code) return { address = (code:gather { code:ask "get_current_task" }) } end

--- Any number of tasks can be preempted in a program. Such a frame's count stays zero.
---@param code hookperf.Code
---@param crowd hookperf.MapReference
---@param claimed hookperf.Operation
local function join_crowd(code, crowd, claimed)
  local machine, key, failed = code.batch.machine, own_key(code), code.label()
  code:add_atomically({ global = machine.crowd_size }, 1)
  code:call("map_update_elem", { map = crowd }, key, { global = machine.zeros }, 0)
  code:look_up(crowd, key.address, failed, "frame")
  code:jump(claimed)
  code:add(failed)
  code:add_atomically({ global = machine.crowd_size }, -1)
  -- This leads nowhere. But from Linux 6.13, a program without a tail call has one stack for each
  -- CPU, which the tasks that preempt each other at a uprobe would all write to.
  code:tail_call(code.event.slot, 1)
end

--- Takes one of this CPU's frames. Linux 5.10 has no atomic exchange, so whoever adds to a frame's
--- count and then finds it 1 has the frame.
---@param code hookperf.Code
---@param frames hookperf.Frames
---@param otherwise hookperf.Operation
function claims.take(code, frames, otherwise)
  local machine, claimed = code.batch.machine, code.label()
  local cpu = code:narrow(code:ask "get_smp_processor_id", 32)
  local first = code:compute(cpu, "*", machine.FRAMES_PER_CPU)
  for depth = 0, machine.FRAMES_PER_CPU - 1 do
    code:look_up(frames, code:gather { code:compute(first, "+", depth) }, otherwise, "frame")
    code:add_atomically(COUNT, 1)
    code:jump_if(code:load(COUNT), "==", 1, claimed)
    code:add_atomically(COUNT, -1)
  end
  if frames.crowd then
    join_crowd(code, frames.crowd, claimed)
  end
  code:lose(machine.losses.crowded_runs)
  code:jump(otherwise)
  code:add(claimed)
end

---@param code hookperf.Code
---@param frames hookperf.Frames
function claims.give_back(code, frames)
  local is_of_cpu, done = code.label(), code.label()
  if frames.crowd then
    code:jump_if(code:load(COUNT), "~=", 0, is_of_cpu)
    code:call("map_delete_elem", { map = frames.crowd }, own_key(code))
    code:add_atomically({ global = code.batch.machine.crowd_size }, -1)
    code:jump(done)
  end
  code:add(is_of_cpu)
  code:add_atomically(COUNT, -1)
  code:add(done)
end

return claims
