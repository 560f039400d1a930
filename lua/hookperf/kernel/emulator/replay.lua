--- Takes a file's saved events through the hooks that they are for.
local Playback = require "hookperf.kernel.emulator.playback"
local ffi = require "ffi"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"
local programs = require "hookperf.kernel.emulator.programs"
local run = require "hookperf.kernel.emulator.run"
local saved = require "hookperf.kernel.emulator.saved"

local stream, Event = native.stream, ffi.typeof "const struct hp_saved_event *"

---@class hookperf.Taker
---@field unit hookperf.Unit
---@field names table<string, true>? of the events that it takes, unless it takes all

---@class hookperf.SiteRoute
---@field playback hookperf.Playback
---@field takers hookperf.Taker[]

local replay = {}

-- The results of so many entries wait for their ends, and as many older ones.
local MOST_ENTRIES = 139264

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
      if note.part == part and saved.selection(unit, note) and playback_of(note) then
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
      table.insert(route.takers, { unit = unit, names = selection ~= true and selection or nil })
    end
  end
  return route.playback and route or false
end

--- For a spec that replays another file.
function replay.start_over()
  saved.forget()
  routes = {}
end

--- An end has the time of its entry, by which it finds the entry's result.
---@param unit hookperf.Unit
---@param playback hookperf.Playback
local function take_entry(unit, playback)
  local part, entries = unit.parts.entry, unit.entries_replayed or { count = 0 }
  if entries.count == MOST_ENTRIES then
    entries.older, entries = nil, { count = 0, older = entries }
  end
  if run.once(unit, playback, part) then
    entries[playback.time], entries.count = { part.result }, entries.count + 1
  end
  unit.entries_replayed = entries
end

--- The file's `s.entry` stands in for an entry that it lacks. If the saved span had no such code,
--- it runs now, on the entry's fields.
---@param unit hookperf.Unit
---@param playback hookperf.Playback
---@return boolean is_wanted
local function find_entry(unit, playback)
  local entries, began = unit.entries_replayed or {}, playback:get "duration"
  began = type(began) == "number" and playback.time - began or 0
  local found = entries[began] or entries.older and entries.older[began]
  if entries[began] then
    entries[began], entries.count = nil, entries.count - 1
  end
  if not found and playback:get "is_muted" then
    return false
  elseif not found and playback.facts.entry then
    found = { playback:get "entry" }
  elseif not found then
    found = { run.once(unit, playback, unit.parts.entry) and unit.parts.entry.result }
  end
  playback.entry = found[1]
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
    take_entry(unit, playback)
  elseif note.part == "key" or not unit.entry or find_entry(unit, playback) then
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

return replay
