--- The options that scripts declare, and their values: from `--set`, or from a tool's own flags.
local check = require "hookperf.base.check"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"

---@class hookperf.Option
---@field name string
---@field default any
---@field help string?
---@field value any

---@class hookperf.OptionLimits: hookperf.Options
---@field choices (string|number)[]?
---@field min number?
---@field max number?

--- By NAME for `--set`, and by --NAME for a flag. A flag that came without a value is `true`.
---@alias hookperf.Settings table<string, string|true>

local options = {}

--- What is wrong with the command line, once a script has come upon it.
---@type string?
options.usage_error = nil

---@param format string
---@param ... any
local function refuse(format, ...)
  options.usage_error = format:format(...)
  error(options.usage_error, 0)
end

--- See src/run/shared_flags.h.
function options.need_event_flags()
  if native.C.hp_need_event_flags(native.run) < 0 then
    refuse("%s", native.failure())
  end
end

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
    if option_of(other) == option_of(name) then
      into[other] = nil
    end
  end
  into[name] = value or true
end

---@param name string
---@return string flag
---@return string negation
function options.flags_of(name)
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
    return type(default) == "boolean" or refuse("%s needs a value", label)
  elseif type(default) == "boolean" then
    value, expected = BOOLEANS[text:lower()], "true or false"
  elseif type(default) == "number" or int.is_wide(default) then
    value, expected = int.parse(text), "a number"
  end
  if type(value) == "nil" then
    local may_be_command = type(default) == "boolean" and not label:find "^%-%-set "
      and not scripts.loaded
    local advice = may_be_command and "; a command comes after --" or ""
    refuse("%s: %s is not %s%s", label, check.describe(text), expected, advice)
  end
  return value
end

---@param label string
---@param value any
---@param limits hookperf.OptionLimits
---@return any value
local function within(label, value, limits)
  local min, max = limits.min, limits.max
  if limits.choices then
    for _, choice in ipairs(limits.choices) do
      if value == choice then
        return value
      end
    end
    refuse("%s: %s is unknown; choose among: %s", label, check.describe(value),
      table.concat(limits.choices, ", "))
  elseif (min and not (value >= min)) or (max and not (value <= max)) then -- luacheck: ignore 581
    local range = min and max and ("from %g to %g"):format(min, max)
      or min and ("of at least %g"):format(min) or ("of at most %g"):format(max)
    refuse("%s: %s is out of range; give a number %s", label, int.tostring(value), range)
  end
  return value
end

--- Takes a flag that hookperf has too.
---@param flag string
local function claim(flag)
  local word = native.string(native.C.hp_claim_flag(native.run, flag))
  if not word then
    refuse("%s", native.failure())
  elseif word ~= "" then
    options.set(word)
  end
end

---@param script hookperf.Script
---@param name string
---@param default any
---@param limits hookperf.OptionLimits
---@return any
local function value_of(script, name, default, limits)
  local like, flag, negation = default, options.flags_of(name)
  if like == nil then
    like = limits.min or limits.max or limits.choices and limits.choices[1]
  end
  for _, given in ipairs { script.origin.settings or {}, settings } do
    if given[flag] or given[name] then
      local label = given[flag] and flag or "--set " .. name
      return within(label, convert(label, given[flag] or given[name], like), limits)
    elseif given[negation] and type(default) == "boolean" then
      return not convert(negation, given[negation], default)
    end
  end
  return default
end

---@param name any
---@param default any
---@param limits any
---@return hookperf.OptionLimits limits a copy
local function check_declaration(name, default, limits)
  local kind = type(default)
  if check.text(name, "hp.option: the name"):find "=" then
    check.fail "hp.option: a name cannot hold '='"
  elseif not (kind == "nil" or kind == "boolean" or kind == "string" or tonumber(default)) then
    check.fail("hp.option: the default must be a string, number, boolean or nil, not a %s", kind)
  end
  limits = check.options(limits, { choices = "table", min = "number", max = "number" }, "hp.option")
  local has_range = limits.min or limits.max
  if has_range and (limits.choices or kind == "string") or kind == "boolean" and next(limits) then
    check.fail "hp.option: 'min' and 'max' are for a number, and 'choices' for a string or a number"
  end
  return limits
end

---@param name string
---@param default any
---@param help string?
---@param limits hookperf.OptionLimits?
---@return any
function options.declare(name, default, help, limits)
  limits = check_declaration(name, default, limits)
  help = help and check.type(help, "string", "hp.option: the help")
  local script, flag, negation = scripts.current(), options.flags_of(name)
  if limits.choices then
    help = (help and help .. ": " or "") .. table.concat(limits.choices, ", ")
  end
  local option = { name = name, default = default, help = help }
  table.insert(script.options, option)
  if not scripts.loaded then
    claim(flag)
    if type(default) == "boolean" then
      claim(negation)
    end
  end
  option.value = value_of(script, name, default, limits)
  return option.value
end

--- A message about the settings that none of the scripts has declared; nil if there are none.
---@param among hookperf.Script[]
---@param given hookperf.Settings? by default, those of the command line
---@return string?
function options.find_unknown(among, given)
  local names, flags, unknown = {}, {}, {}
  for _, script in ipairs(among) do
    for _, option in ipairs(script.options) do
      local flag, negation = options.flags_of(option.name)
      names[option.name], flags[flag] = true, true
      flags[negation] = type(option.default) == "boolean" or nil
    end
  end
  for name in pairs(given or settings) do
    if not (names[name] or flags[name]) then
      unknown[name] = true
    end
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

return options
