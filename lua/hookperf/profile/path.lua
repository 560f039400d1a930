--- A list of small numbers as a string: smaller than a table, fit for a key, and sorted by `<`.
local bit = require "bit"
local ffi = require "ffi"

local path = {}

path.STEP = 4 -- bytes

local Words, ConstWords = ffi.typeof "int32_t[?]", ffi.typeof "const int32_t *"
local room, words = 0, nil ---@type integer, any

--- hookperf runs only on little-endian machines, so swapping puts the high byte first.
---@param numbers integer[]
---@param count integer
---@return string
function path.pack(numbers, count)
  if count > room then
    room, words = 2 * count, Words(2 * count)
  end
  for i = 1, count do
    words[i - 1] = bit.bswap(numbers[i])
  end
  return count > 0 and ffi.string(words, count * path.STEP) or ""
end

---@param packed string
---@param numbers integer[] to fill
---@return integer count
function path.unpack(packed, numbers)
  local from = ffi.cast(ConstWords, packed) --[[@as any]]
  for i = 1, #packed / path.STEP do
    numbers[i] = bit.bswap(from[i - 1])
  end
  return #packed / path.STEP
end

---@param a string
---@param b string
---@return integer count of the numbers that both start with
function path.shared(a, b)
  local first, second = ffi.cast(ConstWords, a), ffi.cast(ConstWords, b) ---@type any, any
  local count, most = 0, math.min(#a, #b) / path.STEP
  while count < most and first[count] == second[count] do
    count = count + 1
  end
  return count
end

return path
