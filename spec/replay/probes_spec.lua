local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

describe("a script that declares probes", function()
  local box = sandbox.each(before_each, after_each)

  it("selects them in replay, whatever their binary and arguments", function()
    needs.root()
    needs.tracepoints()
    local script = ([[
      hp.event "uprobe:STEPS:step_lseek offset,uretprobe:STEPS:step_lseek"
      hp.on("sample", function(s) print(s.event, s.fields.offset) end)
    ]]):gsub("STEPS", { STEPS = sandbox.workload "steps" })
    local expected = "uprobe:step_lseek\t77\nuretprobe:step_lseek\tnil\n"
    expect.output(expected, box:script(script, recipes.GETPPID, recipes.steps "getppid 1 lseek 77"))
    expect.output(expected, box:hookperf("replay", "-s", "script.lua"))
  end)

  local function write_filter()
    needs.program "clang"
    box:write("seeks.bpf.c", [[
      #include <linux/bpf.h>
      #include <bpf/bpf_helpers.h>
      char LICENSE[] SEC("license") = "GPL";
      struct {
          __uint(type, BPF_MAP_TYPE_ARRAY);
          __uint(max_entries, 1);
          __type(key, int);
          __type(value, long);
      } wanted SEC(".maps");
      SEC("exec=./steps;func=step_lseek offset")
      int seek(void *context, int err, char *offset) { return 1; }
      SEC("tracepoint/syscalls/sys_enter_getppid")
      int ask(void *context) { return 1; }
    ]])
    return [[
      hp.event "./seeks.bpf.c,syscalls:sys_enter_sync"
      hp.bpf.map("wanted"):set(0, 5)
      hp.on("sample", function(s) print(s.event, hp.bpf.map("wanted"):get(0)) end)
    ]]
  end

  local FILTERED = "syscalls:sys_enter_getppid\t5\nuprobe:step_lseek\t5\n"

  it("selects the events of a BPF filter in replay, and has its maps", function()
    needs.bpf()
    needs.tracepoints()
    expect.status(0, box:run("ln", "-s", sandbox.workload "steps", "steps"))
    local others = { "-e", "syscalls:sys_enter_lseek" }
    local command = recipes.steps "getppid 1 lseek 77"
    expect.output(FILTERED, box:script(write_filter(), others, command))
    expect.output(FILTERED, box:hookperf("replay", "-s", "script.lua"))
  end)

  it("has a filter's events and maps under the harness", function()
    box:write("script.lua", 'local hp = require "hookperf"\n' .. write_filter())
    box:write("script_spec.lua", ([[
      it("runs", function()
        local run = require("hookperf.testing").load "script.lua"
        assert.equal(5, run.maps.wanted:get(0))
        run:start()
        run:sample { event = "syscalls:sys_enter_getppid" }
        run:sample { event = "syscalls:sys_enter_lseek" }
        run:sample { event = "uprobe:step_lseek" }
        assert.equal(%q, run:output())
      end)
    ]]):format(FILTERED))
    expect.status(0, box:hookperf("test", "script_spec.lua"))
  end)
end)
