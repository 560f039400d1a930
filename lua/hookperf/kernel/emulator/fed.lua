--- The memory of a spec: the tables and strings that it has fed in place of pointers. Each has an
--- address, so a pointer is a number here too. What they hold teaches the compiler their types.
local ffi = require "ffi"
local int = require "hookperf.base.int"
local keys = require "hookperf.stores.keys"
local shapes = require "hookperf.stores.shape"

local T, F = shapes.tags, shapes.forms

--- All that has been fed in one role.
---@class hookperf.FedType
---@field shape hookperf.Shape
---@field has_null boolean?

local fed = {}

local FIRST_INVENTED, ADDRESS, BYTES = 0x7d0000000000, "&", "*"

--- It grows with the types below.
fed.revision = 0

--- Of the members of all tables, by name; of their items, under `ITEM`.
---@type table<any, hookperf.FedType>
fed.types = {}
fed.ITEM = 0
-- `p[0]` of a struct is that struct, and of text a char.
fed.types[fed.ITEM] = { shape = { tags = T.NIL + T.INTEGER, is_wide = true } }

---@type table<hookperf.Int, table|string>
local by_address = {}

---@param value any
---@return string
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

---@type table<table|string, hookperf.Int>
local addresses = setmetatable({}, { __mode = "k" })

--- The same address for those that hold the same, unless the spec has given one.
---@param target table|string
---@return hookperf.Int
function fed.address_of(target)
  if addresses[target] or type(target) == "table" and target[ADDRESS] then
    return addresses[target] or int.normalize(target[ADDRESS])
  end
  local text, hash = text_of(target), 0
  for i = 1, #text do
    hash = (hash * 31 + text:byte(i)) % 4294967291
  end
  addresses[target] = FIRST_INVENTED + hash * 256
  return addresses[target]
end

--- A list of integers is an array where an event may have one.
---@param given any
---@return boolean
function fed.is_array(given)
  if type(given) ~= "table" then
    return false
  end
  for name, item in pairs(given) do
    if type(name) ~= "number" or name < 1 or not int.normalize(item) then
      return false
    end
  end
  return true
end

--- What kernel code has for something that was fed.
---@param given any
---@return any
function fed.value_of(given)
  if type(given) == "table" then
    return fed.address_of(given)
  elseif type(given) == "number" or type(given) == "cdata" then
    return int.normalize(given)
  end
  return given
end

---@param given any
---@return hookperf.Shape
local function shape_of(given)
  local value = fed.value_of(given)
  if type(value) == "string" then
    local capacity =
      math.min(2 ^ math.ceil(math.log(math.max(#value, 16), 2)), shapes.LONGEST_STRING)
    return { tags = T.STRING, capacity = capacity, is_binary = true }
  end
  local shape = shapes.of(value) or { tags = T.NIL }
  local is_unsigned = type(given) == "table" or ffi.istype("uint64_t", given)
  shape.form = is_unsigned and F.LONG + F.UNSIGNED or int.is_wide(given) and F.LONG or 0
  shape.is_bool = type(given) == "boolean" or nil
  return shape
end

--- Widens a type for a value, and makes all that the value points to readable.
---@param type_of_role hookperf.FedType
---@param given any
---@param may_be_array boolean?
---@return boolean has_grown
function fed.learn(type_of_role, given, may_be_array)
  local is_array = may_be_array and fed.is_array(given)
  local shape = is_array and { tags = T.TABLE, members = {} } or shape_of(given)
  for position, item in pairs(is_array and given or {}) do
    shape.members[position] = shape_of(item)
  end
  local is_null = type(given) == "table" and given[ADDRESS] == 0
  local has_grown = not shapes.holds(type_of_role.shape, shape)
    or is_null and not type_of_role.has_null
  if has_grown then
    type_of_role.shape = shapes.join(type_of_role.shape, shape)
    type_of_role.has_null = type_of_role.has_null or is_null
  end
  if not is_array and (type(given) == "table" or type(given) == "string") then
    by_address[fed.address_of(given)] = given
  end
  for name, member in pairs(not is_array and type(given) == "table" and given or {}) do
    name = type(name) == "number" and fed.ITEM or name
    if name == BYTES then
      fed.learn({ shape = shapes.EMPTY }, type(member) == "table" and member or nil)
    elseif name ~= ADDRESS then
      fed.types[name] = fed.types[name] or { shape = { tags = T.NIL } }
      local has_member_grown = fed.learn(fed.types[name], member)
      fed.revision = fed.revision + (has_member_grown and 1 or 0)
    end
  end
  return has_grown
end

---@param target (table|string)?
---@return string? bytes
---@return table? items
local function contents_of(target)
  local inner = type(target) == "table" and target[BYTES] or target
  return type(inner) == "string" and inner or nil, type(inner) == "table" and inner or nil
end

-- Only so far into a list can a pointer lead.
local WIDEST_ITEM = 8

--- What an address is in.
---@param address hookperf.Int
---@return (table|string)? target
---@return integer offset
local function find(address)
  local nearest, offset = by_address[address], 0
  for start, target in pairs(not nearest and by_address or {}) do
    local bytes, items = contents_of(target)
    local distance = tonumber(0ULL + address - start) --[[@as integer]]
    if
      distance <= (bytes and #bytes or WIDEST_ITEM * #items) and (not nearest or distance < offset)
    then
      nearest, offset = target, distance
    end
  end
  return nearest, offset
end

---@param items table?
---@param position integer from 0
---@return any
local function item_at(items, position)
  return items and items[position + (type(items[0]) == "nil" and 1 or 0)]
end

--- A member or an element, as it was fed. A pointer without a type counts items, or else bytes.
---@param address hookperf.Int
---@param key string|integer
---@return any
function fed.index(address, key)
  local target, position = find(address)
  if not target then
    return nil
  end
  local bytes, items = contents_of(target)
  if type(key) == "string" then
    local struct = item_at(items, position) or position == 0 and (items or target)
    return (type(struct) == "table" or nil) and struct[key]
  end
  position = position + tonumber(key)
  if bytes then
    local byte = position >= 0 and position <= #bytes and (bytes:byte(position + 1) or 0) or nil
    return byte and (byte + 128) % 256 - 128
  end
  return type(item_at(items, 0)) == "nil" and position == 0 and target or item_at(items, position)
end

--- The bytes from an address on; nil if they are not known. Zeros follow them.
---@param address hookperf.Int
---@param size integer? of the integer that is being read, which an item of a list can be
---@return string?
function fed.bytes_at(address, size)
  local target, offset = find(address)
  local bytes, items = contents_of(target)
  local item = size and size <= 8 and item_at(items, offset / size)
  if item then
    local value = type(item) == "string" and fed.address_of(item) or fed.value_of(item)
    return ffi.string(ffi.new("int64_t[1]", value), 8)
  end
  return bytes and bytes:sub(offset + 1)
end

return fed
