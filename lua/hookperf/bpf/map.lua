--- A map as scripts see it: typed keys and values over the raw bytes of a store.
local check = require "hookperf.check"
local composites = require "hookperf.bpf.composites"
local ffi = require "ffi"
local native = require "hookperf.native"
local types = require "hookperf.bpf.types"

local C = native.C
local Bytes = ffi.typeof "uint8_t[?]"

--- What a script must not reach.
---@class hookperf.MapState
---@field owner hookperf.ObjectState
---@field handle any the `struct hp_map *`, which dangles once the owner is closed
---@field label string
---@field refusal string? why scripts cannot use a map of this type
---@field key hookperf.Codec
---@field value hookperf.Codec one CPU's
---@field entry hookperf.Codec the value, or the list of them
---@field slots integer
---@field stride integer
---@field length integer? an array's
---@field key_bytes any
---@field entry_bytes any
---@field spellings table<string, string>? see `note_spelling`

---@type table<hookperf.Map, hookperf.MapState>
local states = setmetatable({}, { __mode = "k" })

---@class hookperf.Map
local Map = {}

local metatable = {
  __index = Map,
  __metatable = "BPF map",
  __tostring = function(self)
    return states[self].label
  end,
  __newindex = function(self)
    check.fail("%s cannot be assigned to; use map:set(key, value)", states[self].label)
  end,
}

local FLAGS = { create = C.HP_MAP_CREATE, replace = C.HP_MAP_REPLACE }

---@param self hookperf.Map
---@return hookperf.MapState
local function state_of(self)
  local map = states[self]
  if not map then
    check.fail "a map's methods are called with a colon, as in map:get(key)"
  elseif map.refusal then
    check.fail("%s", map.refusal)
  end
  return map
end

---@param map hookperf.MapState
---@return any
local function handle_of(map)
  if not map.owner.handle then
    check.fail("%s: %s is closed", map.label, map.owner.name)
  end
  return map.handle
end

