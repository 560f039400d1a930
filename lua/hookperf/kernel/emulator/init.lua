--- Runs kernel hooks in LuaJIT: on the samples of a replay, a spec or a recording without BPF.
local Attachment = require "hookperf.kernel.emulator.attachment"
local dispatch = require "hookperf.runtime.dispatch"
local events = require "hookperf.runtime.events"
local hooks = require "hookperf.runtime.hooks"
local kept = require "hookperf.kernel.compiler.kept"
local losses = require "hookperf.kernel.common.losses"
local named_types = require "hookperf.kernel.common.named_types"
local native = require "hookperf.runtime.native"
local occasions = require "hookperf.kernel.emulator.occasions"
local programs = require "hookperf.kernel.emulator.programs"
local run = require "hookperf.kernel.emulator.run"
local spans = require "hookperf.kernel.emulator.spans"
local value = require "hookperf.kernel.compiler.value"

local stream = native.stream

local emulator = {}

local IS_SPEC = not native.has_kernel and not native.info.is_replay

--- Stands in for the kernel while the language is checked.
---@type table
local machine = {
  target = { kind = "all", scope = {} },
  effects = require "hookperf.kernel.compiler.effects",
  index = value.unknown,
  find_type = named_types.find,
  frames = function() return {} end,
  constants = function(_, constants) return constants end,
  spill_taker = function() end,
  losses = losses.counters,
  has_loops = true,
  ring_size = 0,
}
for _, name in ipairs { "ring", "running", "zeros", "origin", "verdict" } do
  rawset(machine, name, { name = name })
end

function emulator.machine() return machine end

--- By event: the hooks that it concerns.
---@type table<hookperf.EventInfo, { unit: hookperf.Unit, role: string }[]>
local routes = {}

---@param event hookperf.EventInfo
---@return { unit: hookperf.Unit, role: string }[]
function emulator.route(event)
  if not routes[event] then
    routes[event] = {}
    for _, hook in ipairs(hooks.kernel_point.hooks) do
      local unit = hook.unit --[[@as hookperf.Unit]]
      local role = unit.is_compiled and unit.attachment.role_of and unit.attachment:role_of(event)
      table.insert(routes[event], role and { unit = unit, role = role } or nil)
    end
  end
  return routes[event]
end

--- The first event that has one of these roles for the hook.
---@param unit hookperf.Unit
---@param roles table<string, true>
---@return hookperf.Occasion?
local function first_occasion(unit, roles)
  for _, event in ipairs(not IS_SPEC and events.all() or {}) do
    if roles[unit.attachment:role_of(event) or ""] then
      return occasions.recorded(event)
    end
  end
  return nil
end

--- Has the compiler see a file's types, so that what they rule out is refused as it is live.
---@param unit hookperf.Unit
local function check_types(unit)
  local attachment, hook = unit.attachment, first_occasion(unit, { hook = true })
  if attachment:is_in_file() then
    return require("hookperf.kernel.emulator.replay").prepare(unit)
  elseif hook then
    return programs.of(unit, hook)
  end
  local entry = first_occasion(unit, { entry = true, both = true })
  local exit = first_occasion(unit, { exit = true, both = true })
  if entry and exit and attachment.obstacle then
    if unit.entry then
      programs.of(unit, entry, unit.parts.entry)
    end
    local saved = { event = entry.event, is_arrow = attachment.request.to and true }
    programs.of(unit, occasions.span(saved, exit))
  end
end

function emulator.load(_, units)
  for _, unit in ipairs(units) do
    -- The hook keeps the script's own function, which leads the prompt to its variables.
    unit.stand_in = { fn = run.program }
    setmetatable(unit.stand_in, { __index = unit.hook, __newindex = unit.hook })
    unit.sites, unit.parts = {}, {}
    for _, name in ipairs { "key", "entry" } do
      if unit[name] then
        local part = { fn = unit[name], sites = {} }
        part.kept = name == "entry" and kept.new() or nil
        unit.parts[name] = part
      end
    end
    check_types(unit)
  end
end

local lost = 0

