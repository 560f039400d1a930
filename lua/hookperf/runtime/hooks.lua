--- The registry of hooks.
local check = require "hookperf.base.check"
local ffi = require "ffi"
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"
local traceback = require "hookperf.runtime.traceback"

local C, shared, stream = native.C, native.shared, native.stream

---@class hookperf.Point
---@field name string
---@field id integer? nil for those that C does not fire
---@field argument string?
---@field breakable boolean?
---@field on_change function?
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
---@field id integer?
---@field live boolean?
---@field calls integer?
---@field last_fault string?
---@field client integer? the REPL client that gets what it prints
---@field from_prompt boolean? a line made it, or a hook that a line made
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
  stream.interrupted = 1
end

--- The live hooks and the disabled ones, in the order in which they run.
---@type hookperf.Hook[]
local registered = {}
local last_id = 0

---@return hookperf.Hook[]
function hooks.all()
  return registered
end

---@param point hookperf.Point
local function rebuild(point)
  local list = {}
  for _, hook in ipairs(registered) do
    list[#list + 1] = hook.point == point and hook.live and hook or nil
  end
  point.hooks = list
  if point.id then
    shared.hooks[point.id] = #list
  end
  if point.argument == "sample" then
    hooks.revise()
  elseif point.on_change then
    point.on_change()
  end
end

---@param hook hookperf.Hook?
---@return integer?
local function position_of(hook)
  for i, other in ipairs(registered) do
    if other == hook then
      return i
    end
  end
  return nil
end

local function retired() end

---@param hook hookperf.Hook
function hooks.remove(hook)
  -- The dispatcher and the script's handle may hold on to the hook for a while.
  hook.live, hook.fn, hook.ctx = false, retired, nil
  local position = position_of(hook)
  if position then
    table.remove(registered, position)
    rebuild(hook.point)
  end
end

--- Switches a hook off, but keeps its place.
---@param hook hookperf.Hook
---@param fault string
function hooks.disable(hook, fault)
  hook.live, hook.last_fault = false, fault
  rebuild(hook.point)
end

---@param hook hookperf.Hook
function hooks.enable(hook)
  hook.live = true
  rebuild(hook.point)
end

---@param script hookperf.Script
function hooks.remove_script(script)
  for i = #registered, 1, -1 do
    if registered[i].script == script then
      hooks.remove(registered[i])
    end
  end
end

---@param hook hookperf.Hook
---@param before hookperf.Hook? by default it goes last, or replaces a hook of its name
local function register(hook, before)
  local replaced
  for _, other in ipairs(registered) do
    if hook.name and other.name == hook.name and other.point == hook.point then
      replaced = other
    end
  end
  hook.live = true
  table.insert(registered, position_of(before or replaced) or #registered + 1, hook)
  rebuild(hook.point)
  if replaced then
    if replaced.live then
      native.notice("hook '%s' named '%s' is replaced by a new one", hook.point.name, hook.name)
    end
    hooks.remove(replaced)
  end
end

--- Puts the staged hooks of a script where those of `old` were. Hooks from the prompt stay.
---@param old hookperf.Script?
---@param script hookperf.Script
function hooks.swap(old, script)
  local leaving, first_at = {}, {}
  for _, hook in ipairs(registered) do
    if hook.script == old and hook.from_prompt then
      hook.script = script
    elseif hook.script == old then
      leaving[#leaving + 1], first_at[hook.point] = hook, first_at[hook.point] or hook
      hook.name = nil
    end
  end
  for _, hook in ipairs(script.staged) do
    if hook.fn ~= retired then
      register(hook, first_at[hook.point])
    end
  end
  for _, hook in ipairs(leaving) do
    hooks.remove(hook)
  end
  hooks.revise()
end

---@class hookperf.HookHandle
---@field point string
---@field name string?
---@field script string
---@field remove fun(self: hookperf.HookHandle)

---@param hook hookperf.Hook
---@return hookperf.HookHandle
function hooks.add(hook)
  local creator = scripts.running
  last_id = last_id + 1
  hook.id, hook.calls = last_id, 0
  hook.client, hook.from_prompt = creator and creator.client, creator and creator.from_prompt
  hook.place = traceback.definition(hook.fn) or hook.script.path
  hook.label = ("hook '%s' (%s)"):format(hook.point.name, hook.place)
  hook.handle = setmetatable({
    point = hook.point.name,
    name = hook.name,
    script = hook.script.path,
    remove = function() hooks.remove(hook) end,
  }, { __tostring = function() return hook.label end })
  if hook.script.staged then
    table.insert(hook.script.staged, hook)
  else
    register(hook)
  end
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
