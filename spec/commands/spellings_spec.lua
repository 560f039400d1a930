local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"

describe("an event as bpftrace spells it", function()
  local box = sandbox.each(before_each, after_each)

  for theirs, ours in pairs {
    ["tracepoint:syscalls:sys_enter_openat"] = "'syscalls:sys_enter_openat'",
    ["t:syscalls:sys_enter_*"] = "'syscalls:sys_enter_*'",
    ["tracepoint:sched:sched_switch { @[comm] = count(); }"] = "'sched:sched_switch'",
    ["rawtracepoint:sched_switch"] = "'*:sched_switch'",
    ["profile:hz:99"] = "'cpu-clock/freq=99/'",
    ["p:ms:10"] = "'cpu-clock/period=10000000/'",
    ["interval:s:1"] = "'--every 1s'",
    ["i:ms:250"] = "'--every 250ms'",
    ["interval:hz:4"] = "'--every 0.25s'",
    ["software:faults:1"] = "'faults/period=1/'",
    ["software:cpu:"] = "'cpu-clock'",
    ["hardware:cache-misses:1000000"] = "'cache-misses/period=1000000/'",
    ["fentry:vfs_read"] = "'kprobe:vfs_read'",
    ["kretfunc:vmlinux:vfs_read"] = "'kprobe:vfs_read' and read retval",
    ["k:vfs_read"] = "'kprobe:vfs_read'",
    ["ur:/bin/bash:readline"] = "'uretprobe:/bin/bash:readline'",
    ["u:libc:malloc"] = "'uprobe:libc:malloc'",
    ["watchpoint:0x1000:8:w"] = "'mem:0x1000/8:w'",
    ["BEGIN"] = 'hp.on("record_start"',
    ["cs,END"] = 'hp.on("record_end"',
  } do
    it("is answered with ours: " .. theirs, function()
      needs.tracepoints()
      needs.bpf()
      expect.refusal(box:hookperf("trace", theirs, "count()", "--", "true"), "write " .. ours)
      expect.refusal(box:record("-e", theirs, "true"), "write " .. ours)
    end)
  end

  it("is answered by `list events` too", function()
    local result = expect.status(1, box:hookperf("list", "events", "tracepoint:sched:*"))
    expect.contains(result.stderr, "write 'sched:*'")
  end)
end)
