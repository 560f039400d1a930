--- The options that scripts declare, and the `--set` values for them.
local check = require "hookperf.base.check"
local int = require "hookperf.base.int"
local scripts = require "hookperf.runtime.scripts"

---@class hookperf.Option
---@field name string
---@field default any
---@field help string?

local options = {}

---@type table<string, string>
local settings = {}
---@type table<string, true>
local declared = {}

local BOOLEANS = {
  ["true"] = true, yes = true, on = true, ["1"] = true,
  ["false"] = false, no = false, off = false, ["0"] = false,
}

---@param setting string NAME=VALUE
function options.set(setting)
  local name, value = setting:match "^(.-)=(.*)$"
  settings[name] = value
end

---@param name string
---@param text string
---@param default any
---@return any
local function convert(name, text, default)
  local value, expected = text, nil ---@type any, string?
  if type(default) == "boolean" then
    value, expected = BOOLEANS[text:lower()], "true or false"
  elseif type(default) == "number" or int.is_wide(default) then
    value, expected = int.parse(text), "a number"
  end
  if type(value) == "nil" then
    check.fail("--set %s: %s is not %s", name, check.describe(text), expected)
  end
  return value
end

---@param name string
---@param default any
---@param help string?
---@return any
function options.declare(name, default, help)
  table.insert(scripts.current().options, { name = name, default = default, help = help })
  declared[name] = true
  if settings[name] then
    return convert(name, settings[name], default)
  end
  return default
end

--- A message about the settings that no script has declared; nil if there are none.
---@return string?
function options.find_unknown()
  local unknown = {}
  for name in pairs(settings) do
    unknown[name] = not declared[name] or nil
  end
  local text = "--set %s: no script has such an option; the options are: %s"
  return next(unknown) and text:format(check.names(unknown), check.names(declared))
end

function options.print()
  for _, script in ipairs(scripts.all) do
    print((#script.options > 0 and "Options of %s:" or "%s has no options."):format(script.path))
    local usages, width = {}, 0
    for i, option in ipairs(script.options) do
      local default = option.default == nil and "VALUE" or int.tostring(option.default)
      usages[i] = ("--set %s=%s"):format(option.name, default)
      width = math.max(width, #usages[i])
    end
    for i, option in ipairs(script.options) do
      local padding = option.help and (" "):rep(width - #usages[i] + 2) or ""
      print("  " .. usages[i] .. padding .. (option.help or ""))
    end
  end
end

return options
