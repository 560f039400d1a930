--- `hp.sum`, `hp.hist`, `hp.summary` and `hp.percentiles`, from the side of user space.
local Ranking = require "hookperf.stores.ranking"
local calls = require "hookperf.runtime.calls"
local check = require "hookperf.base.check"
local clock = require "hookperf.runtime.clock"
local display = require "hookperf.stores.display"
local histogram = require "hookperf.base.histogram"
local keys = require "hookperf.stores.keys"
local kinds = require "hookperf.stores.kinds"
local labels = require "hookperf.stores.labels"
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"
local stores = require "hookperf.stores"
local tree = require "hookperf.stores.tree"

---@class hookperf.AggregationOptions: hookperf.Options
---@field unit string? "ns", "bytes", or any other word to print after a value
---@field size integer? how many keys it has room for
---@field keys (function|(function|false)[])? for each key, a function that gives its text
---@field labels (string|string[])? the names of the keys, for Prometheus
---@field metric (string|false)? stands for its name there; false keeps it out
---@field silent boolean? it is not printed at the end, though it has a name

---@class hookperf.HistOptions: hookperf.AggregationOptions
---@field step integer? makes the buckets even
---@field min integer?
---@field max integer?

---@class hookperf.Aggregate: hookperf.Store
---@field root hookperf.Node
---@field unit fun(value: any): string
---@field unit_name string?
---@field labels string[]
---@field metric (string|false)?
---@field is_silent boolean?
---@field on_remove (fun(rows: hookperf.Row[]))? is given those that user space drains or deletes

---@class hookperf.Row
---@field keys any[]
---@field value any

local aggregation = {}

--- Is told of each one that a script names, and again when a reload keeps it.
---@type (fun(store: hookperf.Aggregate))?
aggregation.on_named = nil

local MOST_BUCKETS = 1000

local child_of, descend = tree.child_of, tree.descend

