--- A hook's place on its events. What is attached to each is a *gate*, which tests the task and
--- then passes on to the program in its *slot*. So a reload swaps programs between two events.
local Code = require "hookperf.kernel.compiler.code"
local boards = require "hookperf.kernel.live.boards"
local check = require "hookperf.base.check"
local describe_sites = require "hookperf.kernel.live.sites"
local ffi = require "ffi"
local gates = require "hookperf.kernel.live.gates"
local inlined = require "hookperf.kernel.live.inlined"
local links = require "hookperf.kernel.live.links"
local listing = require "hookperf.kernel.backend.listing"
local machine = require "hookperf.kernel.live.machine"
local native = require "hookperf.runtime.native"
local pending = require "hookperf.kernel.live.pending"
local shortcuts = require "hookperf.kernel.live.shortcuts"
local syscalls = require "hookperf.kernel.live.syscalls"

local C = native.C

---@class hookperf.LiveAttachment: hookperf.Attachment
---@field handles any[] each a `struct hp_sites *`
---@field sites hookperf.Site[] those that run the hook
---@field unplaced hookperf.Site[] those that wait for a board, in the order of their gates
---@field marks hookperf.Tiers? see compiler/gate.lua
---@field swept_at number?
---@field files_seen integer how many of the target's files it has been through
local Attachment = {}
Attachment.__index = Attachment

local SWEEP_PERIOD, MOST_MARKS = 10e9, 16384
-- An event may begin spans that never end as a matter of course, and at any rate.
local ARROW_SWEEP_PERIOD = 1e9

--- Tells the site's event what its programs have to do beside their own work.
---@param self hookperf.LiveAttachment
---@param site hookperf.Site
local function assign_duties(self, site)
  local event, is_for_everyone = site.event, site.is_for_everyone or false
  local roles = event.roles or {}
  if roles.heads_loop or roles.loops_back or roles.leaves_loop then
    self.marks = self.marks or machine.tiers("marks", 32, 8, MOST_MARKS, MOST_MARKS)
    -- Both ends of a span may be in one function, and each counts its events from 0.
    local number = 2 * site.handle.items[site.index].event + (event.ends and 1 or 0)
    event.loop = { marks = self.marks, number = number }
  end
  local duties = C.hp_site_prepare(machine.shared, site.handle, site.index, is_for_everyone)
  if duties == nil then
    check.fail("%s: %s", self.request.call, native.failure())
  end
  ---@cast duties -nil
  if duties.runs_fd >= 0 then
    event.runs = machine.borrow("runs", duties.runs_fd)
  end
  if duties.chain_fd >= 0 then
    event.successor = { chain = machine.borrow("chain", duties.chain_fd), index = duties.next }
  end
end

---@param self hookperf.LiveAttachment
---@param site hookperf.Site
local function attach_gate(self, site)
  local request = self.request
  if request.is_filter then
    site.event.has_started = { name = "has_started" }
  elseif site.index then
    assign_duties(self, site)
  end
  if site.traps then
    return table.insert(self.unplaced, site)
  end
  local fd = gates.load(site)
  if request.is_filter then
    -- The event is opened later, and may be opened again, so this descriptor stays.
    C.hp_sites_watch(machine.shared, site.handle, fd)
    return table.insert(self.gates, fd)
  end
  local result
  if site.index then
    result = C.hp_site_attach(machine.shared, site.handle, site.index, fd)
  else
    local name = site.event.is_exit and "sys_exit" or "sys_enter"
    result = C.hp_sites_attach_syscalls(machine.shared, site.handle, name, fd, syscalls.are_raw)
  end
  C.hp_program_close(fd)
  if result < 0 then
    check.fail("%s: %s", request.call, native.failure())
  end
end

--- Programs run in this order. An event that is both A and B ends one span, then begins the next.
---@param self hookperf.LiveAttachment
---@param sites hookperf.Site[]
local function attach_gates(self, sites)
  for _, site in ipairs(sites) do
    if not site.only_marks then
      table.insert(self.sites, site)
    end
  end
  for _, is_end in ipairs { true, false } do
    for _, site in ipairs(sites) do
      local is_due = (site.event.ends ~= nil) == is_end
      if is_due and site.kind == C.HP_SITE_KERNEL_PROBE and not self.request.is_filter then
        links.offer(site, function(chosen) attach_gate(self, chosen) end)
      elseif is_due then
        attach_gate(self, site)
      end
    end
  end
end

