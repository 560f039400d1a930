--- Attaches user probes. The kernel takes a tenth of a second to close an event, however many traps
--- it has. So those of one file go on one event, a *board*. A link of `uprobe_multi` would be as
--- quick, but it is either for one process without its children, or slows the whole machine.
---
--- Each program on a board is a *lane*: one gate for sites that have no trap in common. A hit goes
--- through the lanes in order.
local ffi = require "ffi"
local gate = require "hookperf.kernel.compiler.gate"
local gates = require "hookperf.kernel.live.gates"
local machine = require "hookperf.kernel.live.machine"
local native = require "hookperf.runtime.native"
local shortcuts = require "hookperf.kernel.live.shortcuts"

local C = native.C

---@class hookperf.Board
---@field kind string which file and which kind of trap
---@field is_for_everyone boolean?
---@field owner any? while it can get more traps: whose hooks may bring those
---@field traps table<integer, integer> as a site's
---@field lanes hookperf.Lane[]

---@class hookperf.Lane
---@field owner any? while it can get more sites: likewise
---@field sites hookperf.Site[] the first holds the carrier
---@field units hookperf.Unit[] of each site
---@field taken table<integer, hookperf.Unit> by the offset of a trap
---@field is_attached boolean?
---@field slots hookperf.MapReference?

local boards = {}

-- The kernel's limit; and one for a single hook, as each lane slows all the hits on its board.
local MOST_LANES, MOST_OWN_LANES = 64, 6

--- Those on which a trap would be served earlier come first.
---@type hookperf.Board[]
local all = {}

---@param traps table<integer, any>
---@param others table<integer, any>
---@return boolean
local function are_among(traps, others)
  for offset in pairs(traps) do
    if not others[offset] then
      return false
    end
  end
  return true
end

--- What `others` has for any one of the traps.
---@param traps table<integer, any>
---@param others table<integer, any>
---@return any
local function any_among(traps, others)
  for offset in pairs(traps) do
    if others[offset] then
      return others[offset]
    end
  end
  return nil
end

--- The traps of a board stay until all its hooks have gone. So hooks share one only if nothing is
--- likely to remove one of them alone.
---@param unit hookperf.Unit
---@return any
local function owner_of(unit)
  local hook = unit.hook
  local may_go = native.info.has_prompt
    or hook.name
    or (hook.script.origin.source or ""):find("remove", 1, true)
  return may_go and unit or hook.script
end

--- Whether the site may go on the board, and if so the first lane that it may take there.
---@param board hookperf.Board
---@param site hookperf.Site
---@param unit hookperf.Unit
---@param owner any? nil if it can have no board but one of the same traps
---@return integer?
local function first_lane(board, site, unit, owner)
  local is_within = are_among(site.traps, board.traps)
  local fits = is_within and are_among(board.traps, site.traps)
    or owner
      and board.is_for_everyone == site.is_for_everyone
      and (is_within or board.owner == owner)
  local first, own = 1, 0
  for i, lane in ipairs(fits and board.lanes or {}) do
    local holder = any_among(site.traps, lane.taken)
    first, own = holder and i + 1 or first, own + (holder == unit and 1 or 0)
  end
  return fits and #board.lanes < MOST_LANES and own < MOST_OWN_LANES and first or nil
end

--- A site has to come after all that have one of its traps.
---@param site hookperf.Site
---@param unit hookperf.Unit
---@param owner any?
---@param added hookperf.Board[] gets one that is new
---@return hookperf.Board
---@return integer first_lane
local function find_board(site, unit, owner, added)
  local kind = ("%s %s"):format(site.file, site.uses_trampoline)
  for i = #all, 1, -1 do
    local board = all[i]
    local first = board.kind == kind and first_lane(board, site, unit, owner)
    if first then
      return board, first
    elseif board.kind == kind and board.owner and any_among(site.traps, board.traps) then
      break
    end
  end
  local board = { kind = kind, is_for_everyone = site.is_for_everyone, owner = owner }
  board.traps, board.lanes = {}, {}
  table.insert(all, board)
  table.insert(added, board)
  return board, 1
end

