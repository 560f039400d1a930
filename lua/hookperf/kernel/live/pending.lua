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

--- How many calls are in maps that no program uses any more.
---@param maps { pending: hookperf.Tiers, slots: hookperf.MapReference? }
---@return integer
local function count_calls(maps)
  local count = 0
  for _, tier in ipairs { maps.pending.first, maps.pending.second } do
    count = count + (tier.map and tonumber(C.hp_map_collect(tier.map, false)) or 0)
  end
  local slots = maps.slots and maps.slots.map
  if slots then
    local slot = ffi.new("int64_t[?]", slots.stride / 8) --[[@as any]]
    for index = 0, spans.SLOTS - 1 do
      C.hp_map_get(slots, ffi.new("uint32_t[1]", index), slot)
      count = count + (slot[0] > 0 and 1 or 0)
    end
  end
  return count
end

--- Call when the sites have new programs. If those have new maps, the calls in the old are lost.
---@param sites hookperf.Site[]
function pending.hand_over(sites)
  local is_counted = {}
  for _, site in ipairs(sites) do
    local span = site.span
    local old = span and span.in_use
    if span and old and old.pending ~= span.pending and not is_counted[old.pending] then
      is_counted[old.pending] = true
      local why = "they were under way when a reload had their span save more at the entry"
      C.hp_lose(native.run, count_calls(old), "call", why)
    end
    if span then
      span.in_use = { pending = span.pending, slots = span.slots }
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
