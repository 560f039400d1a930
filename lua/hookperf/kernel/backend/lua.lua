--- The back end for replays and specs: plain Lua. Every word is in one array of 64-bit integers,
--- whose loads and stores the JIT forwards, so a run allocates nothing.
local allocate = require "hookperf.kernel.backend.allocate"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local operations = require "hookperf.kernel.backend.operations"

--- What stands in for the kernel's helpers.
---@alias hookperf.Helpers table<string, fun(...: any): integer>

---@class hookperf.LuaWriter
---@field texts string[] of the part that is being written
---@field constants any[]
---@field helpers hookperf.Helpers
---@field labels table<hookperf.Operation, { number: integer, part: integer }>
---@field part integer
---@field entries table<integer, table<integer, true>> by part, the labels that others jump to

-- A jump in Lua's bytecode reaches only so far, so a long program has several functions.
local OPERATIONS_IN_PART = 1000

local WORD, SHORTEST_BLOCK = "^words%[(%d+)%]$", 32

-- The entry is an offset in the frame, and lies where the kernel's frames have their count.
local ENTRY = "words[0]"

-- It is loaded from memory, since Debian 12's JIT misencodes this constant on arm64.
local LEAST = int.SIGN

---@param input any
---@return string
local function text_of(input)
  if input == "entry" then
    return ("(bytes + %s)"):format(ENTRY)
  elseif type(input) ~= "table" and ffi.cast("int64_t", input) == LEAST then
    return "least[0]"
  elseif type(input) ~= "table" then
    return ("(%s)"):format(tostring(ffi.cast("int64_t", input)))
  elseif input.word and input.at_most then
    local word = text_of(input.word)
    return ("(cast(unsigned, %s) <= %d and %s or %dLL)"):format(
      word,
      input.at_most,
      word,
      input.at_most
    )
  elseif input.word then
    return text_of(input.word)
  end
  local index = (input.cell or input.address).at / 8 + (input.index or 0)
  return (input.cell and "words[%d]" or "(words + %d)"):format(index)
end

