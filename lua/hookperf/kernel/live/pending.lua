--- The maps in which a hook's spans keep those that are under way.
local arrows = require "hookperf.kernel.compiler.arrows"
local ffi = require "ffi"
local losses = require "hookperf.kernel.common.losses"
local machine = require "hookperf.kernel.live.machine"
local native = require "hookperf.runtime.native"
local saving = require "hookperf.kernel.compiler.saving"
local spans = require "hookperf.kernel.compiler.spans"

local C = native.C

local pending = {}

local USUAL_CALLS, MOST_TASKS, SAMPLED_TIMES = 16384, 65536, 1000

--- Gives maps to spans that share them. They stay over a reload, unless their layout changes.
---@param sharers hookperf.Span[]
---@param key_size integer
---@param most integer? how far the maps may grow
---@return boolean are_new
local function provide_shared(sharers, key_size, most)
  local room, are_current = 0, true
  for _, span in ipairs(sharers) do
    room = math.max(room, saving.words(span))
    are_current = are_current and span.provided == span.version
  end
  if are_current then
    return false
  end
  local growth = math.min(machine.growth(key_size, 8 * room), most or math.huge)
  local maps = machine.tiers("pending", key_size, 8 * room, USUAL_CALLS, growth)
  for _, span in ipairs(sharers) do
    span.pending, span.room, span.provided = maps, room, span.version
  end
  return true
end

---@param site hookperf.Site
---@return hookperf.Arrow?
local function arrow_of(site) return site.event.begins or site.event.ends end

---@param sites hookperf.Site[]
function pending.provide(sites)
  local groups, is_seen, arrow = {}, {}, sites[1] and arrow_of(sites[1])
  for _, site in ipairs(sites) do
    local span = site.span
    if span and not is_seen[span] then
      -- Each end of an arrow numbers its functions for itself.
      local group = span.is_one_per_task and span
        or ("%s %s"):format(site.event.owner ~= nil, site.event.ends ~= nil)
      is_seen[span], groups[group] = true, groups[group] or {}
      table.insert(groups[group], span)
    end
  end
  for _, sharers in pairs(groups) do
    local first = sharers[1]
    local most = first.is_one_per_task and MOST_TASKS or nil
    if provide_shared(sharers, spans.key_size(first), most) and first.is_one_per_task then
      first.slots = machine.map("slots", machine.ARRAY, 4, spans.slot_size(first), spans.SLOTS)
    end
  end
  if arrow then
    provide_shared({ arrow }, arrows.key_size(arrow))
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
  local function hand_over(span)
    local old = span.in_use
    if old and old.pending ~= span.pending and not is_counted[old.pending] then
      is_counted[old.pending] = true
      local why = "they were under way when a reload had their span save more at the entry"
      C.hp_lose(native.run, count_calls(old), "call", why)
    end
    span.in_use = { pending = span.pending, slots = span.slots }
  end
  for _, site in ipairs(sites) do
    if site.span then
      hand_over(site.span)
    end
    if arrow_of(site) then
      hand_over(arrow_of(site))
    end
  end
end

--- A copy of one tier's contents.
---@class hookperf.PendingTier
---@field map any
---@field count integer
---@field keys any as 32-bit halves of words
---@field entries any as words

---@param maps hookperf.Tiers
---@return hookperf.PendingTier[]
local function copy_tiers(maps)
  local has_grown, copies = maps.second and machine.words(maps.has_grown)[0] ~= 0, {}
  for i, map in ipairs { maps.first.map, has_grown and maps.second.map or nil } do
    local count = math.max(tonumber(C.hp_map_collect(map, false)) --[[@as integer]], 0)
    local keys = ffi.new("int32_t[?]", count * map.key_size / 4)
    local entries = ffi.new("int64_t[?]", count * map.stride / 8)
    C.hp_map_take(map, keys, entries)
    copies[i] = { map = map, count = count, keys = keys, entries = entries }
  end
  return copies
end

---@param tier hookperf.PendingTier
---@param index integer
---@return boolean was_there
local function remove(tier, index)
  return C.hp_map_delete(tier.map, tier.keys + index * tier.map.key_size / 4) == 0
end

---@param tier hookperf.PendingTier
---@param index integer
---@return number
local function time_of(tier, index)
  return tonumber(tier.entries[index * tier.map.stride / 8]) --[[@as number]]
end

--- The low half of a key's first word is the owner's id; see probes.lua and compiler/arrows.lua.
---@param copies hookperf.PendingTier[]
---@return integer count
local function remove_ownerless(copies)
  local count = 0
  for _, tier in ipairs(copies) do
    for i = 0, tier.count - 1 do
      local owner = tier.keys[i * tier.map.key_size / 4]
      if owner ~= 0 and not C.hp_task_exists(owner) and remove(tier, i) then
        count = count + 1
      end
    end
  end
  return count
end

--- Nothing tells whether the end of an arrow will still come. So once its maps are half full, the
--- older half of that is given up.
---@param maps hookperf.Tiers
---@param copies hookperf.PendingTier[]
local function remove_oldest(maps, copies)
  local count, room = 0, maps.first.map.max_entries
  room = room + (maps.second and maps.second.map and maps.second.map.max_entries or 0)
  for _, tier in ipairs(copies) do
    count = count + tier.count
  end
  if count < room / 2 then
    return
  end
  -- A hash map's order is as good as random, so some of its entries stand for all.
  local times, lost = {}, 0
  for _, tier in ipairs(copies) do
    for i = 0, tier.count - 1, math.ceil(count / SAMPLED_TIMES) do
      times[#times + 1] = time_of(tier, i)
    end
  end
  table.sort(times)
  local limit = times[math.ceil(#times * (1 - room / 4 / count))]
  for _, tier in ipairs(copies) do
    for i = 0, tier.count - 1 do
      if time_of(tier, i) <= limit and remove(tier, i) then
        lost = lost + 1
      end
    end
  end
  C.hp_lose(native.run, lost, unpack(losses.causes.unsaved_arrows))
end

--- An exception or an exit ends a call without a return. A later call at that depth takes its
--- place, but those of threads that have ended would stay, and fill the maps in the end.
---@param sites hookperf.Site[]
function pending.forget_abandoned(sites)
  local is_swept = {}
  for _, site in ipairs(sites) do
    local used = site.span and site.event.owner and site.span.in_use
    if used and not is_swept[used.pending] then
      is_swept[used.pending] = true
      remove_ownerless(copy_tiers(used.pending))
    end
  end
  local arrow = sites[1] and arrow_of(sites[1])
  if arrow and arrow.in_use and arrow.in_use.pending.first.map then
    local copies = copy_tiers(arrow.in_use.pending)
    if arrow.key or remove_ownerless(copies) == 0 then
      remove_oldest(arrow.in_use.pending, copies)
    end
  end
end

return pending
