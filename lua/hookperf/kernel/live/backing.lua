--- A map or an aggregation in the kernel, from the side of user space.
local check = require "hookperf.base.check"
local codec = require "hookperf.stores.codec"
local ffi = require "ffi"
local kinds = require "hookperf.stores.kinds"
local machine = require "hookperf.kernel.live.machine"
local native = require "hookperf.runtime.native"
local shapes = require "hookperf.stores.shape"
local stack_ids = require "hookperf.runtime.stack_ids"
local stores = require "hookperf.stores"

local C, UNKNOWN = native.C, require("hookperf.stores.keys").UNKNOWN

---@class hookperf.Backing
---@field store hookperf.Store
---@field use hookperf.Use
---@field size integer how many keys it can grow to
---@field request table what its maps are made from
---@field maps any[] the main one; then a map's second tier, or a drained aggregation's spare
---@field relink fun(reference: hookperf.MapReference)
local Backing = {}
Backing.__index = Backing

-- A map takes time to make in proportion to its size, and most aggregations have few rows.
local USUAL_SIZE, USUAL_FOR_ONE_KEY = 10240, 4096
-- Every row is allocated at the start, so large rows are fewer.
local USUAL_HIST_WORDS = 2 ^ 19
-- Copies of more would take gigabytes on a large machine, and be as slow to make and to read.
local MOST_ROWS_FOR_EACH_CPU = 2 ^ 18

---@param store hookperf.Store
---@param use hookperf.Use
---@return table request
local function plan(store, use)
  local request = { type = machine.HASH, key_size = machine.size_of(use.key) }
  if store.kind == "map" then
    local usual = USUAL_SIZE * (machine.allocates and 1 or machine.INSTEAD_OF_GROWTH)
    request.value_size, request.max_entries = machine.size_of(use.value), store.size or usual
    return request
  end
  local has_few_rows = use.arity == 1 and not store.key_texts[1]
  local usual = has_few_rows and USUAL_FOR_ONE_KEY or USUAL_SIZE
  usual = math.min(usual, math.floor(USUAL_HIST_WORDS / store.words))
  request.value_size = 8 * (store.total_at and store.total_at + 1 or store.words)
  request.max_entries = use.arity == 0 and 1 or store.size or usual
  -- With a copy for each CPU, updates do not fight over a cache line.
  local is_shared = kinds[store.kind].is_large and use.arity ~= 0
    or store.kind == "sum" and request.max_entries > MOST_ROWS_FOR_EACH_CPU
  request.type = is_shared and machine.HASH or machine.HASH_PER_CPU
  return request
end

