--- What `--help` prints about the scripts of a run.
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"
local options = require "hookperf.runtime.options"
local scripts = require "hookperf.runtime.scripts"

local usage = {}

---@param option hookperf.Option
---@param as_flag boolean
---@return string
local function usage_of(option, as_flag)
  local flag = options.flags_of(option.name)
  local default = option.default == nil and "VALUE" or int.tostring(option.default)
  if not as_flag then
    return ("--set %s=%s"):format(option.name, default)
  elseif type(option.default) == "boolean" then
    return ("--[no-]%s (%s)"):format(flag:sub(3), option.default and "on" or "off")
  end
  return ("%s %s"):format(flag, default == "" and '""' or default)
end

local COMMON_FLAGS = [[

What to watch, and what to keep (`hookperf record --help` has more):
  -- COMMAND         a command, and its children
  -p PIDS            running processes, with their descendants unless --no-children
  -a                 the whole machine, which is the default
  -i FILE            a recording, in place of the kernel
  --duration TIME    stop after this long
  --save FILE        also keep the events, with all that hooks read, for -i
  --json             print results as JSON lines
  --prometheus FILE  keep the named aggregations in a Prometheus text file
  --repl             open a Lua prompt]]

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

function usage.print()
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

return usage
