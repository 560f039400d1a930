--- What Tab offers. It evaluates nothing but names, members, and a map's `get`.
local commands = require "hookperf.repl.commands"
local hooks = require "hookperf.runtime.hooks"
local hp = require "hookperf"
local inspect = require "hookperf.repl.inspect"
local listings = require "hookperf.repl.listings"
local scope = require "hookperf.repl.scope"

local complete = {}

local KEYWORDS = [[and break do else elseif end false for function goto if in local nil not or
  repeat return then true until while]]
local MOST_CANDIDATES = 200

--- The expression that ends at the end of `text`, such as `obj.maps.config:get(0)`.
---@param text string
---@return string
local function trailing_path(text)
  local reversed, at = text:reverse(), 1
  while true do
    local next_at = reversed:match("^[%w_.:]+()", at)
      or reversed:match("^%b)(()", at)
      or reversed:match("^%b][()", at)
    if not next_at then
      return text:sub(#text - at + 2):match "^.*%.%.(.*)" or text:sub(#text - at + 2)
    end
    at = next_at
  end
end

---@param path string
---@param script hookperf.Script
---@return any value nil if it cannot be had without side effects
local function value_of(path, script)
  local harmless = path:gsub("^hp%.bpf%.map%b()", "x"):gsub(":get%(([%w_{}=,.%s]*)%)", "[%1]")
  local chunk = not harmless:find "[(:]"
    and load("return " .. path, "=", "t", scope.globals(script))
  local ok, value = pcall(chunk or error)
  return ok and value or nil
end

---@param value any
---@return table<any, any> names as keys
local function members_of(value)
  -- Each script has a copy of `hp`.
  local is_hp = type(value) == "table" and rawget(value, "on") == hp.on
  local names = is_hp and { state = true, bpf = true } or {}
  for _, name in ipairs(inspect.members(value) or {}) do
    names[name] = true
  end
  local metatable = debug.getmetatable(value)
  for _, source in ipairs { value or false, metatable and rawget(metatable, "__index") } do
    for name in next, type(source) == "table" and source or {} do
      names[name] = true
    end
  end
  return names
end

---@return table<string, hookperf.Map>
local function maps_by_name()
  local maps = {}
  for _, object in ipairs(listings.objects()) do
    for name, map in pairs(object.maps) do
      maps[name] = map
    end
  end
  return maps
end

---@param before string the text up to the word being completed
---@param script hookperf.Script
---@return table<any, any> names as keys
local function names_after(before, script)
  local path = before:match "^(.*[^.])[.:]$"
  local map_path, arguments = before:match "^(.*):%a+%((.*{[^}]*)$"
  local map = map_path and before:find "[{,]%s*$" and value_of(trailing_path(map_path), script)
  if before:find "hp%.bpf%.map%s*%(?%s*[\"']$" then
    return maps_by_name()
  elseif before:find "hp%.on%s*%(%s*[\"']$" or before:find "hp%.hooks%s*%(?%s*[\"']$" then
    return hooks.points
  elseif path then
    return members_of(value_of(trailing_path(path), script))
  elseif inspect.is_map(map) then
    local is_key = arguments:gsub("%b{}", ""):find "^%s*{"
    return require("hookperf.bpf.map").describe(map)[is_key and "key" or "value"]
  end
  local names = scope.names(script)
  for keyword in KEYWORDS:gmatch "%a+" do
    names[keyword] = true
  end
  return names
end

---@param text string what stands before the cursor
---@param script hookperf.Script
---@return string stem the end of `text`, with which each candidate starts
---@return string[] candidates
function complete.candidates(text, script)
  local stem, names = commands.complete(text)
  local is_command = stem ~= nil
  if not stem or not names then
    stem = text:reverse():match("^[%w_]*"):reverse()
    names = names_after(text:sub(1, #text - #stem), script)
  end
  local candidates = {}
  for name in next, names do
    local fits = type(name) == "string" and name:sub(1, #stem) == stem
    if fits and (is_command and not name:find "%c" or name:find "^_?%a[%w_]*$") then
      candidates[#candidates + 1] = name
    end
  end
  table.sort(candidates)
  -- The last one stays, because it decides how much they all have in common.
  while #candidates > MOST_CANDIDATES do
    table.remove(candidates, #candidates - 1)
  end
  return stem, candidates
end

return complete
