--- Decodes what programs send through buffers. A record need not be as long as its type.
local check = require "hookperf.base.check"
local composites = require "hookperf.bpf.composites"
local ffi = require "ffi"
local native = require "hookperf.runtime.native"
local codecs = require "hookperf.bpf.codecs"

local C = native.C

---@class hookperf.RecordType
---@field read fun(at: any, length: integer): any
---@field encode fun(value: any): string

local records = {}

---@type hookperf.RecordType
local UNTYPED = {
  read = function(at, length)
    return (ffi.string(at, length))
  end,
  encode = function(value)
    return check.type(value, "string", "a record without a type")
  end,
}

---@param codec hookperf.Codec
---@param is_padded boolean
---@return hookperf.RecordType
local function typed(codec, is_padded)
  local size, read, tail = codec.size, codec.read, codec.tail
  -- A perf buffer rounds each record up, to four bytes short of a multiple of eight.
  local usual_length = is_padded and size + (4 - size) % 8 or size
  ---@type any
  local scratch = ffi.new("uint8_t[?]", size)

  local function read_odd(at, length)
    local record
    if length < size then
      ffi.copy(scratch, at, length)
      ffi.fill(scratch + length, size - length)
      record = read(scratch)
    else
      record = read(at)
    end
    if tail then
      record[tail.name] = tail.codec.read_rest(at + tail.offset, math.max(length - tail.offset, 0))
    end
    if type(record) == "table" then
      setmetatable(record, { origin = ffi.string(at, length), __bytes = composites.origin })
    end
    return record
  end

  return {
    read = tail and read_odd or function(at, length)
      if length == usual_length then
        return (read(at))
      end
      return (read_odd(at, length))
    end,
    encode = function(value)
      return composites.encode(codec, value)
    end,
  }
end

---@param handle any the `struct hp_map *` of a buffer
---@param name string? nil for bytes
---@param label string the map's
---@return hookperf.RecordType
function records.type(handle, name, label)
  if not name then
    return UNTYPED
  end
  local found = C.hp_map_find_type(handle, name)
  if found == nil then
    check.fail("%s: %s", label, native.failure())
  end
  return typed(codecs.whole(found, name), handle.kind == C.HP_MAP_PERF_BUFFER)
end

return records
