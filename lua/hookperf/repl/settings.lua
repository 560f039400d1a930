--- The prompt's `.set`: a script's options, while it runs.
local check = require "hookperf.base.check"
local copy_of = require "hookperf.base.copy_of"
local int = require "hookperf.base.int"
local loader = require "hookperf.loader"
local options = require "hookperf.runtime.options"
local report = require "hookperf.report"
local scripts = require "hookperf.runtime.scripts"

local settings = {}

--- Takes off the quotes that a shell would have needed around the whole text.
---@param text string
---@return string
function settings.unquote(text)
  return text:match "^'([^']*)'$" or text:match '^"([^"]*)"$' or text
end

---@param option hookperf.Option
---@return string
local function name_of(option) return (options.flags_of(option.name):sub(3)) end

---@param script hookperf.Script
---@param name string as a flag or as a variable
---@return hookperf.Option?
local function find(script, name)
  for _, option in ipairs(script.options) do
    local flag, negation = options.flags_of(option.name)
    local given = options.flags_of(name)
    if given == flag or given == negation and type(option.default) == "boolean" then
      return option
    end
  end
  return nil
end

--- The options of all scripts.
---@return table<string, true>
function settings.names()
  local names = {}
  for _, script in ipairs(scripts.all) do
    for _, option in ipairs(script.options) do
      names[name_of(option)] = true
    end
  end
  return names
end

--- What to type in place of an assignment to that name; nil if it is no option's.
---@param script hookperf.Script
---@param name any
---@return string?
function settings.command_for(script, name)
  local option = type(name) == "string" and find(script, name)
  return option and (".set %s VALUE"):format(name_of(option)) or nil
end

local function list()
  local rows = {}
  for _, script in ipairs(scripts.all) do
    for _, option in ipairs(script.options) do
      rows[#rows + 1] = { name_of(option), int.tostring(option.value), script.path }
    end
  end
  print(#rows > 0 and report.table(rows, { "option", "value", "script" }) or "there are no options")
end

--- The chosen script if it has the option, or else the only one that does.
---@param chosen hookperf.Script
---@param name string
---@return hookperf.Script? script
---@return string? problem
local function owner_of(chosen, name)
  local owners = {}
  for _, script in ipairs(find(chosen, name) and { chosen } or scripts.all) do
    owners[#owners + 1] = find(script, name) and script or nil
  end
  if #owners > 1 then
    return nil, ("several scripts have the option '%s'; choose one with .use"):format(name)
  elseif #owners == 0 then
    local names, text = settings.names(), "there is no option '%s'%s; there are: %s"
    return nil, text:format(name, check.suggest(name, names), check.names(names))
  end
  return owners[1]
end

---@param client hookperf.Client
---@param argument string "NAME VALUE", which may also be written as a flag or with "="
---@return string? problem
function settings.set(client, argument)
  if argument == "" then
    return list()
  end
  local name, equals, value = argument:match "^%-*([^%s=]*)%s*(=?)%s*(.*)$"
  local script, problem = owner_of(client.script, name)
  if not script then
    return problem
  end
  local given = copy_of(script.origin.settings or {})
  local has_value = value ~= "" or equals ~= ""
  options.set("--" .. name .. (has_value and "=" .. settings.unquote(value) or ""), given)

  options.usage_error = nil
  problem = loader.reload(script, { settings = given, keeps_text = true })
  if problem then
    return (options.usage_error or problem) .. "\n  the old value stays"
  end
  local option = find(scripts.latest(script), name)
  if option then
    print(report.escape(("%s is %s"):format(name_of(option), int.tostring(option.value))))
  end
  return nil
end

return settings