---@param request hookperf.AttachmentRequest
---@return hookperf.LiveAttachment
function Attachment.open(request)
  local self = setmetatable({ request = request, handles = {}, sites = {}, gates = {} }, Attachment)
  self.unplaced = {}
  local search = ffi.new("struct hp_site_search", {
    is_optional = request.is_optional or false,
    is_for_everyone = request.is_for_everyone or false,
    is_for_new_files = request.first_file ~= nil,
    first_file = request.first_file or 0,
  })
  local function resolve(spec, use)
    local handle = C.hp_sites_resolve(machine.shared, spec, use, search)
    if handle == nil then
      check.fail("%s: %s", request.call, native.failure())
    end
    table.insert(self.handles, handle)
    ---@cast handle -nil
    self.files_seen = handle.files_seen
    return handle
  end
  local ok, problem = pcall(function()
    local sites = describe_sites(request, resolve)
    for _, site in ipairs(sites) do
      self.may_miss_calls = self.may_miss_calls or site.span and site.span.has_jumps
    end
    if not (self.may_miss_calls and request.is_recorded) then
      attach_gates(self, sites)
      shortcuts.offer(request, self.unplaced)
    end
  end)
  if not ok then
    self:close()
    error(problem, 0)
  end
  return self
end

--- The same place, in the files that the target has mapped since the last call; if there is one.
---@return hookperf.LiveAttachment?
function Attachment:open_in_new_files()
  local first, count = self.files_seen, C.hp_machine_files(machine.shared)
  self.files_seen = count
  if first == count or self.request.is_filter then
    return nil
  end
  local request = { first_file = first, is_recorded = false }
  local added = Attachment.open(setmetatable(request, { __index = self.request }))
  added.backend = self.backend
  return added.sites[1] and added or added:close()
end

function Attachment:forget_abandoned_calls()
  local now = C.hp_wall_clock(native.run)
  self.swept_at = self.swept_at or now
  if now > self.swept_at + (self.request.to and ARROW_SWEEP_PERIOD or SWEEP_PERIOD) then
    self.swept_at = now
    pending.forget_abandoned(self.sites)
  end
end

---@param batch hookperf.Batch
---@param unit hookperf.Unit
function Attachment:compile(batch, unit)
  unit.runs = unit.runs or machine.map("runs", machine.ARRAY_PER_CPU, 4, 8, 1)
  pending.provide(self.sites)
  shortcuts.review(batch, unit, self.unplaced)
  local ok, result = pcall(inlined.compile_all, batch, unit, self.sites)
  if not ok and (Code.refusal_in(result) or {}).is_too_large and unit:save_less() then
    batch.has_changed = true
  end
  unit.programs = ok and result or error(result, 0)
end

---@param place hookperf.Place
---@param script hookperf.Script
---@return string
local function line_of(place, script)
  local path, number, text = place.info.source:gsub("^[@=]", ""), 0, ""
  local source = path == script.path and script.origin.source or ""
  for line in (source .. "\n"):gmatch "([^\n]*)\n" do
    number = number + 1
    text = number == place.line and line:match "^%s*(.-)%s*$" or text
  end
  return ("%s:%d: %s"):format(path:match "[^/]*$", place.line, text)
end

--- Sites that have one program share its descriptor.
---@param unit hookperf.Unit
---@param index integer of a site
---@return string
local function key_of(unit, index)
  local attachment = unit.attachment --[[@as hookperf.LiveAttachment]]
  return ("%p %d"):format(unit.programs[index], attachment.sites[index].program_type)
end

---@param held any an `int32_t[1]`
local function close_held(held) C.hp_program_close(held[0]) end

--- Has the kernel check and take the unit's programs.
---@param unit hookperf.Unit
---@return fun() await waits until it has
function Attachment:load(unit)
  links.place(self.sites)
  local takers = {}
  for i, site in ipairs(self.sites) do
    if C.hp_is_verbose() and not unit.is_compiled then
      local text = listing(
        unit.programs[i].instructions,
        function(place) return line_of(place, unit.hook.script) end
      )
      native.notice("%s on %s:\n%s", unit.hook.label, site.event.label, text)
    end
    local key = key_of(unit, i)
    takers[key] = takers[key] or machine.submit(unit.programs[i], site.program_type, "hp_hook")
  end
  return function()
    local descriptors = {}
    for key, take in pairs(takers) do
      descriptors[key] = ffi.gc(ffi.new("int32_t[1]", take()), close_held)
    end
    unit.descriptors = descriptors
  end
end

---@param unit hookperf.Unit
function Attachment:start(unit)
  if not unit.descriptors then
    self:load(unit)()
  end
  -- Exits come after their entries in the list, and have to be there first.
  for i = #self.sites, 1, -1 do
    gates.fill(self.sites[i].slot, unit.descriptors[key_of(unit, i)][0])
    if self.request.is_filter then
      machine.words(self.sites[i].event.has_started)[0] = 1
    end
  end
  for _, held in pairs(unit.descriptors) do
    C.hp_program_close(ffi.gc(held, nil)[0])
  end
  unit.descriptors = nil
  pending.hand_over(self.sites)
end

function Attachment:stop()
  for _, site in ipairs(self.sites) do
    gates.empty(site.slot)
  end
end

function Attachment:close()
  self:stop()
  for _, site in ipairs(self.sites) do
    gates.close(site.slot)
    site.event.shortcut = nil
  end
  shortcuts.forget(self.request)
  self.sites, self.unplaced = {}, {}
  for _, released in ipairs(boards.leave(self)) do
    for _, handle in ipairs(released.handles) do
      C.hp_sites_free(machine.shared, handle)
    end
  end
end

return Attachment
