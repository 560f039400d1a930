--- The options that scripts declare, and their values: from `--set`, or from a tool's own flags.
local check = require "hookperf.base.check"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"

---@class hookperf.Option
---@field name string
---@field default any
---@field help string?

--- By NAME for `--set`, and by --NAME for a flag. A flag that came without a value is `true`.
---@alias hookperf.Settings table<string, string|true>

local options = {}

---@type hookperf.Settings
local settings = {}

--- The words of the command line that are no flags. Only `hookperf trace` has any.
---@type string[]
options.operands = {}

local BOOLEANS = {
  ["true"] = true, yes = true, on = true, ["1"] = true,
  ["false"] = false, no = false, off = false, ["0"] = false,
}

---@param spelling string
---@return string
local function option_of(spelling)
  return (spelling:gsub("^%-%-no%-", "--"):gsub("^%-%-", ""):gsub("%-", "_"))
end

---@param setting string NAME=VALUE, --NAME=VALUE or --NAME; or --=OPERAND
---@param into hookperf.Settings? by default, those of the command line
function options.set(setting, into)
  local name, value = setting:match "^(.-)=(.*)$"
  if name == "--" then
    return table.insert(options.operands, value)
  end
  name, into = name or setting, into or settings
  if name:find "^%-%-" then
    name = name:gsub("_", "-")
  end
  -- Of NAME, --NAME and --no-NAME, the last one counts.
  for other in pairs(into) do
    into[other] = option_of(other) ~= option_of(name) and into[other] or nil
  end
  into[name] = value or true
end

---@param name string
---@return string flag
---@return string negation
local function flags_of(name)
  local flag = name:gsub("_", "-")
  return "--" .. flag, "--no-" .. flag
end

---@param label string the option as it was typed
---@param text string|true
---@param default any
---@return any
local function convert(label, text, default)
  local value, expected = text, nil ---@type any, string?
  if text == true then
    return type(default) == "boolean" or check.fail("%s needs a value", label)
  elseif type(default) == "boolean" then
    value, expected = BOOLEANS[text:lower()], "true or false"
  elseif type(default) == "number" or int.is_wide(default) then
    value, expected = int.parse(text), "a number"
  end
  if type(value) == "nil" then
    local may_be_command = type(default) == "boolean" and not label:find "^%-%-set "
    local advice = may_be_command and "; a command comes after --" or ""
    check.fail("%s: %s is not %s%s", label, check.describe(text), expected, advice)
  end
  return value
end

---@param name string
---@param default any
---@param help string?
---@return any
function options.declare(name, default, help)
  local script, flag, negation = scripts.current(), flags_of(name)
  table.insert(script.options, { name = name, default = default, help = help })
  for _, given in ipairs { script.origin.settings or {}, settings } do
    if given[flag] or given[name] then
      return convert(given[flag] and flag or "--set " .. name, given[flag] or given[name], default)
    elseif given[negation] and type(default) == "boolean" then
      return not convert(negation, given[negation], default)
    end
  end
  return default
end

--- A message about the settings that none of the scripts has declared; nil if there are none.
---@param among hookperf.Script[]
---@param given hookperf.Settings? by default, those of the command line
---@return string?
function options.find_unknown(among, given)
  local names, flags, unknown = {}, {}, {}
  for _, script in ipairs(among) do
    for _, option in ipairs(script.options) do
      local flag, negation = flags_of(option.name)
      names[option.name], flags[flag] = true, true
      flags[negation] = type(option.default) == "boolean" or nil
    end
  end
  for name in pairs(given or settings) do
    unknown[name] = not (names[name] or flags[name]) or nil
  end
  local first, tool = check.names(unknown):match "^%-%-[^,]*", native.string(native.info.tool)
  if first == "--output" and tool and not given then
    return ("%s has no option `output` for -o to set; to keep the samples, use --save"):format(tool)
  elseif first then
    local see = tool and not given and ("see `hookperf %s --help`"):format(tool)
    return ("unknown flag %s%s; %s"):format(first, check.suggest(first, flags),
      see or ("the options are: " .. check.names(flags)))
  end
  local text = "--set %s: no script has such an option; the options are: %s"
  return next(unknown) and text:format(check.names(unknown), check.names(names))
end

---@param option hookperf.Option
---@param as_flag boolean
---@return string
local function usage_of(option, as_flag)
  local default = option.default == nil and "VALUE" or int.tostring(option.default)
  if not as_flag then
    return ("--set %s=%s"):format(option.name, default)
  elseif type(option.default) == "boolean" then
    return ("--[no-]%s (%s)"):format(flags_of(option.name):sub(3), option.default and "on" or "off")
  end
  return ("%s %s"):format(flags_of(option.name), default == "" and '""' or default)
end

local COMMON_FLAGS = [[

What to watch, and what to keep (`hookperf record --help` has more):
  -- COMMAND       a command, and its children
  -p PIDS          running processes; --children adds the descendants that they have
  -a               the whole machine, which is the default
  -i FILE          a recording, in place of the kernel
  --duration TIME  stop after this long
  --save FILE      also keep the samples, with their names
  --json           print aggregations as JSON lines
  --repl           open a Lua prompt]]

---@param script hookperf.Script
---@param tool string?
local function print_options(script, tool)
  local name = tool or script.path
  print((#script.options > 0 and "Options of %s:" or "%s has no options."):format(name))
  local usages, width = {}, 0
  for i, option in ipairs(script.options) do
    usages[i] = usage_of(option, tool ~= nil)
    width = math.max(width, #usages[i])
  end
  for i, option in ipairs(script.options) do
    local padding = option.help and (" "):rep(width - #usages[i] + 2) or ""
    print("  " .. usages[i] .. padding .. (option.help or ""))
  end
end

function options.print()
  local tool = native.string(native.info.tool)
  for _, script in ipairs(scripts.all) do
    if tool or script.origin.name then
      native.C.hp_print_manual(script.manual or script.origin.source)
    end
    if script.origin.name and not tool then
      print(("Among other scripts: hookperf record -s %s\n"):format(script.origin.name))
    end
    print_options(script, tool)
  end
  if tool then
    print(COMMON_FLAGS)
  end
end

return options
