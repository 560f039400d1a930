--- A map as scripts see it: typed keys and values over the raw bytes of a store.
local check = require "hookperf.base.check"
local composites = require "hookperf.bpf.composites"
local ffi = require "ffi"
local native = require "hookperf.runtime.native"
local records = require "hookperf.bpf.records"
local buffers = require "hookperf.bpf.buffers"
local traces = require "hookperf.bpf.traces"
local codecs = require "hookperf.bpf.codecs"

local C = native.C
local Bytes = ffi.typeof "uint8_t[?]"

--- What a script must not reach.
---@class hookperf.MapState
---@field owner hookperf.ObjectState
---@field handle any the `struct hp_map *`, which dangles once the owner is closed
---@field label string
---@field type_name string
---@field calls table<string, true>
---@field given_traces table<integer, hookperf.Frame[]> see `maps.put_stack`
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

---@param names string
---@return table<string, true>
local function calls(names)
  local set = { pin = true }
  for name in names:gmatch "%S+" do
    set[name] = true
  end
  return set
end

local KEYED = "get sum set delete pairs drain clear"

--- The methods that each kind of map has.
local CALLS = {
  [C.HP_MAP_HASH] = calls(KEYED),
  [C.HP_MAP_ARRAY] = calls(KEYED),
  [C.HP_MAP_TRIE] = calls(KEYED),
  [C.HP_MAP_TRACES] = calls "stack get delete pairs drain clear",
  [C.HP_MAP_QUEUE] = calls "push pop",
  [C.HP_MAP_STACK] = calls "push pop",
  [C.HP_MAP_RING_BUFFER] = calls "on",
  [C.HP_MAP_PERF_BUFFER] = calls "on",
  [C.HP_MAP_OTHER] = calls "",
}

---@param self hookperf.Map
---@param call string
---@return hookperf.MapState
local function state_of(self, call)
  local map = states[self]
  if not map then
    check.fail "a map's methods are called with a colon, as in map:get(key)"
  elseif not map.calls[call] then
    local text = "%s is of type %s, which has no '%s'; its methods are: %s"
    check.fail(text, map.label, map.type_name, call, check.names(map.calls))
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

---@param map hookperf.MapState
---@param count integer what a look-up returned
---@return boolean
local function is_found(map, count)
  if count < 0 then
    check.fail("%s: %s", map.label, native.failure())
  end
  return count > 0
end

--- Fills `entry_bytes`, if the key is there.
---@param map hookperf.MapState
---@param key any
---@return boolean found
local function fetch(map, key)
  local key_bytes = encode_key(map, key)
  return (is_found(map, C.hp_map_get(handle_of(map), key_bytes, map.entry_bytes)))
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
  local map = state_of(self, "get")
  if not fetch(map, key) then
    return nil
  end
  return (map.entry.read(map.entry_bytes))
end

--- A per-CPU value added up, member by member, or nil.
---@param key any
---@return any
function Map:sum(key)
  local map = state_of(self, "sum")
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
  local map, mode = state_of(self, "set"), C.HP_MAP_ANY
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
  local map = state_of(self, "delete")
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
  return iterate(state_of(self, "pairs"), false)
end

--- Removes every entry now, and iterates over them. An array's entries become zero.
---@return fun(): any, any
function Map:drain()
  return iterate(state_of(self, "drain"), true)
end

---@return true? done
---@return string? reason
function Map:clear()
  local map = state_of(self, "clear")
  map.spellings = map.spellings and {}
  return outcome(C.hp_map_clear(handle_of(map)))
end

--- Adds a value to a queue or a stack.
---@param value any
---@return true? done
---@return string? reason
function Map:push(value)
  local map = state_of(self, "push")
  ffi.fill(map.entry_bytes, map.entry.size)
  map.entry.write(map.entry_bytes, value)
  return outcome(C.hp_map_push(handle_of(map), map.entry_bytes))
end

--- Removes and returns a queue's oldest value or a stack's newest; nil if there is none.
---@return any
function Map:pop()
  local map = state_of(self, "pop")
  if not is_found(map, C.hp_map_pop(handle_of(map), map.entry_bytes)) then
    return nil
  end
  return (map.entry.read(map.entry_bytes))
end

