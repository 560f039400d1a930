--- The loop that takes a batch of samples through the `filter` and `sample` hooks.
---
--- The loop is generated, with one block for each hook. An inner loop over a list of hooks would
--- be a trace of its own with a call that keeps changing; this way the JIT compiles the loop and
--- all the hooks into one trace.
local calls = require "hookperf.runtime.calls"
local events = require "hookperf.runtime.events"
local ffi = require "ffi"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"
local sample = require "hookperf.runtime.sample"
local scripts = require "hookperf.runtime.scripts"

local C, shared, stream = native.C, native.shared, native.stream

local dispatch = {}

local LOOP = [[
local shared, stream, samples, list, View, scripts,
  xpcall, cast, handler, fail, print_to, DROPPED = ...
return function()
  for at = stream.cursor, stream.limit - 1 do
    stream.cursor = at
    local event = samples[at].event
    $CALLS
    ::done::
    if stream.interrupted ~= 0 then break end
  end
  stream.cursor = stream.cursor + 1
end
]]

local CALL = [[
    do
      local hook = list[$INDEX]
      if hook.wants[event] and hook.live then
        local serial = shared.serial + 1
        hook.calls = hook.calls + 1
        if $HAS_CLIENT then print_to(hook.client) end
        scripts.running, shared.running, shared.serial = hook, hook.label, serial
        local ok, result = xpcall(hook.fn, handler, cast(View, serial), hook.ctx)
        shared.serial = serial + 1
        if $HAS_CLIENT then print_to(0) end
        if not ok or shared.overrun ~= 0 then
          fail(hook, not ok and result)
        elseif $IS_FILTER and result == false then
          samples[at].verdict = DROPPED
          goto done
        end
      end
    end
]]

---@param hook hookperf.Hook
---@param event hookperf.EventInfo
---@return boolean
local function sees(hook, event)
  if hook.pattern then
    return events.matches(event, hook.pattern)
  end
  return not hook.script.events or hook.script.events[event.index] == true
end

-- More than this would not fit one trace anyway.
local MOST_UNROLLED = 32

---@param list hookperf.Hook[]
---@return string
local function calls_of(list)
  local function call(index, is_filter, has_client)
    local values = { INDEX = index, IS_FILTER = is_filter, HAS_CLIENT = has_client }
    return (CALL:gsub("$([%u_]+)", values))
  end
  if #list > MOST_UNROLLED then
    return "for i = 1, #list do\n" .. call("i", "hook.point.breakable", "hook.client") .. "end"
  end
  local blocks = {}
  for i, hook in ipairs(list) do
    blocks[i] = call(i, tostring(hook.point.breakable), tostring(hook.client ~= nil))
  end
  return table.concat(blocks)
end

---@type function
local loop
---@type table<integer, integer> by event index: the verdict of a sample that hooks have no time for
local verdicts_unseen
local compiled_revision = -1

local function compile()
  local list = {}
  verdicts_unseen = {}
  for _, point in ipairs { hooks.points.filter, hooks.points.sample } do
    local verdict = point.breakable and C.HP_UNJUDGED or C.HP_SKIPPED
    for _, hook in ipairs(point.hooks) do
      hook.wants = {}
      for _, event in ipairs(events.all()) do
        local wanted = sees(hook, event)
        hook.wants[event.index] = wanted
        verdicts_unseen[event.index] = verdicts_unseen[event.index] or wanted and verdict or nil
      end
      list[#list + 1] = hook
    end
  end
  -- On one line, because the time budget puts a test into the trace at each change of line.
  local source = LOOP:gsub("$CALLS", calls_of(list)):gsub("\n", " ")
  local make_loop = assert(loadstring(source, "=[hookperf.dispatch loop]"))
  loop = make_loop(
    shared, stream, stream.samples, list, sample.View, scripts,
    xpcall, ffi.cast, calls.handler, calls.fail, calls.print_to, C.HP_DROPPED
  )
  compiled_revision = hooks.revision
end

local function refresh()
  if compiled_revision ~= hooks.revision then
    compile()
  end
end

--- Delivers at least one sample, from the cursor on.
function dispatch.deliver()
  refresh()
  sample.begin_batch()
  loop()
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
function dispatch.warn_of_idle_hooks()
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

return dispatch
