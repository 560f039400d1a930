--- A program between Lua and BPF: operations on 64-bit words, which live in cells and not yet in
--- registers. Its methods append operations, and work out at once what is constant.
local bit = require "bit"
local ffi = require "ffi"

local int64, uint64 = ffi.typeof "int64_t", ffi.typeof "uint64_t"

--- Words that lie side by side. frame.lua gives each cell its place.
---@class hookperf.Cell
---@field count integer
---@field on_stack boolean? for use while the program has no frame
---@field at integer?

---@alias hookperf.Word { cell: hookperf.Cell, index: integer }|integer|ffi.cdata*
---@alias hookperf.Test "=="|"~="|"<"|"<="|">"|">="|"below"|"not below"|"any"|"none"

--- A line of Lua, and the calls that were inlined to get there.
---@class hookperf.Place
---@field info debuginfo
---@field line integer
---@field caller hookperf.Place?

--- `inputs` are words, and for a helper also "context", { map }, { address }, { global } and
--- { word, at_most }.
---@class hookperf.Operation
---@field op string
---@field inputs any[]
---@field place hookperf.Place?
---@field result any? the word that it sets
---@field fills hookperf.Cell?
---@field is_pure boolean? it can go if nothing reads what it sets
---@field target hookperf.Operation? a label
---@field [string] any

---@class hookperf.Code
---@field operations hookperf.Operation[]
---@field place hookperf.Place where the compiler is
---@field known table<any, any> what every path to here has worked out already
---@field faults table<integer, hookperf.Operation> labels, by the number of the fault
---@field event hookperf.KernelEvent
---@field unit hookperf.Unit
---@field batch hookperf.Batch
---@field time hookperf.Word
---@field on_stack boolean? new cells are on the BPF stack
local Code = {}
Code.__index = Code

-- Stops a loop from being unrolled for minutes, only to be refused as too large.
local MOST_OPERATIONS = 200000

---@param members table
---@return hookperf.Code
function Code.new(members)
  members.operations, members.known, members.faults = {}, {}, {}
  return setmetatable(members, Code)
end

---@param word any
---@return boolean
function Code.is_constant(word) return type(word) ~= "table" end
local is_constant = Code.is_constant

--- Ends the compilation.
---@param format string
---@param ... any
---@return any never it raises, so it can follow an `or`
function Code:refuse(format, ...)
  error({ is_refusal = true, message = format:format(...), place = self.place }, 0)
end

Code.MOST_INSTRUCTIONS, Code.MOST_BRANCHES = 32000, 8000

function Code:refuse_as_too_large()
  self:refuse(
    "this function is too large for the kernel, where the limit is %d instructions with %d "
      .. "branches, and loops are unrolled; shorten its loops and strings, or split the hook",
    Code.MOST_INSTRUCTIONS,
    Code.MOST_BRANCHES
  )
end

