--- Loads gates, and keeps the slots that they pass on to. See compiler/gate.lua.
local check = require "hookperf.base.check"
local compiler = require "hookperf.kernel.compiler"
local ffi = require "ffi"
local gate = require "hookperf.kernel.compiler.gate"
local machine = require "hookperf.kernel.live.machine"
local native = require "hookperf.runtime.native"

local C = native.C

---@class hookperf.Slot
---@field programs hookperf.MapReference
---@field index integer
---@field is_shared boolean? other sites have their slots in that array too

local gates = {}

---@param site hookperf.Site
---@param event table
---@return integer fd
local function load(site, event)
  local stand_in = { is_for_everyone = site.is_for_everyone }
  local batch = { machine = machine } ---@type table a gate uses no store, so this is all it needs
  return machine.load(compiler.gate(batch, stand_in, event), site.program_type, "hp_gate")
end

--- Gives the site a slot. The caller closes the descriptor of its gate.
---@param site hookperf.Site
---@return integer fd
function gates.load(site)
  site.event.slot = machine.map("slot", machine.PROGRAMS, 4, 4, 1)
  site.slot = { programs = site.event.slot, index = 0 }
  return load(site, site.event)
end

---@param sites hookperf.Site[]
---@return hookperf.MapReference
local function share_slots(sites)
  local programs = machine.map("slots", machine.PROGRAMS, 4, 4, #sites)
  programs:open()
  for i, site in ipairs(sites) do
    site.slot = { programs = programs, index = i - 1, is_shared = true }
  end
  return programs
end

--- The same for the sites of one link, in the order of their cookies.
---@param sites hookperf.Site[]
---@return integer fd
function gates.load_link(sites)
  return load(sites[1], { is_linked = true, slot = share_slots(sites), verdict = 0 })
end

--- The same for user probes that share one gate. No two of them have a trap in common.
---@param sites hookperf.Site[]
---@return integer fd
---@return hookperf.MapReference slots which the kernel empties unless they are held
function gates.load_switch(sites)
  local cases, count, programs = {}, 0, share_slots(sites)
  for i, site in ipairs(sites) do
    if site.event.loop then
      -- It takes a gate of its own to tell turns from calls.
      local slot, own = site.slot, gates.load(site)
      gates.fill(slot --[[@as hookperf.Slot]], own)
      C.hp_program_close(own)
    end
    for offset in pairs(site.traps) do
      cases[offset], count = { i - 1, gate.is_for_followed(site.event) and 1 or 0 }, count + 1
    end
  end
  local switch = machine.map("switch", machine.HASH, 8, 8, count)
  switch:open()
  for offset, case in pairs(cases) do
    local key, entry = ffi.new("uint64_t[1]", offset), ffi.new("uint32_t[2]", case)
    if C.hp_map_set(switch.map, key, entry, C.HP_MAP_ANY) < 0 then
      check.fail("%s", native.failure())
    end
  end
  return load(sites[1], { switch = switch, slot = programs }), programs
end

---@param slot hookperf.Slot
---@param program integer
function gates.fill(slot, program)
  if C.hp_slot_set(slot.programs.map, slot.index, program) < 0 then
    check.fail("%s", native.failure())
  end
end

---@param slot hookperf.Slot?
function gates.empty(slot)
  if slot and slot.programs.map then
    C.hp_slot_set(slot.programs.map, slot.index, -1)
  end
end

---@param slot hookperf.Slot?
function gates.close(slot)
  if slot and slot.programs.map and not slot.is_shared then
    C.hp_map_close(ffi.gc(slot.programs.map, nil))
    slot.programs.map = nil
  end
end

return gates
