local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.hooks.support"

local SCHEDULE = { symbol = "schedule", kernel = true }

describe("wall-clock time", function()
  local box = sandbox.each(before_each, after_each)

  local function leave(run, time, stack, preempt)
    run:sample { event = "context-switches", time = time, comm = "a", stack = stack }
    run:fire("switch", { out = true, preempt = preempt })
  end

  -- Runs for 30 ns, sleeps for 60, and is preempted for 10.
  local function start(tool, settings)
    settings.wall = true
    local run = support.start(tool, settings)
    run:fire("exec", { comm = "a" })
    run:fire("switch", { out = false })
    run:sample { time = 10, comm = "a", stack = { "work", "main" } }
    leave(run, 15, { SCHEDULE, "poll", "main" })
    run:fire("switch", { time = 75, out = false })
    leave(run, 80, { SCHEDULE, "work", "main" }, true)
    run:fire("switch", { time = 90, out = false })
    run:sample { time = 100, comm = "a", stack = { "work", "main" } }
    return run
  end

  local FOLDED = [[
a;main;poll;schedule;[waiting] 60
a;main;work 30
a;main;work;schedule;[preempted] 10
]]

  it("adds up to the life of a thread, and tells running from waiting", function()
    assert.same({ FOLDED, "" }, { support.finish(start("folded", {})) })
    local page = support.finish(start("flamegraph", { output = "-" }))
    assert.equal(60, support.stacks_of_page(page)["a;main;poll;schedule;[waiting]"])
    local packed = support.finish(start("pprof", { output = "-" }))
    local profile = shell.output({ "gzip", "-d" }, { stdin = packed })
    expect.contains(profile, "wall", "state", "running", "waiting", "preempted")
  end)

  it("is charged in top to the user code that waits", function()
    local report = support.finish(start("top", {}))
    assert.matches("^wall: 4 samples, 100 ns, 70.00%% of it waiting\n", report)
    assert.same({ "60.00%", "1", "60.00%", "60.00%", "?", "poll" }, support.row(report, "poll"))
    assert.same({ "40.00%", "3", "40.00%", "10.00%", "?", "work" }, support.row(report, "work"))
    assert.is_nil(report:find "schedule")
  end)

  it("has a wait that outlasts the run, once, whatever was reported on the way", function()
    local run = start("folded", { output = box:path "out" })
    leave(run, 100, { "pause" })
    run:advance(1e-6)
    run:fire "status"
    expect.contains(box:read "out", "a;pause;[waiting] 1000\n")
    run:advance(1e-6)
    support.finish(run)
    expect.contains(box:read "out", "a;pause;[waiting] 2000\n")
  end)

  it("has a wait that began before the run, unless the thread was in fact running", function()
    local run = support.start("folded", { wall = true })
    for tid = 7, 9 do
      run:fire("blocked", { tid = tid, comm = "t" .. tid, stack = { "lock", "main" } })
    end
    run:fire("switch", { tid = 7, time = 20, out = true })
    run:fire("switch", { tid = 7, time = 20, out = false })
    run:fire("switch", { tid = 8, time = 50, out = false })
    run:advance(50e-9)
    local stacks = "t8;main;lock;[waiting] 50\nt9;main;lock;[waiting] 100\n"
    assert.same({ stacks, "" }, { support.finish(run) })
  end)

  it("keeps such a wait across a loss", function()
    local run = support.start("folded", { wall = true })
    run:fire("blocked", { comm = "a", stack = { "lock" } })
    run:fire("lost", { time = 50 })
    run:advance(50e-9)
    assert.equal("a;lock;[waiting] 100\n", (support.finish(run)))
  end)

  it("says why a program that only slept has no profile", function()
    local _, remarks = support.feed("folded", { wall = true }, {})
    expect.contains(remarks, "a wait that began before the recording is not seen")
  end)

  it("says how much it has left out of the waits that began before the recording", function()
    local run = start("folded", {})
    run:fire("switch", { tid = 9, time = 400, out = false })
    local stacks, remarks = support.finish(run)
    assert.equal(FOLDED, stacks)
    expect.contains(remarks, "under way at the start are left out: at least 400 ns")
  end)

  it("has no wait after an exit, or across a loss", function()
    local ended = start("folded", {})
    ended:fire "exit"
    leave(ended, 110, { "exit" })
    ended:advance(1)
    assert.equal(FOLDED, (support.finish(ended)))

    local lossy = start("folded", {})
    leave(lossy, 110, { "read" })
    lossy:fire("lost", { count = 1, reason = "ring" })
    lossy:advance(1)
    local stacks, remarks = support.finish(lossy)
    assert.equal(FOLDED, stacks)
    expect.contains(remarks, "are left out")
  end)

  it("shows the shares of a request that has no frame pointers, live and in replay", function()
    needs.tracepoints()
    local options = { "-s", "top", "--set", "wall=true", "--set", "rows=99" }
    local result = expect.status(0, box:record(options, sandbox.workload "request", 8))
    local live = result.stdout
    assert.is_nil(result.stderr:find "left out")
    local took, whole = {}, 0
    for part, nanoseconds in live:match("^[^\n]*"):gmatch "(%S+) (%d+)" do
      took[part], whole = nanoseconds, whole + nanoseconds
    end
    for _, report in ipairs { live, expect.status(0, box:hookperf("replay", options)).stdout } do
      local function total(name)
        return tonumber(report:match("([%d.]+)%% +[%d.]+%% +request +" .. name .. "\n"))
      end
      for _, part in ipairs { "compute", "wait_once", "wait_often" } do
        assert.near(100 * took[part] / whole, 100 * total(part) / total "main", 5)
      end
    end
  end)

  it("tells an ordinary user why the waits have no stacks", function()
    needs.ordinary_user()
    if tonumber(shell.read "/proc/sys/kernel/perf_event_paranoid") < 2 then
      needs.skip "needs a kernel that keeps its own events from ordinary users"
    end
    local command = { "record", "-s", "folded", "--set", "wall=true", "sleep", 0.1 }
    local result = expect.status(0, box:run(box:unprivileged(), command))
    assert.is_true(tonumber(result.stdout:match "sleep;%[missing stack%];%[waiting%] (%d+)") > 9e7)
    expect.contains(result.stderr, "waits have no stacks", "perf_event_paranoid")
  end)

  it("is refused for a file without switches, and together with a field", function()
    needs.perf_events()
    expect.status(0, box:record "true")
    local wall = { "replay", "-s", "folded", "--set", "wall=true" }
    expect.refusal(box:hookperf(wall), "a recording that was made for it", "context-switches")
    expect.refusal(box:hookperf(wall, "--set", "weigh_by=size"), "choose one")
  end)
end)
