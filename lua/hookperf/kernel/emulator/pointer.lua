--- A pointer where there is no kernel. In a replay it has only its address. In a spec it also has
--- what the spec says it points to: a table, or the bytes of a string.
local bit = require "bit"
local int = require "hookperf.base.int"
local keys = require "hookperf.stores.keys"
local native = require "hookperf.runtime.native"
local scalars = require "hookperf.kernel.common.scalars"

---@class hookperf.EmulatedPointer
---@field address hookperf.Int? nil if it cannot be known
---@field target (table|string)?
---@field position integer of the element that it points to
---@field stride integer? the size of one
local Pointer = {}

local pointer = { Pointer = Pointer }

local FIRST_INVENTED, ADDRESS, BYTES = 0x7d0000000000, "&", "*"

local has_told = false

--- What lies at a bare address.
---@return nil
function pointer.unknown()
  if native.info.is_replay and not has_told then
    has_told = true
    native.notice "a file holds addresses but not what lies there, so kernel hooks read nil there"
  end
end

--- The same address for tables that hold the same, unless the spec has given one.
---@param target table|string
---@return hookperf.Int
function pointer.address_of(target)
  local function text_of(value)
    if type(value) ~= "table" then
      return keys.text(value)
    end
    local parts = {}
    for name, member in pairs(value) do
      parts[#parts + 1] = ("%s=%s"):format(name, text_of(member))
    end
    table.sort(parts)
    return "{" .. table.concat(parts, ",") .. "}"
  end
  local text, hash = text_of(target), 0
  for i = 1, #text do
    hash = (hash * 31 + text:byte(i)) % 4294967291
  end
  return type(target) == "table" and target[ADDRESS] or FIRST_INVENTED + hash * 256
end

---@param pointee string? the C type that it points to
---@return integer?
function pointer.stride_of(pointee)
  if not pointee or scalars.pointee(pointee) then
    return pointee and 8 or nil
  end
  local size, _, name = scalars.find(pointee)
  return size or name == "void" and 1 or nil
end

---@param source hookperf.Int|table|string an address, or what it points to
---@param stride integer?
---@return hookperf.EmulatedPointer
function pointer.new(source, stride)
  local target = (type(source) == "table" or type(source) == "string") and source or nil
  local address = target and pointer.address_of(target) or source
  target = type(target) == "table" and target[BYTES] or target
  return setmetatable(
    { address = address, target = target, position = 0, stride = stride },
    Pointer
  )
end

--- A value that a spec has given. A list of integers is an array where an event may have one.
---@param given any
---@param may_be_array boolean?
---@return any
function pointer.of_given(given, may_be_array)
  if type(given) ~= "table" then
    return int.normalize(given) or given
  end
  for name, item in pairs(given) do
    may_be_array = may_be_array
      and type(name) == "number"
      and name > 0
      and int.normalize(item) ~= nil
  end
  return may_be_array and keys.copy(given) or pointer.new(given)
end

---@param self hookperf.EmulatedPointer
---@param count integer
---@return hookperf.EmulatedPointer
function pointer.advance(self, count)
  local stride = self.stride or self.target and (type(self.target) == "string" and 1 or 8)
  local address = self.address and stride and int.unsigned(0ULL + self.address + count * stride)
  return setmetatable({
    address = address or nil,
    target = self.target,
    stride = self.stride,
    position = self.position + count,
  }, Pointer)
end

--- A member or an element. The first item of a list is element 0.
---@param self hookperf.EmulatedPointer
---@param key string|integer
---@return any
function pointer.index(self, key)
  local target = self.target
  if type(target) == "string" then
    local at = type(key) == "number" and self.position + key or -1
    local byte = at >= 0 and at <= #target and (target:byte(at + 1) or 0) or nil
    return byte and self.stride == nil and bit.arshift(bit.lshift(byte, 24), 24) or byte
  elseif not target then
    return pointer.unknown()
  end
  local is_list = type(target[0]) ~= "nil" or type(target[1]) ~= "nil"
  if not is_list then
    return pointer.of_given(self.position == 0 and (key == 0 and target or target[key]) or nil)
  end
  local element =
    target[self.position + (tonumber(key) or 0) + (type(target[0]) == "nil" and 1 or 0)]
  if type(key) == "string" then
    element = type(element) == "table" and element[key] or nil
  end
  return pointer.of_given(element)
end

--- The bytes from where it points on; nil if they are not known.
---@param self hookperf.EmulatedPointer
---@return string?
function pointer.bytes(self)
  local target = self.target or pointer.unknown()
  return type(target) == "string" and self.position >= 0 and target:sub(self.position + 1) or nil
end

return pointer