--- Puts the store into the kernel, in the shapes that its hooks were compiled for.
---@param store hookperf.Store
---@param use hookperf.Use
---@param relink fun(reference: hookperf.MapReference) loads again the programs that use a map
function Backing.settle(store, use, relink)
  local request = plan(store, use)
  local self = { store = store, use = use, request = request, size = request.max_entries }
  self.maps, self.relink = { machine.create(store.label, request) }, relink
  if not store.size and store.kind ~= "map" then
    self.size = self.size + (use.arity == 0 and 0 or stores.MOST_SPILLED_ROWS)
  elseif not store.size and machine.allocates then
    request.max_entries = machine.growth(request.key_size, request.value_size)
    request.flags = machine.NOT_PREALLOCATED
    self.maps[2], self.size = machine.create(store.label, request), self.size + request.max_entries
  end
  function use.main.open() return C.hp_map_fd(self.maps[1]) end
  function use.spare.open() return C.hp_map_fd(self.maps[#self.maps]) end
  store.backing, use.is_settled, use.units = setmetatable(self, Backing), true, {}
  for key, value in pairs(store.entries or {}) do
    store.backing:set(key, value)
  end
  store.entries = store.entries and {}
end

--- Adds each CPU's copy of a row to a state of the aggregation's kind.
---@param state any
---@param map any
---@param values any
---@return any state
function Backing:add_copies(state, map, values)
  local add_words = kinds[self.store.kind].add_words
  for slot = 0, map.slots - 1 do
    state = add_words(state, values + slot * map.stride / 8, self.store)
  end
  return state
end

---@param map any
---@param removes boolean?
---@param visit fun(key: any, values: any) given the words of both
local function each_entry(map, removes, visit)
  local count = tonumber(C.hp_map_collect(map, removes or false)) --[[@as integer]]
  if count < 0 then
    check.fail("%s", native.failure())
  end
  local key_words, value_words = map.key_size / 8, map.slots * map.stride / 8
  local keys, values =
    ffi.new("int64_t[?]", count * key_words), ffi.new("int64_t[?]", count * value_words)
  C.hp_map_take(map, keys, values)
  for i = 0, count - 1 do
    visit(keys + i * key_words, values + i * value_words)
  end
  ffi.fill(keys, 0)
  ffi.fill(values, 0) -- until here, these two must not be collected
end

---@param self hookperf.Backing
---@param key any
---@return any? words nil if the map cannot have such a key
local function encode_key(self, key)
  return shapes.fits(self.use.key, key) and machine.encode(self.use.key, key) or nil
end

---@param map any
---@param key any
---@return any? values
local function look_up(map, key)
  local values = ffi.new("int64_t[?]", map.slots * map.stride / 8)
  return C.hp_map_get(map, key, values) > 0 and values or nil
end

--- Those of a map that may hold keys.
---@param self hookperf.Backing
---@return any[]
local function tiers_in_use(self)
  local has_grown = self.maps[2] and machine.words(self.store.has_grown)[0] ~= 0
  return has_grown and self.maps or { self.maps[1] }
end

---@param key any
---@return any
function Backing:get(key)
  local encoded = encode_key(self, key)
  if not encoded then
    return nil
  end
  for _, map in ipairs(tiers_in_use(self)) do
    local values = look_up(map, encoded)
    if values then
      return codec.read(self.use.value, values)
    end
  end
  return nil
end

--- As compiler/tiers.lua does it.
---@param self hookperf.Backing
---@param key any
---@param entry any
---@return boolean has_fitted
local function put(self, key, entry)
  local first, second = self.maps[1], self.maps[2]
  local is_in_second = tiers_in_use(self)[2] and look_up(second, key)
  if not is_in_second and C.hp_map_set(first, key, entry, C.HP_MAP_ANY) >= 0 then
    return true
  elseif not second then
    return false
  end
  machine.words(self.store.has_grown)[0] = 1
  return C.hp_map_set(second, key, entry, C.HP_MAP_ANY) >= 0
end

---@param key any
---@param value any
function Backing:set(key, value)
  local encoded, use = encode_key(self, key), self.use
  if type(value) == "nil" then
    if encoded then
      for _, map in ipairs(tiers_in_use(self)) do
        C.hp_map_delete(map, encoded)
      end
    end
  elseif not encoded or not shapes.fits(use.value, value) then
    check.fail(
      "%s is in the kernel, where each %s is %s, and this one is not; its types come from "
        .. "kernel code, and from what the top level puts in it",
      self.store.label,
      encoded and "value" or "key",
      shapes.describe(encoded and use.value or use.key)
    )
  elseif not put(self, encoded, machine.encode(use.value, value)) then
    stores.refuse(self.store, 1)
  end
end

---@return { [1]: any, [2]: any }[]
function Backing:entries()
  local entries, use = {}, self.use
  for _, map in ipairs(tiers_in_use(self)) do
    each_entry(map, false, function(key, values)
      entries[#entries + 1] = { codec.read(use.key, key, true), codec.read(use.value, values) }
    end)
  end
  return entries
end

---@param self hookperf.Backing
---@param path any[] a row's keys
---@return any? words
local function encode_path(self, path)
  local key, arity = { n = self.use.arity == "any" and #path or nil }, self.use.arity
  for i, part in ipairs(path) do
    if part ~= UNKNOWN then
      key[i] = part
    end
  end
  return (key.n or arity == #path) and encode_key(self, key) or nil
end

--- Calls `visit` with each map, and each key under which that may have a part of the row.
---@param self hookperf.Backing
---@param path any[]
---@param visit fun(map: any, key: any)
---@param first integer? of the keys that are still to be varied
local function each_place(self, path, visit, first)
  first = first or 1
  if first <= #path then
    local varied = { unpack(path) }
    for _, alias in ipairs(stack_ids.aliases(path[first])) do
      varied[first] = alias
      each_place(self, varied, visit, first + 1)
    end
    return
  end
  local key = encode_path(self, path)
  for _, map in ipairs(key and self.maps or {}) do
    visit(map, key)
  end
end

---@param path any[]
---@param visit fun(map: any, values: any) for `add_copies`
function Backing:read_row(path, visit)
  each_place(self, path, function(map, key)
    local values = look_up(map, key)
    if values then
      visit(map, values)
      ffi.fill(values, 0)
    end
  end)
end

---@param path any[]
function Backing:delete_row(path)
  each_place(self, path, function(map, key) C.hp_map_delete(map, key) end)
end

--- Sends updates to the other map, and waits for those that are under way.
---@param self hookperf.Backing
---@return any map that no program touches any more
local function turn_over(self)
  if not self.maps[2] then
    self.maps[2] = machine.create(self.store.label, self.request)
    self.relink(self.use.spare)
    C.hp_programs_quiesce()
  end
  local turn = machine.words(self.store.turn)
  turn[0] = 1 - turn[0]
  machine.settle()
  return self.maps[turn[0] == 0 and 2 or 1]
end

---@param removes boolean?
---@param visit fun(path: any[], length: integer, map: any, values: any) see `add_copies`
function Backing:each_row(removes, visit)
  for _, map in ipairs(removes and { turn_over(self) } or self.maps) do
    each_entry(map, removes, function(words, values)
      local key = codec.read(self.use.key, words)
      visit(key, key.n or self.use.arity --[[@as integer]], map, values)
    end)
  end
end

return Backing
