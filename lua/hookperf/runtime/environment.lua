--- What a script finds around it: its own globals, its own modules, and `print` and `os.exit`.
local calls = require "hookperf.runtime.calls"
local hp = require "hookperf"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"

local environment = {}

local stdout, select, tostring = io.stdout, select, int.tostring

local function print(...)
  local count = select("#", ...)
  if count == 1 then
    stdout:write(tostring((...)), "\n")
    return
  end
  local words = { ... }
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
    kept[#kept + 1] = entry:find "^/" and entry or nil
  end
  return table.concat(kept, ";")
end

--- Changes the globals that all scripts and their libraries share.
function environment.install()
  rawset(_G, "print", print)
  rawset(os, "exit", exit)
  rawset(os, "execute", after_flush(os.execute))
  rawset(io, "popen", after_flush(io.popen))
  package.path = without_relative_entries(package.path)
  package.cpath = without_relative_entries(package.cpath)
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
  return load(source, "@" .. path, "t", globals)
end

--- The modules of the shipped hooks are built in, and also serve a copy of one.
---@param directory string
---@param name string
---@return string? source
---@return string? path
local function read_module(directory, name)
  for _, suffix in ipairs { ".lua", "/init.lua" } do
    local path = directory .. "/" .. name:gsub("%.", "/") .. suffix
    local file = directory:find "^/" and io.open(path, "rb")
    if file then
      local source = file:read "*a"
      file:close()
      return source, path
    end
  end
  local shipped = name:find "^shelf%." and "hooks/" .. name:gsub("%.", "/") .. ".lua" or nil
  return shipped and native.string(native.C.hp_embedded_text(shipped)), shipped
end

--- A `require` that looks beside the script first. Those modules are the script's own, so two
--- scripts can each have their `util`.
---@param script hookperf.Script
---@param globals table
---@return function
local function require_for(script, globals)
  local loaded = {}
  return function(name)
    if loaded[name] ~= nil then
      return loaded[name]
    elseif type(name) ~= "string" or package.loaded[name] or package.preload[name] then
      return (require(name))
    end
    local source, path = read_module(script.dir, name)
    if not source or not path then
      return (require(name))
    end
    local chunk, problem = environment.compile(source, path, globals)
    local module = (chunk or error(problem, 0))(name)
    loaded[name] = type(module) == "nil" or module
    return loaded[name]
  end
end

---@param script hookperf.Script
---@return table globals
function environment.new(script)
  local globals = setmetatable({}, { __index = _G })
  -- Copied too, since a script that forbids stray globals gives `_G` a metatable of its own.
  for name, value in pairs(_G) do
    globals[name] = value
  end
  globals._G = globals
  if script.origin.is_inline or script.origin.object then
    globals.hp = hp
  end
  if not script.origin.is_inline then
    globals.require = require_for(script, globals)
  end
  return globals
end

return environment
