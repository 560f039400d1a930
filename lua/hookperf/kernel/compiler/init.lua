--- The compiler of kernel hooks. Its passes are bytecode, graph and infer, and then a back end's;
--- this file puts a hook's function into whole programs. It needs no kernel.
local Code = require "hookperf.kernel.compiler.code"
local arrows = require "hookperf.kernel.compiler.arrows"
local assemble = require "hookperf.kernel.compiler.assembly"
local bpf = require "hookperf.kernel.backend.bpf"
local claims = require "hookperf.kernel.compiler.claims"
local gate = require "hookperf.kernel.compiler.gate"
local link = require "hookperf.kernel.backend.link"
local parts = require "hookperf.kernel.compiler.parts"
local rides = require "hookperf.kernel.compiler.rides"
local ring = require "hookperf.kernel.compiler.ring"
local spans = require "hookperf.kernel.compiler.spans"
local value = require "hookperf.kernel.compiler.value"

local C = require("hookperf.runtime.native").C

local compiler = {}

local MOST_MAPS = 60

---@param code hookperf.Code
---@param program hookperf.Program
local function check_limits(code, program)
  local maps, map_count = {}, 0
  for _, instruction in ipairs(link(program).instructions) do
    if instruction.map and not maps[instruction.map] then
      maps[instruction.map], map_count = true, map_count + 1
    end
  end
  if #program.instructions > Code.MOST_INSTRUCTIONS or program.branches > Code.MOST_BRANCHES then
    code:refuse_as_too_large()
  elseif program.frame_size > bpf.LARGEST_FRAME then
    code:refuse_for_size(
      "this function holds %d bytes at once, and the limit is %d; make fewer lists, or give hp.str "
        .. "and hp.bytes a smaller max",
      program.frame_size,
      bpf.LARGEST_FRAME
    )
  elseif map_count > MOST_MAPS then
    code:refuse(
      "this function uses too many maps: the limit is %d, and an aggregation or a map "
        .. "without a size counts as two; split the hook",
      MOST_MAPS - 6
    )
  elseif program.functions[1] and code.event.successor and not code.batch.machine.mixes_calls then
    code:refuse "on this machine a hook on such an event can have loops only from Linux 6.0 on"
  end
end

---@param code hookperf.Code
---@param frames hookperf.Frames?
---@return hookperf.Program
local function finish(code, frames)
  if code.batch.has_changed then
    return { instructions = {}, functions = {}, branches = 0, frame_size = 0 } -- for now
  end
  local program = assemble(code, frames)
  code.place = code.unit.place
  check_limits(code, program)
  return program
end

--- A program that runs `body` in a frame, while the run goes on and the hook is enabled.
---@param code hookperf.Code
---@param body fun(done: hookperf.Operation): hookperf.Value? gives the hook's result
---@param before (fun(done: hookperf.Operation))? runs even while the hook does not
---@return hookperf.Program
local function framed(code, body, before)
  local unit, machine = code.unit, code.batch.machine
  local frames = machine.frames(code.event.is_preemptible)
  local done, out = code.label(), code.label()
  code.done, code.on_stack = done, true
  local verdict = code:word(code.event.verdict)
  claims.take(code, frames, out)
  code.on_stack = false
  code:move(code.turns, Code.MOST_TURNS)

  if before then
    before(done)
  end
  code:jump_if(code:load { global = machine.running }, "==", 0, done)
  code:jump_if(code:load { global = unit.state }, "~=", 0, done)
  code.time = code:ask "ktime_get_ns"
  local result = body(done)
  if unit.is_filter and result then
    local a, test, b = value.is(result, value.tags.FALSE)
    code:move(verdict, code:choose(a, test, b, 0, 1))
  end
  code:jump(done)

  code:store({ global = unit.state }, code:gather_faults())
  code:add(done)
  code.on_stack = true
  claims.give_back(code, frames)
  code:add(out)
  if unit.is_filter then
    gate.tell_relay(code, verdict)
  end
  gate.leave(code, verdict)
  ring.put_off_time(code)
  return finish(code, frames)
end

---@param code hookperf.Code
---@param done hookperf.Operation
---@return hookperf.Value? result
local function call_hook(code, done)
  local unit = code.unit
  code:look_up(unit.runs, code:gather { 0 }, done)
  code:add_atomically({ base = "entry" }, 1)
  local result = parts.call(code, "fn")[1]
  code.place = nil
  return result
end

--- The program for one event. It calls the hook's function, or does its part in a span.
---@param batch hookperf.Batch
---@param unit hookperf.Unit
---@param event hookperf.KernelEvent
---@param span hookperf.CallSpan?
---@return hookperf.Program
function compiler.hook(batch, unit, event, span)
  local code, roles = Code.new { batch = batch, unit = unit, event = event }, event.roles or {}
  local is_the_event = not span or roles.ends
  local function take_entry(done)
    if span and not roles.begins and (roles.arrives or roles.jumps) then
      spans.follow_jumps(code, span, roles, done)
    end
    if span and roles.ends then
      spans.take(code, span, done)
    end
    if is_the_event and event.ends then
      code.time = code.time or code:ask "ktime_get_ns"
      arrows.take(code, event.ends, done)
    end
  end
  local function act(done)
    if is_the_event and event.begins then
      return arrows.begin(code, event.begins, done)
    end
    return is_the_event and call_hook(code, done) or nil
  end
  if span and roles.begins then
    return framed(code, function(done)
      spans.save(code, span, roles.jumps, done)
      take_entry(done)
      return act(done)
    end)
  end
  -- What an entry has saved has to go even during a pause.
  return framed(code, act, take_entry)
end

--- See rides.lua.
---@param machine hookperf.Machine
---@param kind integer an `enum hp_rider_kind`
---@return hookperf.Program
function compiler.rider(machine, kind)
  -- It has no line to blame for a fault, which only ends it.
  local unit = { state = { name = "state" }, number_fault = function() return 1 end }
  local event = { verdict = 1, is_preemptible = kind == C.HP_RIDER_ON_PROBE }
  local code = Code.new { batch = { machine = machine }, unit = unit, event = event }
  return framed(code, function() rides.send(code, kind) end)
end

--- See gate.lua.
---@param batch hookperf.Batch
---@param unit hookperf.Unit
---@param event hookperf.KernelEvent
---@return hookperf.Program
function compiler.gate(batch, unit, event)
  local code = Code.new { batch = batch, unit = unit, event = event, on_stack = true }
  gate.write(code)
  return finish(code)
end

return compiler
