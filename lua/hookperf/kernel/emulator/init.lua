--- Runs kernel hooks in LuaJIT: on the samples of a replay, a spec or a recording without BPF.
local Attachment = require "hookperf.kernel.emulator.attachment"
local calls = require "hookperf.runtime.calls"
local dispatch = require "hookperf.runtime.dispatch"
local events = require "hookperf.runtime.events"
local hooks = require "hookperf.runtime.hooks"
local int = require "hookperf.base.int"
local losses = require "hookperf.kernel.common.losses"
local named_types = require "hookperf.kernel.common.named_types"
local native = require "hookperf.runtime.native"
local occasions = require "hookperf.kernel.emulator.occasions"
local programs = require "hookperf.kernel.emulator.programs"
local sent = require("hookperf.kernel.emulator.effects").sent
local users = require "hookperf.kernel.common.users"
local value = require "hookperf.kernel.compiler.value"

local C, stream = native.C, native.stream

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
  FRAMES_PER_CPU = 4,
  CALL_RECORD = C.HP_RECORD_CALL,
  STACK_RECORD = C.HP_RECORD_STACK,
  STACK_DEPTH = C.HP_STACK_DEPTH,
}
for _, name in ipairs { "ring", "sent_stacks", "running", "zeros", "origin", "verdict" } do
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

--- Has the compiler see a file's types, so that what they rule out is refused as it is live.
---@param unit hookperf.Unit
local function check_types(unit)
  for _, event in ipairs(not IS_SPEC and events.all() or {}) do
    if unit.attachment:role_of(event) == "hook" then
      return programs.of(unit, occasions.recorded(event))
    end
  end
end

function emulator.load(_, units)
  for _, unit in ipairs(units) do
    local function run_program(occasion)
      local result = programs.of(unit, occasion)()
      if result > 0 then
        error(unit:thrown(unit.faults[result].message, unit.faults[result].place), 0)
      end
      return result
    end
    -- The hook keeps the script's own function, which leads the prompt to its variables.
    unit.stand_in = setmetatable(
      { fn = run_program },
      { __index = unit.hook, __newindex = unit.hook }
    )
    unit.sites = {}
    check_types(unit)
  end
end

local function deliver_sent()
  for i, call in ipairs(sent) do
    sent[i] = nil
    if not stream.stopped then
      users.deliver(call.user, unpack(call, 1, call.n))
    end
  end
end

---@param unit hookperf.Unit
---@param occasion hookperf.Occasion
---@return boolean is_kept
local function run(unit, occasion)
  occasions.present = occasion
  local ok, result = calls.protect(unit.stand_in, occasion)
  if sent[1] then
    deliver_sent()
  end
  if not ok then
    calls.fail(unit.hook, result)
  end
  return not (ok and unit.is_filter and result == programs.DROPS)
end

local DEEPEST_NESTING = 10000

--- The entries of the calls that the thread has under way. A system call cannot be within another.
---@param unit hookperf.Unit
---@param occasion hookperf.Occasion
---@return table[] entries
---@return string key
local function entries_of(unit, occasion)
  local name = occasion.event.name
  -- In a program, that is the call's place on its stack, which an exception does not upset.
  local place = occasion.field "__probe_call"
  local thread = occasion.member(place and "pid" or "tid")
  -- Every CPU has an idle task with the id 0.
  place = place or thread == 0 and occasion.member "cpu"
  local key = ("%s %s %s"):format(thread, int.tostring(place), name:match "probe:(.*)")
  local under_way = unit.attachment.under_way
  under_way[key] = under_way[key] or {}
  return under_way[key], key
end

---@param unit hookperf.Unit
---@param entry hookperf.Occasion
local function enter(unit, entry)
  local entries = entries_of(unit, entry)
  local depth = entry.event.name:find "probe:" and #entries % DEEPEST_NESTING or 0
  entries[depth + 1] = occasions.save(entry, unit.attachment.request.keeps_stack)
end

---@param unit hookperf.Unit
---@param exit hookperf.Occasion
local function leave(unit, exit)
  local entries, key = entries_of(unit, exit)
  local saved = table.remove(entries)
  unit.attachment.under_way[key] = entries[1] and entries
  local call = exit.event.name:match "^syscalls:sys_exit_([%w_]+)"
  if saved and call == saved.event.name:match "^syscalls:sys_enter_([%w_]+)" then
    run(unit, occasions.span(saved, exit))
  end
end

local lost = 0

--- Takes an event through the hooks that it concerns.
---@param occasion hookperf.Occasion
---@param with_filters boolean?
---@return boolean is_kept by the filters
function emulator.take(occasion, with_filters)
  local counts = native.info.counts
  local is_kept, has_lost = true, counts.lost + counts.skipped ~= lost
  lost = counts.lost + counts.skipped
  -- An entry whose return was lost must not be paired with a later one.
  if has_lost then
    for _, hook in ipairs(hooks.kernel_point.hooks) do
      hook.unit.attachment.under_way = {}
    end
  end
  if IS_SPEC then
    occasions.note_thread(occasion)
  end
  for _, step in ipairs(emulator.route(occasion.event)) do
    local unit = step.unit
    if unit.hook.live and not stream.stopped and (with_filters or not unit.is_filter) then
      if step.role == "hook" then
        is_kept = run(unit, occasion) and is_kept
      else
        (step.role == "entry" and enter or leave)(unit, occasion)
      end
    end
  end
  return is_kept
end

--- Takes a whole call through the spans of its entry.
---@param entry hookperf.Occasion
---@param exit hookperf.Occasion
---@return boolean has_spans whether there are any, live or not
function emulator.take_span(entry, exit)
  for _, step in ipairs(emulator.route(entry.event)) do
    if step.role == "entry" and step.unit.hook.live and not stream.stopped then
      local saved = occasions.save(entry, step.unit.attachment.request.keeps_stack)
      run(step.unit, occasions.span(saved, exit))
    end
  end
  for _, hook in ipairs(hooks.all()) do
    if hook.unit and hook.unit.attachment:role_of(entry.event) == "entry" then
      return true
    end
  end
  return false
end

---@type table<integer, hookperf.Occasion> by event index
local recorded = {}

local function take_recorded()
  local index = stream.samples[stream.cursor].event
  recorded[index] = recorded[index] or occasions.recorded(events.by_index[index])
  emulator.take(recorded[index])
end

local function on_change()
  routes = {}
  if not IS_SPEC then
    dispatch.put_first(take_recorded, function(event) return #emulator.route(event) > 0 end)
  end
end

function emulator.attach(request)
  native.shared.has_kernel_hooks = native.shared.has_kernel_hooks or not native.has_kernel
  return Attachment.open(request, emulator, on_change)
end

return emulator
