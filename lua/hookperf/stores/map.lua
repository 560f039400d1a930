--- `hp.map`, from the side of user space.
local check = require "hookperf.base.check"
local ffi = require "ffi"
local format = require "hookperf.base.format"
local keys = require "hookperf.stores.keys"
local shapes = require "hookperf.stores.shape"
local stores = require "hookperf.stores"

---@class hookperf.MapOptions: hookperf.Options
---@field name string?
---@field size integer? how many keys it has room for

local map = {}

local by_handle = stores.by_handle

---@param store hookperf.Store
---@param key any
---@return any value a copy
function map.get(store, key)
  if store.backing then
    return store.backing:get(key)
  end
  local value = store.entries[keys.intern(key)]
  return type(value) == "table" and keys.copy(value) or value
end

---@param store hookperf.Store
---@param key any
---@param value any
local function check_entry(store, key, value)
  local names = type(key) == "table" and shapes.names(key)
  local last = names and names[#names] or 1
  local is_list = type(last) == "number" and last <= keys.MOST
  if type(key) == "nil" or not is_list or not shapes.of(key) then
    check.fail(
      "%s: a key is an integer or a string, or a list of up to %d of those, and not %s",
      store.label,
      keys.MOST,
      check.describe(key)
    )
  elseif not shapes.of(value) then
    check.fail(
      "%s: a value is an integer, string, boolean or flat table of those, not %s",
      store.label,
      check.describe(value)
    )
  end
end

---@param store hookperf.Store
---@param key any
---@param value any nil deletes the key
function map.set(store, key, value)
  check_entry(store, key, value)
  if store.backing then
    return store.backing:set(key, value)
  end
  if store.on_set then
    store.on_set(value)
  end
  key = keys.intern(key)
  local is_new, is_gone = type(store.entries[key]) == "nil", type(value) == "nil"
  if is_gone and not is_new then
    store.count = store.count - 1
  end
  if is_gone or not is_new or stores.admit(store) then
    store.entries[key] = keys.copy(value)
  end
end

--- Copies of the entries, in the order of their keys.
---@param store hookperf.Store
---@return { [1]: any, [2]: any }[]
local function entries_of(store)
  local entries = store.backing and store.backing:entries() or {}
  for key, value in pairs(store.entries) do
    entries[#entries + 1] = { keys.copy(key), keys.copy(value) }
  end
  -- The text of a list is made once, and not for each comparison.
  for _, entry in ipairs(entries) do
    entry[3] = type(entry[1]) == "table" and keys.text(entry[1]) or entry[1]
  end
  table.sort(entries, function(a, b) return keys.less(a[3], b[3]) end)
  return entries
end

-- A handle is a C struct, since `pairs` asks only those for a metamethod.
local Handle = ffi.metatype(ffi.typeof "struct {}", {
  __index = function(handle, key) return (map.get(by_handle[handle], key)) end,
  __newindex = function(handle, key, value) map.set(by_handle[handle], key, value) end,
  __pairs = function(handle)
    local entries, index = entries_of(by_handle[handle]), 0
    return function()
      index = index + 1
      return unpack(entries[index] or {}, 1, 2)
    end
  end,
  __tostring = function(handle)
    local rows = entries_of(by_handle[handle])
    for _, row in ipairs(rows) do
      row[1], row[2], row[3] = keys.text(row[1]), keys.text(row[2]), nil
    end
    return #rows > 0 and format.table(rows, { "key", "value" }) or "(empty)"
  end,
})

---@param opts hookperf.MapOptions?
---@return table<any, any>
function map.new(opts)
  local given = check.options(opts, { name = "string", size = "any" }, "hp.map")
  local size = given.size and check.integer(given.size, 1, 2 ^ 27, "hp.map: option 'size'")
  return stores.add("map", given.name, { size = size }, function(store)
    store.entries = {}
    return Handle()
  end)
end

return map