--- The frames that `bpf_get_stackid` stored, leaf first; nil if it failed or they are gone.
---@param id integer
---@param pid integer? whose mappings name them; the target's by default
---@return hookperf.Frame[]?
function Map:stack(id, pid)
  local map = state_of(self, "stack")
  if handle_of(map).has_build_ids then
    check.fail("%s holds build ids, not addresses; leave out BPF_F_STACK_BUILD_ID", map.label)
  end
  local index, process = traces.index(id, map.label), traces.process(pid, map.label)
  if map.given_traces[index] then
    return traces.copy(map.given_traces[index])
  elseif not index or not fetch(map, index) then
    return nil
  end
  return traces.name(map.entry_bytes, map.entry.count, process)
end

--- Registers a hook for each record of a ring buffer or a perf buffer.
---@param type_name string? nil for bytes
---@param fn fun(record: any)
---@return hookperf.HookHandle
function Map:on(type_name, fn)
  local map = state_of(self, "on")
  if not rawequal(type_name, nil) then
    check.text(type_name, map.label .. ": the name of the records' type")
  end
  check.type(fn, "function", map.label .. ": the hook")
  return buffers.add(map, records.type(handle_of(map), type_name, map.label), fn)
end

--- Gives the map a name in bpffs, which keeps it after the run.
---@param path string
---@return true? done
---@return string? reason
function Map:pin(path)
  local map = state_of(self, "pin")
  check.text(path, map.label .. ": the path")
  return outcome(C.hp_map_pin(handle_of(map), path))
end

---@param map hookperf.MapState
local function add_codecs(map)
  local shape, key, value = map.handle, map.label .. ": key", map.label .. ": value"
  map.slots, map.stride = shape.slots, shape.stride
  map.length = shape.kind == C.HP_MAP_ARRAY and shape.max_entries or nil
  if shape.kind == C.HP_MAP_TRACES then
    map.key, map.value = traces.codecs(shape.value_size, key, value)
    map.given_traces = {}
  else
    map.key = codecs.sized(shape.key_type, shape.key_size, key)
    map.value = codecs.sized(shape.value_type, shape.value_size, value)
  end
  map.entry = map.value
  if shape.per_cpu then
    map.entry = composites.list(map.value, map.slots, map.stride, map.label .. ": a per-CPU value")
  end
  map.key_bytes, map.entry_bytes = Bytes(map.key.size), Bytes(map.entry.size)
  map.spellings = map.key.is_text and {} or nil
end

local maps = {}

---@param owner hookperf.ObjectState
---@param handle any a `struct hp_map *` of the loaded object
---@return hookperf.Map
function maps.new(owner, handle)
  local map = {
    owner = owner,
    handle = handle,
    label = ("map '%s'"):format(ffi.string(handle.name)),
    type_name = ffi.string(handle.type_name),
    calls = CALLS[handle.kind],
  }
  if map.calls.get or map.calls.pop then
    add_codecs(map)
  end
  local self = setmetatable({}, metatable)
  states[self] = map
  return self
end

--- Opens a map that someone has pinned. It stays open for as long as the script refers to it.
---@param path string
---@return hookperf.Map
function maps.pinned(path)
  check.text(path, "hp.bpf.pinned: the path")
  if not native.has_kernel then
    check.fail("hp.bpf.pinned: %s is in the kernel, and only a recording uses that", path)
  end
  local handle = C.hp_map_open_pinned(path)
  if handle == nil then
    check.fail("hp.bpf.pinned: %s", native.failure())
  end
  ---@cast handle ffi.cdata*
  local owner = { name = path, handle = true }
  return maps.new(owner, ffi.gc(handle, function(collected)
    owner.handle = nil
    C.hp_map_close(collected)
  end))
end

--- For the prompt.
---@param self hookperf.Map
---@return { type: string, max_entries: integer?, is_keyed: boolean, key: table, value: table }
function maps.describe(self)
  local map = states[self]
  return {
    type = map.type_name,
    max_entries = map.owner.handle and map.handle.max_entries,
    is_keyed = map.calls.pairs or false,
    key = map.key and map.key.members or {},
    value = map.value and map.value.members or {},
  }
end

--- For specs: does what a program does when it sends a record.
---@param buffer hookperf.Map
---@param record any a value of the hooks' type, or its bytes
function maps.emit(buffer, record)
  buffers.emit(state_of(buffer, "on"), record)
end

--- For specs: makes `map:stack(id)` give these frames.
---@param map hookperf.Map
---@param id integer
---@param frames hookperf.Frame[]
function maps.put_stack(map, id, frames)
  local state = state_of(map, "stack")
  state.given_traces[check.integer(id, 0, 2 ^ 31 - 1, state.label .. ": the stack id")] = frames
end

return maps
