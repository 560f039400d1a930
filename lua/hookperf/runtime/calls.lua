--- The protected call that every hook goes through, and what follows when one fails.
local copy_of = require "hookperf.base.copy_of"
local hooks = require "hookperf.runtime.hooks"
local library = require "hookperf.runtime.library"
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"
local traceback = require "hookperf.runtime.traceback"

local C, shared, xpcall = native.C, native.shared, xpcall

---@class hookperf.Fault
---@field point string
---@field name string?
---@field script string
---@field kind "error"|"timeout"|"memory"
---@field message string

local calls = {}

--- Thrown by `os.exit` to leave the hook; not a fault.
calls.EXIT = setmetatable({}, { __tostring = function() return "os.exit was called" end })

---@param value any
---@return hookperf.Thrown|table
function calls.handler(value)
  return rawequal(value, calls.EXIT) and value or traceback.capture(value)
end

--- Sends output to a REPL client, or with 0 back to where it went. Does nothing for nil.
---@param client integer?
function calls.print_to(client)
  if client then
    C.hp_print_to(native.engine, client)
  end
end

--- Once `shared.has_moved`, these two surround each call, so that it has its script's directory.
---@param script hookperf.Script
function calls.enter_directory(script)
  C.hp_directory_enter(script.directory or -1)
end

---@param script hookperf.Script
function calls.leave_directory(script)
  script.directory = C.hp_directory_leave()
end

--- Gives the time of a top level to calls in the present entry into Lua.
function calls.allow_long_call()
  if shared.time_limit < C.HP_GENEROUS_SECONDS * 1e9 then
    shared.time_limit = C.HP_GENEROUS_SECONDS * 1e9
  end
end

--- Calls a hook in a frame of its own. relay.lua has this inlined for samples.
---@param hook hookperf.Hook
---@param ... any
---@return boolean ok false also if it caught the error of an overrun and returned
---@return any result
function calls.protect(hook, ...)
  scripts.running, shared.running, hook.calls = hook, hook.label, (hook.calls or 0) + 1
  calls.print_to(hook.client)
  if shared.has_moved then
    calls.enter_directory(hook.script)
  end
  shared.serial = shared.serial + 1
  local ok, result = xpcall(hook.fn, calls.handler, ...)
  shared.serial = shared.serial + 1
  if shared.has_moved then
    calls.leave_directory(hook.script)
  end
  calls.print_to(hook.client and 0)
  if ok and shared.overrun ~= C.HP_OVERRUN_NONE then
    return false, nil
  end
  return ok, result
end

---@param hook hookperf.Hook
---@param argument any
---@return any result nil if it failed
function calls.call(hook, argument)
  local ok, result = calls.protect(hook, argument, hook.ctx)
  if ok then
    return result
  end
  calls.fail(hook, result)
  return nil
end

--- Runs a point's hooks. Each gets its own argument, so that none sees another's changes.
---@param point hookperf.Point
---@param make_argument fun(source: any): any
---@param source any
---@return hookperf.Hook? breaker the hook that returned false at a breakable point
function calls.fire(point, make_argument, source)
  for _, hook in ipairs(point.hooks) do
    if hook.live and calls.call(hook, make_argument(source)) == false and point.breakable then
      return hook
    end
  end
  return nil
end

local function collect()
  shared.collecting = true
  collectgarbage()
  shared.collecting = false
end

--- What went wrong in a call that failed; nil if it only called `os.exit`.
---@param result any what `xpcall` returned
---@param overrun integer the limit that the call passed, if any
---@return hookperf.Thrown?
---@return "error"|"timeout"|"memory" kind
function calls.explain(result, overrun)
  if rawequal(result, calls.EXIT) then
    if overrun == C.HP_OVERRUN_NONE then
      return nil, "error"
    end
    result = nil
  end
  local thrown = traceback.recover(result)
  if overrun == C.HP_OVERRUN_TIME then
    local seconds = tonumber(shared.time_limit) / 1e9
    thrown.message = ("timeout: one call ran for more than %g s (--hook-timeout)"):format(seconds)
    return thrown, "timeout"
  elseif overrun == C.HP_OVERRUN_STOP then
    thrown.message = "timeout: the call was still running 2 s after the signal to stop"
    return thrown, "timeout"
  elseif overrun == C.HP_OVERRUN_INTERRUPT then
    thrown.message = "interrupted"
  elseif overrun == C.HP_OVERRUN_STACK then
    thrown.message = "stack overflow"
  elseif overrun == C.HP_OVERRUN_MEMORY then
    local mebibytes = tonumber(shared.memory_limit) / 2 ^ 20
    thrown.message = ("out of memory: the Lua heap passed %g MiB (--hook-memory)"):format(mebibytes)
    return thrown, "memory"
  end
  return thrown, "error"
end

--- The same for the hook call that has just failed, after which it clears up.
---@param result any what `calls.protect` returned
---@return hookperf.Thrown?
---@return "error"|"timeout"|"memory" kind
function calls.diagnose(result)
  local overrun = shared.overrun
  shared.overrun = C.HP_OVERRUN_NONE
  if overrun ~= C.HP_OVERRUN_NONE then
    C.hp_end_children(shared.serial - 1)
  end
  if overrun == C.HP_OVERRUN_STACK then
    collect() -- shrinks the stack, so that the next overflow has to grow it again
  end
  return calls.explain(result, overrun)
end

--- Lets go of all that a script holds. If the heap is still nearly full, scripting ends.
---@param script hookperf.Script
local function unload(script)
  hooks.remove_script(script)
  script.state, script.locals = {}, nil
  for name in next, script.globals do
    script.globals[name] = nil
  end
  library.renew(script)
  scripts.release(script, nil)
  C.hp_log(true, ("%s is unloaded, with all its hooks"):format(script.path))
  -- Compiled code keeps alive what it refers to, and finalizers need a second collection.
  jit.flush()
  collect()
  collect()
  if collectgarbage "count" * 1024 > 0.9 * tonumber(shared.memory_limit) then
    for _, other in ipairs(scripts.all) do
      hooks.remove_script(other)
    end
    C.hp_end_scripting(native.engine, "that freed too little memory; raise --hook-memory")
  end
end

--- Fires `fault`.
---@param fault hookperf.Fault
function calls.announce(fault)
  scripts.observe("fault", copy_of(fault))
  calls.fire(hooks.points.fault, copy_of, fault)
end

--- Disables a hook whose call has failed, and reports that.
---@param hook hookperf.Hook
---@param result any
function calls.fail(hook, result)
  local thrown, kind = calls.diagnose(result)
  if not thrown then
    return
  end
  local place = thrown.place or hook.place
  local headline = ("hook '%s' (%s) disabled: %s"):format(hook.point.name, place, thrown.message)
  hooks.disable(hook, place .. ": " .. thrown.message)
  shared.faulted = true
  calls.print_to(hook.client)
  C.hp_log(true, headline .. traceback.format(thrown))
  calls.print_to(hook.client and 0)
  if kind == "memory" then
    unload(hook.script)
  end
  local point, path = hook.point.name, hook.script.path
  calls.announce {
    point = point, name = hook.name, script = path, kind = kind, message = thrown.message,
  }
end

return calls
