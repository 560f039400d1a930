--- The events that scripts add with `hp.event`. A reload keeps those that it asks for again.
local check = require "hookperf.base.check"
local events = require "hookperf.runtime.events"
local ffi = require "ffi"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"

local C, run = native.C, native.run

---@class hookperf.EventOptions: hookperf.Options
---@field name string?
---@field period integer?
---@field freq integer?
---@field call_graph string|boolean?
---@field filter (string|fun(s: hookperf.KernelSample): any)? applied in the kernel; false drops

local added_events = {}

added_events.OPTIONS =
  { name = "string", period = "any", freq = "any", call_graph = "any", filter = "any" }

local CALL_GRAPHS = { [true] = "fp", [false] = "no" }

---@param spec string
---@param given table
---@param gates integer[]? the programs of a kernel filter
---@return integer[] indexes
local function open(spec, given, gates)
  local programs = gates and ffi.new("int32_t[?]", #gates, gates)
  if given.period and given.freq then
    check.fail "hp.event: give 'period' or 'freq', not both"
  elseif spec == "default" and (given.name or given.filter) then
    check.fail "hp.event: the default events take no 'name' or 'filter'; name the event"
  end
  local function text(name)
    return given[name] and check.text(given[name], ("hp.event: option '%s'"):format(name))
  end
  local function rate(name)
    local what = ("hp.event: option '%s'"):format(name)
    return given[name] ~= nil and check.integer(given[name], 1, 2 ^ 53, what) or 0
  end

  local added = C.hp_event_add(run, ffi.new("struct hp_event_request", {
    spec = check.text(spec, "hp.event: the event"),
    name = text "name",
    filter = text "filter",
    call_graph = CALL_GRAPHS[given.call_graph] or text "call_graph",
    period = rate "period",
    frequency = rate "freq",
    programs = programs,
    program_count = gates and #gates,
  }))
  if added == nil then
    error("hp.event: " .. native.failure(), 0)
  end
  local indexes = {}
  for i = 1, added.count do
    indexes[i] = added.items[i - 1]
  end
  return indexes
end

--- Those that go to the file stay open.
---@param added { indexes: integer[], is_closed: boolean? }
local function close(added)
  for _, index in ipairs(added.is_closed and {} or added.indexes) do
    C.hp_event_release(run, index)
    scripts.observe("close", index)
  end
  added.is_closed = true
end

---@class hookperf.Event
---@field close fun(self: hookperf.Event) only for an event that was added after the start

---@param spec string
---@param given table options, without a filter that is a function
---@param filter { gates: integer[]? }? what such a function has become
---@return hookperf.Event
function added_events.add(spec, given, filter)
  local script = scripts.current()
  local call = { "hp.event", spec, given, filter and ("%p"):format(filter) }
  local added = scripts.hold(call, function()
    local indexes = open(spec, given, filter and filter.gates)
    return { indexes = indexes, is_late = scripts.loaded, declaration = { spec, given } }
  end, function(held)
    return not held.is_closed
  end, close)

  script.events = script.events or (script.is_loading and {}) or nil
  if script.events then
    for _, index in ipairs(added.indexes) do
      script.events[index] = true
    end
  end
  events.all()
  hooks.revise()

  added.handle = added.handle or {
    close = function()
      if not added.is_late then
        check.fail "only an event that was added after the start can be closed; see hp.pause"
      end
      close(added)
    end,
  }
  return added.handle
end

return added_events
