--- The start and the end of a run on the stage, and what its script does to it in between.
local arguments = require "hookperf.runtime.arguments"
local calls = require "hookperf.runtime.calls"
local catalog = require "hookperf.testing.stage.catalog"
local check = require "hookperf.base.check"
local clock = require "hookperf.runtime.clock"
local given = require "hookperf.testing.stage.given"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"
local runtime = require "hookperf.runtime"

local C, shared = native.C, native.shared

local life = {}

---@type "loaded"|"running"|"cancelled"|"finished"
life.phase = "loaded"
life.paused = false
---@type hookperf.Fault[]
life.faults = {}
---@type hookperf.Action[]
life.actions = {}

--- The members of `rec` that the spec or a file has chosen.
local chosen = {}
---@type string[] snapshots that the `snapshot` point has not been told of
local unannounced = {}

local fire = calls.fire

-- Faults are noted here and not by a hook, which `hp.hooks` would show.
---@diagnostic disable-next-line: duplicate-set-field
function calls.fire(point, make_argument, source)
  if point == hooks.points.fault then
    table.insert(life.faults, make_argument(source))
  end
  return fire(point, make_argument, source)
end

---@param original table
---@param into table?
---@return table
local function copy(original, into)
  into = into or {}
  for key, value in pairs(original) do
    into[key] = type(value) == "table" and copy(value) or value
  end
  return into
end

--- Runs the hooks of a point, each with its own copy of the argument.
---@param point string
---@param argument table?
---@return hookperf.Hook? breaker
function life.fire(point, argument)
  return fire(hooks.points[point], function() return argument and copy(argument) end)
end

---@param action table
local function act(action)
  action.time = clock.now()
  table.insert(life.actions, action)
end

local stop = C.hp_stop

---@param status integer
function C.hp_stop(engine, status)
  act { kind = "stop", status = status }
  stop(engine, status)
end

---@param paused boolean
function C.hp_pause(_, paused)
  act { kind = paused and "pause" or "resume" }
  life.paused = paused
end

---@param path string?
---@return string
function C.hp_snapshot(_, path)
  act { kind = "snapshot", path = path }
  table.insert(unannounced, path or ("perf.data.%.0f"):format(clock.now()))
  return unannounced[#unannounced]
end

--- Only the snapshots that are taken by now, since a hook may take more.
function life.announce_snapshots()
  local paths = unannounced
  unannounced = {}
  for _, path in ipairs(paths) do
    life.fire("snapshot", { path = path, samples = tonumber(shared.counts.samples) })
  end
end

local OUT_OF_TURN = {
  loaded = "the run has not started; call run:start() first",
  running = "the run has started already",
  cancelled = "the script has cancelled the run",
  finished = "the run has finished; load the script again for another",
}

---@param phase string
function life.expect(phase)
  if life.phase ~= phase then
    check.fail("%s", OUT_OF_TURN[life.phase])
  end
end

---@param point "record_start"|"record_end"
---@param rec table
---@return hookperf.Hook? breaker
local function fire_patiently(point, rec)
  shared.time_limit = C.HP_GENEROUS_SECONDS * 1e9
  return life.fire(point, copy(chosen, rec))
end

---@param rec table what is not as `arguments.run` has it
---@return boolean started
---@return string? reason
function life.begin(rec)
  chosen, life.phase = rec, "cancelled"
  if shared.stopped then
    return false, "the script stopped at its top level"
  end
  local breaker = fire_patiently("record_start", arguments.run())
  if breaker then
    return false, breaker.label .. " returned false, which cancels the run"
  end
  life.phase = "running"
  runtime.started()
  life.announce_snapshots()
  return true
end

---@param rec any
---@return boolean started
---@return string? reason
function life.start(rec)
  life.expect "loaded"
  rec = given.members(rec, { live = given.boolean, output = given.text }, "rec")
  rec.live = rec.live ~= false
  catalog.add_default()
  return life.begin(rec)
end

---@param rec any
function life.finish(rec)
  life.expect "running"
  copy(given.members(rec, { exit_status = given.id }, "rec"), chosen)
  life.announce_snapshots()
  life.phase = "finished"
  fire_patiently("record_end", arguments.result())
end

return life
