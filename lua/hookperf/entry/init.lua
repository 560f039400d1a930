--- The entries through which C calls Lua; see src/script/interpreter.h. Each takes a number and a
--- pointer. Those that can fail leave a message with `refuse` and return false.
local arguments = require "hookperf.runtime.arguments"
local calls = require "hookperf.runtime.calls"
local dispatch = require "hookperf.runtime.dispatch"
local environment = require "hookperf.loader.environment"
local ffi = require "ffi"
local finalizers = require "hookperf.runtime.finalizers"
local hooks = require "hookperf.runtime.hooks"
local jit_tuning = require "hookperf.entry.jit_tuning"
local loader = require "hookperf.loader"
local native = require "hookperf.runtime.native"
local options = require "hookperf.runtime.options"
local scripts = require "hookperf.runtime.scripts"
local timers = require "hookperf.runtime.timers"

local runtime = {}

environment.install()
jit_tuning.apply()

---@param format string
---@param ... any
---@return false
local function refuse(format, ...)
  native.C.hp_fail(format:format(...))
  return false
end

---@param setting lightuserdata a `const char *`
function runtime.set(_, setting)
  options.set(ffi.string(setting))
end

---@param is_inline 0|1
---@param text lightuserdata a `const char *`
---@return boolean
function runtime.load(is_inline, text)
  local script, problem = loader.read(ffi.string(text), is_inline == 1)
  if not script then
    return refuse("%s", problem)
  end
  table.insert(scripts.all, script)
  problem = loader.run(script)
  if not problem and native.info.is_replay then
    problem = require "hookperf.entry.unfit_file"(script)
  end
  -- A script may well refuse to run without a target or a setting, and still have options to show.
  if native.info.describing and #script.options > 0 then
    return true
  elseif options.usage_error then
    return refuse("%s", options.usage_error)
  end
  return not problem
    or refuse("%s", native.info.tool ~= nil and problem:gsub("^%-%-lua:?%d*: ", "") or problem)
end

--- The flag's hooks belong to a script that is not among the user's.
---@return boolean
function runtime.start_prometheus()
  local script = assert(loader.read("require('hookperf.prometheus').keep_for_flag()", true))
  script.path = "--prometheus"
  local problem = loader.run(script)
  return not problem or refuse("%s", (problem:gsub("^%-%-prometheus:?%d*: ", "")))
end

function runtime.conclude_prometheus()
  require("hookperf.prometheus").conclude()
end

---@return boolean
function runtime.finish_loading()
  scripts.loaded = true
  local problem = options.find_unknown(scripts.all)
  return not problem or refuse("%s", problem)
end

--- The REPL is loaded only for a run that has one.
function runtime.prepare_prompt()
  scripts.loaded = true
  runtime.serve = require("hookperf.repl").serve
end

--- Nor is the harness, for any other run than a spec's.
function runtime.prepare_spec()
  runtime.answer_spec = require "hookperf.testing.stage"
end

function runtime.print_options()
  require("hookperf.entry.usage").print()
end

runtime.fire_faults = finalizers.fire_faults
runtime.advance = timers.advance
runtime.dispatch = dispatch.deliver
runtime.skip = dispatch.skip
runtime.started = dispatch.warn_of_mismatches

---@param deadline number
---@param pointer lightuserdata a `struct hp_bpf_records *`
function runtime.deliver(deadline, pointer)
  require("hookperf.bpf.buffers").deliver(pointer, deadline)
end

function runtime.deliver_calls()
  if native.has_kernel then
    require("hookperf.kernel.live").deliver_calls()
  else
    require("hookperf.kernel.emulator").deliver_saved_events()
  end
end

function runtime.conclude_kernel_hooks()
  if not native.has_kernel and require("hookperf.runtime.notes").all()[1] then
    require("hookperf.kernel.emulator.replay").conclude()
  end
end

function runtime.synchronize()
  require("hookperf.kernel.live").synchronize()
end

---@param kind integer an `enum hp_rider_kind`
---@return boolean
function runtime.start_rider(kind)
  local problem = require("hookperf.kernel.live.riders").start(kind)
  return not problem or refuse("%s", problem)
end

for entry, name in pairs {
  attach_runtime = "attach",
  describe_walk = "describe",
  step_runtime = "step",
  forget_runtimes = "forget",
} do
  ---@param is_nested 0|1
  ---@param pointer lightuserdata
  runtime[entry] = function(is_nested, pointer)
    return require("hookperf.entry.runtimes")[name](is_nested == 1, pointer)
  end
end

function runtime.follow_files()
  require("hookperf.kernel").follow_files()
end

---@param has_shown 0|1
function runtime.explain_emptiness(has_shown)
  require "hookperf.entry.emptiness"(has_shown == 1)
end

function runtime.print_aggregations()
  require("hookperf.stores.aggregation").print_all()
end

---@param id integer
---@param pointer lightuserdata the point's C argument
---@return boolean
function runtime.fire(id, pointer)
  local point = hooks.points_by_id[id]
  local breaker = calls.fire(point, arguments[point.argument], pointer)
  if not breaker then
    return true
  end
  return refuse("%s returned false, which cancels the run", breaker.label)
end

return runtime
