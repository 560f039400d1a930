--- The one form of an integer: a Lua number within ±2^53, else an interned 64-bit cdata.
--- Interning is what makes `counts[address]` work, because cdata keys compare by identity.
local bit = require "bit"
local ffi = require "ffi"

local int64, uint64 = ffi.typeof "int64_t", ffi.typeof "uint64_t"
local band, rshift, cast, tonumber = bit.band, bit.rshift, ffi.cast, tonumber

---@alias hookperf.Int integer|ffi.cdata*

local int = {}

--- The top bit alone, which is also the least signed integer.
int.SIGN = -0x7fffffffffffffffLL - 1

local EXACT = 2 ^ 53
local LOW_BITS = uint64(EXACT - 1)
local WEAK_VALUES = { __mode = "v" }

-- By the top 11 bits, then by the low 53, which a Lua number holds exactly.
---@type table<number, table<number, ffi.cdata*>>, table<number, table<number, ffi.cdata*>>
local positives, negatives = {}, {}

---@param pool table<number, table<number, ffi.cdata*>>
---@param ctype any
---@param value ffi.cdata*
---@return ffi.cdata*
local function intern(pool, ctype, value)
  local bits = cast(uint64, value) --[[@as integer]]
  local high, low = tonumber(rshift(bits, 53)), tonumber(band(bits, LOW_BITS --[[@as integer]]))
  ---@cast high number
  ---@cast low number
  local known = pool[high]
  if not known then
    known = setmetatable({}, WEAK_VALUES)
    pool[high] = known
  end
  local interned = known[low]
  if rawequal(interned, nil) then
    -- What is read through a const pointer has a const type, which `string.format` refuses.
    interned = ctype(value)
    known[low] = interned
  end
  return interned
end

---@param value any a uint64_t
---@return hookperf.Int
function int.unsigned(value)
  if value <= EXACT then
    return (tonumber(value)) --[[@as integer]]
  end
  return (intern(positives, uint64, value))
end

---@param value any an int64_t
---@return hookperf.Int
function int.signed(value)
  if value > EXACT then
    return (intern(positives, uint64, value))
  elseif value < -EXACT then
    return (intern(negatives, int64, value))
  end
  return (tonumber(value)) --[[@as integer]]
end

--- Whether the value is a 64-bit integer cdata.
---@param value any
---@return boolean
function int.is_wide(value)
  return type(value) == "cdata" and (ffi.istype(uint64, value) or ffi.istype(int64, value))
end

--- Whether a number or an integer in the one form is 2^63 or more. On arm64, Debian 12's JIT gets a
--- comparison with that very constant wrong.
---@param value any
---@return boolean
function int.is_large(value)
  return value > EXACT and value > 0x7fffffffffffffffULL
end

--- The one form of any whole number that fits 64 bits; nil for everything else.
---@param value any
---@return hookperf.Int?
function int.normalize(value)
  if type(value) == "number" then
    if value % 1 ~= 0 or value >= 2 ^ 64 or value < -2 ^ 63 then
      return nil
    elseif value > EXACT then
      return int.unsigned(uint64(value))
    end
    return value < -EXACT and int.signed(int64(value)) or value
  elseif int.is_wide(value) then
    return ffi.istype(uint64, value) and int.unsigned(value) or int.signed(value)
  end
  return nil
end

--- Its bits, for C. A negative number has no certain value as a uint64_t, but an int64_t does.
---@param value hookperf.Int in the one form
---@return any
function int.to_uint64(value)
  return (cast(uint64, type(value) == "number" and cast(int64, value) or value))
end

--- Adds without rounding once a whole sum passes 2^53.
---@param a any
---@param b any
---@return any
function int.add(a, b)
  local sum = a + b
  if type(sum) ~= "number" then
    return int.normalize(sum)
  elseif sum >= EXACT and sum < 2 ^ 64 and a % 1 == 0 and b % 1 == 0 and a >= 0 and b >= 0 then
    return int.normalize(0ULL + a + b)
  end
  return sum
end

--- Orders numbers and integers in the one form. Plain `<` takes -1 for 2^64 - 1 beside a uint64_t.
---@param a any
---@param b any
---@return boolean
function int.less(a, b)
  if (type(a) ~= "number" or type(b) ~= "number") and (a < 0) ~= (b < 0) then
    return a < 0
  end
  return a < b
end

--- As `tostring`, but whole numbers come in full and without a suffix.
---@param value any
---@return string
function int.tostring(value)
  if type(value) == "number" and value % 1 == 0 and value ~= 0 then
    return (string.format(value > -EXACT and value < EXACT and "%d" or "%.0f", value))
  elseif int.is_wide(value) then
    return (tostring(value):gsub("U?LL$", ""))
  end
  return tostring(value)
end

--- Makes `..` give the digits of a 64-bit integer, which LuaJIT refuses to join to a string.
function int.allow_concatenation()
  local of_cdata = debug.getmetatable(LOW_BITS)
  local refuse = of_cdata.__concat
  local function text_of(value)
    if int.is_wide(value) then
      return int.tostring(value)
    end
    return (type(value) == "string" or type(value) == "number") and value
  end
  function of_cdata.__concat(left, right)
    local first, second = text_of(left), text_of(right)
    if first and second then
      return first .. second
    end
    return refuse(left, right)
  end
end

--- Reads a number as `tonumber` does, but keeps every digit of a 64-bit integer.
---@param text string
---@return number|hookperf.Int?
function int.parse(text)
  local number = tonumber(text)
  if not number or number ~= number then
    return nil
  end
  local sign, digits = text:match "^%s*(%-?)(%w+)%s*$"
  local is_literal = digits and (digits:match "^%d+$" or digits:match "^0[xX]%x+$")
  if not is_literal or math.abs(number) < EXACT then
    return number
  end
  -- LuaJIT's lexer reads 64-bit literals exactly, and refuses those that overflow.
  local literal = loadstring("return " .. digits .. "ULL")
  local magnitude = literal and literal()
  if not magnitude or (sign == "-" and magnitude > uint64(2 ^ 63)) then
    return nil
  end
  return sign == "-" and int.signed(-cast(int64, magnitude)) or int.unsigned(magnitude)
end

return int
