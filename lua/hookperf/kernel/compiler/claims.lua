--- How a run of a program gets a frame to itself, though it may be interrupted or preempted.
local Code = require "hookperf.kernel.compiler.code"
local allocate = require "hookperf.kernel.backend.allocate"
local steps = require "hookperf.kernel.backend.steps"

---@class hookperf.Frames: hookperf.MapReference
---@field size integer? of the frame that the program needs
---@field crowd hookperf.MapReference? has a frame for each task that finds none on its CPU

local claims = {}

--- A task, a soft interrupt, an interrupt and an NMI can each be in a hook.
claims.FRAMES_PER_CPU = 4

local COUNT, KEY, IN_CROWD = { base = "frame" }, { base = "frame", offset = allocate.KEY }, -1

--- Notes where the frame is, if a loop's steps may have to find it again.
---@param code hookperf.Code
---@param key hookperf.Word
local function note_key(code, key)
  if not code.batch.machine.has_loops then
    code:store(KEY, key)
  end
end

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
  note_key(code, IN_CROWD)
  code:jump(claimed)
  code:add(failed)
  code:add_atomically({ global = machine.crowd_size }, -1)
  -- This leads nowhere. But from Linux 6.13, a program without a tail call has one stack for each
  -- CPU, which the tasks that preempt each other at a uprobe would all write to.
  code:tail_call(machine.no_programs, 0)
end

--- Takes one of this CPU's frames. Linux 5.10 has no atomic exchange, so whoever adds to a frame's
--- count and then finds it 1 has the frame.
---@param code hookperf.Code
---@param frames hookperf.Frames
---@param otherwise hookperf.Operation
function claims.take(code, frames, otherwise)
  local machine, claimed = code.batch.machine, code.label()
  local cpu = code:narrow(code:ask "get_smp_processor_id", 32)
  local first = code:compute(cpu, "*", claims.FRAMES_PER_CPU)
  for depth = 0, claims.FRAMES_PER_CPU - 1 do
    local key, words = code:gather { code:compute(first, "+", depth) }
    code:look_up(frames, key, otherwise, "frame")
    note_key(code, words[1])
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

--- What a step starts with: see backend/steps.lua.
---@param program hookperf.Code
---@param frames hookperf.Frames
---@return hookperf.Operation[] operations that leave the frame in its place, and fall off their end
function claims.find_again(program, frames)
  local code = Code.new { batch = program.batch, on_stack = true }
  local key, missing, found = code.context, code.label(), code.label()
  if frames.crowd then
    local is_of_cpu = code.label()
    code:jump_if(key, "~=", IN_CROWD, is_of_cpu)
    code:look_up(frames.crowd, own_key(code).address, missing, "frame")
    code:jump(found)
    code:add(is_of_cpu)
  end
  code:look_up(frames, code:gather { key }, missing, "frame")
  code:jump(found)
  code:add(missing)
  code:add { op = "exit", inputs = { steps.GOES_ON + 1 } }
  code:add(found)
  return code.operations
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
