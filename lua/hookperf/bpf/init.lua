--- `hp.bpf`. docs/bpf.md is its manual.
local check = require "hookperf.base.check"
local maps = require "hookperf.bpf.map"
local object = require "hookperf.bpf.object"
local scripts = require "hookperf.runtime.scripts"

---@class hookperf.Bpf
local bpf = {}

---@class hookperf.LoadOptions: hookperf.Options
---@field cflags string|string[]? more arguments for the compiler
---@field rodata table<string, any>? values for `const volatile` globals
---@field max_entries table<string, integer>? sizes for maps
---@field programs table<string, boolean|string>? false leaves a program out; an event retargets it
---@field target_only boolean? runs the programs only for the recording's target

local LOAD_OPTIONS = {
  cflags = "any", rodata = "table", max_entries = "table", programs = "table",
  target_only = "boolean",
}

---@param cflags any a list, or words in one string
---@return string[]
local function list_flags(cflags)
  local flags, what = {}, "hp.bpf.load: each of the cflags"
  if type(cflags) == "string" then
    for word in cflags:gmatch "%S+" do
      flags[#flags + 1] = check.text(word, what)
    end
  elseif type(cflags) == "table" then
    for _ in next, cflags do
      flags[#flags + 1] = check.text(rawget(cflags, #flags + 1), what)
    end
  elseif type(cflags) ~= "nil" then
    check.fail("hp.bpf.load: cflags must be a list or a string, not %s", check.describe(cflags))
  end
  return flags
end

---@param path string
---@return boolean
local function exists(path)
  local file = io.open(path)
  return file ~= nil and file:close() == true
end

--- The files of the functions under way, innermost first. A tail call leaves no frame, so the
--- script's modules follow, latest first.
---@param script hookperf.Script
---@return string[]
local function possible_callers(script)
  local files = {}
  for level = 2, math.huge do
    local info = debug.getinfo(level, "S")
    if not info then
      break
    end
    files[#files + 1] = info.source:match "^@(.*/.*)"
  end
  for i = #script.module_files, 1, -1 do
    files[#files + 1] = script.module_files[i]
  end
  return files
end

--- The script's directory, unless the file is not there but beside the calling module.
---@param path string
---@return string
local function directory_for(path)
  local script = scripts.current()
  if path:find "^/" or not script.dir:find "^/" or exists(script.dir .. "/" .. path) then
    return script.dir
  end
  for _, file in ipairs(possible_callers(script)) do
    local directory = file:match "^(.+)/"
    if directory and exists(directory .. "/" .. path) then
      return directory
    end
  end
  return script.dir
end

--- Loads a `.o`, or a `.c` that it compiles. A relative path is relative to the script or module.
---@param path string
---@param opts hookperf.LoadOptions?
---@return hookperf.Object
function bpf.load(path, opts)
  check.text(path, "hp.bpf.load: the path")
  local options = check.options(opts, LOAD_OPTIONS, "hp.bpf.load")
  local directory = directory_for(path)
  return scripts.hold({ "hp.bpf.load", path, options, directory }, function()
    return object.load(directory, path, list_flags(options.cflags), options)
  end, object.is_open, object.close)
end

--- Finds a map in any loaded object, a filter's too.
---@param name string
---@return hookperf.Map
function bpf.map(name)
  check.type(name, "string", "hp.bpf.map: the name")
  local known, owners = {}, {}
  object.find_filters()
  for _, open in ipairs(object.open) do
    for other, map in pairs(open.maps) do
      known[other] = map
    end
    owners[#owners + 1] = open.maps[name] and open.state.name
  end
  if #owners == 0 then
    check.fail("hp.bpf.map: there is no map '%s'; the maps are: %s", name, check.names(known))
  elseif #owners > 1 then
    local names = table.concat(owners, " and ")
    check.fail("hp.bpf.map: %s each have a map '%s'; use the object's `maps`", names, name)
  end
  return known[name]
end

bpf.pinned = maps.pinned

--- The raw bytes of a struct that came from a map or a global.
---@param value any
---@return string
function bpf.bytes(value)
  local metatable = getmetatable(value)
  if type(metatable) ~= "table" or not metatable.__bytes then
    local given = check.describe(value)
    check.fail("hp.bpf.bytes: the value must be a struct from a map or a global, not %s", given)
  end
  return metatable.__bytes(value)
end

return bpf
