--- The saved hooks of the file that is being replayed, and which stands for each of a script's.
local events = require "hookperf.runtime.events"
local facts = require "hookperf.kernel.common.facts"
local native = require "hookperf.runtime.native"
local notes = require "hookperf.runtime.notes"
local traits = require "hookperf.kernel.compiler.traits"

local C = native.C

--- As docs/files.md has it.
---@class hookperf.SiteNote
---@field site integer
---@field hook hookperf.HookIdentity
---@field part "fn"|"entry"|"key"
---@field label string
---@field events string[]
---@field is_for_everyone boolean?
---@field [string] any

--- A hook that was reloaded has one for each version.
---@class hookperf.HookNote
---@field hook hookperf.HookIdentity
---@field traits hookperf.Traits?

local saved = {}

---@type hookperf.HookNote[], hookperf.SiteNote[], table<integer, hookperf.SiteNote>
local hooks, sites, by_number = {}, {}, {}
local notes_read = 0

--- A site that was attached while the run went on has its note among the events.
local function read_notes()
  local all = notes.all()
  for i = notes_read + 1, #all do
    local note = all[i]
    if facts.SITE(note) then
      sites[#sites + 1], by_number[note.site] = note, note
    elseif not note.site and facts.HOOK(note.hook) then
      local own = traits.SCHEMA(note.traits) and note.traits or nil
      hooks[#hooks + 1] = { hook = note.hook, traits = own }
    elseif note.site or note.hook then
      notes.tell_of_damage()
    end
  end
  notes_read = #all
end

---@return hookperf.SiteNote[]
function saved.sites()
  read_notes()
  return sites
end

---@param number integer
---@return hookperf.SiteNote?
function saved.site(number)
  read_notes()
  return by_number[number]
end

--- For a spec that replays another file, whose sites have the same numbers.
function saved.forget()
  read_notes()
  hooks, sites, by_number = {}, {}, {}
end

---@param a hookperf.HookIdentity
---@param b hookperf.HookIdentity
---@return boolean
local function is_same(a, b)
  return a.spec == b.spec and a.kind == b.kind and a.ordinal == b.ordinal
end

---@type table<hookperf.Unit, table<hookperf.HookNote, number[]>>
local ranks = setmetatable({}, { __mode = "k" })

--- How well a saved hook suits a unit, by what counts most first. Events that are missing cannot be
--- made up for, so that is `entry` and `key`; then what is read; and only then the position.
---@param unit hookperf.Unit
---@param note hookperf.HookNote
---@return number[]
local function rank_of(unit, note)
  ranks[unit] = ranks[unit] or {}
  local own, other = assert(unit.traits), note.traits
  ranks[unit][note] = ranks[unit][note]
    or {
      other and traits.likeness(own.choice, other.choice) or 0,
      other and traits.likeness(own.fn, other.fn) or 0,
      is_same(unit.identity, note.hook) and 1 or 0,
    }
  return ranks[unit][note]
end

---@param unit hookperf.Unit? without one, the first is as good as any
---@param note hookperf.HookNote
---@param best hookperf.HookNote? so far
---@return hookperf.HookNote
local function better_of(unit, note, best)
  if not (unit and best) then
    return best or note
  end
  local to_beat = rank_of(unit, best)
  for i, merit in ipairs(rank_of(unit, note)) do
    if merit ~= to_beat[i] then
      return merit > to_beat[i] and note or best
    end
  end
  return best
end

--- The saved hook with the same spec; of several, the one that is most like the unit.
---@param request hookperf.AttachmentRequest
---@param unit hookperf.Unit?
---@return hookperf.HookNote?
local function twin_of(request, unit)
  local found = nil
  for _, note in ipairs(hooks) do
    if note.hook.spec == request.spec and note.hook.kind == request.kind then
      found = better_of(unit, note, found)
    end
  end
  return found
end

--- The version of a saved hook that is most like the unit.
---@param hook hookperf.HookIdentity
---@param unit hookperf.Unit?
---@return hookperf.HookNote
local function note_on(hook, unit)
  local found = nil
  for _, note in ipairs(hooks) do
    found = is_same(note.hook, hook) and better_of(unit, note, found) or found
  end
  return found or { hook = hook }
end

--- For each event that the patterns match, the saved hook that has it and is most like the unit. A
--- span has all that an ordinary hook could want of its entry, so it serves where there is none.
---@param attachment hookperf.EmulatedAttachment
---@param unit hookperf.Unit?
---@return table<string, hookperf.HookNote>
local function providers_for(attachment, unit)
  local providers, kind = {}, attachment.request.kind
  if attachment.request.to then
    return providers -- the events do not say which entry an end was paired with
  end
  for _, wanted in ipairs { kind, kind == "hook" and "span" or nil } do
    for _, site in ipairs(sites) do
      for _, name in ipairs(site.hook.kind == wanted and site.part == "fn" and site.events or {}) do
        for _, pattern in ipairs(attachment.patterns) do
          local best = providers[name]
          if (not best or best.hook.kind == wanted) and C.hp_glob_matches(pattern, name) then
            providers[name] = better_of(unit, note_on(site.hook, unit), best)
          end
        end
      end
    end
  end
  return providers
end

--- Whether a hook runs on saved events. It does not if the samples have an event that those lack.
---@param attachment hookperf.EmulatedAttachment
---@return boolean
function saved.has(attachment)
  read_notes()
  if twin_of(attachment.request) then
    return true
  end
  local providers = providers_for(attachment)
  for _, event in ipairs(native.info.is_replay and events.all() or {}) do
    local role = attachment:role_of(event)
    if role and role ~= "exit" and not providers[event.name] then
      return false
    end
  end
  return next(providers) ~= nil
end

--- Whether a hook may want calls that a saved span's `entry` has passed over.
---@param unit hookperf.Unit
---@param site hookperf.SiteNote
---@return boolean
function saved.may_want_more(unit, site)
  if site.part ~= "entry" then
    return false
  end
  local note = note_on(site.hook, unit)
  return not unit.entry or rank_of(unit, note)[1] < 1
end

--- Which of a site's events a hook is to run on. One without an `entry` only counts the entries.
---@param unit hookperf.Unit
---@param site hookperf.SiteNote
---@return boolean|table<string, true> all_or_none or else some, by their names
function saved.selection(unit, site)
  local attachment = unit.attachment --[[@as hookperf.EmulatedAttachment]]
  local twin = twin_of(attachment.request, unit)
  if twin or not saved.has(attachment) then
    return twin ~= nil and is_same(twin.hook, site.hook) and (site.part ~= "key" or unit.key ~= nil)
  end
  local providers, names, count = providers_for(attachment, unit), {}, 0
  for _, name in ipairs(site.part ~= "key" and site.events or {}) do
    if providers[name] and is_same(providers[name].hook, site.hook) then
      names[name], count = true, count + 1
    end
  end
  return count > 0 and (count == #site.events or names)
end

return saved
