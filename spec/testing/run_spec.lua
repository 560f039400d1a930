local lfs = require "lfs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.testing.support"
local testing = require "hookperf.testing"

local printed, raises = support.printed, support.raises

describe("a run", function()
  local box = sandbox.each(before_each, after_each)

  it("has the settings, as the types of their defaults", function()
    local source = [[
      print(hp.option("n", 0) + 1, hp.option("b", true), hp.option("s", ""), hp.option("w", 0))
    ]]
    local set = { n = 2 ^ 50, b = false, s = "a 'b'=$c", w = -1ULL }
    local run = support.load(box, source, { set = set })
    printed(run, "1125899906842625 false a 'b'=$c 18446744073709551615")
  end)

  it("fires every tick of the clock, in order with the samples", function()
    local run = support.start(box, [[
      hp.every(0.5, function(elapsed) print("tick", hp.now(), elapsed) end)
      hp.on("sample", function(s) print("sample", s.time) end)
      hp.on("record_end", function(rec) print(rec.duration, rec.live, rec.exit_status) end)
    ]])
    for _ = 1, 10 do
      run:advance(0.1)
    end
    run:sample()
    run:sample { time = 1.7e9 }
    run:finish { exit_status = 2 }
    printed(
      run,
      "tick 500000000 0.5", "tick 1000000000 0.5", "sample 1000000000",
      "tick 1500000000 0.5", "sample 1700000000", "1700000000 true 2"
    )
  end)

  it("fires the other points", function()
    local run = support.start(box, [[
      for _, point in ipairs { "fork", "exec", "exit" } do
        hp.on(point, function(task) print(point, task.pid, task.tid, task.comm, task.time) end)
      end
      hp.on("switch", function(s) print(s.tid, s.out, s.preempt, hp.now()) end)
      hp.on("lost", function(loss) print(loss.count, loss.reason, hp.stats().lost) end)
      hp.on("snapshot", function(file) print(file.path) end)
      hp.on("fault", function(fault) print(fault.kind) end)
      hp.on("test", function(nothing) print(nothing) end)
    ]])
    run:fire("fork", { pid = 1, tid = 2 })
    run:fire("exec", { pid = 1, comm = "cc", time = 7 })
    run:fire("exit", { pid = 1 })
    run:fire("switch", { tid = 2, out = true })
    run:fire("lost", { count = 5 })
    run:fire("snapshot", { path = "a.data" })
    run:fire("fault", { kind = "timeout" })
    run:fire "test"
    printed(
      run,
      "fork 1 2 nil 0", "exec 1 1 cc 7", "exit 1 1 nil 7",
      "2 true false 7", "5 ring 5", "a.data", "timeout", "nil"
    )
  end)

  it("lists snapshots, announces them, and writes none", function()
    local run = support.start(box, ([[
      hp.keep_last "2s"
      hp.on("sample", function() print(hp.snapshot %q ~= nil) end)
      hp.on("snapshot", function(file) print(file.samples) end)
    ]]):format(box:path "a.data"))
    run:sample { time = 9 }
    assert.same({ { kind = "snapshot", path = box:path "a.data", time = 9 } }, run:actions())
    printed(run, "true", "1")
    assert.is_false(box:exists "a.data")
  end)

  it("says when the script cancels it", function()
    local run = support.load(box, 'hp.on("record_start", function(rec) return rec.live end)')
    assert.same(
      { false, "hook 'record_start' (script.lua:1) returned false, which cancels the run" },
      { run:start { live = false } }
    )
    raises("the script has cancelled the run", run.sample, run)
  end)

  it("captures every way of printing, and keeps os.exit to the script", function()
    local run = support.start(box, [[
      hp.on("sample", function()
        print(2 ^ 53); io.write("b\n"); io.stdout:write("c\n"); io.flush(); os.execute "echo d"
        io.stderr:write "e\n"; print(io.read()); os.exit(4)
      end)
    ]])
    run:sample()
    printed(run, "9007199254740992", "b", "c", "d", "nil")
    assert.equal("e\n", run:output "stderr")
    assert.same({ { kind = "stop", status = 4, time = 0 } }, run:actions())
  end)

  it("disables a hook that fails or never returns, and keeps the others", function()
    local run = support.start(box, [[
      hp.on("filter", function() error "no" end, { name = "a" })
      hp.on("sample", function() while true do end end)
      hp.on("sample", function() hp.snapshot() end)
      hp.on("sample", function() print(#hp.hooks "sample", #hp.hooks "fault") end)
    ]])
    assert.is_true(run:sample() and run:sample())
    local script, faults = box:path "script.lua", run:faults()
    local first = { point = "filter", name = "a", script = script, kind = "error", message = "no" }
    assert.same({ 3, first, "timeout" }, { #faults, faults[1], faults[2].kind })
    assert.matches("there is no window", faults[3].message)
    assert.equal("1\t0\n1\t0\n", run:output())
    assert.matches("hook 'filter' (script.lua:1) disabled: no", run:output "stderr", 1, true)
  end)

  it("gives the start and the end longer than a second", function()
    local run = support.start(box, 'hp.on("record_end", function() os.execute "sleep 1.3" end)')
    run:finish()
    assert.same({}, run:faults())
  end)

  it("raises when the script crashes, and keeps its output", function()
    local run = support.start(box, [[
      print "before"
      hp.on("sample", function() require("ffi").cast("int *", 8)[0] = 1 end)
    ]])
    raises("run:sample: scripting ended", run.sample, run)
    raises("run:finish: scripting ended", run.finish, run)
    assert.equal("before\n", run:output())
  end)

  it("shares nothing with the spec or with another run", function()
    local function own()
      return { print, os.exit, package.path, io.stdout, rawget(string, "count") }
    end
    local before = own()
    local source = [[
      hp.on("sample", function() string.count = (string.count or 0) + 1; print(string.count) end)
    ]]
    local one, other = support.start(box, source), support.start(box, source)
    assert.is_true(one:sample() and other:sample() and one:sample())
    printed(one, "1", "2")
    printed(other, "1")
    assert.same(before, own())
  end)

  it("gives back its descriptors when it is forgotten", function()
    local function descriptors()
      local count = 0
      for _ in lfs.dir "/proc/self/fd" do
        count = count + 1
      end
      return count
    end
    local before = descriptors()
    for _ = 1, 60 do
      support.start(box, "")
    end
    assert.is_true(descriptors() - before < 3 * 20)
  end)

  it("refuses calls out of turn", function()
    local run = support.load(box, "")
    raises("run:sample: the run has not started; call run:start() first", run.sample, run)
    raises("called with a colon", run.start)
    run:start()
    raises("run:start: the run has started already", run.start, run)
    raises("run:advance: the time must be in seconds", run.advance, run, -1)
    raises("the clock, in nanoseconds, must be", run.advance, run, math.huge)
    raises("unknown hook point 'forks'; the points are: blocked,", run.fire, run, "forks")
    raises("'record_end' is fired by run:finish", run.fire, run, "record_end")
    raises("reason is one of ring, bpf, skipped", run.fire, run, "lost", { reason = "x" })
    raises("the streams are 'stdout' and 'stderr'", run.output, run, 2)
    run:finish()
    raises("run:advance: the run has finished", run.advance, run, 1)
  end)

  it("does not load what hookperf would not", function()
    local load = support.load
    raises("testing.load: script.lua:1: no", load, box, 'error "no"')
    raises("the script does not load", load, box, "end")
    raises("--set n: no script has such an option", load, box, "", { set = { n = 1 } })
    raises("set.n must be a string, number or boolean", load, box, "", { set = { n = {} } })
    raises("unknown option 'sets'; the options are: cpus, set, strict, target", load, box, "",
      { sets = {} })
    raises("the target's pid must be a whole number", load, box, "", { target = "cc" })
    raises("hp.keep_last:", load, box, 'hp.keep_last "soon"')
    raises("hp.event:", load, box, 'hp.event("cycles", { call_graph = "deep" })')
    raises("hp.event:", load, box, 'hp.event "uprobe:./server"')
    raises("no absent.lua in the working directory or beside the spec", testing.load, "absent.lua")
    raises("did you mean 'flamegraph'", testing.load, "flamegrap")
  end)
end)
