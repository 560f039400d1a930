--- The rows of an aggregation at one moment, merged and then put in order. There may be millions,
--- so they are kept by columns, and a row is a table only while someone looks at it.
local clear_table = require "table.clear"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local keys = require "hookperf.stores.keys"
local kinds = require "hookperf.stores.kinds"

---@class hookperf.Ranking
---@field store hookperf.Aggregate
---@field count integer
---@field states any[] by a row's number
---@field private values any[] in their place, once it is sorted
---@field private lengths integer[]
---@field private columns any[][] one for each key
---@field private order any `Items`
---@field private index { keys: table, prefixes: table, rows: table, last_id: integer }?
local Ranking = {}
Ranking.__index = Ranking

---@param store hookperf.Aggregate
---@return hookperf.Ranking
function Ranking.new(store)
  local self = { store = store, count = 0, states = {}, lengths = {}, columns = { {}, {}, {}, {} } }
  self.index = { keys = {}, prefixes = {}, rows = {}, last_id = 0 }
  return setmetatable(self, Ranking)
end

-- More than any heap has room for, and two of them make one exact number.
local MOST_IDS = 2 ^ 26

---@param index table
---@param ids table<any, integer>
---@param value any
---@return integer
local function id_of(index, ids, value)
  local id = ids[value]
  if not id then
    id = index.last_id + 1
    ids[value], index.last_id = id, id
  end
  return id
end

--- The number of a row, which is added if it is new.
---@param path any[] its keys, interned
---@param length integer
---@return integer
function Ranking:number_of(path, length)
  local index, identity = self.index --[[@as table]], 0
  for i = 1, length do
    local prefix = identity < MOST_IDS and identity or id_of(index, index.prefixes, identity)
    identity = prefix * MOST_IDS + id_of(index, index.keys, path[i])
  end
  local number = index.rows[identity]
  if not number then
    number = self.count + 1
    index.rows[identity], self.lengths[number], self.count = number, length, number
    for i = 1, length do
      self.columns[i][number] = path[i]
    end
  end
  return number
end

--- What settles most comparisons moves with a row's number, so that it is found in the cache.
local Items = ffi.typeof "struct { double rank, key; int32_t number; }[?]"

--- A merge sort, since the JIT cannot compile a call from `table.sort`.
---@param items any
---@param count integer
---@param precedes fun(a: any, b: any): boolean
---@return any items
local function merge_sort(items, count, precedes)
  local from, to, run = items, Items(count), 1
  while run < count do
    for first = 0, count - 1, 2 * run do
      local middle, last = math.min(first + run, count), math.min(first + 2 * run, count)
      local left, right = first, middle
      for i = first, last - 1 do
        local item
        if right == last or left < middle and not precedes(from[right], from[left]) then
          item, left = from[left], left + 1
        else
          item, right = from[right], right + 1
        end
        to[i].rank, to[i].key, to[i].number = item.rank, item.key, item.number
      end
    end
    from, to, run = to, from, 2 * run
  end
  return from
end

---@param a integer the number of a row
---@param b integer
---@return boolean
function Ranking:precedes(a, b)
  local rank, lengths, columns = kinds[self.store.kind].rank, self.lengths, self.columns
  local first, second = rank(self.values[a]), rank(self.values[b])
  if not rawequal(first, second) then
    return int.less(second, first)
  end
  local i, shared = 1, math.min(lengths[a], lengths[b])
  while i <= shared and rawequal(columns[i][a], columns[i][b]) do
    i = i + 1
  end
  if i > shared then
    return lengths[a] < lengths[b]
  end
  return keys.less(columns[i][a], columns[i][b])
end

local EXACT, NAN = 2 ^ 53, 0 / 0

--- Puts the largest first, and equal ones in the order of their keys. No row can be added then.
function Ranking:sort()
  local kind, values, items = kinds[self.store.kind], self.states, Items(self.count)
  self.values, self.states, self.index = values, nil, nil
  for number = 1, self.count do
    values[number] = kind.value(values[number], self.store)
    local item, key = items[number - 1], self.columns[1][number]
    item.rank, item.number = tonumber(kind.rank(values[number])), number
    -- A NaN settles nothing. Ranks that have been rounded may differ, and then count for more.
    item.key = type(key) == "number" and math.abs(item.rank) < EXACT and key or NAN
  end
  self.order = merge_sort(items, self.count, function(a, b)
    if a.rank ~= b.rank then
      return a.rank > b.rank
    elseif a.key < b.key or a.key > b.key then
      return a.key < b.key
    end
    return self:precedes(a.number, b.number)
  end)
end

---@param rank integer from 1
---@param row hookperf.Row? to fill again
---@return hookperf.Row
function Ranking:row(rank, row)
  row = row or { keys = {}, value = 0 }
  local number, path = self.order[rank - 1].number, row.keys
  clear_table(path)
  for i = 1, self.lengths[number] do
    path[i] = keys.copy(self.columns[i][number])
  end
  row.value = self.values[number]
  return row
end

return Ranking
