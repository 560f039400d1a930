--- The saved hooks of the file that is being replayed, and which stands for each of a script's.
local events = require "hookperf.runtime.events"
local facts = require "hookperf.kernel.common.facts"
local native = require "hookperf.runtime.native"
local notes = require "hookperf.runtime.notes"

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

local saved = {}

---@type hookperf.HookIdentity[], hookperf.SiteNote[], table<integer, hookperf.SiteNote>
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
      hooks[#hooks + 1] = note.hook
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

--- The saved hook with the same spec: the same one of several, or else the first.
---@param wanted { spec: string, kind: string, ordinal: integer? }
---@return hookperf.HookIdentity?
local function twin_of(wanted)
  local found = nil
  for _, hook in ipairs(hooks) do
    if hook.spec == wanted.spec and hook.kind == wanted.kind then
      found = (not found or hook.ordinal == wanted.ordinal) and hook or found
    end
  end
  return found
end

--- For each event that the patterns match, the first saved hook that has it. A span has all that
--- an ordinary hook could want of its entry, so it serves where there is nothing better.
---@param attachment hookperf.EmulatedAttachment
---@return table<string, hookperf.HookIdentity>
local function providers_for(attachment)
  local providers, kind = {}, attachment.request.kind
  if attachment.request.to then
    return providers -- the events do not say which entry an end was paired with
  end
  for _, wanted in ipairs { kind, kind == "hook" and "span" or nil } do
    for _, site in ipairs(sites) do
      for _, name in ipairs(site.hook.kind == wanted and site.part == "fn" and site.events or {}) do
        for _, pattern in ipairs(attachment.patterns) do
          providers[name] = providers[name] or C.hp_glob_matches(pattern, name) and site.hook or nil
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

--- Which of a site's events a hook is to run on.
---@param unit hookperf.Unit
---@param site hookperf.SiteNote
---@return boolean|table<string, true> all_or_none or else some, by their names
function saved.selection(unit, site)
  local attachment = unit.attachment --[[@as hookperf.EmulatedAttachment]]
  local twin = twin_of(unit.identity)
  if twin or not saved.has(attachment) then
    return twin ~= nil and is_same(twin, site.hook) and unit[site.part] ~= nil
  end
  local providers, names, count = providers_for(attachment), {}, 0
  for _, name in ipairs(site.part == "fn" and site.events or {}) do
    if providers[name] and is_same(providers[name], site.hook) then
      names[name], count = true, count + 1
    end
  end
  return count > 0 and (count == #site.events or names)
end

return saved
