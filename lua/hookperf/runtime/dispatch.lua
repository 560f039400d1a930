--- Decides which `filter` and `sample` hooks see which events, and takes a batch through them.
local events = require "hookperf.runtime.events"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"
local relay = require "hookperf.runtime.relay"
local sample = require "hookperf.runtime.sample"
local scripts = require "hookperf.runtime.scripts"

local C, stream = native.C, native.stream

local dispatch = {}

---@param hook hookperf.Hook
---@param event hookperf.EventInfo
---@return boolean
local function sees(hook, event)
  if hook.pattern then
    return events.matches(event, hook.pattern)
  end
  return not hook.script.events or hook.script.events[event.index] == true
end

---@type fun()
local deliver
---@type table<integer, integer> by event index: the verdict of a sample that hooks have no time for
local verdicts_unseen
local planned_revision = -1

---@type (fun(): hookperf.Leg[])?
local make_first_legs

--- Has some legs run before the hooks.
---@param make fun(): hookperf.Leg[] is asked again whenever the hooks have changed
function dispatch.put_first(make)
  local counts = native.shared.hooks
  counts[C.HP_POINT_SAMPLE] = counts[C.HP_POINT_SAMPLE] + (make_first_legs and 0 or 1)
  make_first_legs = make
  hooks.revise()
end

local function plan()
  local legs, all_events = make_first_legs and make_first_legs() or {}, events.all()
  local first_legs = { unpack(legs) }
  verdicts_unseen = {}
  for _, point in ipairs { hooks.points.filter, hooks.points.sample } do
    local verdict = point.breakable and C.HP_UNJUDGED or C.HP_SKIPPED
    for _, hook in ipairs(point.hooks) do
      local wants, wants_all = {}, true
      for _, event in ipairs(all_events) do
        local wanted = sees(hook, event)
        wants[event.index], wants_all = wanted, wants_all and wanted
        verdicts_unseen[event.index] = verdicts_unseen[event.index] or wanted and verdict or nil
      end
      legs[#legs + 1] = { hook = hook, wants = wants, wants_all = wants_all }
    end
  end
  for _, leg in ipairs(first_legs) do
    for index, wanted in pairs(leg.wants) do
      verdicts_unseen[index] = verdicts_unseen[index] or wanted and C.HP_SKIPPED or nil
    end
  end
  deliver, planned_revision = relay.new(legs), hooks.revision
end

local function refresh()
  if planned_revision ~= hooks.revision then
    plan()
  end
end

--- Delivers at least one sample, from the cursor on.
function dispatch.deliver()
  refresh()
  sample.begin_batch()
  deliver()
end

--- Gives the rest of the batch its verdicts without calling a hook.
function dispatch.skip()
  refresh()
  for at = stream.cursor, stream.count - 1 do
    local unseen = stream.samples[at]
    unseen.verdict = verdicts_unseen[unseen.event] or C.HP_KEPT
  end
end

--- Points out hooks that are narrowed to an event that the recording does not have.
local function warn_of_idle_hooks()
  for _, point in ipairs { hooks.points.filter, hooks.points.sample } do
    for _, hook in ipairs(point.hooks) do
      local idle = hook.pattern ~= nil
      for _, event in ipairs(events.all()) do
        idle = idle and not sees(hook, event)
      end
      if idle then
        local text = "a '%s' hook in %s is for '%s', which matches none of the events: %s"
        local names = table.concat(events.names(), ", ")
        native.notice(text, point.name, hook.script.path, hook.pattern, names)
      end
    end
  end
end

--- Points out the events of -e that a script misses because it declares its own.
---@param script hookperf.Script
local function warn_of_missed_events(script)
  local has_general_hook, seen, missed = false, {}, {}
  for _, point in ipairs { hooks.points.filter, hooks.points.sample } do
    for _, hook in ipairs(point.hooks) do
      if hook.script == script then
        for _, event in ipairs(events.all()) do
          has_general_hook = has_general_hook or not hook.pattern
          seen[event] = seen[event] or sees(hook, event)
        end
      end
    end
  end
  if has_general_hook then
    for _, event in ipairs(events.all()) do
      if event.index < native.info.given_events and not seen[event] then
        missed[#missed + 1] = event.name
      end
    end
  end
  if #missed > 0 then
    local text = "%s declares its own events, so it does not see %s from -e; "
      .. 'hp.event "default" adds those'
    local more = #missed > 1 and (" and %d more"):format(#missed - 1) or ""
    native.notice(text, script.path, missed[1] .. more)
  end
end

--- Says where the hooks and the events do not meet.
function dispatch.warn_of_mismatches()
  warn_of_idle_hooks()
  for _, script in ipairs(scripts.all) do
    warn_of_missed_events(script)
  end
end

return dispatch
