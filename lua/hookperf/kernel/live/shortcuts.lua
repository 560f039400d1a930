--- Moves user probes to where they cost less: an entry to an instruction that the kernel emulates,
--- and the returns of a span to the kernel's trampoline. A site has its *shortcut* while it is
--- being compiled, and drops it if a hook reads anything that would differ there.
local ffi = require "ffi"
local machine = require "hookperf.kernel.live.machine"
local native = require "hookperf.runtime.native"

local C = native.C

--- See `struct hp_shortcut`.
---@class hookperf.Shortcut
---@field distance integer
---@field stack_depth integer
---@field changed integer
---@field entry hookperf.Site? if it is the trampoline: the site that sets that
---@field is_link boolean? see links.lua
---@field drop fun(batch: hookperf.Batch)

local shortcuts = {}

--- The sites of all hooks, by their file and the offsets that they would have without shortcuts.
---@type table<string, table<integer, table<hookperf.Site, true>>>
local places = {}

---@class hookperf.KnownSite
---@field request hookperf.AttachmentRequest
---@field offsets table<integer, integer> its `traps`, without a shortcut
---@field unit hookperf.Unit? that has been compiled for it

---@type table<hookperf.Site, hookperf.KnownSite>
local known = {}

--- Hooks on one instruction run in order, so they move together or not at all.
---@param site hookperf.Site
---@param batch hookperf.Batch
local function drop(site, batch)
  if site.slot or not site.event.shortcut then
    return
  end
  site.event.shortcut = nil
  if known[site].unit then
    batch.stale[known[site].unit] = true
  end
  for offset in pairs(known[site].offsets) do
    for other in pairs(places[site.file][offset]) do
      drop(other, batch)
    end
  end
end

---@param site hookperf.Site
---@param role string
---@return boolean
local function is_only(site, role)
  for name, has_it in pairs(site.event.roles or {}) do
    if has_it ~= (name == role) then
      return false
    end
  end
  return true
end

--- The site at that entry, if the return address is at the top of the stack where it traps.
---@param exit hookperf.Site
---@param offset integer
---@return hookperf.Site?
local function setter_of(exit, offset)
  for site in pairs(places[exit.file][offset] or {}) do
    local shortcut = site.event.shortcut
    if site.span == exit.span and is_only(site, "begins") then
      return not (shortcut and shortcut.stack_depth > 0) and site or nil
    end
  end
  return nil
end

---@param site hookperf.Site
---@param is_exit boolean
local function find(site, is_exit)
  local found = ffi.new "struct hp_shortcut" --[[@as any]]
  if not C.hp_site_shortcut(machine.shared, site.handle, site.index, found) then
    return
  end
  local entry = is_exit and setter_of(site, tonumber(found.entry) --[[@as integer]]) or nil
  if found.uses_trampoline == (entry ~= nil) then
    site.event.shortcut = {
      distance = found.distance,
      stack_depth = found.stack_depth,
      changed = found.changed,
      entry = entry,
      drop = function(batch)
        drop(site, batch)
        batch.has_changed = true
      end,
    }
  end
end

--- Call for all the sites of a new attachment.
---@param request hookperf.AttachmentRequest
---@param sites hookperf.Site[]
function shortcuts.offer(request, sites)
  for _, site in ipairs(sites) do
    local file = places[site.file] or {}
    places[site.file], known[site] = file, { request = request, offsets = site.traps }
    for offset in pairs(site.traps) do
      file[offset] = file[offset] or {}
      file[offset][site] = true
    end
  end
  -- A reload keeps the traps, and its code may read anything.
  if native.info.has_prompt then
    return
  end
  for _, site in ipairs(request.keeps_stack and {} or sites) do
    if is_only(site, "begins") then
      find(site, false)
    end
  end
  for _, site in ipairs(sites) do
    if site.span and is_only(site, "ends") then
      find(site, true)
    end
  end
end

--- A sample's stack could show the trampoline in place of a caller.
---@return boolean
local function takes_samples()
  for index = 0, math.huge do
    local event = C.hp_event_info(native.run, index)
    if event == nil or not event.is_tracking then
      return event ~= nil
    end
  end
  return false
end

--- Whether it would change the order of hooks.
---@param site hookperf.Site
---@return boolean
local function passes_another(site)
  local file = places[site.file]
  for offset in pairs(site.traps) do
    for at = offset, offset + site.event.shortcut.distance do
      for other in pairs(file[at] or {}) do
        if at > offset or not other.event.shortcut then
          return true
        end
      end
    end
  end
  return false
end

--- Call before the unit is compiled for those sites.
---@param batch hookperf.Batch
---@param unit hookperf.Unit
---@param sites hookperf.Site[]
function shortcuts.review(batch, unit, sites)
  for _, site in ipairs(sites) do
    local shortcut = site.event.shortcut
    if shortcut and (passes_another(site) or shortcut.entry and takes_samples()) then
      drop(site, batch)
    end
    known[site].unit = unit
  end
end

--- Gives the site the traps for which it has been compiled.
---@param site hookperf.Site
function shortcuts.take(site)
  local shortcut = site.event.shortcut
  if shortcut then
    local entry = shortcut.entry or site
    local offset = next(known[entry].offsets) + (entry.event.shortcut or shortcut).distance
    site.traps, site.uses_trampoline = { [offset] = 0 }, shortcut.entry ~= nil
  end
  if shortcut and C.hp_is_verbose() then
    local how = shortcut.entry and "returns through the kernel's trampoline"
      or ("traps %d bytes after its entry"):format(shortcut.distance)
    native.notice("%s %s, which costs less", (shortcut.entry or site).event.label, how)
  end
end

---@param request hookperf.AttachmentRequest
function shortcuts.forget(request)
  for site, state in pairs(known) do
    if state.request == request then
      for offset in pairs(state.offsets) do
        places[site.file][offset][site] = nil
      end
      known[site] = nil
    end
  end
end

return shortcuts
