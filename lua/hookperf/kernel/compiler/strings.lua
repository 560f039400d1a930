--- Strings: reading them from memory, and the few things that kernel code can do with them.
local complaints = require "hookperf.kernel.common.complaints"
local numbers = require "hookperf.kernel.compiler.numbers"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

local strings = {}

local USUAL_CAPACITY = 256
local ONES, LOWS = 0x0101010101010101LL, 0x7f7f7f7f7f7f7f7fLL

--- Clears what follows the end of some text.
---@param code hookperf.Code
---@param words hookperf.Word[]
---@return hookperf.Word[]
function strings.pad(code, words)
  local padded, earlier_ends = {}, 0 ---@type hookperf.Word[], hookperf.Word
  for i, word in ipairs(words) do
    -- The top bit of each byte that is zero.
    local carried = code:compute(code:compute(word, "&", LOWS), "+", LOWS)
    local ends = code:compute(code:compute(code:compute(carried, "|", word), "|", LOWS), "^", -1)
    local up_to_first = code:compute(code:compute(ends, "-", 1), "^", ends)
    padded[i] = code:choose(earlier_ends, "==", 0, code:compute(word, "&", up_to_first), 0)
    earlier_ends = code:compute(earlier_ends, "|", ends)
  end
  return padded
end

--- The length of text that has only zeros after it.
---@param code hookperf.Code
---@param words hookperf.Word[]
---@return hookperf.Word
function strings.measure(code, words)
  local length = 0 ---@type hookperf.Word
  for _, word in ipairs(words) do
    -- Each byte that is not zero becomes 1, and the product adds them up in its top byte.
    local carried = code:compute(code:compute(word, "&", LOWS), "+", LOWS)
    local flags = code:compute(code:compute(code:compute(carried, "|", word), ">>", 7), "&", ONES)
    length = code:compute(length, "+", code:compute(code:compute(flags, "*", ONES), ">>", 56))
  end
  return length
end

--- The text at an address, or nil.
---@param code hookperf.Code
---@param address hookperf.Word
---@param capacity integer
---@return hookperf.Value
function strings.read_text(code, address, capacity)
  local cell, words = code:gather({}, math.ceil((capacity + 1) / 8))
  local count = code:ask("probe_read_str", cell, { address = cell }, capacity + 1, address)
  local length = code:choose(count, ">", 0, code:compute(count, "-", 1), 0)
  -- Some kernels count the NUL of a program's string only if there is something before it.
  return value.if_so(code, value.string(words, length, capacity), count, ">=", 0)
end

--- So many bytes at an address, or nil.
---@param code hookperf.Code
---@param address hookperf.Word
---@param length hookperf.Word from 0 to `capacity`
---@param capacity integer
---@return hookperf.Value
function strings.read_bytes(code, address, length, capacity)
  local cell, words = code:gather({}, math.floor(capacity / 8) + 1)
  local size = { word = length, at_most = capacity }
  local failure = code:ask("probe_read", cell, { address = cell }, size, address)
  local string = value.string(words, code:choose(failure, "==", 0, length, 0), capacity, true)
  return value.if_so(code, string, failure, "==", 0)
end

