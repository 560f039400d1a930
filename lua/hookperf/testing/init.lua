--- Specs for scripts. docs/testing.md is its manual.
---
--- Each run is a hookperf process of its own, whose source is the spec and not the kernel. So a
--- script has the pipeline, the runtime and the limits that it has in a recording, and can touch
--- neither the spec nor another run.
if not rawget(_G, "jit") then
  error("hookperf.testing needs LuaJIT; run `hookperf test` or `busted --lua=luajit`", 0)
end

local channel = require "hookperf.testing.channel"
local check = require "hookperf.base.check"
local int = require "hookperf.base.int"
local libc = require "hookperf.testing.libc"
local process = require "hookperf.testing.process"

---@type table<hookperf.TestRun, hookperf.Child>
local stages = setmetatable({}, { __mode = "k" })

--- Calls one of the stage's requests. Its errors are raised here.
---@param stage hookperf.Child
---@param call string such as "run:sample", for messages
---@param request string
---@param ... any
---@return any ...
local function ask(stage, call, request, ...)
  local is_plain, problem = pcall(stage.channel.send, stage.channel, channel.pack(request, ...))
  if not is_plain then
    check.fail("%s takes only plain data: %s", call, problem)
  end
  local reply = stage.channel:receive() or { problem = stage:last_words() }
  if reply.problem then
    check.fail("%s: %s", call, reply.problem)
  elseif reply.fault then
    check.fail("%s: a '%s' hook has faulted: %s", call, reply.fault.point, reply.fault.message)
  end
  return channel.unpack(reply)
end

---@param run hookperf.TestRun
---@return hookperf.Child
local function stage_of(run)
  return stages[run] or check.fail "a run's methods are called with a colon, as in run:start()"
end

---@class hookperf.TestMap: hookperf.Map
---@field emit fun(self: hookperf.TestMap, record: any) feeds a ring buffer or a perf buffer
---@field put_stack fun(self: hookperf.TestMap, id: integer, frames: hookperf.TestStack)

---@param stage hookperf.Child
---@param name string
---@return hookperf.TestMap
local function new_map(stage, name)
  local map = {}
  for method, kind in pairs(ask(stage, "run.maps", "find_map", name)) do
    local call = ("run.maps.%s:%s"):format(name, method)
    map[method] = function(self, ...)
      if self ~= map then
        check.fail "a map's methods are called with a colon, as in map:get(key)"
      elseif kind ~= "iterator" then
        return ask(stage, call, "use_map", name, method, ...)
      end
      local entries, index = ask(stage, call, "use_map", name, method), 0
      return function()
        index = index + 1
        return unpack(entries[index] or {}, 1, 2)
      end
    end
  end
  return map
end

