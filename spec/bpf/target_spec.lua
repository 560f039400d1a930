local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.bpf.support"

describe("hp_is_target()", function()
  local box = sandbox.each(before_each, after_each)
  local family, getppid = sandbox.workload "family", sandbox.workload "getppid"

  -- Timers run only once the programs are attached.
  local COUNT = [[
    local obj = load "target"
    hp.every(0.001, function() io.open("go", "w"):close() end)
    hp.on("record_end", function() print(obj.globals.calls) end)
  ]]

  local function counting(source)
    support.needs_programs()
    return support.record(box, source or COUNT)
  end

  local function start_family()
    local process = box:spawn(family, "--wait")
    process:wait_for "\n"
    return process.pid, process:output():match "%d+"
  end

  it("is true in threads and children, and not in a bystander #guest #oldest", function()
    local record = counting [[
      local obj = load "target"
      hp.every(0.001, function()
        if obj.globals.other_calls > 1000 then io.open("go", "w"):close() end
      end)
      hp.on("record_end", function() print(obj.globals.calls) end)
    ]]
    box:spawn(getppid, "1000000000000")
    assert.matches("\n1111\n$", expect.status(0, box:run(record, "--", family, "--wait")).stdout)
  end)

  it("is asked for programs that do not, with target_only #guest #oldest", function()
    box:write("foreign.bpf.c", ([[
      #include <linux/bpf.h>
      #include <bpf/bpf_helpers.h>
      long calls[2];
      SEC("uprobe/%s:step_lseek") int probe(void *c) { __sync_fetch_and_add(calls, 1); return 0; }
      SEC("tp/syscalls/sys_enter_getppid") int point(void *c) { calls[1]++; return 0; }
      char LICENSE[] SEC("license") = "GPL";
    ]]):format(box:path "steps"))
    shell.output { "cp", sandbox.workload "steps", box.dir }
    local record = counting [[
      local own = hp.bpf.load("foreign.bpf.c", { target_only = true }).globals
      local all = hp.bpf.load("foreign.bpf.c", { programs = { point = false } }).globals
      hp.every(0.001, function() io.open("go", "w"):close() end)
      hp.on("record_end", function() print(own.calls[1], own.calls[2], all.calls[1]) end)
    ]]
    box:spawn("sh", "-c", "./steps await go lseek 1 lseek 2 getppid 50; touch over")
    local workload = { "./steps", "await", "over", "lseek", 3, "getppid", 7 }
    expect.output("1\t7\t3\n", box:run(record, "--", workload))
  end)

  it("is true in the first thread alone with --no-inherit", function()
    expect.output("1\n", box:run(counting(), "--no-inherit", "--", family))
  end)

  it("holds from the workload's exec to its exit", function()
    local record = counting [[
      local globals = load("target", { cflags = "-DLIFE_CYCLE" }).globals
      hp.event "sched:sched_process_exec"
      hp.on("record_end", function()
        print(globals.execs_entered, globals.execs_done, globals.exits)
      end)
    ]]
    expect.output("1\t2\t1\n", box:run(record, "--", "env", getppid))
  end)

  it("follows a thread whose exec changes its id", function()
    expect.output("21111\n", box:run(counting(), "--", family, "--exec", getppid, 20000))
  end)

  it("covers every thread of -p", function()
    local record = counting()
    expect.output("1111\n", box:run(record, "-p", (start_family())))
  end)

  it("covers the one thread of -t", function()
    local record = counting()
    expect.output("10\n", box:run(record, "-t", (select(2, start_family()))))
  end)

  it("is right inside a PID namespace #guest #oldest", function()
    needs.root()
    local record, unshare = counting(), { "unshare", "--pid", "--fork", "--mount-proc" }
    expect.output("1111\n", box:run(unshare, record, "--", family))

    os.remove(box:path "go")
    local attach = '"$0" --wait >id & until [ -s id ]; do sleep 0.01; done; "$@" -p $!; exit'
    expect.output("1111\n", box:run(unshare, "sh", "-c", attach, family, record))
  end)

  it("finds the existing descendants for an object loaded after the start", function()
    local record = counting [[
      local obj
      hp.event "cpu-clock"
      hp.every(0.001, function()
        local id = not obj and io.open "id"
        if id and id:read() then
          obj = load "target"
          io.open("go", "w"):close()
        end
      end)
      hp.on("record_end", function() print(obj.globals.calls) end)
    ]]
    local grandchild = { "sh", "-c", '"$0" --wait >id; exit', family }
    expect.output("1111\n", box:run(record, "--", grandchild))
  end)

  it("costs nothing in an object that only includes the header", function()
    local record = counting [[
      local function holds_a_link()
        return io.popen("cat /proc/$PPID/fdinfo/* 2>&1"):read("*a"):find "link_id" ~= nil
      end
      load "maps"
      assert.is_false(holds_a_link())
      load "target"
      assert.is_true(holds_a_link())
      done()
    ]]
    support.passed(box, box:run(record, "--", "true"))
  end)

  it("is true everywhere with -a, and on the chosen CPUs with -C #guest", function()
    needs.guest()
    needs.cpus(2)
    local on_cpu_1 = { "--", "taskset", "-c", "1", getppid, 5000 }
    local function calls(...)
      return tonumber(expect.status(0, box:run(counting(), { ... }, on_cpu_1)).stdout)
    end
    assert.is_true(calls "-a" >= 5000)
    assert.is_true(calls("-C", "1") >= 5000)
    assert.is_true(calls("-C", "0") < 5000)
  end)

  it("is true in the cgroup of -G #guest #oldest", function()
    needs.guest()
    -- A cgroup gets the perf_event controller only once its parent has enabled some other.
    shell.write("/sys/fs/cgroup/cgroup.subtree_control", "+pids")
    shell.output { "mkdir", "-p", "/sys/fs/cgroup/chosen" }
    local calls = '"$0" 500; echo $$ >/sys/fs/cgroup/chosen/cgroup.procs; exec "$0" 70'
    local command = { "--", "sh", "-c", calls, getppid }
    expect.output("70\n", box:run(counting(), "-G", "chosen", command))
  end)
end)
