--- Code that many programs need. It is compiled once, and linked into each as a function. A routine
--- has the start of its caller's frame to itself, and turns of its own.
local Code = require "hookperf.kernel.compiler.code"
local assemble = require "hookperf.kernel.compiler.assembly"

local routines = {}

---@type table<string, hookperf.Program>
local compiled = {}

--- It has no line to blame, so all its faults are one.
local UNIT = { number_fault = function() return 1 end }

---@param caller hookperf.Code
---@param event table
---@param write fun(code: hookperf.Code): hookperf.Word
---@return hookperf.Program
local function compile(caller, event, write)
  local machine = caller.batch.machine
  local code = Code.new { batch = { machine = machine }, unit = UNIT, event = event }
  code:add { op = "take frame" }
  code:move(code.turns, Code.MOST_TURNS)
  code.time = code:ask "ktime_get_ns"
  code:add { op = "exit", inputs = { write(code) } }
  code:add(code.faults[1] or code.label())
  code:add { op = "exit", inputs = { 0 } }
  -- The linker puts the caller's frames in place of these.
  return assemble(code, machine.frames(event.is_preemptible), true)
end

--- Calls the routine that `write` makes. Its result is zero after a fault.
---@param code hookperf.Code
---@param name string
---@param traits string[] the flags of the event that it depends on
---@param write fun(code: hookperf.Code): hookperf.Word
---@return hookperf.Word
function routines.call(code, name, traits, write)
  local event = {}
  for _, trait in ipairs { "is_preemptible", unpack(traits) } do
    event[trait] = code.event[trait]
    name = name .. (event[trait] and " " .. trait or "")
  end
  compiled[name] = compiled[name] or compile(code, event, write)
  local result = code:word()
  return code:add {
    op = "routine",
    routine = compiled[name],
    inputs = { code.context },
    result = result,
  }
end

return routines
