--- The maps in which a hook's spans keep the calls that are under way.
local ffi = require "ffi"
local machine = require "hookperf.kernel.live.machine"
local native = require "hookperf.runtime.native"
local spans = require "hookperf.kernel.compiler.spans"

local C = native.C

local pending = {}

local USUAL_CALLS, MOST_TASKS = 16384, 65536

--- Gives maps to spans that share them. They stay over a reload, unless more is saved.
---@param sharers hookperf.Span[] all of system calls, or all of functions
local function provide_shared(sharers)
  local first, room = sharers[1], 0
  for _, span in ipairs(sharers) do
    room = math.max(room, spans.words(span))
  end
  if first.room == room then
    return
  end
  local key_size = spans.key_size(first)
  local growth = machine.growth(key_size, 8 * room)
  if first.is_one_per_task then
    growth = math.min(growth, MOST_TASKS)
    first.slots = machine.map("slots", machine.ARRAY, 4, spans.slot_size(first), spans.SLOTS)
  end
  local maps = machine.tiers("pending", key_size, 8 * room, USUAL_CALLS, growth)
  for _, span in ipairs(sharers) do
    span.pending, span.room = maps, room
  end
end

---@param sites hookperf.Site[]
function pending.provide(sites)
  local of_programs, of_kernel, is_seen = {}, {}, {}
  for _, site in ipairs(sites) do
    local span = site.span
    if span and not is_seen[span] then
      is_seen[span] = true
      if span.is_one_per_task then
        provide_shared { span }
      else
        table.insert(site.event.owner and of_programs or of_kernel, span)
      end
    end
  end
  for _, sharers in ipairs { of_programs, of_kernel } do
    if sharers[1] then
      provide_shared(sharers)
    end
  end
end

--- The low half of a key's first word is the owner's id; see probes.lua.
---@param map any
local function remove_ownerless(map)
  local count = math.max(tonumber(C.hp_map_collect(map, false)) --[[@as integer]], 0)
  local keys = ffi.new("int32_t[?]", count * map.key_size / 4) --[[@as any]]
  C.hp_map_take(map, keys, ffi.new("char[?]", count * map.stride))
  for i = 0, count - 1 do
    local key = keys + i * map.key_size / 4
    if key[0] ~= 0 and not C.hp_task_exists(key[0]) then
      C.hp_map_delete(map, key)
    end
  end
  ffi.fill(keys, 0) -- until here, it must not be collected
end

--- An exception or an exit ends a call without a return. A later call at that depth takes its
--- place, but those of threads that have ended would stay, and fill the maps in the end.
---@param sites hookperf.Site[]
function pending.forget_abandoned(sites)
  for _, site in ipairs(sites) do
    local maps = site.span and site.event.owner and site.span.pending
    if maps and maps.first.map then
      remove_ownerless(maps.first.map)
      if maps.second and machine.words(maps.has_grown)[0] ~= 0 then
        remove_ownerless(maps.second.map)
      end
      return
    end
  end
end

return pending
