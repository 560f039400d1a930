--- Values that are made when they are first asked for.
local memo = {}

--- A table that makes each missing value, once.
---@param make fun(key: any): any
---@return table
function memo.table(make)
  return setmetatable({}, {
    __index = function(values, key)
      values[key] = make(key)
      return values[key]
    end,
  })
end

--- The same, for keys that are tables: a value goes when its key does.
---@param make fun(key: table): any
---@return table
function memo.weak(make)
  local values = memo.table(make)
  getmetatable(values).__mode = "k"
  return values
end

local MOST_RECENT = 10000

--- For keys without end: starts afresh when it is full.
---@generic K, V
---@param make fun(key: K): V
---@return fun(key: K): V
function memo.recent(make)
  local values, count = {}, 0
  return function(key)
    if not values[key] then
      if count == MOST_RECENT then
        values, count = {}, 0
      end
      values[key], count = make(key), count + 1
    end
    return values[key]
  end
end

return memo
