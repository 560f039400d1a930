-- The hooks on the real kernel, where something else knows the answer.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.hooks.support"

local NAP = sandbox.workload "nap"
local ROUNDING = 0.005 -- reports have three digits

-- The sleep as the workload measured it. A busy machine stretches that and the hook's time alike.
local function napped(result)
  local inside, outside = expect.status(0, result).stdout:match "napped (%d+) (%d+)"
  return tonumber(inside), tonumber(outside)
end

local function assert_between(least, value, most)
  assert(least <= value and value <= most, ("%s is not from %s to %s"):format(value, least, most))
end

describe("on a known workload", function()
  local box = sandbox.each(before_each, after_each)

  it("top agrees with perf report", function()
    needs.perf_events()
    local command = sandbox.workload "stages"
    -- Not in the kernel, where the BPF programs of other specs have names only live.
    local top = { "-s", "top", "--set", "rows=999", "--set", "inline=false" }
    local ours = expect.status(0, box:record("-e", "cpu-clock:u", top, command)).stdout
    assert.equal(ours, box:hookperf("replay", top).stdout)
    local flat = { "--stdio", "-n", "--no-children", "-g", "none" }
    local theirs = box:perf("report", flat, "--sort", "dso,symbol")
    local compared = 0
    for share, samples, name in theirs:gmatch "([%d.]+%%) +(%d+) +stages +%[%.%] ([%a_]+)%s" do
      local row = support.row(ours:gsub(" +stages +(%S+)", "  <%1>"), "<" .. name .. ">")
      assert.same({ share, samples }, { row[1], row[2] })
      compared = compared + 1
    end
    assert.is_true(compared >= 3, theirs)
  end)

  it("top names the hot line of an inlined function as perf does, also without stacks", function()
    needs.perf_events()
    local top = { "-s", "top", "--set", "by=line" }
    for _, flags in ipairs { top, {} } do
      expect.status(0, box:record("-e", "cpu-clock:u", flags, sandbox.workload "inlined"))
      local ours = support.row(expect.status(0, box:hookperf("replay", top)).stdout, "%")
      local theirs = box:perf("report", "--stdio", "--no-children", "-g", "none", "-s", "srcline")
      local share, line = theirs:match "\n +([%d.]+%%) +(inlined%.cc:%d+)"
      assert.same({ share, line, "leaf" }, { ours[1], ours[#ours - 1], ours[#ours] })
    end
  end)

  -- Builds ./app, in which `second` does `factor` times its usual work.
  local function build_stages(factor)
    local source = sandbox.root .. "/spec/workloads/stages.c"
    expect.status(0, box:run("cc", "-O2", "-g", "-DFACTOR=" .. factor, source, "-o", "app"))
  end

  it("diff puts first a function that a rebuild made twice as slow", function()
    needs.perf_events()
    build_stages(1)
    box:write("before", expect.status(0, box:record("-s", "folded", "./app")).stdout)
    build_stages(2)
    local diff = { "-s", "diff", "--set", "base=before" }
    local report = expect.status(0, box:record(diff, "./app")).stdout
    assert.matches("function\n[^\n]* second\n", report)
    expect.output(report, box:hookperf("replay", diff))
  end)

  it("a probe on malloc gives the bytes that each caller asked for", function()
    needs.tracepoints()
    local options = { "-e", "uprobe:libc:malloc size=arg1", "--set", "weigh_by=size" }
    local tools = { "-s", "folded", "-s", "top" }
    local report = expect.status(0, box:record(options, tools, sandbox.workload "stages")).stdout
    expect.contains(report, "main;first;malloc 20000\n", "main;third;malloc 60000\n")
    local row = support.row(report:match "\nmalloc is in .*", "third")
    assert.same({ "50.00%", "20" }, { row[1], row[2] })
  end)

  it("syscalls agrees with strace -c, live and in replay", function()
    needs.tracepoints()
    needs.program "strace"
    -- Under strace, even an ignored SIGCHLD would interrupt a call. The parent makes only wait4.
    local command = recipes.program "getppid 500 numbered 40 sleep 1 fork 1 getppid 9"
    local ours = expect.status(0, box:record("-s", "syscalls", "--", command)).stdout
    expect.output(ours, box:hookperf("replay", "-s", "syscalls"))
    local theirs = box:run("strace", "-cfq", "-U", "name,calls,errors", command).stderr
    local function counts(report)
      local found = {}
      for name, calls, errors in report:gmatch "\n([%l%d_]+) +(%d+) *(%d*)" do
        found[name] = name ~= "total" and { tonumber(calls), tonumber(errors) or 0 } or nil
      end
      return found
    end
    assert.same({ 40, 40 }, counts(ours).lseek)
    assert.same(counts(theirs), counts(ours))
  end)

  local function finds_the_sleep(...)
    needs.bpf()
    local result = box:run({ ... }, "record", "-s", "offcpu", "--set", "format=folded", NAP, 100)
    local slept = napped(result)
    local found = result.stdout:match "\nnap;[^\n]*main;[^\n]*nanosleep[^\n]*schedule (%d+)\n"
    assert_between(0.95 * 100e6, assert(tonumber(found), result.stdout), 1.05 * slept)
    assert.is_false(box:exists "perf.data")
  end

  it("offcpu finds a 100 ms sleep #guest #oldest #arm64", function()
    finds_the_sleep(sandbox.binary)
  end)

  it("offcpu finds it in a PID namespace, without a compiler", function()
    needs.root()
    finds_the_sleep("unshare", "-pf", "--mount-proc", "env", "CLANG=false", sandbox.binary)
  end)

  it("offcpu names a sleep that comes just before an exec", function()
    needs.bpf()
    local command = { "sh", "-c", "sleep 0.05; exec sleep 0" }
    local result = box:record("-s", "offcpu", "--set", "format=folded", "--", command)
    local stacks = "\n" .. expect.status(0, result).stdout
    -- From glibc 2.41 the call is made in a function that only the debug package names.
    local leaf = assert(stacks:match "\nsh;[^\n]-([^;\n]+);entry_[^\n]*sys_wait4;", stacks)
    assert(leaf:find "wait4$" or leaf:find "syscall_cancel" or leaf == "[libc.so.6]", stacks)
  end)

  it("offcpu unwinds with --call-graph, live and in replay", function()
    needs.tracepoints()
    local options = { "-s", "offcpu", "--set", "format=folded" }
    local result = box:record(options, "--call-graph", "auto", NAP, 100)
    local line, found = result.stdout:match "\n(nap;_start;[^\n]*main;nap;[^\n]*schedule (%d+))\n"
    assert_between(0.95 * 100e6, assert(tonumber(found), result.stdout), (napped(result)))
    expect.contains(box:hookperf("replay", options, "--set", "unwind=true").stdout, line)
  end)

  it("offcpu counts a sleep that outlasts the recording, and no other task's", function()
    needs.bpf()
    box:spawn(recipes.program(("name bystander sleep 20 "):rep(200)))
    local result = expect.status(0, box:record("-s", "offcpu", "--duration", "500ms", NAP, 60000))
    assert.equal("1", support.row(result.stdout, "nanosleep")[2])
    assert.is_nil(result.stdout:find "bystander")
  end)

  it("runqlat agrees with the scheduler's own account #guest #oldest", function()
    needs.bpf()
    if not shell.exists "/proc/self/schedstat" then
      needs.excuse "needs a kernel with scheduler statistics"
    end
    -- Each turn of the shell that had begun when it read the file is also counted by the hook.
    local script = "for i in 1 2 3 4 5; do sleep 0.01; done; read x y turns < /proc/$$/schedstat"
    local command = { "sh", "-c", script .. "; echo $turns" }
    local result = box:record("-s", "runqlat", "--no-inherit", command)
    local turns, waits = expect.status(0, result).stdout:match "^(%d+)\n(%d+) waits"
    assert_between(5, tonumber(waits), turns + 3)
  end)

  it("runqlat follows forks in a PID namespace", function()
    needs.bpf()
    needs.root()
    local command = recipes.steps(("fork 2 sleep 1 sleep 1 "):rep(10))
    local result = box:run("unshare", "-pf", "--mount-proc", sandbox.binary, "record", {
      "-s", "runqlat", command,
    })
    assert.is_true(tonumber(expect.status(0, result).stdout:match "^(%d+) waits") >= 25)
  end)

  it("the scheduler's hooks take the whole machine, without its idle tasks #guest", function()
    needs.guest()
    local hooks = { "-s", "offcpu", "-s", "runqlat", "-s", "timeline", "--set", "rows=999" }
    local result = expect.status(0, box:record("-a", hooks, "--set", "samples=false", NAP, 100))
    expect.contains(result.stdout, "nanosleep", "waits for a CPU")
    assert.is_nil(result.stdout:find "swapper")
    expect.contains(box:read "timeline.json", '"name":"sleeping"', '"name":"nap"')
    assert.is_nil(box:read("timeline.json"):find '"tid":0,"ph":"X"')
  end)

  local function times_the_sleep(name)
    local result = box:record("-s", "funclatency", "--set", "function=" .. name, NAP, 100)
    local inside, outside = napped(result)
    local row = support.row(result.stdout:match "\nfunction.*", name:match "[^:]*$")
    assert.equal("1", row[2])
    return support.nanoseconds(row[3]), inside, outside * (1 + ROUNDING), result.stdout
  end

  it("funclatency finds a 100 ms sleep, live and in replay", function()
    needs.tracepoints()
    local found, inside, outside, report = times_the_sleep(NAP .. ":nap")
    assert_between(inside * (1 - ROUNDING), found, outside)
    local again = box:hookperf("replay", "-s", "funclatency", "--set", "function=" .. NAP .. ":nap")
    expect.output(report:match "\n(function.*)", again)
  end)

  it("funclatency finds it in a kernel function #guest", function()
    needs.kprobes()
    local found, _, outside = times_the_sleep "hrtimer_nanosleep"
    assert_between(100e6, found, outside)
  end)

  it("slowcall leaves a snapshot that ends with the slow call, and no perf.data", function()
    needs.tracepoints()
    local settings = { "--set", "function=" .. NAP .. ":nap", "--set", "ms=50" }
    local result = expect.status(0, box:record("-s", "slowcall", settings, NAP, 100, 100))
    local snapshot = result.stdout:match " in nap %(%d+%): (%S+)"
    assert.same({ snapshot }, recipes.files(box, "^%w"))
    assert.matches("uretprobe:nap:%s*$", box:perf("script", "-i", snapshot, "-F", "event"))
  end)
end)