---@param board hookperf.Board
---@param first integer
---@param owner any?
---@return hookperf.Lane
local function find_lane(board, first, owner)
  for i = first, #board.lanes do
    if owner and board.lanes[i].owner == owner then
      return board.lanes[i]
    end
  end
  table.insert(board.lanes, { owner = owner, sites = {}, units = {}, taken = {} })
  return board.lanes[#board.lanes]
end

---@param board hookperf.Board
---@param site hookperf.Site
---@return boolean ok
local function define(board, site)
  local list = {}
  for offset, semaphore in pairs(board.traps) do
    list[#list + 1] = { offset, semaphore }
  end
  local traps = ffi.new("struct hp_trap[?]", #list, list)
  local is_return = site.uses_trampoline
  return C.hp_site_define(machine.shared, site.handle, site.index, traps, #list, is_return) == 0
end

---@param board hookperf.Board
---@param lane hookperf.Lane
---@return boolean ok
local function attach(board, lane)
  local site, host = lane.sites[1], board.lanes[1].sites[1]
  local fd
  if #lane.sites == 1 and are_among(board.traps, site.traps) then
    fd = gates.load(site)
  else
    fd, lane.slots = gates.load_switch(lane.sites)
  end
  local has_event = site == host and define(board, site)
    or site ~= host and C.hp_site_join(site.handle, site.index, host.handle, host.index) == 0
  lane.is_attached = has_event
    and C.hp_site_attach(machine.shared, site.handle, site.index, fd) == 0
  C.hp_program_close(fd)
  return lane.is_attached
end

---@param keeps fun(lane: hookperf.Lane): boolean?
local function keep_lanes(keeps)
  local left = {}
  for _, board in ipairs(all) do
    local lanes = {}
    for _, lane in ipairs(board.lanes) do
      lanes[#lanes + 1] = keeps(lane) and lane or nil
    end
    board.lanes, left[#left + 1] = lanes, lanes[1] and board or nil
  end
  all = left
end

--- Attaches the lanes that are new.
---@param added hookperf.Board[]
---@return hookperf.Lane? that the kernel has refused
local function attach_all(added)
  -- Of two events at one instruction, the kernel serves the later one first.
  for i = #added, 1, -1 do
    if not attach(added[i], added[i].lanes[1]) then
      return added[i].lanes[1]
    end
  end
  for _, board in ipairs(all) do
    for _, lane in ipairs(board.lanes) do
      if not lane.is_attached and not attach(board, lane) then
        return lane
      end
    end
  end
  return nil
end

---@param units hookperf.Unit[]
---@param may_share boolean
---@return hookperf.Lane? refused
local function try(units, may_share)
  local added = {}
  for _, unit in ipairs(units) do
    local owner = may_share and owner_of(unit) or nil
    for _, site in ipairs(unit.attachment.unplaced) do
      shortcuts.take(site)
      local board, first = find_board(site, unit, owner, added)
      local lane = find_lane(board, first, owner)
      table.insert(lane.sites, site)
      table.insert(lane.units, unit)
      for offset, semaphore in pairs(site.traps) do
        board.traps[offset], lane.taken[offset] = semaphore, unit
      end
    end
  end
  local ok, refused = pcall(attach_all, added)
  local placed = {}
  keep_lanes(function(lane) return lane.is_attached end)
  for _, board in ipairs(all) do
    board.owner = nil
    for _, lane in ipairs(board.lanes) do
      lane.owner = nil
      for _, site in ipairs(lane.sites) do
        placed[site] = true
      end
    end
  end
  for _, unit in ipairs(units) do
    local left = {}
    for _, site in ipairs(unit.attachment.unplaced) do
      left[#left + 1] = not placed[site] and site or nil
    end
    unit.attachment.unplaced = left
  end
  if not ok then
    error(refused, 0)
  end
  return refused
end

--- Gives gates to the sites that wait for them.
---@param units hookperf.Unit[]
function boards.place(units)
  local has_any = false
  for _, unit in ipairs(units) do
    has_any = has_any or unit.attachment.unplaced[1] ~= nil
  end
  -- The kernel does not say which trap it refuses, so then each gets an event of its own.
  local refused = has_any and try(units, gate.can_switch(machine)) and try(units, false)
  if refused then
    local unit = refused.units[1]
    error(unit:thrown(("%s: %s"):format(unit.attachment.request.call, native.failure())), 0)
  end
end

--- Attachments that have closed, but still hold the carriers of other hooks.
---@type table<hookperf.LiveAttachment, true>
local leaving = {}

--- Takes a closed attachment off its boards.
---@param attachment hookperf.LiveAttachment
---@return hookperf.LiveAttachment[] released those whose sites may be freed now
function boards.leave(attachment)
  local holders, released = {}, {}
  leaving[attachment] = true
  keep_lanes(function(lane)
    for _, unit in ipairs(lane.units) do
      if unit.attachment.sites[1] then
        holders[lane.units[1].attachment] = true
        return true
      end
    end
  end)
  for other in pairs(leaving) do
    if not holders[other] then
      released[#released + 1], leaving[other] = other, nil
    end
  end
  return released
end

return boards
