--- Attaches a hook to the entries of a glob of kernel functions by one `kprobe_multi` link, where
--- the kernel would set and remove kprobes one by one. That is a shortcut, as in shortcuts.lua.
local ffi = require "ffi"
local gates = require "hookperf.kernel.live.gates"
local machine = require "hookperf.kernel.live.machine"
local native = require "hookperf.runtime.native"

local C = native.C

local links = {}

--- The last site on each function, with how to attach that by itself.
---@type table<string, { site: hookperf.Site, attach: fun(site: hookperf.Site) }>
local latest = {}

--- Calls `attach` for the site, now or in `links.place`, unless a link takes it.
---@param site hookperf.Site a kernel probe
---@param attach fun(site: hookperf.Site)
function links.offer(site, attach)
  local found = site.handle.items[site.index]
  local symbol, event = ffi.string(found.symbol), site.event
  local earlier = latest[symbol]
  latest[symbol] = { site = site, attach = attach }
  -- Hooks on one function run in order only if they are on one event.
  if earlier and earlier.site.event.shortcut and not earlier.site.slot then
    earlier.site.event.shortcut = nil
    earlier.attach(earlier.site)
  end
  local is_plain = not (site.span or event.begins or event.ends)
  if earlier or not (found.may_be_linked and is_plain) or native.info.has_prompt then
    return attach(site)
  end
  -- A link gives another `ip`, and other frames on top of the kernel's stack.
  local function drop() site.needs_kprobe = true end
  event.shortcut = { is_link = true, distance = 0, stack_depth = 0, changed = 0, drop = drop }
end

---@param sites hookperf.Site[]
local function link(sites)
  local indexes, type = {}, sites[1].program_type
  for i, site in ipairs(sites) do
    indexes[i], site.program_type = site.index, C.HP_PROGRAM_ON_LINK
  end
  local fd = gates.load_link(sites)
  local list = ffi.new("int32_t[?]", #indexes, indexes)
  local ok = C.hp_sites_link(machine.shared, sites[1].handle, list, #indexes, fd) == 0
  C.hp_program_close(fd)
  for _, site in ipairs(ok and {} or sites) do
    site.program_type, site.slot = type, nil
  end
end

--- Call when a hook has been compiled for those sites, and before its programs are loaded.
---@param sites hookperf.Site[]
function links.place(sites)
  local waiting, linked = {}, {}
  for _, site in ipairs(sites) do
    if site.event.shortcut and site.event.shortcut.is_link and not site.slot then
      table.insert(waiting, site)
      linked[#linked + 1] = not site.needs_kprobe and site or nil
    end
  end
  if linked[1] then
    link(linked)
  end
  for _, site in ipairs(waiting) do
    if not site.slot then
      site.event.shortcut = nil
      latest[ffi.string(site.handle.items[site.index].symbol)].attach(site)
    end
  end
end

return links
