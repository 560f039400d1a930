local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local steps, program, GETPPID = recipes.steps, recipes.program, recipes.GETPPID

-- Lets a waiting workload go once the events are on, and prints "name count" for each thread name.
local BY_NAME = [[
  local counts, go = {}, nil
  go = hp.every(0.001, function() io.open("go", "w"):close(); go:remove() end)
  hp.on("sample", function(s) counts[s.comm] = (counts[s.comm] or 0) + 1 end)
  hp.on("record_end", function()
    local lines = {}
    for name, count in pairs(counts) do lines[#lines + 1] = name .. " " .. count end
    table.sort(lines)
    print(table.concat(lines, ", "))
  end)
]]

describe("the target", function()
  local box = sandbox.each(before_each, after_each)
  local family = "fork 2 name child getppid 20 thread 2 name thread getppid 300 getppid 1"

  local function start_threads()
    local process = box:spawn(
      program(
        "thread 4 name one tid one await go getppid 10"
          .. " thread 4 name two tid two await go getppid 20"
      )
    )
    process:wait_for "one"
    process:wait_for "two"
    return process
  end

  it("is a command with its threads and children, and nothing else", function()
    needs.tracepoints()
    box:spawn(program "name stranger rate 2000 getppid 100000")
    expect.output("child 20, steps 1, thread 300\n", box:script(BY_NAME, GETPPID, steps(family)))
  end)

  it("is the first thread alone under --no-inherit", function()
    needs.tracepoints()
    expect.output("steps 1\n", box:script(BY_NAME, GETPPID, "--no-inherit", steps(family)))
  end)

  it("is every thread of -p, under the names that they had before, until it exits", function()
    needs.tracepoints()
    local process = start_threads()
    local pid = ("assert(hp.target.pid == %d)"):format(process.pid)
    expect.output("one 10, two 20\n", box:script(BY_NAME .. pid, GETPPID, "-p", process.pid))
    assert.matches("two +syscall", (box:perf("script", "-F", "comm,ip,sym"):gsub(" %x+ ", " ")))
  end)

  it("has a thread that starts while -p is attaching, once", function()
    needs.tracepoints()
    local source = sandbox.root .. "/spec/probes/slow_open.c"
    expect.status(0, box:run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-oslow.so", source))
    box:write("hold", "")
    local late = "thread 4 name late say born await go getppid 10"
    local process = box:spawn(program("say ready await held " .. late .. " await go getppid 1"))
    process:wait_for "ready"
    local preload = 'LD_PRELOAD=./slow.so ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 "$@"'
    local record = { sandbox.binary, "record", "--lua", BY_NAME, GETPPID, "-p", process.pid }
    local recorder = box:spawn("sh", "-c", preload, "sh", record)
    process:wait_for "born"
    box:write("born", "")
    expect.output("late 10, steps 1\n", recorder:wait())
  end)

  describe("has the descendants that -p had before", function()
    -- A shell, with a grandchild that waits for the recording.
    local function start_family()
      needs.tracepoints()
      local worker = program "name worker say ready await go spin 50 getppid 10"
      local process = box:spawn("sh", "-c", '("$@"; exit); exit', "sh", worker)
      process:wait_for "ready"
      return process.pid
    end

    it("and says how many", function()
      local result = box:script(BY_NAME, GETPPID, "-p", start_family())
      expect.contains(expect.output("worker 10\n", result).stderr, "takes in 2 descendants")
    end)

    it("also under --children, which needs -p", function()
      expect.output("worker 10\n", box:script(BY_NAME, GETPPID, "--children", "-p", start_family()))
      expect.refusal(box:record("--children", "true"), "-p")
    end)

    it("but not under --no-children", function()
      expect.output("\n", box:script(BY_NAME, GETPPID, "--no-children", "-p", start_family()))
    end)

    it("but for those that the user may not record", function()
      needs.root()
      needs.ordinary_user()
      local user = "setpriv --reuid=65534 --regid=65534 --clear-groups"
      local line = ("sleep 60 & exec %s sh -c 'echo ready; exec sleep 60'"):format(user)
      local parent = box:spawn("sh", "-c", line)
      parent:wait_for "ready"
      local result = box:run(box:unprivileged(), "record", "-p", parent.pid, "true")
      expect.contains(expect.status(0, result).stderr, "leaves out 1 descendant that this user")
    end)

    it("but not those that read what hookperf prints", function()
      needs.bpf()
      local trace = { sandbox.binary, "trace", "syscalls:sys_enter_write", "print(comm)" }
      local line = "%s --lua 'print(1)' --duration 0.5s -p $$ | cat | cat; exit"
      local result = box:run("sh", "-c", line:format(shell.quote(shell.words(trace))))
      expect.output("1\n", result)
    end)

    it("but not hookperf and its command", function()
      needs.tracepoints()
      local record = { sandbox.binary, "record", GETPPID, "-p" }
      local line = shell.quote(shell.words(record)) .. " $$ " .. shell.quote(program "getppid 5")
      expect.status(0, box:run("sh", "-c", line .. "; exit"))
      assert.equal(0, box:perf_count())
    end)
  end)

  it("is one thread of -t", function()
    needs.tracepoints()
    local tid = start_threads():output():match "two (%d+)"
    expect.output("two 20\n", box:script(BY_NAME, GETPPID, "-t", tid))
  end)

  it("has the mappings that it made before -p, and outlives a command that times it", function()
    needs.perf_events()
    local process = box:spawn(program "say ready spin 60000")
    process:wait_for "ready"
    local script = 'hp.on("sample", function(s) if s.symbol == "burn" then hp.stop(7) end end)'
    expect.status(7, box:script(script, "-e", "cpu-clock", "-p", process.pid, "sleep", 60))
    assert.is_true(recipes.is_running(process.pid))
  end)

  it("is everything with -a, and with no target at all #guest", function()
    needs.guest()
    local process = start_threads()
    local wait = { "--", "tail", "--pid", process.pid, "-s", 0.1, "-f", "/dev/null" }
    local result = box:script(BY_NAME, GETPPID, "-a", wait)
    expect.contains(expect.status(0, result).stdout, "one 10", "two 20")
    expect.status(0, box:record("-e", "cpu-clock", "-F", 100, "--duration", "1s"))
    expect.contains(box:perf("script", "-F", "comm"), "swapper")
  end)

  it("is some CPUs with -C #guest", function()
    needs.guest()
    local workload =
      steps "cpu 0 name zero getppid 5 cpu 2 name two getppid 7 cpu 3 name three getppid 9"
    local result = expect.status(0, box:script(BY_NAME, GETPPID, "-C", "2-3", workload))
    expect.contains(result.stdout, "three 9, two 7")
    assert.is_nil(result.stdout:find "zero")
  end)

  it("is a cgroup with -G #guest", function()
    needs.guest()
    local enter = 'echo $$ >/sys/fs/cgroup/spec/cgroup.procs; exec "$@"'
    shell.write("/sys/fs/cgroup/cgroup.subtree_control", "+pids")
    shell.output { "mkdir", "/sys/fs/cgroup/spec" }
    local inside =
      box:spawn("sh", "-c", enter, "sh", program "name inside say ready await go getppid 11")
    inside:wait_for "ready"
    local wait = { "sh", "-c", '"$@"; tail --pid ' .. inside.pid .. " -s 0.1 -f /dev/null", "sh" }
    local outside = program "name outside getppid 5"
    local result = box:script(BY_NAME, GETPPID, "-G", "spec", "--", wait, outside)
    inside:wait()
    shell.output { "rmdir", "/sys/fs/cgroup/spec" }
    expect.output("inside 11\n", result)
  end)

  it("is recorded on CPUs 0 and 2-3 when 0-127 are possible #guest", function()
    needs.guest()
    assert.equal("0-127\n", shell.read "/sys/devices/system/cpu/possible")
    shell.write("/sys/devices/system/cpu/cpu1/online", "0")
    finally(function() shell.write("/sys/devices/system/cpu/cpu1/online", "1") end)
    local script = 'hp.on("sample", function(s) print(s.cpu) end)'
    local workload = steps "cpu 0 getppid 1 cpu 1 getppid 1 cpu 2 getppid 1"
    expect.contains(
      expect.output("0\n2\n3\n", box:script(script, GETPPID, "-v", workload)).stderr,
      "3 rings"
    )
    expect.refusal(box:record("-C", 1, "true"), "CPU 1 is not online; choose from 0,2-3")
  end)
end)

describe("an ordinary user", function()
  local box = sandbox.each(before_each, after_each)

  local function limited(...)
    return box:run("sh", "-c", 'ulimit -l 64; exec "$@"', "sh", box:unprivileged(), "record", ...)
  end

  it("records their own command, with the default ring, under ulimit -l 64 #guest", function()
    needs.ordinary_user()
    shell.output { "cp", sandbox.workload "steps", box.dir }
    local script = 'hp.on("sample", function(s) if s.symbol == "burn" then hp.stop(7) end end)'
    expect.status(7, limited("-g", "-c", 100000, "--lua", script, "./steps", "spin", 20000))
  end)

  it("is told the limit that a larger -m runs into, and nothing starts", function()
    needs.ordinary_user()
    expect.refusal(
      limited("-m", "64M", "touch", "started"),
      "perf_event_mlock_kb",
      "64 KiB (ulimit -l)"
    )
    assert.same({ "hookperf" }, recipes.files(box, "^%a"))
  end)

  it("is told the remedy for what they may not record", function()
    needs.ordinary_user()
    needs.root()
    local theirs = box:spawn(program "sleep 60000")
    expect.refusal(limited("-p", theirs.pid), "no permission", "run as its owner")
    expect.refusal(limited(GETPPID, "true"), "run as root")
  end)

  it("is told the setting that keeps them from whole CPUs or from everything #guest", function()
    needs.guest()
    expect.refusal(limited("-a", "true"), "sysctl kernel.perf_event_paranoid=0")
    shell.write("/proc/sys/kernel/perf_event_paranoid", "3")
    finally(function() shell.write("/proc/sys/kernel/perf_event_paranoid", "2") end)
    expect.refusal(
      limited "true",
      "perf_event_paranoid is 3",
      "sysctl kernel.perf_event_paranoid=2"
    )
  end)
end)