---@param self hookperf.LuaWriter
---@param constant any
---@return string
local function refer(self, constant)
  self.constants[#self.constants + 1] = constant
  return ("constants[%d]"):format(#self.constants)
end

---@param memory hookperf.Memory
---@return string
local function memory_text(memory)
  local start = memory.base and ENTRY or memory.cell.at
  return ("cast(pointers[%d], bytes + %s + %d)[0]"):format(
    memory.size or 8,
    start,
    memory.offset or 0
  )
end

---@param self hookperf.LuaWriter
---@param target hookperf.Operation
---@return string
local function jump_text(self, target)
  local label = self.labels[target]
  if label.part == self.part then
    return "goto label" .. label.number
  end
  self.entries[label.part][label.number] = true
  return ("do return parts[%d](%d) end"):format(label.part, label.number)
end

--- Each gives a statement, from the texts of the operation's inputs and result.
---@type table<string, fun(self: hookperf.LuaWriter, operation: any, to: string, ...): string>
local WRITERS = {}

function WRITERS.move(_, operation, to, source)
  local input = operation.inputs[1]
  local is_address = type(input) == "table" and input.address
  return (is_address and "%s = cast(unsigned, %s)" or "%s = %s"):format(to, source)
end

function WRITERS.block(_, block)
  if block.from then
    return ("copy(words + %d, words + %d, %d)"):format(block.to, block.from, 8 * block.count)
  end
  return ("fill(words + %d, %d)"):format(block.to, 8 * block.count)
end

function WRITERS.compute(_, operation, to, a, b)
  return ("%s = %s"):format(to, operations.operators[operation.how].lua:format(a, b))
end

function WRITERS.choose(_, operation, to, a, b, yes, no)
  local test = operations.tests[operation.test].lua:format(a, b)
  return ("if %s then %s = %s else %s = %s end"):format(test, to, yes, to, no)
end

function WRITERS.load(_, operation, to)
  return ("%s = %s"):format(to, memory_text(operation.memory))
end

function WRITERS.store(_, operation, _, word)
  return ("%s = %s"):format(memory_text(operation.memory), word)
end

function WRITERS.point(_, operation, _, offset)
  return ("%s = %d + %s"):format(ENTRY, operation.reads.at, offset)
end

function WRITERS.forget() return "" end

function WRITERS.call(self, operation, to, ...)
  local helper = refer(self, self.helpers[operation.helper])
  return ("%s = %s(%s)"):format(to, helper, table.concat({ ... }, ", "))
end

function WRITERS.host(self, operation, _, ...)
  return ("%s(%s)"):format(refer(self, operation.perform), table.concat({ ... }, ", "))
end

function WRITERS.label(self, operation)
  return ("::label%d::"):format(self.labels[operation].number)
end

function WRITERS.jump(self, operation) return jump_text(self, operation.target) end

WRITERS.again = WRITERS.jump

function WRITERS.branch(self, operation, _, a, b)
  local test = operations.tests[operation.test].lua:format(a, b)
  return ("if %s then %s end"):format(test, jump_text(self, operation.target))
end

function WRITERS.exit(_, _, _, result) return ("do return (tonumber(%s)) end"):format(result) end

--- The places in `words` of a move from one word to another, or of zero to a word.
---@param operation hookperf.Operation?
---@return integer? to
---@return integer? from
local function places_of(operation)
  if not operation or operation.op ~= "move" then
    return nil
  end
  local source = text_of(operation.inputs[1])
  local to, from = text_of(operation.result):match(WORD), source:match(WORD)
  return to and (from or source == text_of(0)) and tonumber(to) or nil, from and tonumber(from)
end

--- The moves from there on that clear or copy adjacent words, none of which they also read.
---@param list hookperf.Operation[]
---@param first integer
---@return { op: string, inputs: table, to: integer?, from: integer?, count: integer }
local function block_at(list, first)
  local to, from = places_of(list[first])
  local count = 1
  while to and (not from or count < math.abs(to - from)) do
    local next_to, next_from = places_of(list[first + count])
    if next_to ~= to + count or next_from ~= (from and from + count) then
      break
    end
    count = count + 1
  end
  return { op = "block", inputs = {}, to = to, from = from, count = count }
end

--- A long string is moved word by word, which is too much for one trace.
---@param list hookperf.Operation[]
---@return hookperf.Operation[]
local function with_blocks(list)
  local shorter, at = {}, 1
  while list[at] do
    local block = block_at(list, at)
    if block.count >= SHORTEST_BLOCK then
      shorter[#shorter + 1] = block
    else
      table.move(list, at, at + block.count - 1, #shorter + 1, shorter)
    end
    at = at + block.count
  end
  return shorter
end

local POINTERS = {}
for _, size in ipairs { 1, 2, 4 } do
  POINTERS[size] = ffi.typeof(("uint%d_t *"):format(8 * size))
end
POINTERS[8] = ffi.typeof "int64_t *"

-- All is on one line, since the time budget puts a test into a trace at each change of line.
local HEAD = "local words, constants, pointers, least, parts, copy, fill = select(4, ...); "
  .. "local bytes, tonumber = cast(pointers[1], words), tonumber; "

---@param self hookperf.LuaWriter
---@param bodies string[]
---@return string
local function link(self, bodies)
  local texts = { HEAD }
  for part, body in ipairs(bodies) do
    texts[#texts + 1] = ("parts[%d] = function(entry) "):format(part)
    for number in pairs(self.entries[part]) do
      texts[#texts + 1] = ("if entry == %d then goto label%d end "):format(number, number)
    end
    texts[#texts + 1] = ("%s do return parts[%d]() end end "):format(body, part + 1)
  end
  return table.concat(texts) .. "return parts[1]"
end

---@param list hookperf.Operation[]
---@param helpers hookperf.Helpers
---@return fun(): integer program gives what its exit does
return function(list, helpers)
  local words = ffi.new("int64_t[?]", allocate.run(list, "none") / 8)
  list = with_blocks(list)
  local self, bodies = { constants = {}, helpers = helpers, labels = {}, entries = {} }, {}
  for i, operation in ipairs(list) do
    local part = math.ceil(i / OPERATIONS_IN_PART)
    self.labels[operation] = operation.op == "label" and { number = i, part = part } or nil
    self.entries[part] = self.entries[part] or {}
  end
  for part = 1, #self.entries do
    self.part, self.texts = part, {}
    for i = (part - 1) * OPERATIONS_IN_PART + 1, math.min(part * OPERATIONS_IN_PART, #list) do
      local operation, inputs = list[i], {}
      for k, input in ipairs(operation.inputs) do
        inputs[k] = text_of(input)
      end
      local to = operation.result and text_of(operation.result) or ""
      local text = WRITERS[operation.op](self, operation, to, unpack(inputs))
      self.texts[#self.texts + 1] = text ~= "" and text .. ";" or nil
    end
    bodies[part] = table.concat(self.texts, " ")
  end
  local least = ffi.new("int64_t[1]", LEAST)
  local source = link(self, bodies)
  return operations.load(source, words, self.constants, POINTERS, least, {}, ffi.copy, ffi.fill)
end