--- The file of the nearest caller outside the harness, and of its callers in turn, since a spec
--- may load through a helper.
---@return string[] directories
local function callers_directories()
  local directories = {}
  for level = 1, math.huge do
    local caller = debug.getinfo(level, "S")
    if not caller then
      break
    elseif not caller.source:find "hookperf/testing/init%.lua$" then
      directories[#directories + 1] = caller.source:match "^@(.*/)"
    end
  end
  return directories
end

---@param path string
---@param call string
---@return string
local function locate(path, call)
  if check.text(path, call .. ": the path"):find "^/" or libc.real_path(path) then
    return path
  end
  for _, directory in ipairs(callers_directories()) do
    if libc.real_path(directory .. path) then
      return directory .. path
    end
  end
  check.fail("%s: there is no %s in the working directory or beside the spec", call, path)
  return path
end

---@alias hookperf.TestStack (string|hookperf.TestFrame)[] leaf first

---@class hookperf.TestFrame
---@field symbol string?
---@field addr hookperf.Int?
---@field offset hookperf.Int?
---@field dso string?
---@field kernel boolean?
---@field runtime string? such a frame always has its `file`, `line` and `inlined`
---@field inlined boolean? this and the rest show only with `source = true`
---@field file string?
---@field line integer?
---@field signature string?
---@field generated boolean?
---@field file_offset hookperf.Int?
---@field function_start hookperf.Int?
---@field build_id string?
---@field map_start hookperf.Int?
---@field map_end hookperf.Int?
---@field map_offset hookperf.Int?

---@class hookperf.TestSample
---@field event string? by default, the script's first
---@field time (number|false)? by default, the clock
---@field pid integer?
---@field tid integer?
---@field cpu integer?
---@field period hookperf.Int?
---@field ip hookperf.Int?
---@field addr hookperf.Int?
---@field kernel boolean?
---@field comm string?
---@field cgroup (integer|string)? an id, or a path for which one is made up
---@field symbol string?
---@field dso string?
---@field fields table<string, any>?
---@field stack hookperf.TestStack?
---@field stack_id integer?
---@field truncated boolean?
---@field partial boolean?
---@field uid integer? this and the rest are for kernel hooks
---@field ppid integer?
---@field task table?
---@field globals table<string, any>? what `hp.global` points to, by name

---@class hookperf.Action
---@field kind "snapshot"|"pause"|"resume"|"stop"
---@field time number
---@field path string? of a snapshot
---@field status integer? of a stop

---@class hookperf.TestRun
---@field maps table<string, hookperf.TestMap>
---@field globals table<string, any> those of its BPF objects, and its own top-level variables
local Run = {}
Run.__index = Run

--- Fires `record_start`.
---@param rec { live: boolean?, output: string? }?
---@return boolean started false if a hook cancelled the run
---@return string? reason
function Run:start(rec)
  return ask(stage_of(self), "run:start", "start", rec)
end

--- Takes a sample through the kernel hooks, the filters and the other hooks.
---@param sample hookperf.TestSample?
---@return boolean kept
function Run:sample(sample)
  return ask(stage_of(self), "run:sample", "sample", sample)
end

---@class hookperf.TestSpan: hookperf.TestSample
---@field duration integer? in nanoseconds; `time` is that of the return

--- Takes a whole call through the spans of its entry. Its result is `fields.retval`, 0 by default.
---@param call hookperf.TestSpan?
function Run:span(call)
  ask(stage_of(self), "run:span", "span", call)
end

--- Moves the clock, and fires the timers on the way.
---@param seconds number
function Run:advance(seconds)
  ask(stage_of(self), "run:advance", "advance", seconds)
end

--- Fires a point that has no method of its own.
---@param point "fork"|"exec"|"exit"|"switch"|"blocked"|"lost"|"snapshot"|"fault"|"status"|"test"
---@param argument table?
function Run:fire(point, argument)
  ask(stage_of(self), "run:fire", "fire", point, argument)
end

--- Feeds all of a perf.data. A run that has not started starts as a replay of that file.
---@param path string
function Run:replay(path)
  local stage, call = stage_of(self), "run:replay"
  check.text(path, call .. ": the path")
  local declarations = ask(stage, call, "declarations")
  local reader = process.start {
    "replay", "--quiet", "--input", path == "-" and "./-" or path,
    "--hook-timeout", "60m", "--lua", "require 'hookperf.testing.transcript'",
  }
  reader.channel:send(declarations)
  local fed, problem = pcall(function()
    for page in reader.channel.receive, reader.channel do
      ask(stage, call, "feed", page)
    end
  end)
  reader:finish()
  if not fed then
    error(problem, 0)
  elseif reader.status ~= 0 then
    check.fail("%s: %s", call, (reader:last_words():gsub("^%-%-lua[:%d]*: ", "")))
  end
end

---@class hookperf.TestThread
---@field pid integer
---@field tid integer
---@field comm string
---@field stack hookperf.TestFrame[] those of runtimes, leaf first
---@field partial true? a `step` has found another caller than when the memory was saved

--- Runs the modules of `hp.runtime` on a file from `hookperf threads --save-memory`.
---@param path string from the working directory, or else from the spec's
---@return hookperf.TestThread[]
function Run:stacks(path)
  return ask(stage_of(self), "run:stacks", "stacks", locate(path, "run:stacks"))
end

--- Runs them many times, each with some words of that memory made wrong, until one faults.
---@param path string
---@param rounds integer? by default 1,000
function Run:scribble(path, rounds)
  ask(stage_of(self), "run:scribble", "scribble", locate(path, "run:scribble"), rounds)
end

--- Fires `record_end`.
---@param rec { exit_status: integer? }?
function Run:finish(rec)
  ask(stage_of(self), "run:finish", "finish", rec)
end

--- All that the script has printed so far.
---@param stream ("stdout"|"stderr")? stderr also has what hookperf says
---@return string
function Run:output(stream)
  if stream ~= nil and stream ~= "stdout" and stream ~= "stderr" then
    check.fail("run:output: the streams are 'stdout' and 'stderr', not %s", check.describe(stream))
  end
  return stage_of(self):printed(stream or "stdout")
end

--- The hooks that have been disabled, as the `fault` point gives them.
---@return hookperf.Fault[]
function Run:faults()
  return ask(stage_of(self), "run:faults", "faults")
end

--- The script's snapshots, pauses and stops, in order.
---@return hookperf.Action[]
function Run:actions()
  return ask(stage_of(self), "run:actions", "actions")
end

---@param arguments string[]
---@param settings table
local function add_settings(arguments, settings)
  for name, value in pairs(settings) do
    local kind = type(value)
    check.text(name, "testing.load: a name in 'set'")
    if not (kind == "string" or kind == "number" or kind == "boolean" or int.is_wide(value)) then
      check.fail("testing.load: set.%s must be a string, number or boolean, not a %s", name, kind)
    end
    local setting = ("--set=%s=%s"):format(name, int.tostring(value))
    table.insert(arguments, check.text(setting, "testing.load: set." .. name))
  end
end

local testing = {}

---@class hookperf.TestOptions: hookperf.Options
---@field set table<string, string|number|boolean>? as `--set`
---@field target (integer|{ pid: integer })? what `hp.target.pid` is
---@field cpus integer? how many values a per-CPU map has; by default this machine's, or 2 if strict
---@field strict boolean? a fault raises, and so does a field that the real tracepoint does not have

local OPTIONS = { set = "table", target = "any", cpus = "any", strict = "boolean" }

--- Runs a script's top level, and raises if that fails.
---@param script string a shipped tool, or a path from the working directory or the spec's
---@param opts hookperf.TestOptions?
---@return hookperf.TestRun
function testing.load(script, opts)
  check.text(script, "testing.load: the script")
  local given = check.options(opts, OPTIONS, "testing.load")
  local path = script:find "[./]" and locate(script, "testing.load") or script
  local arguments = { "test", "--stage", "--script=" .. path }
  add_settings(arguments, given.set or {})
  if given.target ~= nil then
    local pid = type(given.target) == "table" and given.target.pid or given.target
    pid = check.integer(pid, 1, 2 ^ 31 - 1, "testing.load: the target's pid")
    table.insert(arguments, "--target=" .. pid)
  end
  if given.cpus or given.strict then
    local count = check.integer(given.cpus or 2, 1, 4096, "testing.load: option 'cpus'")
    table.insert(arguments, "--cpus=" .. count)
  end
  if given.strict then
    arguments[#arguments + 1] = "--strict"
  end

  local stage = process.start(arguments)
  ask(stage, "testing.load", "load")
  local maps = setmetatable({}, { __index = function(_, name) return new_map(stage, name) end })
  local globals = setmetatable({}, {
    __index = function(_, name) return (ask(stage, "run.globals", "get_global", name)) end,
    __newindex = function(_, name, value) ask(stage, "run.globals", "set_global", name, value) end,
  })
  local run = setmetatable({ maps = maps, globals = globals }, Run)
  stages[run] = stage
  return run
end

return testing
