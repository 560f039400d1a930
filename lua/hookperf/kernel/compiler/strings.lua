--- Strings: reading them from memory, and the few things that kernel code can do with them.
local complaints = require "hookperf.kernel.common.complaints"
local numbers = require "hookperf.kernel.compiler.numbers"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

---@class hookperf
---@field str fun(pointer: any, max: integer?): string? in kernel code: the text at an address
---@field bytes fun(pointer: any, length: integer, max: integer?): string? and so many bytes there

local strings = {}

local USUAL_CAPACITY, FIRST_PAGE = 256, 4096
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
  local count = code:read { address = address, size = capacity + 1, is_text = true, cell = cell }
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
  local failure = code:read { address = address, size = length, at_most = capacity, cell = cell }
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

--- The test of a < b or a <= b, by their bytes.
---@param code hookperf.Code
---@param a hookperf.Value
---@param how "<"|"<="
---@param b hookperf.Value
---@return hookperf.Word
---@return hookperf.Test
---@return hookperf.Word
function strings.order(code, a, how, b)
  -- The first words that differ decide, or else the lengths.
  local left, right = code:compute(a.length, "swap", 0), code:compute(b.length, "swap", 0)
  for i = math.min(#a.words, #b.words), 1, -1 do
    left = code:choose(a.words[i], "==", b.words[i], left, a.words[i])
    right = code:choose(a.words[i], "==", b.words[i], right, b.words[i])
  end
  local test = how == "<" and "below" or "not above"
  return code:compute(left, "swap", 0), test, code:compute(right, "swap", 0)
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
  local source = code:view(whole.words, #whole.words + 1)
  local cell, words = code:gather({}, math.floor(capacity / 8) + 1)
  code:copy({ address = cell }, length, capacity, source, offset)
  return value.string(words, length, capacity, whole.is_binary)
end

---@type table<string, hookperf.Builtin>
local builtins = {}
strings.builtins = builtins

--- A position in a string, counted from its start. One that lies far outside comes nearer.
---@param code hookperf.Code
---@param whole hookperf.Value
---@param position hookperf.Value?
---@param default integer
---@return hookperf.Word
---@return integer? constant as it was given
local function position_in(code, whole, position, default)
  position = position and position.tags ~= T.NIL and position or value.integer(default)
  position = numbers.whole(code, position, complaints.POSITION)
  local bits = code:choose(numbers.is_large(code, position), "==", 0, position.bits, 2 ^ 62)
  local from_end = code:compute(code:compute(whole.length, "+", bits), "+", 1)
  return code:choose(numbers.sign(code, position), "==", 0, bits, from_end),
    tonumber(value.key(position))
end

builtins["string.sub"] = function(code, whole, from, to)
  whole = value.expect(code, whole or value.NIL, T.STRING, complaints.INDEX)
  -- Constant positions bound the room that the result takes.
  for _, position in pairs { from, to } do
    if position.settings then
      code:fix(position.settings)
    end
  end
  local first, i = position_in(code, whole, from, 1)
  local last, j = position_in(code, whole, to, -1)
  if whole.text and i and j then
    return value.constant(whole.text:sub(i, j))
  end
  local length, capacity = whole.length, whole.capacity --[[@as integer]]
  ---@cast length -?
  local start = clamp(code, code:compute(first, "-", 1), 0, length)
  local stop = clamp(code, last, start, length)
  if j and j >= 0 then
    capacity = math.min(capacity, j - math.max((i or 1) - 1, 0))
  end
  capacity = i and i < 0 and math.min(capacity, -i) or capacity
  return part_of(code, whole, start, code:compute(stop, "-", start), math.max(capacity, 0))
end

builtins["string.byte"] = function(code, whole, position, last)
  if last then
    code:refuse "in kernel code :byte gives one byte; call it for each"
  end
  whole = value.expect(code, whole or value.NIL, T.STRING, complaints.INDEX)
  local offset = code:compute(position_in(code, whole, position, 1), "-", 1)
  local cell = code:view(whole.words, #whole.words + 1)
  code:point(cell, offset, whole.capacity)
  local byte = code:load { base = "entry", cell = cell, size = 1 }
  byte = code:choose(offset, "below", whole.length, byte, 0)
  return value.if_so(code, value.of_width(byte, 8), offset, "below", whole.length)
end

builtins["string.find"] = function(code, whole, needle, from, plain)
  local complaint = "kernel code has no patterns, and finds only constant text; write "
    .. 's:find("text", 1, true)'
  whole = value.expect(code, whole or value.NIL, T.STRING, complaints.INDEX)
  if
    not (value.text(needle) and plain and plain.tags == T.TRUE)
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
  code:count(0, whole.capacity - size, 1, function(counter)
    local difference = code:compute(code:compute(last, "-", counter), "signed >>", 63)
    code:point(cell, counter)
    for i, word in ipairs(needle.words) do
      local bytes = code:load { base = "entry", cell = cell, offset = (i - 1) * 8 }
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
  return value.if_so(code, value.of_width(position, 32), position, "~=", 0),
    value.if_so(code, value.of_width(stop, 32), position, "~=", 0)
end

---@param code hookperf.Code
---@param call string
---@param max hookperf.Value?
---@param default integer?
---@return integer
function strings.capacity(code, call, max, default)
  local complaint = ("%s: max must be a constant from 1 to %d"):format(call, shapes.LONGEST_STRING)
  local capacity = max and max.tags ~= T.NIL and value.fixed(code, max, complaint)
    or default
    or USUAL_CAPACITY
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

--- Whether a read has failed where the program may have a page that is not in memory.
---@param code hookperf.Code
---@param address hookperf.Word
---@param a hookperf.Word with `test` and `b`, whether it has failed
---@param test hookperf.Test
---@param b hookperf.Word
---@return hookperf.Word one or zero
function strings.is_missed(code, address, a, test, b)
  -- The kernel's addresses are negative.
  return code:choose(a, test, b, code:choose(address, ">=", FIRST_PAGE, 1, 0), 0)
end

--- A span can read at the return, so there nil is no surprise.
---@param code hookperf.Code
---@param address hookperf.Word
---@param text hookperf.Value
local function count_if_missed(code, address, text)
  local losses = code.batch.machine.losses
  if losses and not (code.is_rehearsal or code.unit.attachment.request.is_span) then
    local is_fine = code.label()
    code:jump_if(strings.is_missed(code, address, value.is(text, T.NIL)), "==", 0, is_fine)
    code:lose(losses.unread_strings)
    code:add(is_fine)
  end
end

builtins["hp.str"] = function(code, pointer, max)
  local capacity = strings.capacity(code, "hp.str", max)
  if pointer and pointer.words and not pointer.bits and not pointer.array then
    local first = builtins["string.sub"](
      code,
      value.narrow(pointer, T.STRING),
      value.integer(1),
      value.integer(capacity)
    )
    return value.if_so(code, first --[[@as hookperf.Value]], value.is(pointer, T.STRING))
  end
  local address = strings.address_of(code, pointer)
  local text = strings.read_text(code, address, capacity)
  count_if_missed(code, address, text)
  return text
end

builtins["hp.bytes"] = function(code, pointer, length, max)
  local capacity, address =
    strings.capacity(code, "hp.bytes", max), strings.address_of(code, pointer)
  length = numbers.whole(code, length)
  local size, sign = numbers.magnitude(code, length)
  size = code:choose(sign, "~=", 0, 0, code:choose(size, "below", capacity, size, capacity))
  return strings.read_bytes(code, address, size, capacity)
end

return strings
