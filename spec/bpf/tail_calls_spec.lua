local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

local SOURCE = [[
  #include <linux/bpf.h>
  #include <bpf/bpf_helpers.h>
  #include <hookperf.bpf.h>

  char LICENSE[] SEC("license") = "GPL";
  long calls;

  SEC("%s") int callee(void *context) { return hp_is_target() && calls++ < 0; }

  struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 2);
    __uint(key_size, 4);
    __array(values, int(void *));
  } table SEC(".maps") = { .values = { (void *)&callee, (void *)&callee } };

  SEC("%s") int caller(void *context) {
    if (hp_is_target()) bpf_tail_call(context, &table, 1);
    return 1;
  }
]]

describe("the target of a tail call", function()
  local box = sandbox.each(before_each, after_each)
  local GETPPID = "tp/syscalls/sys_enter_getppid"
  local PRINT = 'hp.on("record_end", function() print(object.globals.calls) end)'

  local function run(callee, caller, programs, ...)
    needs.bpf()
    needs.tracepoints()
    box:write("tail.bpf.c", SOURCE:format(callee, caller))
    local load = 'local object = hp.bpf.load("tail.bpf.c", { programs = { %s } }) '
    return box:script(load:format(programs) .. PRINT, { ... }, "--", sandbox.workload "getppid", 3)
  end

  it("is loaded and not attached, and hides no sample by returning zero #oldest", function()
    expect.output("3\n", run("tp", GETPPID, "", recipes.GETPPID))
    assert.equal(3, box:perf_count())
  end)

  it("may be in a section that libbpf handles", function()
    expect.output("1\n", run("raw_tp", "raw_tp/sched_process_exit", ""))
  end)

  it("is also attached if it has an event, unless it is left out", function()
    expect.output("6\n", run(GETPPID, GETPPID, ""))
    expect.output("3\n", run(GETPPID, GETPPID, "callee = false"))
    expect.output("6\n", run("tp", GETPPID, 'callee = "syscalls:sys_exit_getppid"'))
  end)

  it("gives the verdict in a filter", function()
    needs.bpf()
    needs.tracepoints()
    box:write("tail.bpf.c", SOURCE:format("tp", GETPPID))
    local result = box:record("-e", "tail.bpf.c", recipes.ACCOUNTANT, recipes.steps "getppid 3")
    assert.equal(0, recipes.accounts(expect.status(0, result)).seen)
  end)
end)