--- The rows of user space and of the kernel together.
---@param store hookperf.Aggregate
---@param removes boolean?
---@return hookperf.Ranking
local function rank(store, removes)
  local kind, ranking = kinds[store.kind], Ranking.new(store)
  local states, backing = ranking.states, store.backing
  tree.each_row(
    store.root,
    function(node) states[ranking:number_of(node.keys, #node.keys)] = keys.copy(node.state) end
  )
  if removes then
    store.root, store.count = tree.new_root(store), 0
  end
  if backing then
    backing:each_row(removes, function(path, length, map, values)
      for i = 1, length do
        path[i] = tree.intern(store, path[i])
      end
      local number = ranking:number_of(path, length)
      states[number] = backing:add_copies(states[number] or kind.empty(), map, values)
    end)
  end
  ranking:sort()
  return ranking
end

---@param store hookperf.Aggregate
---@param removes boolean?
---@return hookperf.Row[]
local function rows_of(store, removes)
  local ranking, rows = rank(store, removes), {}
  for i = 1, ranking.count do
    rows[i] = ranking:row(i)
  end
  if removes and store.on_remove then
    store.on_remove(rows)
  end
  return rows
end

aggregation.rows = rows_of

---@param store hookperf.Aggregate
---@return string text
---@return integer count of its rows
function aggregation.text(store)
  local ranking, row = rank(store), { keys = {}, value = 0 }
  local function row_at(i) return ranking:row(i, row) end
  return display.text(store, ranking.count, row_at), ranking.count
end

---@class hookperf.Aggregation
local Aggregation = {}
Aggregation.__index = Aggregation

---@param handle any
---@return hookperf.Aggregate
local function store_of(handle)
  return stores.by_handle[handle] --[[@as hookperf.Aggregate]]
    or check.fail "an aggregation's methods are called with a colon, as in a:add(value)"
end

--- Adds a value to the row that has no key. A sum adds 1 by default.
---@param value (hookperf.Int|number)?
function Aggregation:add(value) store_of(self).root:add(value) end

--- The row for up to four keys.
---@param key any
---@param ... any
---@return hookperf.AggregationRow
function Aggregation:by(key, ...)
  local node = child_of(store_of(self).root, key)
  return select("#", ...) == 0 and node or descend(node, ...)
end

---@param store hookperf.Aggregate
---@param path any[]
---@return any value
---@return boolean exists
local function value_at(store, path)
  local kind, node = kinds[store.kind], tree.find(store, path)
  local state, backing = node and keys.copy(node.state), store.backing
  if backing then
    backing:read_row(
      path,
      function(map, values) state = backing:add_copies(state or kind.empty(), map, values) end
    )
  end
  return kind.value(state or kind.empty(), store), type(state) ~= "nil"
end

--- Removes a row.
---@param ... any its keys
function Aggregation:delete(...) aggregation.delete(store_of(self), ...) end

---@param store hookperf.Aggregate
---@param ... any keys
function aggregation.delete(store, ...)
  local path = tree.path(store, ...)
  if store.on_remove then
    local value, exists = value_at(store, path)
    store.on_remove { exists and { keys = path, value = value } or nil }
  end
  tree.delete(store, path)
  if store.backing then
    store.backing:delete_row(path)
  end
end

--- One row's value: a number, a histogram, percentiles, or a summary's table.
---@param ... any its keys
---@return any
function Aggregation:get(...)
  local store = store_of(self)
  return (value_at(store, tree.path(store, ...)))
end

--- All rows, largest first.
---@return hookperf.Row[]
function Aggregation:rows() return rows_of(store_of(self)) end

---@return string
function Aggregation:__tostring() return (aggregation.text(store_of(self))) end

--- Empties it, and loses no update. The result is the list of its rows, and prints as it did.
---@return hookperf.Row[]|{ rows: (fun(self): hookperf.Row[]), get: fun(self, ...): any }
function Aggregation:drain()
  local store = store_of(self)
  local rows, methods, time = rows_of(store, true), {}, clock.now()
  function methods.rows() return keys.copy(rows) end
  function methods.get(_, ...)
    local wanted = tree.new_root(store)
    local node = descend(wanted, ...)
    for _, row in ipairs(rows) do
      if descend(wanted, unpack(row.keys)) == node then
        return row.value
      end
    end
    return kinds[store.kind].value(kinds[store.kind].empty(), store)
  end
  return setmetatable(rows, {
    __index = methods,
    __tostring = function()
      return display.text(store, #rows, function(i) return rows[i] end, time)
    end,
  })
end

---@param given table
---@return hookperf.Scale?
local function scale_of(given)
  if not (given.step or given.min or given.max) then
    return nil
  elseif not (given.step and given.max) then
    check.fail "hp.hist: even buckets need both 'step' and 'max'"
  end
  local scale = {}
  for name, least in pairs { min = -2 ^ 52, max = -2 ^ 52, step = 1 } do
    scale[name] =
      check.integer(given[name] or 0, least, 2 ^ 52, ("hp.hist: option '%s'"):format(name))
  end
  if scale.max <= scale.min or histogram.last_slot(scale) - 1 > MOST_BUCKETS then
    check.fail("hp.hist: there must be 1 to %d steps from 'min' to 'max'", MOST_BUCKETS)
  end
  return scale
end

local OPTIONS = { unit = "string", size = "any", keys = "any", silent = "boolean" }
OPTIONS.labels, OPTIONS.metric = "any", "any"
local HIST_OPTIONS = keys.copy(OPTIONS)
HIST_OPTIONS.step, HIST_OPTIONS.min, HIST_OPTIONS.max = "any", "any", "any"

---@param kind "sum"|"hist"|"summary"|"percentiles"
---@param name string?
---@param opts hookperf.HistOptions|hookperf.AggregationOptions?
---@return hookperf.Aggregation
function aggregation.new(kind, name, opts)
  local call = "hp." .. kind
  if type(name) == "table" and type(opts) == "nil" then
    name, opts = nil, name
  elseif type(name) ~= "nil" then
    check.type(name, "string", call .. ": the name")
  end
  local given = check.options(opts, kind == "hist" and HIST_OPTIONS or OPTIONS, call)
  local key_texts = type(given.keys) == "table" and keys.copy(given.keys) or { given.keys }
  for _, text in pairs(key_texts) do
    check.type(text or print, "function", call .. ": each of the option 'keys'")
  end
  check.type(given.metric or "", "string", call .. ": option 'metric'")
  local key_labels = labels.read(given.labels, call)
  local identity = { scale = scale_of(given) }
  identity.size = given.size and check.integer(given.size, 1, 2 ^ 27, call .. ": option 'size'")

  local handle = stores.add(kind, name, identity, function(store)
    ---@cast store hookperf.Aggregate
    store.scale, store.words = identity.scale, kinds[kind].words(identity.scale)
    store.root, store.turn, store.key_enums = tree.new_root(store), { name = "turn" }, {}
    return setmetatable({}, Aggregation)
  end)
  local store = store_of(handle)
  store.unit, store.key_texts = display.unit(given.unit), key_texts
  store.unit_name, store.is_silent = given.unit, given.silent
  store.labels, store.metric = key_labels, given.metric
  native.shared.can_print_json = true
  if name then
    native.shared.has_aggregations = true
    native.shared.has_metrics = native.shared.has_metrics or given.metric ~= false
    if aggregation.on_named then
      aggregation.on_named(store)
    end
  end
  return handle
end

--- Has a histogram or percentiles add up the values too, unless its rows are in the kernel already.
---@param store hookperf.Aggregate
function aggregation.keep_total(store)
  if kinds[store.kind].is_large and not store.backing then
    store.total_at = store.words
  end
end

aggregation.named = stores.named_aggregations

local END_POINT = { name = "record_end", hooks = {} }

--- Prints those that have a name and are not empty. A key's function may fault, as a hook may.
function aggregation.print_all()
  local gap = ""
  local function print_one(store)
    local text, count = aggregation.text(store)
    if count > 0 then
      print(gap .. text)
      gap = native.info.prints_json and "" or "\n"
    end
  end
  for _, store in ipairs(aggregation.named()) do
    if not store.is_silent then
      local hook = { point = END_POINT, fn = print_one, label = store.label, place = store.label }
      hook.script = scripts.latest(store.owner.script or scripts.current())
      calls.call(hook, store)
    end
  end
end

return aggregation
