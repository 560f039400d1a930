--- Code that many programs need. It is compiled once, and linked into each as a function. A routine
--- has the start of its caller's frame to itself, and turns of its own.
local Batch = require "hookperf.kernel.compiler.batch"
local Code = require "hookperf.kernel.compiler.code"
local assemble = require "hookperf.kernel.compiler.assembly"

---@class hookperf.Routine
---@field name string
---@field write fun(code: hookperf.Code, argument: hookperf.Word): hookperf.Word
---@field traits string[]? the flags of the event that it depends on
---@field room integer? how much of the frame it may take, if it is to be renewed

local routines = {}

---@class hookperf.CompiledRoutine
---@field program hookperf.Program
---@field routine hookperf.Routine
---@field event table
---@field machine hookperf.Machine

---@type table<string, hookperf.CompiledRoutine>
local compiled = {}

--- It has no line to blame, so all its faults are one.
local UNIT = { number_fault = function() return 1 end }

---@param machine hookperf.Machine
---@param routine hookperf.Routine
---@param event table
---@return hookperf.Program
local function compile(machine, routine, event)
  local batch = Batch.new(machine)
  local code, ok, result
  repeat
    batch.has_changed, code = false, Code.new { batch = batch, unit = UNIT, event = event }
    local argument = code:word()
    table.insert(code.operations, 1, { op = "take frame", inputs = {}, result = argument })
    code:move(code.turns, Code.MOST_TURNS)
    code.time = code:ask "ktime_get_ns"
    ok, result = pcall(routine.write, code, argument)
  until not batch.has_changed
  code:add { op = "exit", inputs = { ok and result or error(result, 0) } }
  code:add(code.faults[1] or code.label())
  code:add { op = "exit", inputs = { 0 } }

  -- The linker puts the caller's frames in place of these.
  local program = assemble(code, machine.frames(event.is_preemptible), true)
  if program.frame_size > (routine.room or math.huge) then
    code:refuse_for_size("this function holds more than %d bytes at once", routine.room)
  end
  program.frame_size = routine.room or program.frame_size
  return program
end

routines.compile = compile

--- Its result is zero after a fault.
---@param code hookperf.Code
---@param routine hookperf.Routine
---@param argument hookperf.Word?
---@return hookperf.Word
function routines.call(code, routine, argument)
  local event, name, machine = {}, routine.name, code.batch.machine
  for _, trait in ipairs { "is_preemptible", unpack(routine.traits or {}) } do
    event[trait] = code.event[trait]
    name = name .. (event[trait] and " " .. trait or "")
  end
  compiled[name] = compiled[name]
    or {
      program = compile(machine, routine, event),
      routine = routine,
      event = event,
      machine = machine,
    }
  local inputs = { code.context, argument or 0 }
  return code:add {
    op = "routine",
    routine = compiled[name].program,
    inputs = inputs,
    result = code:word(),
  }
end

--- Compiles a routine anew, for the programs that are linked from now on.
---@param name string
---@return table<hookperf.Program, true> programs
function routines.renew(name)
  local renewed = {}
  for _, entry in pairs(compiled) do
    if entry.routine.name == name then
      renewed[entry.program] = compile(entry.machine, entry.routine, entry.event)
    end
  end
  for program, new in pairs(renewed) do
    program.instructions, program.functions, program.frames =
      new.instructions, new.functions, new.frames
  end
  return renewed
end

return routines
