--- The compiler of kernel hooks. Its passes are bytecode, graph, infer, prune, frame and emit;
--- this file puts a hook's function into whole programs. It needs no kernel.
local Code = require "hookperf.kernel.compiler.code"
local claims = require "hookperf.kernel.compiler.claims"
local emit = require "hookperf.kernel.compiler.emit"
local gate = require "hookperf.kernel.compiler.gate"
local inline = require "hookperf.kernel.compiler.infer"
local lay_out = require "hookperf.kernel.compiler.frame"
local prune = require "hookperf.kernel.compiler.prune"
local sample = require "hookperf.kernel.compiler.sample"
local spans = require "hookperf.kernel.compiler.spans"
local value = require "hookperf.kernel.compiler.value"

---@class hookperf.Program
---@field instructions hookperf.BpfInstruction[]

local compiler = {}

local LARGEST_FRAME, MOST_MAPS = 32760, 60

---@param code hookperf.Code
---@param frames hookperf.Frames?
---@return hookperf.Program
local function finish(code, frames)
  if code.batch.has_changed then
    return { instructions = {} } -- it will be compiled again
  end
  local operations = prune.run(code.operations)
  local frame_size = lay_out(operations)
  local instructions, branches = emit.run(operations)
  local maps, map_count = {}, 0
  for _, instruction in ipairs(instructions) do
    if instruction.map and not maps[instruction.map] then
      maps[instruction.map], map_count = true, map_count + 1
    end
  end
  code.place = code.unit.place
  if #instructions > Code.MOST_INSTRUCTIONS or branches > Code.MOST_BRANCHES then
    code:refuse_as_too_large()
  elseif frame_size > LARGEST_FRAME then
    code:refuse(
      "this function holds %d bytes at once, and the limit is %d; give hp.str and "
        .. "hp.bytes a smaller max",
      frame_size,
      LARGEST_FRAME
    )
  elseif map_count > MOST_MAPS then
    code:refuse(
      "this function uses too many maps: the limit is %d, and an aggregation or a map "
        .. "without a size counts as two; split the hook",
      MOST_MAPS - 6
    )
  end
  if frames then
    frames.size = frame_size
  end
  return { instructions = instructions }
end

--- A program that runs `body` in a frame, while the run goes on and the hook is enabled.
---@param code hookperf.Code
---@param body fun(done: hookperf.Operation): hookperf.Value? gives the hook's result
---@param before (fun(done: hookperf.Operation))? runs even while the hook does not
---@return hookperf.Program
local function framed(code, body, before)
  local unit, machine = code.unit, code.batch.machine
  local frames = machine.frames(code.event.is_preemptible)
  local done, faulted, out = code.label(), code.label(), code.label()
  code.on_stack = true
  local verdict = code:word(code.event.verdict)
  claims.take(code, frames, out)
  code.on_stack = false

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

  local number = code:word()
  for i = 1, table.maxn(code.faults) do
    if code.faults[i] then
      code:add(code.faults[i])
      code:move(number, i)
      code:jump(faulted)
    end
  end
  code:add(faulted)
  code:store({ global = unit.state }, number)
  code:add(done)
  code.on_stack = true
  claims.give_back(code, frames)
  code:add(out)
  if unit.is_filter then
    gate.tell_relay(code, verdict)
  end
  gate.leave(code, verdict)
  return finish(code, frames)
end

---@param code hookperf.Code
---@param done hookperf.Operation
---@return hookperf.Value? result
local function call_hook(code, done)
  local unit = code.unit
  code:look_up(unit.runs, code:gather { 0 }, done)
  code:add_atomically({ base = "entry" }, 1)
  local ok, results = pcall(inline, code, unit.fn, { sample.VALUE, value.constant(unit.ctx) })
  code.place = nil
  if not ok and results ~= value.DEAD_END then
    error(results, 0)
  end
  return ok and results[1] or nil
end

--- The program for one event. It calls the hook's function, or does its part in a span.
---@param batch hookperf.Batch
---@param unit hookperf.Unit
---@param event hookperf.KernelEvent
---@param span hookperf.Span?
---@return hookperf.Program
function compiler.hook(batch, unit, event, span)
  local code, roles = Code.new { batch = batch, unit = unit, event = event }, event.roles or {}
  if not span then
    return framed(code, function(done) return call_hook(code, done) end)
  elseif roles.begins then
    return framed(code, function(done)
      spans.save(code, span, roles.jumps)
      return roles.ends and spans.take(code, span, done) and call_hook(code, done) or nil
    end)
  end
  -- What an entry has saved has to go even during a pause.
  return framed(
    code,
    function(done) return roles.ends and call_hook(code, done) or nil end,
    function(done)
      if roles.arrives or roles.jumps then
        spans.follow_jumps(code, span, roles, done)
      end
      if roles.ends then
        spans.take(code, span, done)
      end
    end
  )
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
