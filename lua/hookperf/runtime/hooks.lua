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
---@field on_change fun(hook: hookperf.Hook)? told of each hook that starts or stops being live
---@field hooks hookperf.Hook[] the live ones; replaced, never changed, so a loop over it is safe
---@field named table<string, hookperf.Hook>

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
---@field count_calls (fun(): integer)? for one that the kernel calls
---@field unit hookperf.Unit? of a kernel hook
---@field last_fault string?
---@field client integer? the REPL client that gets what it prints
---@field from_prompt boolean? a line made it, or a hook that a line made
---@field handle hookperf.HookHandle?
---@field earlier hookperf.Hook? its neighbours in the registry, while it is there
---@field later hookperf.Hook?

local hooks = {}

--- Both ends of a ring of the live hooks and the disabled ones, in the order in which they run.
local registry = {}
registry.earlier, registry.later = registry, registry

---@param point hookperf.Point? nil for the hooks of all points, with the disabled ones
---@return hookperf.Hook[]
local function list_of(point)
  local list, hook = {}, registry.later
  while hook ~= registry do
    if not point or hook.point == point and hook.live then
      list[#list + 1] = hook
    end
    hook = hook.later
  end
  return list
end

---@return hookperf.Hook[]
function hooks.all()
  return list_of(nil)
end

local Point = {}

-- The list is made when it is next read, so that a thousand changes do not make a thousand lists.
function Point.__index(point, key)
  if key == "hooks" then
    point.hooks = list_of(point)
  end
  return rawget(point, key)
end

---@param name string
---@return hookperf.Point
function hooks.new_point(name)
  return setmetatable({ name = name, named = {} }, Point)
end

---@type table<string, hookperf.Point>
hooks.points = {}
---@type table<integer, hookperf.Point>
hooks.points_by_id = {}

for id = 0, C.HP_POINT_COUNT - 1 do
  local info = C.hp_points[id]
  local point = hooks.new_point(ffi.string(info.name))
  point.id, point.argument, point.breakable = id, ffi.string(info.argument), info.breakable
  hooks.points[point.name], hooks.points_by_id[id] = point, point
end

--- Timers are hooks too, at a point that C does not know.
hooks.timer_point = hooks.new_point "timer"

--- So are the hooks of `map:on`.
hooks.record_point = hooks.new_point "record"

--- And those of `hp.kernel` and `hp.span`, with kernel filters; and those of `hp.user`.
hooks.kernel_point, hooks.user_point = hooks.new_point "kernel", hooks.new_point "user"

--- Goes up when what sees which samples may have changed.
hooks.revision = 0

function hooks.revise()
  hooks.revision = hooks.revision + 1
  stream.interrupted = 1
end

---@param hook hookperf.Hook
---@param live boolean
local function set_live(hook, live)
  local point = hook.point
  if live == (hook.live or false) then
    return
  end
  hook.live, point.hooks = live, nil
  if point.id then
    shared.hooks[point.id] = shared.hooks[point.id] + (live and 1 or -1)
  end
  if point.argument == "sample" then
    hooks.revise()
  elseif point.on_change then
    point.on_change(hook)
  end
end

local function retired() end

---@param hook hookperf.Hook
function hooks.remove(hook)
  -- The dispatcher and the script's handle may hold on to the hook for a while.
  hook.fn, hook.ctx = retired, nil
  if hook.later then
    hook.earlier.later, hook.later.earlier = hook.later, hook.earlier
    hook.earlier, hook.later = nil, nil
  end
  if hook.name and hook.point.named[hook.name] == hook then
    hook.point.named[hook.name] = nil
  end
  set_live(hook, false)
end

--- Switches a hook off, but keeps its place.
---@param hook hookperf.Hook
---@param fault string?
function hooks.disable(hook, fault)
  hook.last_fault = fault
  set_live(hook, false)
end

---@param hook hookperf.Hook a disabled one
function hooks.enable(hook)
  set_live(hook, true)
end

---@param script hookperf.Script
function hooks.remove_script(script)
  for _, hook in ipairs(hooks.all()) do
    if hook.script == script then
      hooks.remove(hook)
    end
  end
end

---@param hook hookperf.Hook
---@param before hookperf.Hook? by default it goes last, or replaces a hook of its name
local function register(hook, before)
  local replaced = hook.point.named[hook.name]
  local later = before or replaced or registry
  hook.earlier, hook.later = later.earlier, later
  later.earlier.later, later.earlier = hook, hook
  if hook.name then
    hook.point.named[hook.name] = hook
  end
  set_live(hook, true)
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
  for _, hook in ipairs(hooks.all()) do
    if hook.script == old and hook.from_prompt then
      hook.script = script
    elseif hook.script == old then
      leaving[#leaving + 1], first_at[hook.point] = hook, first_at[hook.point] or hook
      if hook.name then
        hook.point.named[hook.name] = nil
      end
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

local last_id = 0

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
