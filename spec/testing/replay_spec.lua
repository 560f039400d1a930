local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.testing.support"

describe("run:replay", function()
  local box = sandbox.each(before_each, after_each)

  local WITNESS = [[
    local function show(value)
      if type(value) ~= "table" then return tostring(value) end
      local parts = {}
      for key, member in pairs(value) do parts[#parts + 1] = key .. "=" .. show(member) end
      table.sort(parts)
      return "{" .. table.concat(parts, " ") .. "}"
    end
    hp.on("sample", function(s)
      local copy = s:copy()
      copy.stack_id = nil
      print(show(copy), show(s:stack()), show(hp.symbolize(s.ip, s.pid)))
    end)
    for _, point in ipairs { "record_start", "fork", "exec", "exit", "switch", "record_end" } do
      hp.on(point, function(argument) print(point, show(argument)) end)
    end
    hp.every(0.01, function() print("tick", hp.now()) end)
  ]]

  local function matches_real_replay(source)
    local run = support.load(box, source)
    run:replay(box:path "perf.data")
    run:finish()
    assert.same({}, run:faults())
    box:write("harness.txt", run:output())
    box:write("real.txt", expect.status(0, box:hookperf("replay", "-s", "script.lua")).stdout)
    expect.output("", box:run("diff", "real.txt", "harness.txt"))
    return run:output()
  end

  it("shows a script what hookperf replay shows it", function()
    needs.tracepoints()
    local events = { "-g", "--switch-events", "-e", "cpu-clock", recipes.GETPPID }
    expect.status(0, box:record(events, recipes.steps "spin 30 getppid 600 sleep 30"))
    expect.contains(matches_real_replay(WITNESS), "symbol=burn", "__syscall_nr=", "switch", "tick")

    local selective = 'hp.event("syscalls:sys_enter_getppid", { name = "mine" }); ' .. WITNESS
    assert.equal(600, select(2, matches_real_replay(selective):gsub("event=mine", "")))
  end)

  it("goes on from the clock of a run that has started", function()
    needs.perf_events()
    expect.status(0, box:record("-e", "cpu-clock:u", recipes.steps "spin 20"))
    local run = support.start(box, [[
      local early = 0
      hp.event "cpu-clock"
      hp.on("filter", function(s) early = early + (s.time < 5e9 and 1 or 0); return false end)
      hp.on("record_end", function(rec) print(early, rec.dropped) end)
    ]])
    run:sample()
    run:advance(5)
    run:replay(box:path "perf.data")
    run:replay(box:path "perf.data")
    run:finish()
    support.printed(run, "1 " .. 1 + 2 * box:perf_count())
  end)

  it("replays for a script that holds named maps and aggregations", function()
    box:write("perf.data", build.file { build.sample(0), build.sample(1e6) })
    local run = support.load(box, [[
      local seen, total = hp.map { name = "seen" }, hp.sum "total"
      hp.on("sample", function() seen[1] = (seen[1] or 0) + 1; total:add() end)
      hp.on("record_end", function() print(seen[1]) end)
    ]])
    run:replay(box:path "perf.data")
    run:finish()
    support.printed(run, "2", "total: 2")
  end)

  it("raises for a file that is missing, is none, or lacks the script's event", function()
    needs.perf_events()
    expect.status(0, box:record("-e", "cpu-clock", "true"))
    local run = support.load(box, 'hp.event "faults"')
    support.raises("No such file", run.replay, run, box:path "missing")
    support.raises("script.lua", run.replay, run, box:path "script.lua")
    support.raises("perf.data has no event 'faults'", run.replay, run, box:path "perf.data")
  end)
end)
