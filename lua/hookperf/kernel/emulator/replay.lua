--- Takes a file's saved events through the hooks that they are for.
local Playback = require "hookperf.kernel.emulator.playback"
local ffi = require "ffi"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"
local programs = require "hookperf.kernel.emulator.programs"
local run = require "hookperf.kernel.emulator.run"
local saved = require "hookperf.kernel.emulator.saved"
local spans = require "hookperf.kernel.emulator.spans"

local stream, Event = native.stream, ffi.typeof "const struct hp_saved_event *"

---@class hookperf.Taker
---@field unit hookperf.Unit
---@field names table<string, true>? of the events that it takes, unless it takes all
---@field may_want_more boolean of the calls than the saved `entry` did

--- The calls of one hook that wait for their ends, by the times of their entries.
---@class hookperf.Entries
---@field count integer
---@field calls table<number, { result: any, is_doubtful: boolean? }> doubtful if no end may come
---@field older hookperf.Entries?
---@field endless integer how many doubtful ones have been given up

---@class hookperf.SiteRoute
---@field playback hookperf.Playback
---@field takers hookperf.Taker[]

local replay = {}

-- The results of so many entries wait for their ends, and as many older ones.
local MOST_ENTRIES = spans.MOST_UNDER_WAY

---@type table<hookperf.SiteNote, hookperf.Playback|false>
local playbacks = {}

---@param note hookperf.SiteNote
---@return hookperf.Playback?
local function playback_of(note)
  if playbacks[note] == nil then
    playbacks[note] = Playback.new(note) or false
  end
  return playbacks[note] or nil
end

--- Compiles the hook for one of its sites, which raises what their types rule out. That gives
--- `s.entry` its type too, even if the entries lie before a snapshot's start.
---@param unit hookperf.Unit
function replay.prepare(unit)
  for _, part in ipairs { "entry", "fn" } do
    for _, note in ipairs(saved.sites()) do
      if unit[part] and note.part == part and saved.selection(unit, note) and playback_of(note) then
        programs.of(unit, assert(playback_of(note)), unit.parts[part])
        break
      end
    end
  end
end

---@type table<integer, hookperf.SiteRoute|false>, integer?
local routes, routed_revision = {}, nil

---@param number integer
---@return hookperf.SiteRoute|false
local function find_route(number)
  local note = saved.site(number)
  local route = { playback = note and playback_of(note), takers = {} }
  for _, hook in ipairs(route.playback and hooks.kernel_point.hooks or {}) do
    local unit = hook.unit --[[@as hookperf.Unit]]
    local selection = unit.is_compiled and saved.selection(unit, assert(note))
    if selection then
      local taker = { unit = unit, names = selection ~= true and selection or nil }
      taker.may_want_more = saved.may_want_more(unit, assert(note))
      table.insert(route.takers, taker)
    end
  end
  return route.playback and route or false
end

--- For a spec that replays another file.
function replay.start_over()
  saved.forget()
  routes = {}
end

---@type table<hookperf.Unit, hookperf.Entries>
local waiting = {}

---@param entries hookperf.Entries?
---@return integer
local function count_doubtful(entries)
  local count = 0
  for _, call in pairs(entries and entries.calls or {}) do
    count = count + (call.is_doubtful and 1 or 0)
  end
  return count
end

--- An end has the time of its entry, by which it finds the entry's result.
---@param taker hookperf.Taker
---@param playback hookperf.Playback
local function take_entry(taker, playback)
  local unit = taker.unit
  local part, entries = unit.parts.entry, waiting[unit]
  if not entries or entries.count == MOST_ENTRIES then
    local older, endless = entries, 0
    if older then
      endless, older.older = older.endless + count_doubtful(older.older), nil
    end
    entries = { count = 0, calls = {}, older = older, endless = endless }
    waiting[unit] = entries
  end
  if not part or run.once(unit, playback, part) then
    local result = part and part.result
    local call = { result = result, is_doubtful = taker.may_want_more and result ~= false }
    entries.calls[playback.time], entries.count = call, entries.count + 1
  end
end

---@param entries hookperf.Entries?
---@param began number
---@return { result: any }?
local function remove_call(entries, began)
  local call = entries and entries.calls[began]
  if entries and call then
    entries.calls[began], entries.count = nil, entries.count - 1
  end
  return call or entries and remove_call(entries.older, began)
end

--- The file's `s.entry` stands in for an entry that it lacks. If the saved span had no such code,
--- it runs now, on the entry's fields.
---@param unit hookperf.Unit
---@param playback hookperf.Playback
---@return boolean is_wanted
local function find_entry(unit, playback)
  local duration = playback:get "duration"
  local began = type(duration) == "number" and playback.time - duration or 0
  local call = remove_call(waiting[unit], began)
  if not unit.entry then
    return true
  elseif call then
    playback.entry = call.result
  elseif playback:get "is_muted" then
    return false
  elseif playback.facts.entry then
    playback.entry = playback:get "entry"
  else
    playback.entry = run.once(unit, playback, unit.parts.entry) and unit.parts.entry.result
  end
  return playback.entry ~= false
end

---@param taker hookperf.Taker
---@param playback hookperf.Playback
local function take(taker, playback)
  local unit, note = taker.unit, playback.note
  local is_for_others = note.is_for_everyone and not unit.is_for_everyone
  if
    taker.names and not taker.names[playback:get "event"]
    or is_for_others and not playback:get "is_target"
  then
    return
  elseif note.part == "entry" then
    take_entry(taker, playback)
  elseif
    note.part == "key"
    or not (unit.entry or waiting[unit])
    or find_entry(unit, playback)
  then
    run.once(unit, playback, unit.parts[note.part])
  end
end

local function lose_event()
  local why = "the file does not say how to read them; copy or save it again"
  native.C.hp_lose(native.run, 1, "event", why)
end

---@param start ffi.cdata* of a `struct hp_saved_event`
---@param time number on the run's clock
function replay.take(start, time)
  local record = ffi.cast(Event, start) --[[@as any]]
  if routed_revision ~= hooks.revision then
    routes, routed_revision = {}, hooks.revision
  end
  local number = tonumber(record.site) --[[@as integer]]
  routes[number] = routes[number] or find_route(number)
  local route = routes[number]
  if not route then
    return lose_event()
  end
  for _, taker in ipairs(route.takers) do
    if not route.playback:open(record, time) then
      return lose_event()
    elseif taker.unit.hook.live and not stream.stopped then
      take(taker, route.playback)
    end
  end
end

--- Only at the end is it known which ends never came. The file does not say why.
function replay.conclude()
  local count = 0
  for unit, entries in pairs(waiting) do
    count = count + entries.endless + count_doubtful(entries) + count_doubtful(entries.older)
    waiting[unit] = nil
  end
  if count > 0 then
    native.notice(
      "the file has no %s that the saved `entry` passed over or that had not ended; to have %s "
        .. "in the file, save with this code and these options",
      count == 1 and "end for 1 call" or ("ends for %d calls"):format(count),
      count == 1 and "it" or "them"
    )
  end
end

return replay
