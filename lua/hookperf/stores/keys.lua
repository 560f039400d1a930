--- Keys in a form that is equal when they are, so that a Lua table can be indexed by them.
local int = require "hookperf.base.int"
local shapes = require "hookperf.stores.shape"

local keys = {}

--- Of a row, or in a list that is a map's key.
keys.MOST = 4

--- What a row's key counts as if it is nil.
keys.UNKNOWN = "[unknown]"

--- A copy with every integer in its one form.
---@param value any
---@return any
function keys.copy(value)
  if type(value) ~= "table" then
    return int.normalize(value) or value
  end
  local copy = {}
  for name, member in pairs(value) do
    copy[name] = int.normalize(member) or member
  end
  return copy
end

---@type table<string, table>
local lists = setmetatable({}, { __mode = "v" })

--- Of equal tables, the first one stands for all. Nil if the key cannot be one.
---@param key any
---@return any
function keys.intern(key)
  local kind = type(key)
  if kind == "string" or kind == "boolean" or kind == "number" and key == key then
    return kind == "number" and int.normalize(key) or key
  elseif kind ~= "table" or not shapes.of(key) then
    return int.normalize(key)
  end
  local parts = {}
  for i, name in ipairs(shapes.names(key)) do
    local member = key[name]
    parts[i] = ("%s=%s"):format(
      name,
      type(member) == "string" and ("%q"):format(member) or int.tostring(member)
    )
  end
  local text = table.concat(parts, ",")
  local interned = lists[text] or keys.copy(key)
  lists[text] = interned
  return interned
end

--- A key as it is printed.
---@param key any
---@return string
function keys.text(key)
  if type(key) ~= "table" or getmetatable(key) then
    return int.tostring(key)
  end
  local parts = {}
  for i, name in ipairs(shapes.names(key)) do
    parts[i] = (name == i and "" or tostring(name) .. " = ") .. int.tostring(key[name])
  end
  return "{ " .. table.concat(parts, ", ") .. " }"
end

--- Numbers first and in their order; then the rest, by their text.
---@param a any
---@param b any
---@return boolean
function keys.less(a, b)
  if type(a) == type(b) and (type(a) == "number" or type(a) == "string") then
    return a < b
  end
  local is_number = type(a) == "number" or int.is_wide(a)
  if is_number ~= (type(b) == "number" or int.is_wide(b)) then
    return is_number
  end
  return is_number and int.less(a, b) or not is_number and keys.text(a) < keys.text(b)
end

return keys
