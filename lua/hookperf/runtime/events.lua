--- What Lua knows about the recording's events, by index from 0.
local ffi = require "ffi"
local fields = require "hookperf.runtime.fields"
local native = require "hookperf.runtime.native"

local C, engine = native.C, native.engine

---@class hookperf.EventInfo
---@field index integer
---@field name string
---@field fields table<string, hookperf.Field>
---@field field_names string[] in the event's order, without the common ones
---@field has_time boolean
---@field has_ip boolean
---@field has_addr boolean
---@field has_period boolean
---@field is_recorded boolean
---@field is_tracking boolean

local events = {}

--- Up to date as of the last call to `events.all`.
---@type table<integer, hookperf.EventInfo>
events.by_index = {}

---@type hookperf.EventInfo[]
local known = {}

--- Every event that can have samples.
---@return hookperf.EventInfo[]
function events.all()
  -- In replay, hp.event may give a recorded event another name.
  for _, event in ipairs(native.live and {} or known) do
    event.name = ffi.string(C.hp_event_info(engine, event.index).name)
  end
  local index = events.by_index[0] and #events.by_index + 1 or 0
  while true do
    local info = C.hp_event_info(engine, index)
    if info == nil then
      return known
    end
    local by_name, names = fields.describe(info.fields, info.field_count)
    local event = {
      index = index,
      name = ffi.string(info.name),
      fields = by_name,
      field_names = names,
      has_time = info.has_time,
      has_ip = info.has_ip,
      has_addr = info.has_addr,
      has_period = info.has_period,
      is_recorded = info.is_recorded,
      is_tracking = info.is_tracking,
    }
    events.by_index[index] = event
    known[#known + 1] = not event.is_tracking and event or nil
    index = index + 1
  end
end

---@param event hookperf.EventInfo
---@param pattern string a name or a glob
---@return boolean
function events.matches(event, pattern)
  return (C.hp_event_matches(engine, event.index, pattern))
end

---@return string[]
function events.names()
  local names = {}
  for i, event in ipairs(events.all()) do
    names[i] = event.name
  end
  return names
end

return events
