local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local steps, GETPPID = recipes.steps, recipes.GETPPID

describe("events", function()
  local box = sandbox.each(before_each, after_each)

  local function attrs() return box:perf("evlist", "-v") end

  it("are cycles by default, else cpu-clock", function()
    needs.perf_events()
    expect.status(0, box:record(steps "spin 50"))
    local has_cycles = box:hookperf("list", "events", "cycles").stdout:find "^cycles"
    assert.equal(has_cycles and "cycles\n" or "cpu-clock\n", box:perf "evlist")
    assert.is_true(box:perf_count() > 10)
  end)

  it("count hardware, cache and raw events where there are counters", function()
    needs.hardware_counters()
    expect.status(0, box:record("-e", "instructions:u,branch-misses", steps "spin 50"))
    assert.is_true(box:perf_count() > 10)
  end)

  it("reach the kernel with perf's encoding of hardware, cache and raw names", function()
    needs.perf_events()
    needs.program "strace"
    for name, encoding in pairs {
      ["branch-misses"] = "config=PERF_COUNT_HW_BRANCH_MISSES",
      ["LLC-store-misses"] = "PERF_COUNT_HW_CACHE_RESULT_MISS<<16|PERF_COUNT_HW_CACHE_OP_WRITE<<8|"
        .. "PERF_COUNT_HW_CACHE_LL",
      ["r1a8"] = "config=0x1a8",
    } do
      -- LeakSanitizer cannot work under ptrace.
      local strace = { "env", "ASAN_OPTIONS=detect_leaks=0", "strace", "-e", "perf_event_open" }
      expect.contains(
        box:run(strace, sandbox.binary, "record", "-e", name, "true").stderr,
        encoding
      )
    end
  end)

  it("name the system of a tracepoint that is typed without it", function()
    needs.tracepoints()
    expect.refusal(box:record("-e", "sched_switch", "true"), "did you mean 'sched:sched_switch'?")
  end)

  it("take lists, terms, modifiers and names", function()
    needs.root()
    local events = "cpu-clock/period=500000/u, page-faults:k,task-clock/freq=500,name=tick/"
    expect.status(0, box:record("-e", events, steps "spin 30"))
    local lines = shell.lines(attrs())
    expect.contains(lines[1], "cpu-clock/period=500000/u:", "}: 500000", "exclude_kernel: 1")
    expect.contains(lines[2], "page-faults:k:", "exclude_user: 1")
    expect.contains(lines[3], "tick:", "}: 500,", "freq: 1")
    assert.equal(3, #lines)
  end)

  it("form groups that stock perf shows as groups", function()
    needs.perf_events()
    expect.status(0, box:record("-e", "{cpu-clock,page-faults}:u", "-c", 100000, steps "spin 30"))
    assert.equal("{cpu-clock,page-faults}\n", box:perf("evlist", "-g"))
    assert.is_true(box:perf_count() > 10)
  end)

  it("come from a PMU in sysfs", function()
    needs.perf_events()
    expect.status(0, box:record("-e", "software/config=0x1,period=250000/", steps "spin 30"))
    assert.matches("type: 1%D.*config: 0x1%X", attrs())
    assert.is_true(box:perf_count() > 10)
  end)

  it("are built from a PMU's formats and named events", function()
    needs.root()
    box:write("pmus/fake/type", "1\n")
    box:write("pmus/fake/format/low", "config:0\n")
    box:write("pmus/fake/format/spread", "config:1-2,8\n")
    box:write("pmus/fake/events/minor", "low,spread=0x2\n")
    local mount = 'mount --bind pmus /sys/bus/event_source/devices && exec "$@"'
    local record = { "unshare", "-m", "sh", "-c", mount, "sh", sandbox.binary, "record", "-e" }
    for _, event in ipairs { "fake/low=1,spread=2/", "fake/minor/", "minor" } do
      expect.status(0, box:run(record, event, "true"))
      assert.matches("config: 0x5%X", attrs())
    end
    expect.refusal(box:run(record, "fake/spread=8/", "true"), "does not fit its 3 bits")
    expect.refusal(box:run(record, "fake/wide=1/", "true"), "its terms are: low, spread")
  end)

  it("match tracepoints by glob", function()
    needs.tracepoints()
    expect.status(0, box:record("-e", "syscalls:sys_e*_getppid", steps "getppid 5"))
    expect.contains(box:perf "evlist", "syscalls:sys_enter_getppid\nsyscalls:sys_exit_getppid\n")
    assert.equal(10, box:perf_count())
  end)

  it("obey -c, except the tracepoints that a script declares", function()
    needs.tracepoints()
    expect.status(0, box:record(GETPPID, "-c", 10, steps "cpu 0 getppid 1000"))
    assert.equal(100, box:perf_count())
    local declare = 'hp.event "syscalls:sys_enter_getppid"'
    expect.status(0, box:script(declare, "-c", 10, steps "getppid 1000"))
    assert.equal(1000, box:perf_count())
  end)

  it("are filtered in the kernel by --filter and by a script", function()
    needs.tracepoints()
    local event, filter = "syscalls:sys_enter_lseek", "fd == 999 && offset > 90"
    expect.status(0, box:record("-e", event, "--filter", filter, steps "numbered 100"))
    assert.equal(10, box:perf_count())
    local declare = ("hp.event(%q, { filter = %q })"):format(event, filter)
    expect.status(0, box:script(declare, steps "numbered 100"))
    assert.equal(10, box:perf_count())
  end)

  it("are shared when asked for twice", function()
    needs.tracepoints()
    local declare = 'hp.event "syscalls:sys_enter_getppid"'
    expect.status(0, box:script(declare, GETPPID, "--lua", declare, steps "getppid 7"))
    assert.equal(7, box:perf_count())
  end)

  it("get tracefs mounted when it is not", function()
    needs.root()
    needs.tracepoints()
    local unmount = 'umount -a -t tracefs,debugfs; ! grep -q tracefs /proc/mounts && exec "$@"'
    local bare = { "unshare", "-m", "sh", "-c", unmount, "sh" }
    expect.status(0, box:run(bare, sandbox.binary, "record", GETPPID, steps "getppid 3"))
    assert.equal(3, box:perf_count())
  end)

  it("are listed", function()
    needs.tracepoints()
    local listing = expect.status(0, box:hookperf("list", "events")).stdout
    assert.matches("cpu%-clock +software", listing)
    assert.matches("sched:sched_switch +tracepoint", listing)
  end)
end)
