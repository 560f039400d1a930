--- Codecs for the values that have no parts. Each checks a value before it stores any of it.
--- `what` names the value in messages. Both supported architectures are little-endian.
local bit = require "bit"
local check = require "hookperf.base.check"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"

local C = native.C

---@type any, any, any
local cast, int64, uint64 = ffi.cast, ffi.typeof "int64_t", ffi.typeof "uint64_t"
---@type any, any, any, any, any, any
local band, bor, bnot, lshift, rshift, arshift =
  bit.band, bit.bor, bit.bnot, bit.lshift, bit.rshift, bit.arshift

local scalars = {}

local EXACT = 2 ^ 53
local ALL_ONES = 0xffffffffffffffffULL

--- The test that a value fits an integer of that width. It returns the value in storable form.
---@param bits integer
---@param signed boolean
---@param what string
---@return fun(value: any): any
local function range(bits, signed, what)
  local top = rshift(rshift(ALL_ONES, 64 - bits), signed and 1 or 0)
  local least, most = signed and int.signed(cast(int64, bnot(top))) or 0, int.unsigned(top)
  local low = type(least) == "number" and least or -EXACT
  local high = type(most) == "number" and most or EXACT

  return function(value)
    if type(value) == "number" and value >= low and value <= high and value % 1 == 0 then
      return value
    end
    local whole = int.normalize(value)
    if not whole or int.less(whole, least) or int.less(most, whole) then
      local span = int.tostring(least) .. " to " .. int.tostring(most)
      check.fail("%s must be a whole number from %s, not %s", what, span, check.describe(value))
    end
    return whole
  end
end

--- Sums are 64 bits wide, however narrow their terms.
---@param signed boolean
---@return fun(a: any, b: any): hookperf.Int
local function adder(signed)
  local wide, normalize = signed and int64 or uint64, signed and int.signed or int.unsigned
  return function(a, b)
    return (normalize(cast(wide, a) + cast(wide, b)))
  end
end

---@param size integer 1, 2, 4 or 8
---@param signed boolean
---@param what string
---@return hookperf.Codec
function scalars.integer(size, signed, what)
  local pointer = ffi.typeof(("%sint%d_t *"):format(signed and "" or "u", size * 8))
  local fit, normalize = range(size * 8, signed, what), signed and int.signed or int.unsigned
  return {
    size = size,
    zero = 0,
    add = adder(signed),
    read = size < 8 and function(at)
      return cast(pointer, at)[0]
    end or function(at)
      return (normalize(cast(pointer, at)[0]))
    end,
    write = function(at, value)
      cast(pointer, at)[0] = fit(value)
    end,
  }
end

--- Byte by byte, because in a packed struct a field of 64 bits can touch nine.
---@param shift integer 0 to 7
---@param bits integer 1 to 64
---@param signed boolean
---@param what string
---@return hookperf.Codec
function scalars.bit_field(shift, bits, signed, what)
  local size, spare = math.ceil((shift + bits) / 8), 64 - bits
  local fit, mask = range(bits, signed, what), rshift(ALL_ONES, spare)

  local function byte_of(word, index)
    return band(index == 0 and lshift(word, shift) or rshift(word, index * 8 - shift), 0xff)
  end

  return {
    size = size,
    zero = 0,
    add = adder(signed),
    read = function(at)
      local word = rshift(uint64(at[0]), shift)
      for index = 1, size - 1 do
        word = bor(word, lshift(uint64(at[index]), index * 8 - shift))
      end
      if signed then
        return (int.signed(arshift(cast(int64, lshift(word, spare)), spare)))
      end
      return (int.unsigned(band(word, mask)))
    end,
    write = function(at, value)
      local word = band(cast(uint64, cast(int64, fit(value))), mask)
      for index = 0, size - 1 do
        at[index] = bor(band(at[index], bnot(byte_of(mask, index))), byte_of(word, index))
      end
    end,
  }
end

---@param integer hookperf.Codec what holds the flag
---@param what string
---@return hookperf.Codec
function scalars.boolean(integer, what)
  return {
    size = integer.size,
    zero = false,
    lossy = true,
    add = function(a, b)
      return a or b
    end,
    read = function(at)
      return integer.read(at) ~= 0
    end,
    write = function(at, value)
      integer.write(at, check.type(value, "boolean", what) and 1 or 0)
    end,
  }
end

local FLOATS = {
  [4] = { number = "float *", bits = "uint32_t *", infinity = 0x7f800000ULL },
  [8] = { number = "double *", bits = "uint64_t *", infinity = 0x7ff0000000000000ULL },
}

---@param size integer 4 or 8
---@param what string
---@return hookperf.Codec
function scalars.float(size, what)
  local pointer, bits_pointer = ffi.typeof(FLOATS[size].number), ffi.typeof(FLOATS[size].bits)
  local infinity, magnitude = FLOATS[size].infinity, rshift(ALL_ONES, 65 - size * 8)
  return {
    size = size,
    zero = 0,
    lossy = true,
    add = function(a, b)
      return a + b
    end,
    read = function(at)
      -- LuaJIT keeps its pointers in NaNs, and would take a foreign one for an object.
      if band(cast(bits_pointer, at)[0], magnitude) > infinity then
        return 0 / 0
      end
      return cast(pointer, at)[0]
    end,
    write = function(at, value)
      cast(pointer, at)[0] = check.type(value, "number", what)
    end,
  }
end

--- `char[size]`, which need not end in a NUL when it is full.
---@param size integer
---@param what string
---@return hookperf.Codec
function scalars.text(size, what)
  return {
    size = size,
    zero = "",
    lossy = true,
    is_text = true,
    add = function(a, b)
      return a ~= "" and a or b
    end,
    read = function(at)
      return (ffi.string(at, C.hp_text_length(at, size)))
    end,
    read_rest = size == 0 and function(at, length)
      return (ffi.string(at, C.hp_text_length(at, length)))
    end or nil,
    write = function(at, value)
      if #check.type(value, "string", what) > size then
        check.fail("%s holds at most %d bytes, not %d", what, size, #value)
      end
      ffi.copy(at, value, #value)
      ffi.fill(at + #value, size - #value)
    end,
  }
end

--- For what has no type, or none that Lua can express.
---@param size integer
---@param what string
---@return hookperf.Codec
function scalars.bytes(size, what)
  return {
    size = size,
    zero = ("\0"):rep(size),
    add = function()
      check.fail("%s has no type that can be added up; declare one with __type", what)
    end,
    read = function(at)
      return (ffi.string(at, size))
    end,
    write = function(at, value)
      if type(value) ~= "string" or #value ~= size then
        local given = check.describe(value)
        check.fail("%s must be a string of exactly %d bytes, not %s", what, size, given)
      end
      ffi.copy(at, value, size)
    end,
  }
end

return scalars
