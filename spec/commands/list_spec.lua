local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("hookperf list", function()
  local box = sandbox.each(before_each, after_each)

  before_each(function() shell.output { "cp", sandbox.workload "probed", box.dir } end)

  -- Without the column that says each event's kind.
  local function list(...)
    return (expect.status(0, box:hookperf("list", ...)).stdout:gsub("(%S)  +[%l ]+\n", "%1\n"))
  end

  local function finds_nothing(part, ...)
    local result = expect.status(1, box:hookperf("list", ...))
    assert.equal("", result.stdout)
    expect.contains(result.stderr, part)
  end

  it("finds functions, with their arguments under -v", function()
    expect.contains(list("events", "uprobe:libc:mall*"), "uprobe:libc:malloc\n")
    assert.equal("uprobe:./probed:handle\n", list("events", "uprobe:./probed:handl?"))
    local shown = list("events", "-v", "uprobe:./probed:handl?")
    expect.contains(shown, "\n    struct request *request\n    int level\n")
  end)

  it("finds static probes", function()
    local both = "usdt:./probed:shop:packed\nusdt:./probed:shop:sold\n"
    assert.equal(both, list("events", "usdt:./probed:*"))
    local sold = "usdt:./probed:shop:sold\n    s32 arg1\n    u64 arg2\n    u64 arg3\n"
    assert.equal(sold, list("events", "usdt:./probed:shop:s*", "-v"))
  end)

  it("gives the fields of a tracepoint", function()
    needs.tracepoints()
    expect.contains(list("events", "-v", "syscalls:*enter_openat"), "    const char *filename\n")
    local switch = list("events", "-v", "sched:sched_switch")
    expect.contains(switch, "    char prev_comm[16]\n", "    pid_t next_pid\n")
    assert.is_nil(switch:find "common_")
  end)

  it("finds the kernel's functions #guest", function()
    needs.kprobes()
    local shown = list("events", "-v", "kprobe:tcp_sendms?")
    expect.contains(shown, "kprobe:tcp_sendmsg\n    struct sock *sk\n")
  end)

  it("gives the members of the kernel's types", function()
    needs.bpf()
    expect.contains(list("types", "struct sock"), "\n    struct sock_common __sk_common;\n")
    expect.contains(list("types", "tcp_so*"), "struct tcp_sock\n")
    finds_nothing("no type 'struct absent'", "types", "struct absent")
    expect.contains(list("types", "enum pid_type"), "\n    PIDTYPE_TGID = 1,\n")
    expect.contains(list("types", "struct qstr"), "const unsigned char *name;\n")
    assert.equal("typedef __kernel_pid_t pid_t; /* size 4 */\n", list("types", "-v", "pid_t"))
  end)

  it("gives the members of a program's types", function()
    local shown = list("types", "struct request", "./probed")
    expect.contains(shown, " flags : 3;\n", "client_handle nobody;\n", "enum {...} kind;\n")
    expect.contains(list("types", "struct client", "./probed"), "char name[8];\n")
    finds_nothing("absent", "types", "struct absent", "./probed")
  end)

  it("says that it has found nothing, with status 1", function()
    finds_nothing("no event matches 'absent*'", "events", "absent*")
    finds_nothing("absent*", "events", "uprobe:./probed:absent*")
    finds_nothing("absent", "events", "usdt:./probed:absent")
    finds_nothing("./absent", "events", "uprobe:./absent:*")
    finds_nothing("hookperf: ", "events", "uprobe:")
    expect.refusal(box:hookperf("list", "types"), "say what to list")
  end)
end)
