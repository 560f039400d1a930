local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.probes.support"

local printed, probed, slots = support.printed, support.probed, support.slots

local POLL = "tracepoint/syscalls/sys_enter_epoll_pwait"

describe("a BPF filter", function()
  local box = sandbox.each(before_each, after_each)

  local function prepare()
    needs.bpf()
    needs.tracepoints()
    if not box:exists "probed" then
      support.install(box)
    end
  end

  local function filter(section, parameters, body)
    prepare()
    local code = ('SEC("%s") int keep(%s) { %s }'):format(section, parameters, body)
    return { "-e", support.write_bpf(box, "keep.bpf.c", code) }
  end

  local function flip(section)
    return filter(section, "void *ctx", "return add(0, 1) & 1;")
  end

  local function start_noise()
    local noise = box:spawn("./probed", "noise")
    noise:wait_for "polling"
    return noise
  end

  local function keeps_every_other_call(section, ...)
    local event = flip(section)
    start_noise()
    local run = box:run(..., sandbox.binary, "record", event, slots(1), probed "poll")
    assert.equal("111\n", printed(run))
    assert.equal(56, box:perf_count())
  end

  it("keeps 56 of 111 calls on a tracepoint, whatever else runs #guest #oldest", function()
    keeps_every_other_call(POLL, {})
  end)

  it("keeps 56 of 111 calls on a kprobe #guest", function()
    needs.kprobes()
    keeps_every_other_call("func=sys_epoll_pwait", {})
  end)

  it("keeps 56 of 111 calls inside a PID namespace", function()
    keeps_every_other_call(POLL, { "unshare", "--pid", "--fork", "--mount-proc" })
  end)

  it("keeps 56 of 111 calls of a process that is already running", function()
    local event = flip(POLL)
    start_noise()
    local process = box:spawn("./probed", "wait", "poll")
    process:wait_for "waiting"
    local release = { "--lua", 'hp.every(0.01, function() io.open("go", "w"):close() end)' }
    assert.equal("111\n", printed(box:record("-p", process.pid, event, release, slots(1))))
    assert.equal(56, box:perf_count())
  end)

  local function keeps_28_seeks(section)
    local event = filter(section .. " file->f_mode offset orig",
      "void *ctx, int err, unsigned f_mode, long offset, int orig",
      "add(0, 1); return !err && !(f_mode & 2) && !(offset & 1) && orig != 1;")
    assert.equal("222\n", printed(box:record(event, slots(1), probed "seek")))
    assert.equal(28, box:perf_count())
    expect.contains(box:perf "script", "offset=108 orig=0")
  end

  it("keeps 28 of 222 seeks by the arguments of a kernel function #guest #oldest", function()
    needs.kprobes()
    keeps_28_seeks "func=null_lseek"
  end)

  it("keeps 28 of 222 seeks by the arguments of a user function #guest #oldest", function()
    keeps_28_seeks "exec=./probed;func=user_lseek"
  end)

  local function arguments(section)
    local event = filter(section, "void *ctx, int err, long a, long b, long c",
      "add(0, err != 0); add(1, a); add(2, b); add(3, c); return 1;")
    return printed(box:record(event, slots(4), probed "call"))
  end

  it("gets each argument widened by its sign", function()
    local function of_handle(names)
      return arguments("exec=./probed;func=handle " .. names)
    end
    assert.equal("0 -7 200 -300\n", of_handle "level request->small request->client->debt")
    assert.equal("0 -3 5 4000000000\n", of_handle "request->delta request->flags request->at.y")
    assert.equal("0 4000000000 -5 253\n", arguments "uprobe:./probed:crowded point.y fifth third")
  end)

  it("gets `err`, and zero, for a bad pointer", function()
    local section = "exec=./probed;func=handle request->nobody->debt level request->inner"
    assert.equal("1 0 -7 77\n", arguments(section))
  end)

  it("gets a string's address, and a function's result", function()
    local event = filter("exec=./probed;func=find_client%return retval->name retval->town",
      "void *ctx, int err, char *name, char *town", [[
        char a = 0, b = 0;
        bpf_probe_read_user(&a, 1, name);
        bpf_probe_read_user(&b, 1, town);
        return a == 'a' && b == 'O';]])
    local run = box:record(event, support.printer "name", probed "call")
    assert.equal("uretprobe:find_client ann\n", printed(run))
  end)

  it("keeps the sample for any result but zero, also from a compiled object in a list", function()
    prepare()
    support.write_bpf(box, "dir/two.bpf.c", [[
      SEC("tp/syscalls/sys_enter_epoll_pwait") int even(void *ctx) { return add(0, 2); }
      SEC("syscalls:sys_enter_lseek") long high(void *ctx) { return add(1, 1L << 32); }
    ]])
    local compile = "clang --target=bpf -O2 -g -idirafter/usr/include/$(gcc -print-multiarch) "
    expect.status(0, box:run("sh", "-c", compile .. "-c dir/two.bpf.c -o dir/two.o"))
    local events = "dir/two.o,uprobe:./probed:handle"
    expect.status(0, box:record("-e", events, probed("poll", "seek", "call")))
    assert.equal(111 + 222 + 1, box:perf_count())
  end)

  it("hides nothing of other tasks from another perf user", function()
    local event = filter("tp/syscalls/sys_enter_getpgid", "void *ctx", "return 0;")
    local run = box:spawn(sandbox.binary, "record", "-o", "own.data", event, probed "wait")
    run:wait_for "waiting"
    local calls = [[
      local ffi = require "ffi"; ffi.cdef "int getpgid(int);"; for _ = 1, 50 do ffi.C.getpgid(0) end
    ]]
    box:perf("record", "-e", "syscalls:sys_enter_getpgid", "--", "luajit", "-e", calls)
    assert.equal(50, box:perf_count())
  end)

  it("judges even the samples of the workload's exec #guest", function()
    local event = filter("tp/task/task_rename", "void *ctx", "add(0, 1); return 0;")
    assert.equal("1\n", printed(box:record(event, slots(1), "--", "true")))
    assert.equal(0, box:perf_count())
  end)

  it("judges the samples of a sampling event, in children too #guest #oldest", function()
    local event = filter("page-faults/period=1/", "void *ctx", "return add(0, 1) % 3UL ? 0 : 2;")
    local command = { "taskset", "-c", "0", "sh", "-c", "./probed; true" }
    local run = box:record(event, slots(1), "--", command)
    local faults = tonumber(printed(run))
    assert.is_true(faults > 100)
    assert.equal(math.floor(faults / 3), box:perf_count())
  end)

  it("runs for every task with -a, and for a cgroup's with -G #guest", function()
    needs.guest()
    local event = flip(POLL)
    expect.status(0, box:record("-a", event, probed "poll"))
    assert.equal(56, box:perf_count())

    local group = "/sys/fs/cgroup/filtered"
    local controllers = "/sys/fs/cgroup/cgroup.subtree_control"
    expect.status(0, box:run("mkdir", group))
    shell.write(controllers, "+pids")
    local command = ("./probed poll; echo $$ >%s/cgroup.procs; exec ./probed poll"):format(group)
    local run = box:record("-a", "-G", "filtered", event, slots(1), "--", "sh", "-c", command)
    box:run("rmdir", group)
    shell.write(controllers, "-pids")
    assert.equal("111\n", printed(run))
    assert.equal(56, box:perf_count())
  end)

  it("has maps that a script can pin and bpftool can read #guest", function()
    local path = "/sys/fs/bpf/" .. box.dir:match "%w+$"
    local pin = ('hp.bpf.map("slots"):pin(%q)'):format(path)
    expect.status(0, box:record(flip(POLL), "--lua", pin, probed "poll"))
    local dump = box:run("/usr/sbin/bpftool", "map", "dump", "pinned", path)
    os.remove(path)
    expect.contains(expect.status(0, dump).stdout, '"value": 111')
  end)

  it("can be added by a script, also after the start", function()
    flip(POLL)
    local run = box:script([[
      local kept = 0
      hp.event "syscalls:sys_enter_getppid"
      hp.on("exec", function() hp.event "keep.bpf.c"; io.open("go", "w"):close() end)
      hp.on("sample", function() kept = kept + 1 end, { event = "*epoll*" })
      hp.on("record_end", function() print(kept, hp.bpf.map("slots"):get(0)) end)
    ]], probed("wait", "poll"))
    assert.equal("waiting\n56 111\n", printed(run))
  end)

  it("names a member that this kernel lacks", function()
    local event = filter(POLL, "void *ctx", [[
      struct task_struct { int absent; } __attribute__((preserve_access_index)) *task = ctx;
      return __builtin_preserve_field_info(task->absent, 0);]])
    expect.refusal(box:record(event, "--", "true"), "this kernel lacks a type or member")
  end)

  it("is refused with the reason, and the command is not run", function()
    local function refused(section, body, ...)
      local event = filter(section, "long *ctx", body)
      expect.refusal(box:record(event, recipes.steps "getppid 1"), "keep.bpf.c", ...)
    end
    refused("exec=./probed;func=handle levl", "return 1;", "program 'keep'", "did you mean 'level'")
    refused("exec=./probed;func=crowded first second third fifth", "return 1;", "3 arguments")
    refused("usdt:./probed:shop:sold arg1", "return 1;", "several places")
    refused("raw_tp/sys_enter", "return 1;", "no program that can filter")
    local event = filter(POLL, "long *ctx", "return ctx[1] % 3;")
    local message = expect.refusal(box:record(event, "--", "true"), "signed division").stderr
    assert.is_nil(message:find "Stack dump")
    refused("kprobe", "return 1;", "names no event")
    refused(POLL, "add(0, 1);\nreturn *(int *)ctx[1];", "verifier", "at: return *(int *)ctx[1];")
    event = filter(POLL, "long *ctx", "return ctx[100];")
    expect.refusal(box:record(event, "--", "true"), "last field")
    expect.refusal(box:record("-e", "absent.bpf.c", "--", "true"), "absent.bpf.c", "No such file")
    assert.is_false(box:exists "perf.data")
  end)
end)
