--- A spec's use of the script's maps.
local check = require "hookperf.check"

local maps = {}

local METHODS = {
  get = "call", sum = "call", set = "call", delete = "call", clear = "call",
  pairs = "iterator", drain = "iterator",
}

---@param name any
---@return any
local function map_named(name)
  local found, result = pcall(require("hookperf.bpf").map, name)
  return found and result or check.fail("%s", (tostring(result):gsub("^hp%.bpf%.map: ", "")))
end

---@param name any
---@return table<string, "call"|"iterator"> methods
function maps.find(name)
  map_named(name)
  return METHODS
end

---@param name string
---@param method string
---@param ... any
---@return any ... an iterator's entries come as one list
function maps.use(name, method, ...)
  local map = map_named(name)
  if METHODS[method] ~= "iterator" then
    return map[method](map, ...)
  end
  local entries = {}
  for key, value in map[method](map) do
    entries[#entries + 1] = { key, value }
  end
  return entries
end

return maps
