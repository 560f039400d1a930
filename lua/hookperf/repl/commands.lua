--- The prompt's dot commands.
local check = require "hookperf.base.check"
local hooks = require "hookperf.runtime.hooks"
local listings = require "hookperf.repl.listings"
local loader = require "hookperf.loader"
local options = require "hookperf.runtime.options"
local report = require "hookperf.report"
local scripts = require "hookperf.runtime.scripts"
local settings = require "hookperf.repl.settings"

---@class hookperf.Command
---@field name string
---@field argument string?
---@field help string
---@field run fun(client: hookperf.Client, argument: string): string? the problem, if there is one
---@field choices (fun(): table<string, any>)? for completing the argument

local commands = {}

---@type hookperf.Command[]
local all

---@return table<string, hookperf.Script>
local function scripts_by_name()
  local named = {}
  for _, script in ipairs(scripts.all) do
    named[script.path] = named[script.path] or script
  end
  return named
end

---@param name string its path, its file name with or without ".lua", or its number
---@return hookperf.Script? script
---@return string? problem
local function find_script(name)
  for i, script in ipairs(scripts.all) do
    local file = script.path:match "[^/]*$"
    if name == script.path or name == file or name .. ".lua" == file or name == tostring(i) then
      return script
    end
  end
  return nil,
    ("there is no script '%s'; there are: %s"):format(name, check.names(scripts_by_name()))
end

---@param is_live boolean
---@return table<string, hookperf.Hook> hooks the live or the disabled ones, by number and by name
local function hooks_that_are(is_live)
  local found = {}
  for _, hook in ipairs(hooks.all()) do
    if hook.live == is_live then
      found[tostring(hook.id)], found[hook.name or hook.point.name] = hook, hook
    end
  end
  return found
end

local function help()
  local rows = {}
  for i, command in ipairs(all) do
    rows[i] = { "." .. command.name .. " " .. (command.argument or ""), command.help }
  end
  print(report.table(rows))
  print "Anything else is Lua, run between two events, with `hp` and the script's locals in scope."
end

---@param client hookperf.Client
---@param name string
---@return string? problem
local function use(client, name)
  if name == "" then
    for i, script in ipairs(scripts.all) do
      print(("%s %d %s"):format(script == client.script and "*" or " ", i, script.path))
    end
    return nil
  end
  local script, problem = find_script(name)
  if script then
    client.script = script
    print("using " .. script.path)
  end
  return problem
end

---@param client hookperf.Client
---@param name string
---@param given hookperf.Settings? in place of those that it has
---@return string? problem
local function reload(client, name, given)
  local script, problem = client.script, nil ---@type hookperf.Script?, string?
  if name ~= "" then
    script, problem = find_script(name)
  end
  problem = problem or loader.reload(script --[[@as hookperf.Script]], { settings = given })
  if script and not problem then
    print("reloaded " .. script.path)
  end
  return problem and script and problem .. "\n  the old version keeps running" or problem
end

--- Splits "tool --ms 5 rows=3". A path may have spaces, so the options start at the first of them.
---@param argument string
---@return string path
---@return hookperf.Settings? settings
local function parse_load(argument)
  local start = math.min(argument:find "%s%-%-%a" or math.huge,
    argument:find "%s[%w_]+=" or math.huge)
  if start == math.huge then
    return argument, nil
  end
  local words, problem = report.words(argument:sub(start))
  local given, i = {}, 1
  words = words or check.fail("%s", problem)
  while words[i] do
    local word, following = words[i], words[i + 1]
    local takes_next = word:find "^%-%-[^=]*$" and following and not following:find "^%-%-"
      and (word == "--set" or not following:find "^[%w_]+=")
    options.set(word == "--set" and following or takes_next and word .. "=" .. following or word,
      given)
    i = i + (takes_next and 2 or 1)
  end
  return argument:sub(1, start):match "^(.-)%s*$", given
end

---@param client hookperf.Client
---@param argument string
---@return string? problem
local function load_script(client, argument)
  if argument == "" then
    return ".load needs the path of a script, or the name of a tool"
  end
  local path, given = parse_load(argument)
  local script, problem = loader.read(path)
  local loaded = script and scripts_by_name()[script.path]
  if loaded then
    return reload(client, loaded.path, given)
  elseif script then
    script.origin.settings = given
    problem = loader.run_late(script, client.id)
  end
  if script and not problem then
    client.script = script
    print("loaded and using " .. script.path)
  end
  return problem
end

--- The event is a word, two with an arrow between them, or in quotes. The code is the rest.
---@param argument string
---@return string event
---@return string code
local function parse_trace(argument)
  local event, code = select(2, argument:match "^(['\"])(.-)%1%s*(.*)$")
  if not event then
    event, code = argument:match "^(%S+%s*%->%s*%S+)%s*(.*)$"
  end
  if not event then
    event, code = argument:match "^(%S+)%s*(.*)$"
  end
  return event, settings.unquote(code)
