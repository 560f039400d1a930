--- The registry of hooks, and the protected call that every one of them goes through.
local check = require "hookperf.check"
local ffi = require "ffi"
local native = require "hookperf.native"
local scripts = require "hookperf.scripts"
local traceback = require "hookperf.traceback"

local C, shared, xpcall = native.C, native.shared, xpcall

---@class hookperf.Point
---@field name string
---@field id integer? nil for those that C does not fire
---@field argument string?
---@field breakable boolean?
---@field hooks hookperf.Hook[] replaced, never changed, so that a loop over it is safe

---@class hookperf.Hook
---@field point hookperf.Point
---@field script hookperf.Script
---@field fn function
---@field ctx any
---@field name string?
---@field pattern string? the events that it is narrowed to
---@field live boolean?
---@field handle hookperf.HookHandle?
---@field wants table<integer, boolean>? by event index; kept by the dispatcher

local hooks = {}

---@type table<string, hookperf.Point>
hooks.points = {}
---@type table<integer, hookperf.Point>
hooks.points_by_id = {}

for id = 0, C.HP_POINT_COUNT - 1 do
  local info = C.hp_points[id]
  local point = {
    id = id,
    name = ffi.string(info.name),
    argument = ffi.string(info.argument),
    breakable = info.breakable,
    hooks = {},
  }
  hooks.points[point.name], hooks.points_by_id[id] = point, point
end

--- Goes up when what sees which samples may have changed.
hooks.revision = 0

function hooks.revise()
  hooks.revision = hooks.revision + 1
  shared.interrupted = 1
end

---@param point hookperf.Point
---@param without hookperf.Hook?
---@param with hookperf.Hook? takes the place of `without`, or else goes last
local function rebuild(point, without, with)
  local list = {}
  for _, hook in ipairs(point.hooks) do
    if hook ~= without then
      list[#list + 1] = hook
    else
      list[#list + 1], with = with, nil
      hook.live = false
    end
  end
  list[#list + 1] = with
  point.hooks = list
  if point.id then
    shared.hooks[point.id] = #list
  end
  if point.argument == "sample" then
    hooks.revise()
  end
end

---@param hook hookperf.Hook
function hooks.remove(hook)
  if hook.live then
    rebuild(hook.point, hook)
  end
end

---@class hookperf.HookHandle
---@field point string
---@field name string?
---@field script string
---@field remove fun(self: hookperf.HookHandle)

---@param hook hookperf.Hook
---@return hookperf.HookHandle
function hooks.add(hook)
  local replaced
  for _, other in ipairs(hook.point.hooks) do
    if hook.name and other.name == hook.name then
      native.notice("hook '%s' named '%s' is replaced by a new one", hook.point.name, hook.name)
      replaced = other
    end
  end
  hook.live = true
  hook.handle = {
    point = hook.point.name,
    name = hook.name,
    script = hook.script.path,
    remove = function() hooks.remove(hook) end,
  }
  rebuild(hook.point, replaced, hook)
  return hook.handle
end

--- Thrown by `os.exit` to leave the hook; not a fault.
hooks.EXIT = setmetatable({}, { __tostring = function() return "os.exit was called" end })

---@param value any
---@return hookperf.Thrown|table
function hooks.handler(value)
  return rawequal(value, hooks.EXIT) and value or traceback.capture(value)
end

--- Calls a hook in a frame of its own. lua/hookperf/dispatch.lua has this inlined for samples.
---@param hook hookperf.Hook
---@param ... any
---@return boolean ok
---@return any result
function hooks.protect(hook, ...)
  scripts.running = hook
  shared.serial = shared.serial + 1
  local ok, result = xpcall(hook.fn, hooks.handler, ...)
  shared.serial = shared.serial + 1
  return ok, result
end

--- Runs a point's hooks. Each gets its own argument, so that none sees another's changes.
---@param point hookperf.Point
---@param make_argument fun(source: any): any
---@param source any
---@return hookperf.Hook? breaker the hook that returned false at a breakable point
function hooks.fire(point, make_argument, source)
  for _, hook in ipairs(point.hooks) do
    if hook.live and hooks.call(hook, make_argument(source)) == false and point.breakable then
      return hook
    end
  end
  return nil
end

---@class hookperf.Fault
---@field point string
---@field name string?
---@field script string
---@field kind "error"|"timeout"|"memory"
---@field message string

---@param fault hookperf.Fault
---@return hookperf.Fault
local function copy_fault(fault)
  local copy = {}
  for key, value in pairs(fault) do
    copy[key] = value
  end
  return copy
end

--- Disables a hook whose call has failed, and reports that.
---@param hook hookperf.Hook
---@param result any what `xpcall` returned
function hooks.fail(hook, result)
  if rawequal(result, hooks.EXIT) then
    return
  end
  local thrown = traceback.recover(result)
  local place = thrown.place or traceback.definition(hook.fn) or hook.script.path
  hooks.remove(hook)
  shared.faulted = true
  local headline = ("hook '%s' (%s) disabled: %s"):format(hook.point.name, place, thrown.message)
  C.hp_log(true, headline .. traceback.format(thrown))
  hooks.fire(hooks.points.fault, copy_fault, {
    point = hook.point.name,
    name = hook.name,
    script = hook.script.path,
    kind = "error",
    message = thrown.message,
  })
end

---@param hook hookperf.Hook
---@param argument any
---@return any result nil if it failed
function hooks.call(hook, argument)
  local ok, result = hooks.protect(hook, argument, hook.ctx)
  if ok then
    return result
  end
  hooks.fail(hook, result)
  return nil
end

---@param name any
---@param call string
---@return hookperf.Point
function hooks.point(name, call)
  local point = hooks.points[name]
  if not point then
    local known = check.names(hooks.points)
    check.fail("%s: unknown hook point %s; the points are: %s", call, check.describe(name), known)
  end
  return point
end

return hooks
