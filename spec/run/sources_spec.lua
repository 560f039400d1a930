-- A script must behave alike in a recording, in a replay and in a spec.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local replay = require "spec.replay.support"
local sandbox = require "spec.support.sandbox"
local session = require "spec.repl.session"
local shell = require "spec.support.shell"
local support = require "spec.testing.support"

describe("the three sources", function()
  local box = sandbox.each(before_each, after_each)

  it("give one transcript of filters, timers, task events and a snapshot", function()
    needs.tracepoints()
    -- A window from `record_start` on leaves perf.data, which holds what the filter has kept.
    local source = [[
      local to = hp.option("to", "")
      hp.event "syscalls:sys_enter_lseek"
      hp.on("record_start", function() hp.keep_last(60) end)
      hp.on("filter", function(s) return s.fields.offset % 3 ~= 0 end)
      hp.on("sample", function(s)
        print("sample", s.time, s.pid, s.comm, s.fields.offset, hp.stats().samples)
        if s.fields.offset == 5 then hp.snapshot(to) end
      end)
      hp.every(0.02, function(elapsed) print("tick", hp.now(), elapsed) end)
      for _, point in ipairs { "fork", "exec", "exit" } do
        hp.on(point, function(task) print(point, task.time, task.pid, task.ppid, task.comm) end)
      end
      hp.on("snapshot", function(file) print("snapshot", hp.now(), file.samples) end)
      hp.on("record_end", function(rec) print("end", rec.duration, rec.samples) end)
    ]]
    local program = shell.quote(recipes.program "numbered 2 sleep 50 numbered 7")
    local to = { "--set", "to=" .. box:path "snapshot.data" }
    local live = expect.status(0, box:script(source, to, "sh", "-c", program .. "; :")).stdout
    expect.contains(live, "fork", "exec", "exit", "tick", "snapshot", "\t7\t7\n")

    expect.output(live, box:hookperf("replay", "-s", "script.lua", to))

    local run = support.start(box, source, { set = { to = box:path "never.data" } })
    for _, line in ipairs(shell.lines(live)) do
      local point, time, pid, third, fourth = line:match("^(%l+)" .. ("\t?([^\t]*)"):rep(4))
      time, pid = tonumber(time), tonumber(pid)
      if point == "sample" then
        local fields = { offset = tonumber(fourth) }
        assert.is_false(run:sample { time = time, fields = { offset = 3 } })
        assert.is_true(run:sample { time = time, pid = pid, comm = third, fields = fields })
      elseif point == "end" then
        run:advance((time - tonumber(run:output():match ".*\n%l+\t(%d+)")) / 1e9)
      elseif point ~= "tick" and point ~= "snapshot" then
        run:fire(point, { time = time, pid = pid, ppid = tonumber(third), comm = fourth })
      end
    end
    run:finish()
    assert.equal(live, run:output())
    assert.is_false(box:exists "never.data")
  end)

  for spec, message in pairs {
    ["cpu-clock/perod=1/"] = "unknown term 'perod'",
    ["{cpu-clock,task-clock"] = "is not well formed",
    ["cpu-clock:z"] = "unknown modifier 'z'",
    ["cpu-clock,"] = "unknown event ''",
    ["cpu-clock/period=1"] = "lack their closing '/'",
  } do
    it("refuse " .. spec .. " alike", function()
      needs.perf_events()
      local call = ("hp.event %q"):format(spec)
      expect.status(0, box:record("-e", "cpu-clock,task-clock", "true"))
      expect.refusal(box:record("--lua", call, "true"), message)
      expect.refusal(replay.replay(box, call), message)
      support.raises(message, support.load, box, call)
    end)
  end

  it("write only snapshots when a top level keeps a window, and say so", function()
    needs.perf_events()
    local script = { "--lua", 'hp.keep_last(1) hp.on("exit", function() hp.snapshot() end)' }
    expect.status(0, box:record("true"))
    for name, result in pairs {
      live = box:record(script, "-o", "live", "true"),
      copy = box:hookperf("replay", script, "-o", "copy"),
    } do
      expect.contains(expect.status(0, result).stderr, "are written, and not " .. name)
      assert.same({ false, 1 }, { box:exists(name), #recipes.files(box, "^" .. name .. "%.%d+$") })
    end
  end)

  it("let doctor take a snapshot, which is not written", function()
    needs.perf_events()
    local result = box:hookperf("doctor", "--lua", [[
      hp.keep_last(1)
      hp.on("test", function() print("took", hp.snapshot "a.data") end)
      hp.on("snapshot", function(file) print("announced", file.path) end)
    ]])
    expect.contains(expect.status(0, result).stdout, "took\ta.data\nannounced\ta.data\n")
    assert.is_false(box:exists "a.data")
  end)

  it("count skipped samples among the kept ones in a spec", function()
    local run = support.start(box, replay.at_end "rec.samples, rec.skipped, rec.lost")
    run:sample()
    run:fire("lost", { count = 5, reason = "skipped" })
    run:fire("lost", { count = 2, reason = "bpf" })
    run:finish()
    support.printed(run, "6 5 2")
  end)

  it("count only the window in a spec's snapshot", function()
    local run = support.start(box, [[
      hp.keep_last(2)
      hp.every(10, function() hp.snapshot() end)
      hp.on("snapshot", function(file) print(file.samples, hp.now()) end)
    ]])
    for second = 1, 9 do
      run:sample { time = second * 1e9 + 1 }
    end
    run:advance(11)
    support.printed(run, "2 10000000000", "0 20000000000")
  end)

  it("load a BPF object at the prompt as -s does", function()
    needs.bpf()
    box:write("tool.bpf.c", shell.read(sandbox.root .. "/examples/one_file.bpf.c"))
    local run = session.start(box, "", "await go")
    assert.equal("loaded and using tool.bpf.c", run:ask ".load tool.bpf.c")
    assert.matches("record_end +tool.bpf.c:%d+ +live", (run:ask ".hooks"))
    box:write("go", "")
    assert.matches("%d+ samples since %d+ ns", expect.status(0, run.process:wait()).stdout)
  end)

  it("deliver nothing in replay after a signal that came during a timer", function()
    needs.tracepoints()
    expect.status(0, box:record(recipes.GETPPID, recipes.steps "sleep 20 getppid 2000"))
    local result = replay.replay(box, [[
      local ffi, seen, ticks = require "ffi", 0, 0
      ffi.cdef "int raise(int);"
      hp.every(0.001, function() ticks = ticks + 1; if ticks == 12 then ffi.C.raise(2) end end)
      hp.on("sample", function() seen = seen + (ticks >= 12 and 1 or 0) end)
      hp.on("record_end", function() print(ticks, seen) end)
    ]])
    expect.output("12\t0\n", result)
  end)

  it("copy a group's counter values so that they add up to the kept samples", function()
    needs.perf_events()
    box:perf("record", "-e", "{cpu-clock,task-clock}:S", "--", recipes.program "spin 150")
    local function periods(name, event)
      local sum = 0
      local lines = box:perf("script", "-i", name, "-F", "period,event")
      for period in lines:gmatch("(%d+) +" .. event) do
        sum = sum + period
      end
      return sum
    end
    local kept = tonumber(expect.status(0, replay.replay(box, [[
      local count, sum = 0, 0
      hp.on("filter", function() count = count + 1; return count % 10 == 0 end)
      hp.on("sample", function(s) sum = sum + s.period end)
      hp.on("record_end", function() print(sum) end)
    ]], "-o", "copy.data")).stdout)
    assert.is_true(kept > 0)
    assert.equal(kept, periods("copy.data", "cpu%-clock"))
    assert.is_true(periods("copy.data", "task%-clock") < periods("perf.data", "task%-clock") / 3)
  end)

  it("keep a spec's run alive while the spec is busy elsewhere", function()
    local run = support.printing(box, "s.pid")
    shell.output { "sleep", "3.5" }
    run:sample { pid = 1 }
    support.printed(run, "1")
  end)

  it("fire no record_end for a run that its spec has let go of", function()
    local source = "hp.on('record_end', function() io.open(%q, 'w') end)"
    support.start(box, source:format(box:path "end"))
    collectgarbage()
    collectgarbage()
    assert.is_false(box:exists "end")
  end)
end)
