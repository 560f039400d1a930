-- The sets of docs/install.md: each is enough, and the message names what is missing from one.
local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("a user with capabilities", function()
  local box = sandbox.each(before_each, after_each)
  local WORK = { "--", "./steps", "getppid", 5, "numbered", 3 }
  local COUNT_CALLS = { "trace", "syscalls:sys_enter_getppid", "count()", WORK }
  local HOOKS, PROBES = "bpf perfmon dac_read_search", "bpf perfmon dac_override"

  local function prepare()
    needs.root()
    needs.bpf()
    needs.tracepoints()
    if shell.read "/proc/sys/kernel/perf_event_paranoid" ~= "2\n" then
      needs.skip "needs kernel.perf_event_paranoid at 2"
    end
    shell.output { "cp", sandbox.workload "steps", box.dir }
  end

  local function with(capabilities, ...)
    return box:run(box:unprivileged(capabilities), ...)
  end

  local function lacks(capabilities, result)
    assert.matches("run as root, or with " .. capabilities .. "[,\n]", result.stderr)
    return result
  end

  local function prepare_hooks()
    prepare()
    if with("", "list", "events", "sched:sched_switch").stdout:find "tracepoint" then
      needs.skip "needs a tracefs that only root can read"
    end
  end

  it("records tracepoints #guest", function()
    prepare_hooks()
    local result = with("perfmon dac_read_search", "record", recipes.GETPPID, WORK)
    expect.contains(expect.status(0, result).stderr, " 5 samples")
    lacks("CAP_DAC_READ_SEARCH", expect.refusal(with("perfmon", "record", recipes.GETPPID, WORK)))
    local switches = { "record", "-e", "sched:sched_switch", WORK }
    lacks("CAP_PERFMON", expect.refusal(with("dac_read_search", switches)))
  end)

  it("runs kernel hooks and tools #guest", function()
    prepare_hooks()
    expect.output("count(): 5\n", with(HOOKS, COUNT_CALLS))
    expect.contains(expect.status(0, with(HOOKS, "opensnoop", WORK)).stdout, "libc.so")
    lacks("CAP_BPF", expect.refusal(with("perfmon dac_read_search", COUNT_CALLS)))
    lacks("CAP_PERFMON", expect.refusal(with("bpf dac_read_search", COUNT_CALLS)))
    lacks("CAP_BPF and CAP_PERFMON", expect.refusal(with("", COUNT_CALLS)))
  end)

  it("attaches BPF in C to a tracepoint", function()
    prepare_hooks()
    box:write("calls.bpf.c", [[
      #include <linux/bpf.h>
      #include <bpf/bpf_helpers.h>
      char LICENSE[] SEC("license") = "GPL";
      SEC("tp/syscalls/sys_enter_getppid") int on_call(void *context) { return 0; }
    ]])
    local command = { "record", "--lua", 'hp.bpf.load "calls.bpf.c"', WORK }
    expect.status(0, with(HOOKS, command))
    expect.refusal(with("bpf perfmon", command), "or with CAP_DAC_READ_SEARCH")
  end)

  it("adds uprobes #guest #preempt", function()
    prepare()
    local command = { "trace", "uprobe:./steps:step_numbered", "count()", WORK }
    expect.output("count(): 1\n", with(PROBES, command))
    lacks("CAP_DAC_OVERRIDE", expect.refusal(with(HOOKS, command)))
  end)

  it("adds kprobes #guest", function()
    prepare()
    needs.kprobes()
    local command = { "trace", "kprobe:sys_getppid", "count()", WORK }
    expect.output("count(): 5\n", with(PROBES, command))
    lacks("CAP_DAC_OVERRIDE", expect.refusal(with(HOOKS, command)))
  end)

  it("names the kernel's functions", function()
    prepare()
    local command = { "top", "-e", "cpu-clock:k", "--", "./steps", "getppid", 1000000 }
    expect.contains(expect.status(0, with("perfmon syslog", command)).stdout, "getppid")
    lacks("CAP_SYSLOG", expect.status(0, with("perfmon", command)))
  end)

  describe("and another user's process", function()
    local function attach(capabilities)
      local busy = box:spawn("./steps", "spin", 200000)
      local first = { "--lua", 'hp.on("sample", function() hp.stop() end)' }
      shell.wait_until(function()
        return (shell.read(("/proc/%d/maps"):format(busy.pid)) or ""):find "/steps\n.*/libc"
      end, "the target's start")
      return with(capabilities, "record", names.USER_CLOCK, names.LEAVES, first, "-p", busy.pid)
    end

    it("records and names it #guest", function()
      prepare()
      assert.not_matches("(?)", expect.status(0, attach "perfmon sys_ptrace").stdout, 1, true)
      lacks("CAP_PERFMON", expect.refusal(attach ""))
    end)

    it("is told why it has no names #oldest", function()
      prepare()
      local result = expect.status(0, attach "perfmon")
      if not result.stdout:find("(?)", 1, true) then
        needs.skip "needs a kernel that keeps mappings from CAP_PERFMON"
      end
      lacks("CAP_SYS_PTRACE", result)
    end)
  end)

  it("is told of locked memory where BPF takes that #oldest", function()
    prepare()
    if not shell.read("/proc/sys/kernel/osrelease"):find "^5%.10%." then
      needs.skip "needs Linux 5.10"
    end
    local function limited(capabilities)
      return box:run("prlimit", "--memlock=65536", box:unprivileged(capabilities), COUNT_CALLS)
    end
    lacks("CAP_SYS_RESOURCE", expect.refusal(limited(HOOKS), "ulimit -l"))
    expect.output("count(): 5\n", limited(HOOKS .. " sys_resource"))
  end)

  it("is told that Debian's level of paranoia takes more #guest", function()
    needs.guest()
    prepare()
    finally(function() shell.write("/proc/sys/kernel/perf_event_paranoid", "2") end)
    shell.write("/proc/sys/kernel/perf_event_paranoid", "3")
    lacks("CAP_SYS_ADMIN", expect.refusal(with("perfmon", "record", WORK), "paranoid=2"))
    expect.status(0, with("sys_admin", "record", WORK))
  end)

  it("may have them from the program's file", function()
    prepare()
    needs.program "setcap"
    local hookperf = box:unprivileged()
    shell.output { "setcap", "cap_bpf,cap_perfmon,cap_dac_override=ep", box:path "hookperf" }
    expect.output("count(): 5\n", box:run(hookperf, COUNT_CALLS))
    local probe = { "trace", "uprobe:./steps:step_numbered", "count()", WORK }
    expect.output("count(): 1\n", box:run(hookperf, probe))
  end)

  it("reads a script that only they open to it", function()
    prepare()
    box:write("private/own.lua", 'print "loaded"')
    shell.output { "chmod", "700", box:path "private" }
    local search = { "env", "HOOKPERF_PATH=private", box:unprivileged "dac_read_search" }
    expect.output("loaded\n", box:run(search, "record", "-s", "own", WORK))
  end)

  it("learns from doctor which are missing", function()
    prepare_hooks()
    local report = expect.status(0, with(HOOKS, "doctor")).stdout
    assert.matches("\ntracepoints +ok\n.*\nkernel hooks +ok\n", report)
    assert.matches("\nuprobes +no [^\n]* with CAP_DAC_OVERRIDE\n", report)
    assert.matches("\nothers' processes %(%-p%) +no [^\n]* with CAP_SYS_PTRACE\n", report)
    report = expect.status(0, with("dac_read_search", "doctor")).stdout
    assert.matches("\ntracepoints +no [^\n]* with CAP_PERFMON,", report)
  end)

  it("is not told to become root if it is, as in a container", function()
    prepare()
    local without = { "setpriv", "--bounding-set=-bpf,-sys_admin", sandbox.binary }
    expect.refusal(box:run(without, COUNT_CALLS), "BPF; run hookperf with CAP_BPF\n")
    local inside = { "unshare", "--map-root-user", sandbox.binary }
    expect.refusal(box:run(inside, COUNT_CALLS), "run outside this user namespace")
  end)
end)
