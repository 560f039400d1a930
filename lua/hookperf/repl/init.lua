--- Runs what REPL clients send. All that it prints goes to the client being served.
local calls = require "hookperf.runtime.calls"
local commands = require "hookperf.repl.commands"
local complete = require "hookperf.repl.complete"
local ffi = require "ffi"
local inspect = require "hookperf.repl.inspect"
local hooks = require "hookperf.runtime.hooks"
local listings = require "hookperf.repl.listings"
local loader = require "hookperf.loader"
local native = require "hookperf.runtime.native"
local scope = require "hookperf.repl.scope"
local scripts = require "hookperf.runtime.scripts"
local traceback = require "hookperf.runtime.traceback"

local C = native.C

---@class hookperf.Client
---@field id integer
---@field script hookperf.Script
---@field pending string? the start of code that is not complete yet
---@field stats hookperf.Counts? as of the last `.stats`

local repl = {}

local CHUNK_NAME = "=prompt"

---@type table<integer, hookperf.Client>
local clients = {}

---@param id integer
---@return hookperf.Client
local function client_of(id)
  local client = clients[id] or { id = id }
  local script = client.script and scripts.latest(client.script)
  clients[id] = client
  client.script = script and not script.is_unloaded and script or scripts.all[1]
    or loader.blank "prompt"
  return client
end

---@param message string
---@return integer verdict
local function fail(message)
  io.stdout:flush()
  io.stderr:write("error: ", ffi.string(C.hp_escape(message)), "\n")
  return C.HP_LINE_FAILED
end

--- Runs `fn` as a hook would be run, so that the budgets hold; but a failure costs only this call.
---@param client hookperf.Client
---@param fn function
---@return integer verdict
local function run(client, fn)
  local ok, result = calls.protect {
    point = { name = "prompt", hooks = {}, named = {} },
    script = client.script,
    fn = fn,
    label = "a line at the prompt",
    client = client.id,
    from_prompt = true,
  }
  local thrown = not ok and calls.diagnose(result)
  if not thrown then
    return C.HP_LINE_DONE
  end
  local is_elsewhere = thrown.place and not thrown.place:find "^prompt:"
  -- An expression is compiled as a tail call, so `error` takes this module for its caller.
  local message = thrown.message:gsub("^%[hookperf%.repl%]:%d+: ", "")
  return fail(message .. (is_elsewhere and traceback.format(thrown) or ""))
end

---@param ... any
local function show(...)
  local texts = { ... }
  for i = 1, select("#", ...) do
    texts[i] = inspect.value(texts[i])
  end
  if #texts > 0 then
    print(table.concat(texts, "\t"))
  end
end

---@param code string
---@param globals table
---@return function? chunk
---@return string? problem
---@return any is_unfinished
local function compile(code, globals)
  code = code:gsub("^%s*=", "return ")
  local expression, as_expression = load("return " .. code, CHUNK_NAME, "t", globals)
  if expression then
    return expression
  end
  local statement, problem = load(code, CHUNK_NAME, "t", globals)
  local ends_early = "'<eof>'$"
  return statement,
    problem,
    (problem or ""):find(ends_early) or (as_expression or ""):find(ends_early)
end

--- One showing of `.watch`. A variable hides an aggregation or a script of its name.
---@param client hookperf.Client
---@param expression string
---@return integer verdict
local function watch(client, expression)
  local globals = scope.globals(client.script)
  local chunk, problem = compile(expression, globals)
  local aggregations = listings.aggregations(expression)
  if expression == "" and not aggregations then
    return fail "there is no aggregation with a name; give .watch an expression, or add a .trace"
  elseif not (chunk or aggregations) then
    return fail((tostring(problem):gsub("^prompt:1: ", "")))
  end
  return run(client, function()
    local is_variable = not aggregations or not rawequal(globals[expression], nil)
    show((is_variable and chunk or aggregations --[[@as function]])())
  end)
end

---@param client hookperf.Client
---@param text string
---@param longest integer
---@param may_continue boolean
---@return integer verdict
local function evaluate(client, text, longest, may_continue)
  local code = client.pending and client.pending .. "\n" .. text or text
  client.pending = nil
  local name, argument = code:match "^%s*%.(%a%S*)%s*(.-)%s*$"
  if name == "watch" then
    return watch(client, argument)
  elseif name then
    local ok, problem = commands.run(client, name, argument)
    return ok and C.HP_LINE_DONE or fail(problem --[[@as string]])
  elseif #code > longest then
    return fail(("that is more than %d bytes; put it in a file, and use .load"):format(longest))
  end

  local chunk, problem, is_unfinished = compile(code, scope.globals(client.script))
  if chunk then
    return run(client, function()
      show(chunk())
      if #hooks.kernel_point.hooks > 0 then
        require("hookperf.kernel").warn_of_changes()
      end
    end)
  elseif is_unfinished and may_continue then
    client.pending = code
    return C.HP_LINE_UNFINISHED
  end
  return fail((tostring(problem):gsub("^prompt:1: ", "")))
end

---@type table<string, fun(client: hookperf.Client, text: string, longest: integer): integer>
local actions = {}

function actions.line(client, text, longest) return evaluate(client, text, longest, true) end

function actions.chunk(client, text, longest) return evaluate(client, text, longest, false) end

function actions.refuse(client, _, longest)
  client.pending = nil
  return fail(("a line may have %d bytes; put that one in a file, and use .load"):format(longest))
end

function actions.cancel(client)
  client.pending = nil
  return C.HP_LINE_DONE
end

function actions.leave(client)
  clients[client.id] = nil
  return C.HP_LINE_DONE
end

function actions.complete(client, text)
  run(client, function()
    local stem, candidates = complete.candidates(text, client.script)
    print(stem .. "\n" .. table.concat(candidates, "\n"))
  end)
  return client.pending and C.HP_LINE_UNFINISHED or C.HP_LINE_DONE
end

---@param pointer lightuserdata a `struct hp_line *`
function repl.serve(_, pointer)
  local line = ffi.cast("struct hp_line *", pointer) --[[@as any]]
  local action, text = actions[ffi.string(line.action)], ffi.string(line.text, line.size)
  line.verdict = action(client_of(line.client), text, line.longest)
end

return repl
