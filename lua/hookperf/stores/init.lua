--- What maps and aggregations have in common. Each keeps what user space puts in it in Lua tables,
--- and gets a *backing* in the kernel once a kernel hook uses it.
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"
local traceback = require "hookperf.runtime.traceback"

---@class hookperf.Store
---@field kind "map"|"sum"|"hist"|"summary"|"percentiles"
---@field name string?
---@field label string for messages
---@field id integer in the order of creation
---@field owner { script: hookperf.Script? } weakly, or `by_handle` would keep the script for ever
---@field size integer? as the script gave it
---@field count integer of the keys that are kept in Lua
---@field backing hookperf.Backing?
---@field refusals hookperf.Global
---@field unspilled hookperf.Global updates that were for user space, and found the buffer full
---@field has_grown hookperf.Global it has keys that its first map in the kernel had no room for
---@field complaint string? once it has been full
---@field entries table<any, any>? of a map
---@field on_set (fun(value: any))? is told of each value that a map without a backing gets
---@field turn hookperf.Global? of an aggregation: which of its two maps takes updates
---@field key_texts (function|false)[]?
---@field key_enums table<integer, hookperf.CType>? of the keys that kernel code gives as enums
---@field words integer? in one of its rows
---@field total_at integer? one more word after those, which adds up the values
---@field scale hookperf.Scale?

local stores = {}

--- So many rows of an aggregation go to user space, and then their heap would endanger the script.
stores.MOST_SPILLED_ROWS = 2 ^ 18

--- Scripts hold only these handles, so what is behind them stays private.
---@type table<any, hookperf.Store>
stores.by_handle = setmetatable({}, { __mode = "k" })

--- The handles of those that have a name, which last as long as their script.
---@type table<any, true>
local named = {}

local last_id = 0

--- Makes a store and gives its handle; after a reload, that of the one with this name and options.
---@param kind string
---@param name string?
---@param identity table the options that decide what it holds
---@param make fun(store: hookperf.Store): any completes the store, and gives a handle for it
---@return any handle
function stores.add(kind, name, identity, make)
  local function open()
    local place = traceback.capture("").place
    last_id = last_id + 1
    local store = { kind = kind, name = name, id = last_id, size = identity.size, count = 0 }
    store.label = ("hp.%s %s"):format(kind, name and "'" .. name .. "'" or "at " .. (place or "?"))
    store.refusals, store.unspilled = { name = "refusals" }, { name = "unspilled" }
    store.has_grown = { name = "has_grown" }
    local handle = make(store)
    stores.by_handle[handle], named[handle] = store, name and true
    return handle
  end
  local handle = not name and open()
    or scripts.hold(
      { "hp." .. kind, name, identity },
      open,
      function() return true end,
      function(closed) named[closed] = nil end
    )
  stores.by_handle[handle].owner = setmetatable({ script = scripts.current() }, { __mode = "v" })
  return handle
end

---@param a hookperf.Store
---@param b hookperf.Store
---@return boolean
local function is_older(a, b) return a.id < b.id end

--- The aggregations that have a name, oldest first.
---@return hookperf.Aggregate[]
function stores.named_aggregations()
  local list = {}
  for handle in pairs(named) do
    local store = stores.by_handle[handle]
    list[#list + 1] = store.kind ~= "map" and store or nil
  end
  table.sort(list, is_older)
  return list
end

--- Those that a script may still use, oldest first.
---@return hookperf.Store[]
function stores.all()
  local list = {}
  for _, store in pairs(stores.by_handle) do
    local script = store.owner.script
    if script and not script.successor and not script.is_unloaded then
      list[#list + 1] = store
    end
  end
  table.sort(list, is_older)
  return list
end

--- Counts updates that found the store full.
---@param store hookperf.Store
---@param count integer
function stores.refuse(store, count)
  store.complaint = store.complaint
    or ("%s is full at %d keys; give it a larger `size`"):format(
      store.label,
      store.size or store.backing.size
    )
  native.C.hp_lose(native.run, count, "update", store.complaint)
end

--- Takes the room for one more key, if there is any.
---@param store hookperf.Store
---@return boolean
function stores.admit(store)
  if store.count == store.size then
    stores.refuse(store, 1)
    return false
  end
  store.count = store.count + 1
  return true
end

return stores
