--- Reads tracepoint fields from a sample's raw data. A field that lies outside the data is nil.
local bit = require "bit"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"

local C, cast = native.C, ffi.cast

---@class hookperf.Field
---@field offset integer
---@field size integer
---@field width integer
---@field bits integer
---@field shift integer
---@field is_signed boolean
---@field place integer
---@field integer fun(at: any): hookperf.Int
---@field read fun(field: hookperf.Field, sample: any): any

local fields = {}

local function ctype(name)
  return ffi.typeof("const " .. name .. "_t *")
end

local u8, u16, u32, u64 = ctype "uint8", ctype "uint16", ctype "uint32", ctype "uint64"
local s8, s16, s32, s64 = ctype "int8", ctype "int16", ctype "int32", ctype "int64"
local float, double = ffi.typeof "const float *", ffi.typeof "const double *"

-- Written out, because the JIT treats closures of one function as one and cannot fold their type.
---@type table<boolean, table<integer, fun(at: any): hookperf.Int>>
local integer_readers = {
  [false] = {
    [1] = function(at) return cast(u8, at)[0] end,
    [2] = function(at) return cast(u16, at)[0] end,
    [4] = function(at) return cast(u32, at)[0] end,
    [8] = function(at) return int.unsigned(cast(u64, at)[0]) end,
  },
  [true] = {
    [1] = function(at) return cast(s8, at)[0] end,
    [2] = function(at) return cast(s16, at)[0] end,
    [4] = function(at) return cast(s32, at)[0] end,
    [8] = function(at) return int.signed(cast(s64, at)[0]) end,
  },
}

--- Where the bytes of an array or string are.
---@param field hookperf.Field
---@param sample any
---@return any? start
---@return integer size
local function locate(field, sample)
  local offset, size, place = field.offset, field.size, field.place
  if place == C.HP_FIELD_TRAILING then
    size = sample.raw_size - offset
  elseif place ~= C.HP_FIELD_INLINE then
    if offset + 4 > sample.raw_size then
      return nil, 0
    end
    local locator = cast(u32, sample.raw + offset)[0]
    offset = bit.band(locator, 0xffff) + (place == C.HP_FIELD_RELATIVE and offset + 4 or 0)
    size = bit.rshift(locator, 16)
  end
  if size < 0 or offset + size > sample.raw_size then
    return nil, 0
  end
  return sample.raw + offset, size
end

---@type table<integer, fun(field: hookperf.Field, sample: any): any>
local readers = {
  [C.HP_FIELD_INTEGER] = function(field, sample)
    if field.offset + field.width > sample.raw_size then
      return nil
    end
    return field.integer(sample.raw + field.offset)
  end,

  [C.HP_FIELD_FLOAT] = function(field, sample)
    local start, size = locate(field, sample)
    return start and cast(size == 4 and float or double, start)[0]
  end,

  [C.HP_FIELD_STRING] = function(field, sample)
    local start, size = locate(field, sample)
    return start and ffi.string(start, C.hp_text_length(start, size))
  end,

  [C.HP_FIELD_BYTES] = function(field, sample)
    local start, size = locate(field, sample)
    return start and ffi.string(start, size)
  end,

  [C.HP_FIELD_LIST] = function(field, sample)
    local start, size = locate(field, sample)
    if not start then
      return nil
    end
    local list = {}
    for i = 1, size / field.width do
      list[i] = field.integer(start + (i - 1) * field.width)
    end
    return list
  end,
}

---@param field hookperf.Field
---@param sample any
---@return hookperf.Int?
local function read_bits(field, sample)
  local start = locate(field, sample)
  if not start then
    return nil
  end
  local word, unused = cast("uint64_t", field.integer(start)), 64 - field.bits ---@type any, integer
  if field.shift > 0 then
    local top = cast("uint64_t", start[8]) ---@type any
    word = bit.bor(bit.rshift(word, field.shift), bit.lshift(top, 64 - field.shift))
  end
  word = bit.lshift(word, unused)
  if field.is_signed then
    return int.signed(cast("int64_t", bit.arshift(word, unused)))
  end
  return int.unsigned(bit.rshift(word, unused))
end

--- A probe's string that could not be read lacks even its NUL.
---@param field hookperf.Field
---@param sample any
---@return string?
local function read_fetched_string(field, sample)
  local start, size = locate(field, sample)
  return size > 0 and ffi.string(start, C.hp_text_length(start, size)) or nil
end

---@param list any a `const struct hp_field *`
---@param count integer
---@return table<string, hookperf.Field> by_name
---@return string[] names in order, without those that all tracepoints have, and the key of a call
function fields.describe(list, count)
  local by_name, names = {}, {}
  for i = 0, count - 1 do
    local field = list[i]
    local name = ffi.string(field.name)
    by_name[name] = {
      offset = field.offset,
      size = field.size,
      width = field.width,
      bits = field.bits,
      shift = field.shift,
      is_signed = field.is_signed,
      place = field.place,
      integer = integer_readers[field.is_signed][field.width],
      read = field.bits > 0 and read_bits or readers[field.kind],
    }
    if field.kind == C.HP_FIELD_STRING and (by_name.__probe_ip or by_name.__probe_func) then
      by_name[name].read = read_fetched_string
    end
    if not name:find "^common_" and name ~= "__probe_call" then
      names[#names + 1] = name
    end
  end
  return by_name, names
end

return fields
