--- The standard library, in copies, so that what one script changes in it stays with that script.
---
--- The runtime keeps the original tables. Modules from the LuaRocks path share one copy, the
--- *common* one, and each script has a copy of that. All hold the same functions.
local copy_of = require "hookperf.base.copy_of"
local scripts = require "hookperf.runtime.scripts"

local library = {}

local GLOBAL = { "bit", "coroutine", "debug", "io", "jit", "math", "os", "string", "table" }

--- A script's own copies, by the name of their module.
---@class hookperf.Library
---@field modules table<string, table>
---@field string_metatable table what `getmetatable ""` stands for
---@field file_methods table<string, function> the standard ones that it has replaced

local originals = { ffi = require "ffi" }
for _, name in ipairs(GLOBAL) do
  originals[name] = _G[name]
end

--- The globals of modules from the LuaRocks path.
library.common = copy_of(_G)
library.common._G = library.common

--- What is added to `source` later shows through, as `table.new` does once it is required.
---@param source table
---@return table copy
---@return table original what was there at this time, which can be removed from the copy
local function own_copy(source)
  local original = copy_of(source)
  local function added(_, key)
    if original[key] == nil then
      return source[key]
    end
  end
  return setmetatable(copy_of(source), { __index = added }), original
end

--- The common copies of the modules.
---@type table<string, table>
library.common_modules = {}
for name, original in pairs(originals) do
  library.common_modules[name] = own_copy(original)
end

--- A copy of one of hookperf's own modules. A new member goes to the module, as `hp.state` must.
---@param module table
---@return table
local function own_interface(module)
  local copy, original = own_copy(module)
  getmetatable(copy).__newindex = function(_, key, value)
    if original[key] == nil then
      module[key] = value
    else
      rawset(copy, key, value)
    end
  end
  return copy
end

local INTERFACES = {
  hookperf = true,
  ["hookperf.block"] = true,
  ["hookperf.files"] = true,
  ["hookperf.profile"] = true,
  ["hookperf.report"] = true,
  ["hookperf.tcp"] = true,
}

--- The script's own copy of a module; nil for a module that is not copied.
---@param script hookperf.Script
---@param name any
---@return table?
function library.module(script, name)
  local modules = script.library.modules
  if not modules[name] and originals[name] then
    modules[name] = own_copy(library.common_modules[name])
  elseif not modules[name] and INTERFACES[name] then
    modules[name] = own_interface(require(name))
  end
  return modules[name]
end

--- Gives the script new copies, and returns globals that hold them.
---@param script hookperf.Script
---@return table globals
function library.renew(script)
  -- Copied too, since a script that forbids stray globals gives `_G` a metatable of its own.
  local globals = setmetatable(copy_of(library.common), { __index = library.common })
  script.library = { modules = {}, string_metatable = {}, file_methods = {} }
  globals._G = globals
  for _, name in ipairs(GLOBAL) do
    globals[name] = library.module(script, name)
  end
  script.library.string_metatable.__index = globals.string
  return globals
end

-- Strings have one metatable in the whole state. It finds the standard methods at full speed, and
-- asks the running script for anything else.

local string_metatable = debug.getmetatable ""
local methods = copy_of(string)
local common_string_metatable = { __index = library.common_modules.string }

---@return table
local function running_string_metatable()
  local hook = scripts.running
  return hook and hook.script.library.string_metatable or common_string_metatable
end

--- A method that a script has added or replaced. A replacement is only for that script's own code.
---@param text any
---@param name any
---@return any
local function find_method(text, name)
  local standard, hook = rawget(string, name), scripts.running
  if standard and (rawget(methods, name) or not hook or getfenv(2) ~= hook.script.globals) then
    return standard
  end
  local own = running_string_metatable().__index
  if type(own) == "function" then
    return own(text, name) or standard
  end
  return own and own[name] or standard
end

---@param event string such as "__mod"
---@return function
local function metamethod(event)
  return function(first, second, ...)
    local other = type(second) ~= "string" and debug.getmetatable(second)
    local own = running_string_metatable()[event] or other and other[event]
    if not own then
      error(("attempt to use %s on a string value"):format(event), 2)
    end
    return own(first, second, ...)
  end
end

local string_facade = setmetatable({}, {
  __index = function(_, event) return running_string_metatable()[event] end,
  __newindex = function(_, event, value)
    running_string_metatable()[event] = value
    if event == "__index" then
      string_metatable.__index = find_method
    elseif type(event) == "string" and event:find "^__" and event ~= "__metatable" then
      string_metatable[event] = metamethod(event)
    end
  end,
})

--- Makes method calls follow the standard functions of `string` that a top level has replaced.
---@param script hookperf.Script
function library.note_replacements(script)
  for name, standard in pairs(string) do
    local own = rawget(script.library.modules.string, name)
    if own and own ~= standard then
      methods[name] = nil
    end
  end
end

-- Files have one metatable too, which holds their methods. What a script adds goes there, and what
-- it replaces is for its own calls.

local file_metatable = debug.getmetatable(io.stdout)
local file_methods = copy_of(file_metatable)

local function change_file_method(_, name, value)
  local standard, hook = file_methods[name], scripts.running
  if not standard then
    file_metatable[name] = value
  elseif hook and not name:find "^__" then
    hook.script.library.file_methods[name] = value
    file_metatable[name] = function(...)
      local own = scripts.running and scripts.running.script.library.file_methods[name]
      return (own or standard)(...)
    end
  end
end

local file_facade = setmetatable({}, {
  __index = function(facade, name)
    return name == "__index" and facade or file_methods[name] or file_metatable[name]
  end,
  __newindex = change_file_method,
})

local loaded, preload = package.loaded, copy_of(package.preload)

--- What the runtime has required, which stays whatever scripts do to `package`.
local required = {}

--- The runtime's `require`.
---@param name string
---@return any
function library.require(name)
  if not required[name] and not loaded[name] and preload[name] then
    loaded[name] = preload[name](name) or true
  end
  required[name] = required[name] or loaded[name] or library.common.require(name)
  return required[name]
end

---@param name string
---@return boolean
function library.is_built_in(name)
  return preload[name] ~= nil and name:find "^hookperf" ~= nil
end

--- From here on, code that is loaded from anywhere but hookperf gets the common copies.
function library.install()
  for name, module in pairs(loaded) do
    required[name] = type(module) ~= "userdata" and module or nil -- unless it is still loading
  end
  for name, module in pairs(library.common_modules) do
    package.loaded[name] = module
    library.common[name] = library.common[name] and module
  end
  package.loaded._G = library.common
  setfenv(0, library.common)

  rawset(_G, "require", library.require)

  string_metatable.__index = setmetatable(methods, { __index = find_method })
  string_metatable.__metatable, file_metatable.__metatable = string_facade, file_facade
end

return library
