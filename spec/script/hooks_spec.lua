local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

local steps, GETPPID, ACCOUNTANT = recipes.steps, recipes.GETPPID, recipes.ACCOUNTANT

describe("hooks", function()
  local box = sandbox.each(before_each, after_each)

  it("see each of 100,000 calls, and stock perf counts the same #guest", function()
    needs.tracepoints()
    local result = expect.status(0, box:record(ACCOUNTANT, GETPPID, steps "getppid 100000"))
    assert.equal(100000, recipes.accounts(result).seen)
    assert.equal(100000, box:perf_count())
  end)

  it("have their heading written only once the events are on", function()
    needs.perf_events()
    needs.program "strace"
    local target = box:spawn("sleep", "60")
    -- LeakSanitizer cannot work under ptrace.
    local strace = { "env", "ASAN_OPTIONS=detect_leaks=0", "strace", "-e", "ioctl,write" }
    local script = "hp.on('record_start', function() print 'heading' end)"
    local run = { "record", "-e", "cpu-clock", "-p", target.pid, "--duration", "10ms" }
    local calls = expect.status(0, box:run(strace, sandbox.binary, run, "--lua", script)).stderr
    local before, after = calls:match '^(.*)write%(%d+, "heading(.*)$'
    expect.contains(before, "PERF_EVENT_IOC_ENABLE")
    assert.is_nil(after:find "PERF_EVENT_IOC_ENABLE")
  end)

  it("see one in four, as the file does, when a filter keeps that many", function()
    needs.tracepoints()
    local script = "local n = 0; hp.on('filter', function() n = n + 1; return n % 4 == 0 end)"
    local accounts =
      recipes.accounts(box:script(script, ACCOUNTANT, GETPPID, steps "getppid 100000"))
    assert.same({ 25000, 25000, 75000 }, { accounts.seen, accounts.samples, accounts.dropped })
    assert.equal(25000, box:perf_count())
  end)

  it("run in order with their context, one sample after another; only false drops", function()
    needs.tracepoints()
    local script = [[
      local n = 0
      local function say(_, word) io.write(word, n, " ") end
      hp.on("sample", say, { ctx = "c" })
      hp.on("filter", function() n = n + 1; return ({ true, false, nil })[n] end)
      hp.on("filter", say, { ctx = "b" })
      hp.on("sample", function() return false end)
      hp.on("sample", say, { ctx = "d" })
    ]]
    expect.output("b1 c1 d1 b3 c3 d3 ", box:script(script, GETPPID, steps "getppid 3"))
  end)

  it("can be removed, added and replaced in mid-batch", function()
    needs.tracepoints()
    local script = [[
      local n, second = 0, nil
      local function say(_, word) io.write(word, n, " ") end
      hp.on("sample", function()
        n = n + 1
        if n == 2 then second:remove(); second:remove() end
        if n == 3 then hp.on("sample", say, { name = "late", ctx = "b" }) end
        if n == 5 then hp.on("sample", say, { name = "late", ctx = "c" }) end
      end)
      second = hp.on("sample", say, { ctx = "a" })
      hp.on("record_end", function() print(#hp.hooks "sample", hp.hooks("sample")[2].name) end)
    ]]
    local result =
      expect.output("a1 b4 c6 2\tlate\n", box:script(script, GETPPID, steps "getppid 6"))
    expect.contains(result.stderr, "named 'late' is replaced")
  end)

  it("may number in the hundreds", function()
    needs.tracepoints()
    local script = [[
      local n = 0
      for _ = 1, 500 do
        hp.on("filter", function() n = n + 1 end)
        hp.on("sample", function() n = n + 1 end)
      end
      hp.on("record_end", function() print(n) end)
    ]]
    expect.output("1000000\n", box:script(script, GETPPID, steps "getppid 1000"))
  end)

  it("see the events of their script, or those that they name", function()
    needs.tracepoints()
    local function show(label, options)
      return ("hp.on('sample', function(s) print('%s', s.event) end, %s) "):format(label, options)
    end
    local declaring = "hp.event('syscalls:sys_exit_getppid', { name = 'exit' }) "
      .. show("own", "{}")
    local result = box:script(
      declaring .. show("named", "{ event = '*:sys_enter_*' }"),
      GETPPID,
      "--lua",
      show("all", "{}") .. show("none", "{ event = 'cycles' }"),
      steps "getppid 1"
    )
    local enter = "\tsyscalls:sys_enter_getppid\n"
    expect.output("named" .. enter .. "all" .. enter .. "own\texit\nall\texit\n", result)
    expect.contains(result.stderr, "'cycles', which matches none of the events")
  end)

  it("are told about the run at its start and end", function()
    needs.tracepoints()
    local script = [[
      hp.on("record_start", function(rec)
        print(rec.events[1], #rec.events, rec.output, rec.live, hp.time(rec.origin), hp.now())
      end)
      hp.on("filter", function() return hp.stats().dropped > 0 end)
      hp.on("sample", function(s) print(hp.stats().samples, hp.now() == s.time) end)
      hp.on("record_end", function(rec) print(rec.samples, rec.dropped, rec.duration > 2e7) end)
    ]]
    local expected = "syscalls:sys_enter_getppid\t1\tx\ttrue\t0\t0\n1\ttrue\n2\ttrue\n2\t1\ttrue\n"
    expect.output(expected, box:script(script, GETPPID, "-o", "x", steps "getppid 3 sleep 20"))
  end)

  it("see tasks come and go among the samples, each under the name of its moment", function()
    needs.tracepoints()
    local script = [[
      for _, point in ipairs { "fork", "exec", "exit", "sample" } do
        hp.on(point, function(task)
          local who = task.pid == hp.target.pid and "parent" or "child"
          assert(point ~= "fork" or task.ppid == hp.target.pid)
          assert(task.time == hp.now())
          print(point, who, task.comm)
        end)
      end
    ]]
    local workload = steps "getppid 1 name a getppid 1 fork 3 getppid 1 name b getppid 1"
    expect.output(
      table.concat({
        "exec\tparent\tsteps",
        "sample\tparent\tsteps",
        "sample\tparent\ta",
        "fork\tchild\ta",
        "sample\tchild\ta",
        "sample\tchild\tb",
        "exit\tchild\tb",
        "exit\tparent\ta",
        "",
      }, "\n"),
      box:script(script, GETPPID, workload)
    )
  end)

  it("see context switches just by asking", function()
    needs.perf_events()
    local script = [[
      local left, slept = nil, 0
      hp.on("switch", function(switch)
        assert(switch.tid == hp.target.pid and switch.cpu >= 0)
        if switch.out then left = not switch.preempt and switch.time
        elseif left and switch.time - left >= 45e6 then slept = slept + 1 end
      end)
      hp.on("record_end", function() print(slept >= 2) end)
    ]]
    expect.output("true\n", box:script(script, steps "sleep 50 sleep 50"))
  end)

  it("can pause and resume, also before the start, and names stay right", function()
    needs.tracepoints()
    local script = [[
      hp.pause()
      hp.on("fork", function() hp.resume(); io.open("resumed", "w"):close() end)
      hp.on("sample", function(s) print(s.comm); hp.pause(); io.open("paused", "w"):close() end)
    ]]
    local workload =
      "getppid 5 name x fork 1 sleep 0 await resumed getppid 1 await paused getppid 5"
    expect.output("x\n", box:script(script, GETPPID, steps(workload)))
  end)

  it("can add an event after the start, which reaches hooks but not the file", function()
    needs.tracepoints()
    local script = [[
      local late
      hp.on("sample", function(s)
        print(s.event, s.fields.offset)
        if late then late:close() end
        late = late or hp.event("syscalls:sys_enter_lseek", { name = "late" })
        io.open(s.event == "late" and "closed" or "added", "w"):close()
      end)
    ]]
    local workload = steps "fork 5 getppid 1 await added lseek 1 await closed lseek 2"
    expect.output(
      "syscalls:sys_enter_getppid\tnil\nlate\t1\n",
      box:script(script, GETPPID, workload)
    )
    assert.equal(1, box:perf_count())
  end)

  it("are listed by point", function()
    local listing = expect.status(0, box:hookperf("list", "points")).stdout
    assert.matches("filter +sample +breakable", listing)
    assert.matches("\nrecord_end ", listing)
  end)
end)

describe("a timer", function()
  local box = sandbox.each(before_each, after_each)

  it("fires on an idle recording, and its intervals add up to the time", function()
    needs.tracepoints()
    local script = [[
      local calls, total = 0, 0
      hp.every(0.02, function(elapsed)
        calls, total = calls + 1, total + elapsed
        assert(math.abs(total * 1e9 - hp.now()) < 1000)
        if calls == 5 then hp.stop(7) end
      end)
    ]]
    expect.status(7, box:script(script, GETPPID, steps "sleep 600000"))
  end)

  it("takes its turn among the samples", function()
    needs.tracepoints()
    local script = [[
      local last, ticks = 0, 0
      local function step(time) assert(time >= last); last = time end
      hp.on("sample", function(s) step(s.time) end)
      hp.every(0.003, function() ticks = ticks + 1; step(hp.now()) end)
      hp.every(0.007, function() step(hp.now()) end)
      hp.on("record_end", function() print(ticks > 5) end)
    ]]
    expect.output("true\n", box:script(script, GETPPID, steps "rate 200000 getppid 40000"))
  end)

  it("skips the ticks that it missed", function()
    needs.perf_events()
    local script = recipes.WAITS
      .. [[
      local calls = 0
      hp.every(0.02, function(elapsed)
        calls = calls + 1
        if calls == 1 then nap(0.2) else hp.stop(elapsed >= 0.2 and 7 or 8) end
      end)
    ]]
    expect.status(7, box:script(script, steps "spin 600000"))
  end)
end)