---@param operation table
---@return any result
function Code:add(operation)
  if #self.operations == MOST_OPERATIONS then
    self:refuse_as_too_large()
  end
  operation.place, operation.inputs = self.place, operation.inputs or {}
  self.operations[#self.operations + 1] = operation
  return operation.result
end

---@param count integer
---@return hookperf.Cell cell
---@return hookperf.Word[] words
function Code:cell(count)
  local cell, words = { count = count, on_stack = self.on_stack }, {}
  for i = 1, count do
    words[i] = { cell = cell, index = i - 1 }
  end
  return cell, words
end

---@param initial hookperf.Word?
---@return hookperf.Word word a new one
function Code:word(initial)
  local word = { cell = { count = 1, on_stack = self.on_stack }, index = 0 }
  return initial and self:move(word, initial) or word
end

---@param word hookperf.Word
---@param source hookperf.Word|{ address: hookperf.Cell }|"context"
---@return hookperf.Word word
function Code:move(word, source)
  return self:add { op = "move", result = word, inputs = { source }, is_pure = true }
end

--- Lays words side by side, for a helper to read or overwrite.
---@param sources hookperf.Word[]
---@param count integer? more than there are, for zeros after them
---@return hookperf.Cell cell
---@return hookperf.Word[] words
function Code:gather(sources, count)
  local cell, words = self:cell(count or #sources)
  for i, word in ipairs(words) do
    self:move(word, sources[i] or 0)
  end
  return cell, words
end

---@type table<string, fun(a: any, b: any): any>
local FOLDS = {
  ["+"] = function(a, b) return a + b end,
  ["-"] = function(a, b) return a - b end,
  ["*"] = function(a, b) return a * b end,
  ["/"] = function(a, b) return b == 0 and 0 or uint64(a) / uint64(b) end,
  ["&"] = bit.band,
  ["|"] = bit.bor,
  ["^"] = bit.bxor,
  ["<<"] = bit.lshift,
  [">>"] = bit.rshift,
  ["signed >>"] = bit.arshift,
  swap = bit.bswap,
}

local IDENTITIES = {
  ["+"] = 0,
  ["-"] = 0,
  ["*"] = 1,
  ["/"] = 1,
  ["&"] = -1,
  ["|"] = 0,
  ["^"] = 0,
  ["<<"] = 0,
  [">>"] = 0,
  ["signed >>"] = 0,
}
local COMMUTES = { ["+"] = true, ["*"] = true, ["&"] = true, ["|"] = true, ["^"] = true }

--- "/" has no sign, and a shift is by 0 to 63.
---@param a hookperf.Word
---@param how string
---@param b hookperf.Word
---@return hookperf.Word
function Code:compute(a, how, b)
  if is_constant(a) and is_constant(b) then
    return int64(FOLDS[how](int64(a), int64(b)))
  elseif is_constant(a) and COMMUTES[how] then
    a, b = b, a
  end
  if IDENTITIES[how] and b == IDENTITIES[how] then
    return a
  elseif b == 0 and (how == "*" or how == "&" or how == "/") then
    return 0
  end
  local operation = { op = "compute", how = how, inputs = { a, b }, is_pure = true }
  operation.result = self:word()
  return self:add(operation)
end

--- The `bits` bits from `shift` up, as a whole word.
---@param word hookperf.Word
---@param bits integer
---@param is_signed boolean?
---@param shift integer?
---@return hookperf.Word
function Code:narrow(word, bits, is_signed, shift)
  local raised = self:compute(word, "<<", 64 - bits - (shift or 0))
  return self:compute(raised, is_signed and "signed >>" or ">>", 64 - bits)
end

Code.OPPOSITES = {}
for test, opposite in pairs {
  ["=="] = "~=",
  ["<"] = ">=",
  ["<="] = ">",
  below = "not below",
  any = "none",
} do
  Code.OPPOSITES[test], Code.OPPOSITES[opposite] = opposite, test
end

---@type table<string, fun(a: any, b: any): boolean>
local TESTS = {
  ["=="] = function(a, b) return a == b end,
  ["<"] = function(a, b) return a < b end,
  ["<="] = function(a, b) return a <= b end,
  below = function(a, b) return uint64(a) < uint64(b) end,
  any = function(a, b) return bit.band(a, b) ~= 0 end,
}

---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
---@return boolean? holds nil if only the running program can tell
function Code.decide(a, test, b)
  if not (is_constant(a) and is_constant(b)) then
    return nil
  elseif TESTS[test] then
    return TESTS[test](int64(a), int64(b))
  end
  return not TESTS[Code.OPPOSITES[test]](int64(a), int64(b))
end

---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
---@param yes hookperf.Word
---@param no hookperf.Word
---@return hookperf.Word
function Code:choose(a, test, b, yes, no)
  local holds = Code.decide(a, test, b)
  if holds ~= nil or yes == no then
    return holds and yes or no
  end
  local operation = { op = "choose", test = test, inputs = { a, b, yes, no }, is_pure = true }
  operation.result = self:word()
  return self:add(operation)
end

--- A label to jump forward to. `add` puts it in its place.
---@return hookperf.Operation
function Code.label() return { op = "label", inputs = {} } end

---@param target hookperf.Operation
function Code:jump(target) self:add { op = "jump", target = target } end

---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
---@param target hookperf.Operation
function Code:jump_if(a, test, b, target)
  local holds = Code.decide(a, test, b)
  if holds then
    self:jump(target)
  elseif holds == nil then
    self:add { op = "branch", test = test, inputs = { a, b }, target = target }
  end
end

--- Ends this run of the hook with a fault, if the test holds.
---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
---@param message string
function Code:fault_if(a, test, b, message)
  if Code.decide(a, test, b) ~= false then
    local number = self.unit:number_fault(message, self.place)
    self.faults[number] = self.faults[number] or Code.label()
    self:jump_if(a, test, b, self.faults[number])
  end
end

--- Memory that a program may touch by itself: its "context", the "entry" that it looked up last,
--- its "frame", one of the run's `global` words, or a `cell` at the loop's counter.
---@class hookperf.Memory
---@field base "context"|"entry"|"frame"|nil
---@field global { index: integer }?
---@field cell hookperf.Cell?
---@field offset integer? in bytes
---@field size integer? 8 by default
---@field index hookperf.Word? so many words further,
---@field at_most integer? but no more than this

---@param memory hookperf.Memory
---@param result hookperf.Word?
---@return hookperf.Word
function Code:load(memory, result)
  local operation = { op = "load", memory = memory, inputs = { memory.index }, is_pure = true }
  operation.result = result or self:word()
  return self:add(operation)
end

--- Reads from the running task, or from its saved registers. Only newer kernels allow that.
---@param part "task"|"registers"
---@param offset integer
---@param size integer
---@return hookperf.Word
function Code:load_own(part, offset, size)
  local operation = { op = "load own", part = part, offset = offset, size = size, is_pure = true }
  operation.result = self:word()
  return self:add(operation)
end

---@param memory hookperf.Memory
---@param word hookperf.Word
function Code:store(memory, word)
  self:add { op = "store", memory = memory, inputs = { word, memory.index } }
end

---@param memory hookperf.Memory
---@param word hookperf.Word
function Code:add_atomically(memory, word)
  self:add { op = "add", memory = memory, inputs = { word, memory.index } }
end

--- Makes the memory the greater of itself and the word, both without a sign.
---@param memory hookperf.Memory
---@param word hookperf.Word
function Code:raise(memory, word)
  local is_atomic = self.batch.machine.exchanges
  self:add { op = "raise", memory = memory, inputs = { word }, is_atomic = is_atomic }
end

--- Counts one loss.
---@param counter hookperf.Global
function Code:lose(counter) self:add_atomically({ global = counter }, 1) end

--- Calls a helper for its effect.
---@param helper string
---@param ... any
---@return hookperf.Word
function Code:call(helper, ...)
  return self:add { op = "call", helper = helper, inputs = { ... }, result = self:word() }
end

--- Calls a helper that only returns something, or also fills a cell.
---@param helper string
---@param fills hookperf.Cell?
---@param ... any
---@return hookperf.Word
function Code:ask(helper, fills, ...)
  local operation = { op = "call", helper = helper, inputs = { ... }, is_pure = true }
  operation.result, operation.fills = self:word(), fills
  return self:add(operation)
end

--- Goes on in the program at that index of the array, if there is one.
---@param programs hookperf.MapReference
---@param index integer
function Code:tail_call(programs, index)
  self:add { op = "call", helper = "tail_call", inputs = { "context", { map = programs }, index } }
end

--- Makes the map's value for that key the "entry", or the "frame".
---@param map any
---@param key hookperf.Cell
---@param if_absent hookperf.Operation
---@param base "frame"?
function Code:look_up(map, key, if_absent, base)
  local inputs = { { map = map }, { address = key } }
  self:add { op = "look up", inputs = inputs, target = if_absent, base = base or "entry" }
end

--- The one real loop, for long strings and stacks. `body` may only jump out of it.
---@param first integer
---@param last integer
---@param step integer
---@param body fun(counter: hookperf.Word)
function Code:loop(first, last, step, body)
  local start = { op = "loop", first = first, turns = math.floor((last - first) / step) + 1 }
  self:add(start)
  body(self:add { op = "counter", result = self:word(), is_pure = true })
  self:add { op = "repeat", start = start, last = last, step = step }
end

return Code
