--- Runs compiled hooks in the kernel, and keeps them in step with their scripts.
local Unit = require "hookperf.kernel.common.unit"
local check = require "hookperf.base.check"
local ffi = require "ffi"
local hook_calls = require "hookperf.runtime.calls"
local hooks = require "hookperf.runtime.hooks"
local kernel_calls = require "hookperf.kernel.live.calls"
local losses = require "hookperf.kernel.common.losses"
local native = require "hookperf.runtime.native"
local notes = require "hookperf.runtime.notes"
local settings = require "hookperf.kernel.compiler.settings"
local stores = require "hookperf.stores"

local C, shared = native.C, native.shared

local live = { deliver_calls = kernel_calls.deliver }

---@type hookperf.Machine
local machine

--- Its module is loaded only once the kernel has agreed, so that a script can do without.
function live.machine()
  if not machine and C.hp_machine(native.run) == nil then
    check.fail("kernel hooks cannot run: %s", native.failure())
  end
  machine, shared.has_kernel_hooks = require "hookperf.kernel.live.machine", true
  return machine
end

function live.attach(request)
  live.machine()
  if request.is_saved then
    machine.widen_ring()
  end
  local attachment = require("hookperf.kernel.live.attachment").open(request)
  attachment.backend = live
  return attachment
end

--- Those that run, or whose calls may still be on their way, and the stores that they use.
---@type table<hookperf.Unit, hookperf.Store[]>
local loaded = {}

--- A setting has two copies, and its first word says which one the kernel is to read.
---@param unit hookperf.Unit
local function write_settings(unit)
  for _, capture in pairs(unit.captures) do
    local setting = not capture.is_fixed and Unit.current(capture)
    if not capture.is_fixed and (capture.written ~= setting or not capture.global.index) then
      local words = machine.words(capture.global)
      local copy = 2 - tonumber(words[0])
      words[copy + 1], words[copy + 2] = settings.encode(setting)
      C.hp_publish(words, copy)
      capture.written = setting
    end
  end
end

--- Loads again the programs that have such an instruction.
---@param is_outdated fun(instruction: hookperf.BpfInstruction): boolean
function live.reload(is_outdated)
  for unit in pairs(loaded) do
    local is_user = false
    for _, program in ipairs(unit.programs) do
      for _, instruction in ipairs(require "hookperf.kernel.backend.link"(program).instructions) do
        is_user = is_user or is_outdated(instruction)
      end
    end
    if is_user then
      unit.descriptors = nil
      hooks.kernel_point.on_change(unit.hook)
    end
  end
end

---@param reference hookperf.MapReference
local function relink(reference)
  live.reload(function(instruction) return instruction.map == reference end)
end

--- The units of runtimes' walks.
---@type hookperf.Unit[]
local watched = {}

--- Has the unit's faults reported, though it has no program of its own.
---@param unit hookperf.Unit
function live.watch(unit) table.insert(watched, unit) end

---@param unit hookperf.Unit
---@return integer
local function count_runs(unit)
  local map, total = unit.runs.map, 0
  local counts = ffi.new("int64_t[?]", map and map.slots or 0) --[[@as any]]
  for slot = 0,
    map and C.hp_map_get(map, ffi.new "uint32_t[1]", counts) > 0 and map.slots - 1 or -1 do
    total = total + tonumber(counts[slot])
  end
  return total
end

function live.load(batch, units)
  local used = {}
  for store, use in pairs(batch.uses) do
    used[#used + 1] = store
    if not store.backing then
      require("hookperf.kernel.live.backing").settle(store, use, relink)
    end
  end
  -- The kernel verifies each unit's programs while those of the next are linked.
  local awaits = {}
  for i, unit in ipairs(units) do
    write_settings(unit)
    local ok, result = pcall(unit.attachment.load, unit.attachment, unit)
    awaits[i] = ok and result or function() error(result, 0) end
  end
  for i, unit in ipairs(units) do
    local ok, problem = pcall(awaits[i])
    if not ok then
      return unit:save_less() or error(unit:thrown(problem), 0)
    end
  end
  require("hookperf.kernel.live.boards").place(units)
  for _, unit in ipairs(units) do
    function unit.hook.count_calls() return count_runs(unit) end
    kernel_calls.expect(unit)
    for _, describe in ipairs(unit.site_notes) do
      notes.add(describe())
    end
    unit.site_notes = {}
    loaded[unit] = used
  end
  machine.words(machine.origin)[0] = native.stream.origin
end

--- How much a counter has grown since the last call.
---@param counter hookperf.Global|{ seen: integer? }
---@return integer
local function growth_of(counter)
  local total = counter.index and tonumber(machine.words(counter)[0]) or 0
  local growth = total - (counter.seen or 0)
  counter.seen = total
  return growth
end

---@param store hookperf.Store
local function count_refusals(store)
  local refused, unspilled = growth_of(store.refusals), growth_of(store.unspilled)
  if refused > 0 then
    stores.refuse(store, refused)
  end
  if unspilled > 0 then
    local why = "%s got new keys faster than it could grow; give it a larger `size`"
    C.hp_lose(native.run, unspilled, "update", why:format(store.label))
  end
end

local function count_losses()
  for name, cause in pairs(losses.causes) do
    local count = growth_of(losses.counters[name])
    if count > 0 then
      C.hp_lose(native.run, count, cause[1], cause[2])
      C.hp_save_loss(native.run, losses.is_missed[name] and count or 0, cause[2], false)
    end
  end
  for name, why in pairs(losses.of_saving) do
    C.hp_save_loss(native.run, growth_of(losses.counters[name]), why, true)
  end
end

---@param unit hookperf.Unit
local function report_fault(unit)
  local state = machine.words(unit.state)
  local fault = unit.faults[tonumber(state[0])]
  if fault and not unit.hook.last_fault or fault and unit.hook.live then
    hook_calls.fail(unit.hook, unit:thrown(fault.message, fault.place))
    -- Its programs are out of their slots now, and may be put back.
    machine.settle()
    state[0] = 0
  end
end

--- Gives the hooks their settings, and reports their faults and losses.
function live.synchronize()
  local units = {}
  machine.words(machine.origin)[0] = native.stream.origin
  for unit, used in pairs(loaded) do
    units[#units + 1] = unit
    for _, store in ipairs(used) do
      count_refusals(store)
    end
  end
  count_losses()
  for _, unit in ipairs(watched) do
    report_fault(unit)
  end
  table.sort(units, function(a, b) return a.id < b.id end)
  for _, unit in ipairs(units) do
    write_settings(unit)
    report_fault(unit)
    unit.attachment:forget_abandoned_calls()
    unit.removed_at = not unit.hook.later and (unit.removed_at or C.hp_wall_clock(native.run))
      or nil
    if unit.removed_at and unit.removed_at + 1e8 < native.stream.now then
      kernel_calls.forget(unit)
      loaded[unit] = nil
    end
  end
end

return live
