--- Writes a kernel function anew, as Lua in which every operator is a call of operations.lua. So it
--- runs in LuaJIT under the kernel's rules, and all other Lua keeps its own.
local Unit = require "hookperf.kernel.common.unit"
local complaints = require "hookperf.kernel.common.complaints"
local graph_of = require "hookperf.kernel.compiler.graph"
local numbers = require "hookperf.kernel.emulator.numbers"
local operations = require "hookperf.kernel.emulator.operations"
local registry = require "hookperf.kernel.common.registry"

--- One function, while it is being written.
---@class hookperf.Translation
---@field unit hookperf.Unit
---@field fn function
---@field info debuginfo
---@field constants any[]
---@field count integer of those
---@field rest string? the call whose results the next instruction takes

-- Lua has room for 200 locals.
local MOST_LOCALS = 150

---@param index integer
---@return string
local function slot(index)
  return index < MOST_LOCALS and "r" .. index or ("more[%d]"):format(index)
end

---@param first integer
---@param count integer
---@return string
local function slots(first, count)
  local names = {}
  for i = 1, count do
    names[i] = slot(first + i - 1)
  end
  return table.concat(names, ", ")
end

---@param self hookperf.Translation
---@param value any
---@return string
local function constant(self, value)
  if type(value) == "nil" or type(value) == "boolean" then
    return tostring(value)
  end
  self.count = self.count + 1
  self.constants[self.count] = value
  return ("K[%d]"):format(self.count)
end