--- A word that is zero if the strings are equal.
---@param code hookperf.Code
---@param a hookperf.Value
---@param b hookperf.Value
---@return hookperf.Word
function strings.difference(code, a, b)
  local is_binary = a.is_binary or b.is_binary
  local difference = is_binary and code:compute(a.length, "^", b.length) or 0
  -- The longer one is longer indeed if its next word holds anything.
  for i = 1, math.min(#a.words, #b.words) + 1 do
    difference = code:compute(difference, "|", code:compute(a.words[i] or 0, "^", b.words[i] or 0))
  end
  return difference
end

---@param code hookperf.Code
---@param word hookperf.Word
---@param least hookperf.Word
---@param most hookperf.Word
---@return hookperf.Word
local function clamp(code, word, least, most)
  word = code:choose(word, ">", most, most, word)
  return code:choose(word, "<", least, least, word)
end

--- The bytes from `offset` on.
---@param code hookperf.Code
---@param whole hookperf.Value
---@param offset hookperf.Word
---@param length hookperf.Word
---@param capacity integer
---@return hookperf.Value
local function part_of(code, whole, offset, length, capacity)
  local source = code:gather(whole.words, #whole.words + 1)
  local address = code:compute(code:move(code:word(), { address = source }), "+", offset)
  local cell, words = code:gather({}, math.floor(capacity / 8) + 1)
  code:add {
    op = "call",
    helper = "probe_read",
    is_pure = true,
    fills = cell,
    reads = source,
    inputs = { { address = cell }, { word = length, at_most = capacity }, address },
  }
  return value.string(words, length, capacity, whole.is_binary)
end

---@type table<string, hookperf.Builtin>
local builtins = {}
strings.builtins = builtins

builtins["string.sub"] = function(code, whole, from, to)
  local complaint = "in kernel code, the positions of :sub must be constant whole numbers"
  whole = value.expect(code, whole or value.NIL, T.STRING, complaints.INDEX)
  local i = value.fixed(code, from or value.NIL, complaint)
  local j = to and to.tags ~= T.NIL and value.fixed(code, to, complaint) or -1
  if whole.text then
    return value.constant(shapes.sub(whole.text, i, j))
  end
  local length, capacity = whole.length, whole.capacity --[[@as integer]]
  ---@cast length -?
  local start = clamp(code, i < 0 and code:compute(length, "+", i) or i - 1, 0, length)
  local stop = clamp(code, j < 0 and code:compute(length, "+", j + 1) or j, start, length)
  capacity =
    math.min(capacity, j >= 0 and j - math.max(i - 1, 0) or capacity, i < 0 and -i or capacity)
  return part_of(code, whole, start, code:compute(stop, "-", start), math.max(capacity, 0))
end

builtins["string.find"] = function(code, whole, needle, from, plain)
  local complaint = "kernel code has no patterns, and finds only constant text; write "
    .. 's:find("text", 1, true)'
  whole = value.expect(code, whole or value.NIL, T.STRING, complaints.INDEX)
  if
    not (needle and needle.tags == T.STRING and needle.text and plain and plain.tags == T.TRUE)
    or value.fixed(code, from, complaint) ~= 1
  then
    code:refuse("%s", complaint)
  end
  local size = #needle.text
  if size > whole.capacity then
    return value.NIL
  end
  local cell = code:gather(whole.words, #whole.words + 2)
  local last = code:compute(whole.length, "-", size)
  local position, done, absent = code:word(), code.label(), code.label()
  code:loop(0, whole.capacity - size, 1, function(counter)
    local difference = code:compute(code:compute(last, "-", counter), "signed >>", 63)
    for i, word in ipairs(needle.words) do
      local bytes = code:load { cell = cell, offset = (i - 1) * 8 }
      local part = code:narrow(bytes, 8 * math.min(size - (i - 1) * 8, 8))
      difference = code:compute(difference, "|", code:compute(part, "^", word))
    end
    code:move(position, code:compute(counter, "+", 1))
    code:jump_if(difference, "==", 0, done)
    code:jump_if(counter, ">=", last, absent)
  end)
  code:add(absent)
  code:move(position, 0)
  code:add(done)
  local stop = code:choose(position, "~=", 0, code:compute(position, "+", size - 1), 0)
  return value.if_so(code, value.integer(position), position, "~=", 0),
    value.if_so(code, value.integer(stop), position, "~=", 0)
end

---@param code hookperf.Code
---@param call string
---@param max hookperf.Value?
---@return integer
local function capacity_of(code, call, max)
  local complaint = ("%s: max must be a constant from 1 to %d"):format(call, shapes.LONGEST_STRING)
  local capacity = max and max.tags ~= T.NIL and value.fixed(code, max, complaint) or USUAL_CAPACITY
  if capacity < 1 or capacity > shapes.LONGEST_STRING then
    code:refuse("%s", complaint)
  end
  return capacity
end

--- Nil counts as the address 0, where nothing can be read.
---@param code hookperf.Code
---@param pointer hookperf.Value?
---@return hookperf.Word
function strings.address_of(code, pointer)
  pointer = pointer and pointer.array or pointer or value.NIL
  return value.expect(code, pointer, T.NUMBER + T.NIL, complaints.ADDRESS).bits or 0
end

builtins["hp.str"] = function(code, pointer, max)
  local capacity = capacity_of(code, "hp.str", max)
  if pointer and pointer.words and not pointer.bits and not pointer.array then
    local first = builtins["string.sub"](
      code,
      value.narrow(pointer, T.STRING),
      value.integer(1),
      value.integer(capacity)
    )
    return value.if_so(code, first --[[@as hookperf.Value]], value.is(pointer, T.STRING))
  end
  return strings.read_text(code, strings.address_of(code, pointer), capacity)
end

builtins["hp.bytes"] = function(code, pointer, length, max)
  local capacity, address = capacity_of(code, "hp.bytes", max), strings.address_of(code, pointer)
  length = numbers.whole(code, length or value.NIL)
  local size, sign = numbers.magnitude(code, length.bits, length.form)
  size = code:choose(sign, "~=", 0, 0, code:choose(size, "below", capacity, size, capacity))
  return strings.read_bytes(code, address, size, capacity)
end

return strings
