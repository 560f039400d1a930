--- The registry of hooks.
local check = require "hookperf.check"
local ffi = require "ffi"
local native = require "hookperf.native"
local traceback = require "hookperf.traceback"

local C, shared = native.C, native.shared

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
---@field place string? where it is defined
---@field label string? the hook in words, such as "hook 'sample' (count.lua:3)"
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

--- Timers are hooks too, at a point that C does not know.
---@type hookperf.Point
hooks.timer_point = { name = "timer", hooks = {} }

--- So are the hooks of `map:on`.
---@type hookperf.Point
hooks.record_point = { name = "record", hooks = {} }

--- Goes up when what sees which samples may have changed.
hooks.revision = 0

function hooks.revise()
  hooks.revision = hooks.revision + 1
  shared.interrupted = 1
end

local function retired() end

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
      -- The dispatcher and the script's handle may hold on to the hook for a while.
      hook.live, hook.fn, hook.ctx = false, retired, nil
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

--- Removes all hooks of a script.
---@param script hookperf.Script
function hooks.remove_script(script)
  for _, points in ipairs { hooks.points, { hooks.timer_point, hooks.record_point } } do
    for _, point in pairs(points) do
      for _, hook in ipairs(point.hooks) do
        if hook.script == script then
          hooks.remove(hook)
        end
      end
    end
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
  hook.place = traceback.definition(hook.fn) or hook.script.path
  hook.label = ("hook '%s' (%s)"):format(hook.point.name, hook.place)
  hook.handle = {
    point = hook.point.name,
    name = hook.name,
    script = hook.script.path,
    remove = function() hooks.remove(hook) end,
  }
  rebuild(hook.point, replaced, hook)
  return hook.handle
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