end

local trace_count = 0

--- Each is a script of its own, which can be watched and unloaded.
---@param client hookperf.Client
---@param argument string
---@return string? problem
local function trace(client, argument)
  if argument == "" then
    return ".trace needs an event, as in .trace syscalls:sys_enter_write count(comm)"
  end
  local source = ("require('hookperf.trace') { %q, %q }"):format(parse_trace(argument))
  local script = assert(loader.read(source, true))
  script.path = "trace" .. trace_count + 1
  local problem = loader.run_late(script, client.id)
  if problem then
    return (problem:gsub("^trace%d+:?%d*: ", ""))
  end
  trace_count = trace_count + 1
  local advice = listings.aggregations(script.path) and "; `.watch %s` shows its results" or ""
  print("added " .. script.path .. advice:format(script.path))
  return nil
end

---@param name string
---@return string? problem
local function unload(_, name)
  local script, problem = find_script(name)
  if script then
    loader.unload(script)
    print("unloaded " .. script.path)
  end
  return name == "" and ".unload needs the name of a script; .use lists them" or problem
end

---@param enables boolean
---@return fun(client: hookperf.Client, name: string): string?
local function switch(enables)
  return function(_, name)
    local candidates = hooks_that_are(not enables)
    local hook = candidates[name]
    if not hook then
      local state = enables and "disabled" or "live"
      return ("no %s hook is '%s'; these are: %s"):format(state, name, check.names(candidates))
    elseif enables then
      hooks.enable(hook)
    else
      hooks.disable(hook, hook.last_fault)
    end
    print((enables and "enabled " or "disabled ") .. hook.label)
    return nil
  end
end

all = {
  { name = "help", help = "this list", run = help },
  { name = "hooks", help = "each hook's state, calls and last fault", run = listings.hooks },
  { name = "events", help = "the events, with their fields", run = listings.events },
  { name = "maps", help = "the maps and aggregations", run = listings.maps },
  { name = "stats", help = "rates, losses and the backlog", run = listings.stats },
  {
    name = "use",
    argument = "SCRIPT",
    help = "run lines in that script; without a name, list the scripts",
    run = use,
    choices = scripts_by_name,
  },
  {
    name = "load",
    argument = "FILE|NAME [--OPTION VALUE]...",
    help = "add a script, and use it",
    run = load_script,
  },
  {
    name = "unload",
    argument = "SCRIPT",
    help = "remove a script, with its hooks",
    run = unload,
    choices = scripts_by_name,
  },
  {
    name = "reload",
    argument = "[SCRIPT]",
    help = "run the script again and swap its hooks",
    run = reload,
    choices = scripts_by_name,
  },
  {
    name = "set",
    argument = "NAME VALUE",
    help = "change an option, as by a reload; alone, list them",
    run = settings.set,
    choices = settings.names,
  },
  { name = "trace", argument = "EVENT [CODE]", help = "add a one-liner", run = trace },
  -- This is run as a line of Lua is, and a terminal sends it again and again.
  {
    name = "watch",
    argument = "[EXPRESSION]",
    help = "show it each second, until a key is pressed",
    run = function() end,
  },
  {
    name = "enable",
    argument = "HOOK",
    help = "switch a disabled hook on again, by number or name",
    run = switch(true),
    choices = function() return hooks_that_are(false) end,
  },
  {
    name = "disable",
    argument = "HOOK",
    help = "switch a hook off, and keep its place",
    run = switch(false),
    choices = function() return hooks_that_are(true) end,
  },
  -- A line that says this is taken by the client or the server; only `attach -e` gets here.
  { name = "quit", help = "leave; under --repl, end the recording", run = function() end },
}

---@return table<string, hookperf.Command> by name, with the dot
local function by_name()
  local named = {}
  for _, command in ipairs(all) do
    named["." .. command.name] = command
  end
  return named
end

---@param client hookperf.Client
---@param name string
---@param argument string
---@return boolean ok
---@return string? problem
function commands.run(client, name, argument)
  local command = by_name()["." .. name]
  if not command then
    return false, ("there is no command .%s; there are: %s"):format(name, check.names(by_name()))
  elseif argument ~= "" and not command.argument then
    return false, (".%s takes no argument"):format(name)
  end
  local ok, problem = pcall(command.run, client, argument)
  return ok and not problem, problem and tostring(problem)
end

--- Nil unless the text is the start of a command.
---@param text string
---@return string? stem
---@return table<string, any>? names as keys
function commands.complete(text)
  local name, gap, argument = text:match "^%s*(%.%a*)(%s*)(.*)$"
  if not name or (gap == "" and argument ~= "") or name == ".watch" and gap ~= "" then
    return nil
  elseif gap == "" then
    return name, by_name()
  end
  local command = by_name()[name]
  return argument, command and command.choices and command.choices() or {}
end

return commands