local function note_losses()
  local info = native.info
  local lost_samples = info.counts.lost + info.counts.skipped - info.lost_in_hooks
  if lost_samples ~= lost then
    lost = lost_samples
    for _, hook in ipairs(hooks.kernel_point.hooks) do
      spans.forget(hook.unit.attachment --[[@as hookperf.EmulatedAttachment]])
    end
  end
end

--- Takes a spec's event through the hooks that it concerns.
---@param occasion hookperf.Occasion
---@param is_made_up boolean? by the spec; else it is a sample from a file
---@return boolean is_kept by the filters
function emulator.take(occasion, is_made_up)
  local is_kept = true
  note_losses()
  occasions.note_thread(occasion)
  for _, step in ipairs(emulator.route(occasion.event)) do
    local unit = step.unit
    local is_due = is_made_up or not (unit.is_filter or unit.attachment:is_in_file())
    if unit.hook.live and not stream.stopped and is_due then
      if step.role == "hook" then
        local ok, result = run.once(unit, occasion)
        is_kept = is_kept and not (ok and unit.is_filter and result == programs.DROPS)
      else
        spans.take(unit, step.role, occasion)
      end
    end
  end
  return is_kept
end

--- The spans that begin at the event, live or not.
---@param event hookperf.EventInfo
---@return hookperf.Unit[]
function emulator.spans_from(event)
  local units = {}
  for _, hook in ipairs(hooks.all()) do
    local role = hook.unit and hook.unit.attachment:role_of(event)
    units[#units + 1] = (role == "entry" or role == "both") and hook.unit or nil
  end
  return units
end

--- Takes both ends through a span.
---@param unit hookperf.Unit
---@param entry hookperf.Occasion
---@param exit hookperf.Occasion
function emulator.take_span(unit, entry, exit)
  if unit.hook.live and not stream.stopped then
    spans.take_whole(unit, entry, exit)
  end
end

--- What takes recorded samples through one hook or span.
---@param unit hookperf.Unit
---@return hookperf.Leg
local function leg_of(unit)
  local hook, samples, roles, recorded, wants = unit.hook, stream.samples, {}, {}, {}
  for _, event in ipairs(events.all()) do
    local role = unit.attachment:role_of(event)
    roles[event.index], recorded[event.index] = role, role and occasions.recorded(event)
    wants[event.index] = role ~= nil
  end
  local function take_end()
    local index = samples[stream.cursor].event
    note_losses()
    if hook.live and not stream.stopped then
      spans.take(unit, roles[index], recorded[index])
    end
  end
  local function take_event()
    if hook.live and not stream.stopped then
      run.program(unit, recorded[samples[stream.cursor].event])
    end
  end
  return unit.attachment.request.is_span and { perform = take_end, wants = wants }
    or { hook = hook, fn = take_event, after = run.deliver_sent, wants = wants }
end

---@return hookperf.Leg[]
local function make_legs()
  local legs = {}
  for _, hook in ipairs(hooks.kernel_point.hooks) do
    local unit = hook.unit --[[@as hookperf.Unit]]
    local takes_samples = unit.is_compiled and unit.attachment.role_of and not unit.is_filter
    if takes_samples and not unit.attachment:is_in_file() then
      legs[#legs + 1] = leg_of(unit)
    end
  end
  return legs[1] and legs or { { perform = run.deliver_sent, wants = {} } }
end

local function on_change()
  routes = {}
  if not IS_SPEC then
    dispatch.put_first(make_legs)
  end
end

---@type fun(record: any, time: number)?
local take_saved_event = nil

--- Has a file's saved events go there, and not to the hooks.
---@param take fun(record: any, time: number)
function emulator.divert_saved_events(take)
  take_saved_event, native.shared.has_kernel_hooks = take, true
end

function emulator.deliver_saved_events()
  take_saved_event = take_saved_event or require("hookperf.kernel.emulator.replay").take
  require "hookperf.kernel.common.arrivals"(take_saved_event)
end

function emulator.attach(request)
  native.shared.has_kernel_hooks = native.shared.has_kernel_hooks or not native.has_kernel
  return Attachment.open(request, emulator, on_change)
end

return emulator