--- A key that is a bare `char[]` can have bytes after its NUL, and a Lua string has no room for
--- them. So the map keeps them, from the moment a loop yields that key until it is deleted.
---@param spellings table<string, string>
---@param key string
---@param bytes string
local function note_spelling(spellings, key, bytes)
  spellings[key] = bytes:find("[^%z]", #key + 1) and bytes or nil
end

---@param map hookperf.MapState
---@param key any
---@return any bytes
local function encode_key(map, key)
  local bytes = map.key_bytes
  ffi.fill(bytes, map.key.size)
  map.key.write(bytes, map.spellings and map.spellings[key] or key)
  if map.length then
    local index = ffi.cast("uint32_t *", bytes)[0]
    if index >= map.length then
      check.fail("%s has keys from 0 to %d, not %s", map.label, map.length - 1, check.describe(key))
    end
  end
  return bytes
end

--- Fills `entry_bytes`, if the key is there.
---@param map hookperf.MapState
---@param key any
---@return boolean found
local function fetch(map, key)
  local key_bytes = encode_key(map, key)
  local found = C.hp_map_get(handle_of(map), key_bytes, map.entry_bytes)
  if found < 0 then
    check.fail("%s: %s", map.label, native.failure())
  end
  return found > 0
end

---@param status integer
---@return true?, string?
local function outcome(status)
  if status < 0 then
    return nil, native.failure()
  end
  return true
end

--- The value, or nil. A per-CPU map gives a list, with one value for each possible CPU.
---@param key any
---@return any
function Map:get(key)
  local map = state_of(self)
  if not fetch(map, key) then
    return nil
  end
  return (map.entry.read(map.entry_bytes))
end

--- A per-CPU value added up, member by member, or nil.
---@param key any
---@return any
function Map:sum(key)
  local map = state_of(self)
  if not fetch(map, key) then
    return nil
  end
  local value, bytes = map.value, map.entry_bytes
  local total = value.read(bytes)
  for slot = 1, map.slots - 1 do
    total = value.add(total, value.read(bytes + slot * map.stride))
  end
  return total
end

---@param key any
---@param value any
---@param flag "create"|"replace"? fail if the key is there, or if it is not
---@return true? done
---@return string? reason
function Map:set(key, value, flag)
  local map, mode = state_of(self), C.HP_MAP_ANY
  if FLAGS[flag] then
    mode = FLAGS[flag]
  elseif not rawequal(flag, nil) then
    check.fail("%s: the flags are 'create' and 'replace', not %s", map.label, check.describe(flag))
  end
  local key_bytes, entry_bytes = encode_key(map, key), map.entry_bytes
  ffi.fill(entry_bytes, map.entry.size)
  map.entry.write(entry_bytes, value)
  return outcome(C.hp_map_set(handle_of(map), key_bytes, entry_bytes, mode))
end

---@param key any
---@return true? done
---@return string? reason
function Map:delete(key)
  local map = state_of(self)
  local key_bytes = encode_key(map, key)
  if map.spellings and map.spellings[key] then
    map.spellings[key] = nil
  end
  return outcome(C.hp_map_delete(handle_of(map), key_bytes))
end

--- Loops over a copy, which is why nothing that the loop or a program does can disturb it.
---@param map hookperf.MapState
---@param remove boolean
---@return fun(): any, any
local function iterate(map, remove)
  local count = tonumber(C.hp_map_collect(handle_of(map), remove))
  if count < 0 then
    check.fail("%s: %s", map.label, native.failure())
  end
  local read_key, key_size = map.key.read, map.key.size
  local read_entry, entry_size = map.entry.read, map.entry.size
  ---@type any, any
  local keys, entries = Bytes(count * key_size), Bytes(count * entry_size)
  C.hp_map_take(handle_of(map), keys, entries)
  if remove then
    map.spellings = map.spellings and {}
  end

  local spellings, index = not remove and map.spellings, -1
  return function()
    index = index + 1
    if index >= count then
      return nil
    end
    local key = read_key(keys + index * key_size)
    if spellings then
      note_spelling(spellings, key, ffi.string(keys + index * key_size, key_size))
    end
    return key, read_entry(entries + index * entry_size)
  end
end

--- Iterates over the entries that the map holds now.
---@return fun(): any, any
function Map:pairs()
  return iterate(state_of(self), false)
end

--- Removes every entry now, and iterates over them. An array's entries become zero.
---@return fun(): any, any
function Map:drain()
  return iterate(state_of(self), true)
end

---@return true? done
---@return string? reason
function Map:clear()
  local map = state_of(self)
  map.spellings = map.spellings and {}
  return outcome(C.hp_map_clear(handle_of(map)))
end

---@param map hookperf.MapState
local function add_codecs(map)
  local object, shape, what = map.owner.handle, map.handle, map.label .. ": value"
  map.slots, map.stride = shape.slots, shape.stride
  map.length = shape.kind == C.HP_MAP_ARRAY and shape.max_entries or nil
  map.key = types.codec(object, shape.key_type, shape.key_size, map.label .. ": key")
  map.value = types.codec(object, shape.value_type, shape.value_size, what)
  map.entry = map.value
  if shape.per_cpu then
    map.entry = composites.list(map.value, map.slots, map.stride, map.label .. ": a per-CPU value")
  end
  map.key_bytes, map.entry_bytes = Bytes(map.key.size), Bytes(map.entry.size)
  map.spellings = map.key.is_text and {} or nil
end

---@param owner hookperf.ObjectState
---@param handle any a `struct hp_map *` of the loaded object
---@return hookperf.Map
local function new(owner, handle)
  local label = ("map '%s'"):format(ffi.string(handle.name))
  local map = { owner = owner, handle = handle, label = label }
  if handle.kind == C.HP_MAP_OTHER then
    local type_name = ffi.string(handle.type_name)
    map.refusal = ("%s is of type %s; scripts can use hashes and arrays"):format(label, type_name)
  else
    add_codecs(map)
  end
  local self = setmetatable({}, metatable)
  states[self] = map
  return self
end

return { new = new }
