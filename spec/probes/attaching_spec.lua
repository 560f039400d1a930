local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.probes.support"

local printed, probed, slots = support.printed, support.probed, support.slots

describe("attaching", function()
  local box = sandbox.each(before_each, after_each)

  -- Each section gets a program pN, which counts in slot N what the recorded tasks do.
  local function write_counters(sections)
    local code = { "#include <stdbool.h>\n#include <bpf/usdt.bpf.h>\n#include <hookperf.bpf.h>" }
    for i, section in ipairs(sections) do
      local program = 'SEC("%s") int p%d(void *ctx) { add(%d, hp_is_target()); return 0; }'
      code[i + 1] = program:format(section, i - 1, i - 1)
    end
    support.write_bpf(box, "count.bpf.c", table.concat(code, "\n"))
  end

  local function run(programs, count, ...)
    needs.bpf()
    needs.tracepoints()
    support.install(box)
    local load = ('hp.bpf.load("count.bpf.c", { programs = { %s } })'):format(programs)
    return box:record("--lua", load, slots(count), ...)
  end

  local function counts(sections, programs)
    write_counters(sections)
    return printed(run(programs, #sections, probed("seek", "call", "sell")))
  end

  it("goes by each program's section #guest", function()
    assert.equal("1 1 222 222 1 1 1\n", counts({
      "tp_btf/sched_process_exit", "raw_tp/sched_process_exit", "tp/syscalls/sys_enter_lseek",
      "uprobe/./probed:user_lseek", "uretprobe/./probed:handle", "usdt/./probed:shop:packed",
      "exec=./probed;func=handle",
    }, ""))
  end)

  it("goes by opts.programs, which may name several places", function()
    assert.equal("1 1 444 223 1 2 1\n", counts({
      "tp_btf/dummy", "raw_tp", "tracepoint", "uprobe", "usdt", "uprobe", "?uprobe/./probed:handle",
    }, [[
      p0 = "sched:sched_process_exit", p1 = "sched:sched_process_exit",
      p2 = "syscalls:sys_e*_lseek", p3 = "uprobe:./probed:user_lseek,uretprobe:./probed:handle",
      p4 = "usdt:./probed:shop:packed", p5 = "usdt:./probed:shop:sold", p6 = true,
    ]]))
  end)

  it("takes kprobes, fentry and fexit, and retargets them #guest #oldest", function()
    needs.guest()
    assert.equal("222 222 222 222 222 222 444 222\n", counts({
      "kprobe/null_lseek", "kretprobe/null_lseek", "ksyscall/lseek", "fentry/null_lseek",
      "fentry/dummy", "fexit/dummy", "kprobe", "kprobe/dummy",
    }, [[
      p4 = "fentry:sys_lseek", p5 = "kretprobe:null_lseek",
      p6 = "kprobe:null_lseek,kprobe:sys_lseek", p7 = "kretprobe:null_lseek",
    ]]))
  end)

  it("opens a sampling event on the recording's target #guest", function()
    write_counters { "perf_event" }
    local command = { "--", "sh", "-c", "./probed; true" }
    local result = run('p0 = "page-faults/period=1/"', 1, "-e", "page-faults/period=1/", command)
    assert.equal(box:perf_count() .. "\n", printed(result))
    assert.is_true(box:perf_count() > 100)
  end)

  it("passes the arguments that a target names", function()
    local code = 'SEC("uprobe") int p(void *ctx, int err, long debt) { return add(0, debt); }'
    support.write_bpf(box, "count.bpf.c", code)
    local result = run('p = "uprobe:./probed:handle request->client->debt"', 1, probed "call")
    assert.equal("-300\n", printed(result))
  end)

  it("does not let a program that returns 0 hide its tracepoint", function()
    write_counters { "tp/syscalls/sys_enter_getppid" }
    assert.equal("40\n", printed(run("", 1, recipes.GETPPID, recipes.steps "getppid 40")))
    assert.equal(40, box:perf_count())
  end)

  it("is refused with the remedy where nothing can attach a program", function()
    local function refused(section, programs, message)
      write_counters { section }
      expect.refusal(run(programs, 1, "--", "true"), "program 'p0'", message, 'p0 = "EVENT"')
    end
    refused("perf_event", "", "names no event")
    refused("perf_event", 'p0 = "sched:sched_switch"', "is for a sampling event")
    refused("perf_event", 'p0 = "count.bpf.c"', "is a BPF filter")
    refused("raw_tp", "", "names no event")
    refused("raw_tp", 'p0 = "sched:nothing"', "no such tracepoint")
    refused("fentry/dummy", 'p0 = "fentry:vfs_raed"', "did you mean 'vfs_read'")
    refused("tp_btf/sched_switch", 'p0 = "sched:nothing"', "no tracepoint 'nothing'")
    refused("fentry/dummy", 'p0 = "cpu-clock"', "as in fentry:vfs_read")
  end)

  it("needs neither the kernel nor the binary under --help", function()
    write_counters { "exec=./absent;func=f a->b", "kprobe" }
    expect.status(0, box:script([[
      assert(hp.can_attach "kprobe:nothing")
      hp.event "uprobe:./absent:f a->b"
      hp.bpf.load("count.bpf.c", { programs = { p1 = "kprobe:nothing" } }).maps.slots:set(0, 1)
    ]], "--help"))
  end)

  describe("can be tried with hp.can_attach", function()
    local function answers(...)
      needs.bpf()
      needs.tracepoints()
      support.install(box)
      local script = ([[
        for spec in (%q):gmatch "[^\n]+" do
          local can, reason = hp.can_attach(spec)
          io.write(can and "y" or reason and "n")
        end
        hp.stop()
      ]]):format(table.concat({ ... }, "\n"))
      return printed(box:script(script, "--", "true"))
    end

    it("for events and user probes", function()
      assert.equal("yyyy", answers("cpu-clock/freq=99/", "sched:sched_switch",
        "uprobe:./probed:handle level", "usdt:./probed:shop:sold"))
      assert.equal("nnnnn", answers("sched:nothing", "uprobe:./probed:nothing",
        "uprobe:./probed:handle nothing", "kprobe:nothing", "fentry:nothing"))
    end)

    it("for the kernel's functions #guest", function()
      needs.guest()
      assert.equal("yyyyn", answers("kprobe:null_lseek", "fentry:null_lseek", "fexit:sys_lseek",
        "fentry:v9fs_file_open", "kprobe:do_int3"))
    end)
  end)
end)