--- The text of an instruction's place, and of each of its inputs.
---@param self hookperf.Translation
---@param at hookperf.Instruction
---@return string ...
local function inputs_of(self, at)
  local place = { info = self.info, line = at.line, is_lenient = self.unit.lenient[at] }
  local texts = { constant(self, place) }
  for i, input in ipairs(at.inputs) do
    texts[i + 1] = input.slot and slot(input.slot) or constant(self, input.constant)
  end
  if at.has_rest then
    texts[#texts + 1] = self.rest
  end
  return unpack(texts)
end

---@param place string
---@param callee string
---@param ... string
---@return string
local function call_text(place, callee, ...)
  return ("callable(%s, %s)(%s)"):format(place, callee, table.concat({ place, ... }, ", "))
end

--- Each gives a statement. TO stands for the instruction's slot.
---@type table<string, fun(this: hookperf.Translation, at: hookperf.Instruction, ...): string>
local STEPS = {}

function STEPS.copy(_, _, _, source) return "TO = " .. source end

function STEPS.clear(_, at) return slots(at.to, at.count) .. " = nil" end

STEPS["not"] = function(_, _, _, x) return ("TO = not o.truth(%s)"):format(x) end

function STEPS.length(_, _, place, x) return ("TO = o.length(unit, %s, %s)"):format(place, x) end

function STEPS.arithmetic(this, at, ...)
  return ("TO = %s(%s, %s, %s)"):format(constant(this, numbers.operators[at.how]), ...)
end

function STEPS.captured(this, at, place)
  -- The compiler has not looked at a variable that no path reaches.
  local capture = this.unit.captures[Unit.key_of(this.fn, at.inputs[1].constant)]
    or { is_fixed = true }
  if registry.accessors[capture.value] then
    return "TO = " .. call_text(place, constant(this, capture.value), "unit.view")
  end
  return capture.is_fixed and "TO = " .. constant(this, capture.value)
    or ("TO = current(%s)"):format(constant(this, capture))
end

function STEPS.table(_, _, _, template) return ("TO = o.table(%s)"):format(template) end

function STEPS.get(_, _, ...) return ("TO = o.get(unit, %s, %s, %s)"):format(...) end

function STEPS.set(_, _, ...) return ("o.set(%s, %s, %s, %s)"):format(...) end

function STEPS.append(_, _, _, ...) return ("o.append(%s, %s, %s)"):format(...) end

function STEPS.call(this, at, ...)
  this.rest = call_text(...)
  return at.count and (at.count > 0 and slots(at.to, at.count) .. " = " or "") .. this.rest or ""
end

--- Each gives the statements that end a block. TAKEN and NEXT stand for the jumps.
---@type table<string, fun(at: hookperf.Instruction, ...: string): string>
local EXITS = {}

function EXITS.jump() return "TAKEN" end

EXITS["return"] = function(_, _, ...)
  return ("do return %s end"):format(table.concat({ ... }, ", "))
end

EXITS["tail call"] = function(_, ...) return ("do return %s end"):format(call_text(...)) end

function EXITS.test(at, place, x, y)
  local test = at.how == "truth" and ("o.truth(%s)"):format(x)
    or at.how == "==" and ("o.equal(%s, %s, %s)"):format(place, x, y)
    or ("(compare(%s, %s, %s) %s 0)"):format(place, x, y, at.how)
  local copy = at.to and ("TO = %s;"):format(x) or ""
  return ("if %s%s then %s TAKEN end NEXT"):format(at.holds and "" or "not ", test, copy)
end

local GOES_ON = "(%s >= 0 and %s <= %s or %s < 0 and %s >= %s)"

EXITS["for"] = function(at, _, value, limit, step)
  local test = GOES_ON:format(step, value, limit, step, value, limit)
  return ("if %s then %s = %s; NEXT end TAKEN"):format(test, slot(at.to + 3), value)
end

function EXITS.next(at, _, value, limit, step)
  local test = GOES_ON:format(step, value, limit, step, value, limit)
  return ("TO = TO + %s; if %s then %s = TO; TAKEN end NEXT"):format(step, test, slot(at.to + 3))
end

---@param text string
---@param at hookperf.Instruction
---@param block hookperf.Block
---@return string
local function fill_in(text, at, block)
  return (
    text:gsub("%u%u+", {
      TO = at.to and slot(at.to),
      TAKEN = block.taken and "goto block" .. block.taken.index,
      NEXT = block.next and block.next.index and "goto block" .. block.next.index,
    })
  )
end

local HEAD = [[
local unit, o, K, callable, current, compare = ...
return function(_%s)
local %s
local more = %s]]

---@param unit hookperf.Unit
---@param fn function
---@param callable function
---@return function
local function translate(unit, fn, callable)
  local graph = graph_of(fn)
  local self = { unit = unit, fn = fn, info = graph.info, constants = {}, count = 0 }
  local parameters, size = graph.info.nparams, require("jit.util").funcinfo(fn).stackslots
  local locals = slots(parameters, math.max(math.min(size, MOST_LOCALS) - parameters, 1))
  local lines = {
    HEAD:format(
      parameters > 0 and ", " .. slots(0, parameters) or "",
      locals,
      size > MOST_LOCALS and "{}" or "nil"
    ),
  }
  for _, block in ipairs(graph.blocks) do
    lines[#lines + 1] = ("::block%d::"):format(block.index)
    for _, at in ipairs(block.instructions) do
      local text = fill_in(STEPS[at.op](self, at, inputs_of(self, at)), at, block)
      if text ~= "" then
        lines[#lines + 1] = text .. ";"
      end
    end
    lines[#lines + 1] =
      fill_in(EXITS[block.exit.op](block.exit, inputs_of(self, block.exit)), block.exit, block)
  end
  local chunk = assert(loadstring(table.concat(lines, "\n") .. " end", "=[hookperf.kernel]"))
  return chunk(unit, operations, self.constants, callable, Unit.current, numbers.compare)
end

--- The unit's function, which takes a place before its arguments.
---@param unit hookperf.Unit
---@param outside table<string, function> `print` and `hp.is_target`, and `send` for a user hook
---@return function
return function(unit, outside)
  local known = setmetatable({}, { __index = operations.methods })
  local function callable(at, callee)
    if type(callee) ~= "function" then
      numbers.fault(at, complaints.CALL, callee)
    elseif not known[callee] then
      local name, user = registry.builtins[callee], registry.users[callee]
      known[callee] = name and (outside[name] or operations.builtins[name])
        or user and function(...) outside.send(user, ...) end
        or translate(unit, callee, callable)
    end
    return known[callee]
  end
  return callable(unit.place, unit.fn)
end
