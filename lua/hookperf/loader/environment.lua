--- What a script finds around it: its own globals, its own modules, and `print` and `os.exit`.
local calls = require "hookperf.runtime.calls"
local default_files = require "hookperf.runtime.default_files"
local finalizers = require "hookperf.runtime.finalizers"
local hp = require "hookperf"
local int = require "hookperf.base.int"
local library = require "hookperf.runtime.library"
local list_of = require "hookperf.base.list_of"
local native = require "hookperf.runtime.native"

local environment = {}

-- Taken now, since scripts share `package`.
local shared_modules, preloaded, searchpath = package.loaded, package.preload, package.searchpath
local require_shared = require

local stdout, select, tostring = io.stdout, select, int.tostring

local function print(...)
  local count = select("#", ...)
  if count == 1 then
    stdout:write(tostring((...)), "\n")
    return
  end
  local words = list_of(...)
  for i = 1, count do
    words[i] = tostring(words[i])
  end
  stdout:write(table.concat(words, "\t", 1, count), "\n")
end

---@param status boolean|integer?
local function exit(status)
  if type(status) == "boolean" then
    status = status and 0 or 1
  end
  hp.stop(status --[[@as integer?]])
  error(calls.EXIT)
end

local function cdef(...) return require("hookperf.types.declared").cdef(...) end

--- What a script has printed goes out before what its child prints.
---@param start_child function
---@return function
local function after_flush(start_child)
  return function(...)
    stdout:flush()
    return start_child(...)
  end
end

--- hookperf often runs as root in a directory that others can write to.
---@param path string
---@return string
local function without_relative_entries(path)
  local kept = {}
  for entry in path:gmatch "[^;]+" do
    if entry:find "^/" then
      kept[#kept + 1] = entry
    end
  end
  return table.concat(kept, ";")
end

---@type table<"path"|"cpath", string>
local first_paths = {}

--- Changes the globals that all scripts and their libraries start from.
function environment.install()
  local common = library.common
  library.install()
  rawset(_G, "print", print)
  common.print, common.os.exit = print, exit
  common.os.execute, common.io.popen = after_flush(os.execute), after_flush(io.popen)
  default_files.install(common.io)
  finalizers.install(common, library.common_modules.ffi)
  library.common_modules.ffi.cdef = cdef
  int.allow_concatenation()
  for _, name in ipairs { "path", "cpath" } do
    package[name] = without_relative_entries(package[name])
    first_paths[name] = package[name]
  end
end

--- The search paths are shared, and an earlier script may have replaced them rather than added.
local function restore_paths()
  for name, first in pairs(first_paths) do
    local present = type(package[name]) == "string" and package[name] or ""
    package[name] = present:find(first, 1, true) and present or present .. ";" .. first
  end
end

--- Compiles a script or one of its modules. LuaJIT skips a byte-order mark and a `#!` line.
---@param source string
---@param path string
---@param globals table
---@return function? chunk
---@return string? problem
function environment.compile(source, path, globals)
  if source:find "^\255\254" or source:find "^\254\255" or source:find "^.?%z" then
    return nil, path .. " is UTF-16 or binary; save it as UTF-8 text"
  elseif source:find "^\127ELF" then
    return nil, path .. " is a compiled file, not Lua text"
  end
  -- A cgroup makes each sample larger, and must be asked for before any hook could read it.
  if source:find "%.cgroup%f[^%w_]" then
    native.shared.mentions_cgroups = true
  end
  local chunk, problem = load(source, "@" .. path, "t", globals)
  local finding = source:find "[\27\194\226]" and require("hookperf.base.pasted").find(source)
  if finding and chunk then
    native.notice("%s: %s", path, finding)
  end
  return chunk, finding and not chunk and path .. ": " .. finding or problem
end

---@param path string in hookperf itself, unless it is absolute
---@return string?
local function read_source(path)
  if not path:find "^/" then
    return native.string(native.C.hp_embedded_text(path))
  end
  local file = io.open(path, "rb")
  local source = file and file:read "*a"
  if file then
    file:close()
  end
  return source
end

---@param directory string
---@param name string
---@return string? source
---@return string? path
local function read_module(directory, name)
  for _, suffix in ipairs { ".lua", "/init.lua" } do
    local path = directory .. "/" .. name:gsub("%.", "/") .. suffix
    local source = read_source(path)
    if source then
      return source, path
    end
  end
end

--- A `require` that gives the script's copy of a standard module, and looks beside the script for
--- others. Those modules are the script's own too, so two scripts can each have their `util`,
--- even if a third has required one of that name from the LuaRocks path.
---@param script hookperf.Script
---@param globals table
---@return function
local function require_for(script, globals)
  local loaded = { _G = globals } ---@type table<string, any>
  local was_sought = {}
  return function(name)
    if loaded[name] ~= nil then
      return loaded[name]
    elseif library.module(script, name) then
      return library.module(script, name)
    elseif library.is_built_in(name) then
      return (library.require(name))
    elseif type(name) ~= "string" or preloaded[name] then
      return (require_shared(name))
    elseif was_sought[name] and shared_modules[name] then
      return (require_shared(name))
    end
    was_sought[name] = true
    local source, path
    if not script.origin.is_inline then
      source, path = read_module(script.dir, name)
    end
    local files = script.module_files
    files[#files + 1] = path or searchpath(name, tostring(package.path))
    if not source or not path then
      return (require_shared(name))
    end
    local chunk, problem = environment.compile(source, path, globals)
    local module = (chunk or error(problem, 0))(name)
    loaded[name] = type(module) == "nil" or module
    return loaded[name]
  end
end

--- Gives the code that a script loads the script's globals, unless it asks for others.
---@param globals table
local function add_loaders(globals)
  function globals.load(source, name, mode, own)
    return load(source, name, mode, own or globals)
  end
  globals.loadstring = globals.load

  function globals.loadfile(path, mode, own)
    return loadfile(path, mode, own or globals)
  end

  function globals.dofile(path)
    local chunk, problem = loadfile(path, nil, globals)
    return (chunk or error(problem, 0))()
  end
end

---@param script hookperf.Script
---@return table globals
function environment.new(script)
  local globals = library.renew(script)
  restore_paths()
  add_loaders(globals)
  globals.require = require_for(script, globals)
  if script.origin.is_inline or script.origin.object then
    globals.hp = library.module(script, "hookperf")
  end
  return globals
end

return environment
