--- What Lua knows about the recording's events, by index from 0.
local ffi = require "ffi"
local fields = require "hookperf.runtime.fields"
local native = require "hookperf.runtime.native"

local C, run = native.C, native.run

---@class hookperf.EventInfo
---@field index integer
---@field name string
---@field fields table<string, hookperf.Field>
---@field field_names string[] in the event's order, without the common ones
---@field has_time boolean
---@field has_ip boolean
---@field has_addr boolean
---@field has_period boolean
---@field is_hidden boolean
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
  -- In replay, hp.event may give a recorded event another name. A spec's replay hides events.
  for _, event in ipairs(native.has_kernel and {} or known) do
    local info = C.hp_event_info(run, event.index)
    event.name, event.is_hidden = ffi.string(info.name), info.is_hidden
  end
  local index = events.by_index[0] and #events.by_index + 1 or 0
  while true do
    local info = C.hp_event_info(run, index)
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
      is_hidden = info.is_hidden,
      is_tracking = info.is_tracking,
    }
    events.by_index[index] = event
    if not event.is_tracking then
      known[#known + 1] = event
    end
    index = index + 1
  end
end

---@param event hookperf.EventInfo
---@param pattern string a name or a glob
---@return boolean
function events.matches(event, pattern)
  return (C.hp_event_matches(run, event.index, pattern))
end

---@return string[]
function events.names()
  local names = {}
  for _, event in ipairs(events.all()) do
    if not event.is_hidden then
      names[#names + 1] = event.name
    end
  end
  return names
end

return events
