--- Runs the walks of runtimes in the kernel, wherever a stack is taken.
local Code = require "hookperf.kernel.compiler.code"
local Unit = require "hookperf.kernel.common.unit"
local calls = require "hookperf.runtime.calls"
local check = require "hookperf.base.check"
local ffi = require "ffi"
local infer = require "hookperf.kernel.compiler.infer"
local interpreted = require "hookperf.kernel.common.interpreted"
local live = require "hookperf.kernel.live"
local native = require "hookperf.runtime.native"
local riders = require "hookperf.kernel.live.riders"
local routine = require "hookperf.kernel.compiler.walks"

local C = native.C

local walks = {}

local MOST_PROCESSES = 4096

routine.inline = infer.call

---@type table<hookperf.Runtime, hookperf.Walker>
local walkers = {}

local function renew()
  local renewed = routine.renew()
  live.reload(function(instruction) return renewed[instruction.routine] ~= nil end)
  riders.reload()
end

---@param walker hookperf.Walker
local function remove(walker)
  for i = #routine.walkers, 1, -1 do
    if routine.walkers[i] == walker then
      table.remove(routine.walkers, i)
    end
  end
end

--- Puts the runtime's walk into all programs that take stacks, unless it is there.
---@param runtime hookperf.Runtime
---@return hookperf.Walker
function walks.prepare(runtime)
  if walkers[runtime] then
    return walkers[runtime]
  end
  calls.allow_long_call()
  local machine = live.machine()
  local unit = Unit.new(runtime.walk --[[@as function]], { hook = runtime.hook, is_fixed = true })
  local size = 8 * (1 + routine.CONSTANTS)
  local walker = {
    unit = unit,
    slots = {},
    processes = machine.map("walked", machine.LRU_HASH, 8, size, MOST_PROCESSES),
  }
  table.insert(routine.walkers, walker)
  local ok, problem = pcall(interpreted, function()
    renew()
    riders.start_if_used(C.HP_RIDER_ON_SAMPLES)
    if not unit.faults then -- no program takes stacks yet
      routine.compile_alone(machine, walker)
    end
  end)
  if not ok then
    remove(walker)
    interpreted(renew)
    error(Code.explain(problem, unit), 0)
  end
  walkers[runtime] = walker
  live.watch(unit)
  return walker
end

--- From now on that process is walked, and so are its forks.
---@param runtime hookperf.Runtime
---@param key any from hp_process_key()
---@param number integer of the attachment
---@param constants table
function walks.add(runtime, key, number, constants)
  local walker = walks.prepare(runtime)
  local words = routine.entry_of(walker, number, constants)
  walker.processes:open()
  if C.hp_map_set(walker.processes.map, ffi.new("uint64_t[1]", key), words, C.HP_MAP_ANY) < 0 then
    check.fail("%s", native.failure())
  end
end

--- Takes out the walk of a module that has been switched off.
---@param runtime hookperf.Runtime
function walks.follow(runtime)
  if walkers[runtime] and not runtime.hook.live then
    remove(walkers[runtime])
    walkers[runtime] = nil
    interpreted(renew)
  end
end

return walks
