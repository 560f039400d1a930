local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.testing.support"

local raises = support.raises
local LSEEK = "syscalls:sys_enter_lseek"

describe("the harness", function()
  local box = sandbox.each(before_each, after_each)

  it("reads and assigns a script's variables", function()
    local run = support.start(
      box,
      [[
      local limit, seen = 10, { count = 0 }
      label = "global"
      hp.on("sample", function() seen.count = seen.count + limit end)
    ]]
    )
    run:sample()
    run.globals.limit = 1
    run:sample()
    assert.same({ { count = 11 }, "global" }, { run.globals.seen, run.globals.label })
    raises("no variable 'limt'", function() return run.globals.limt end)
    raises("no variable 'limt'", function() run.globals.limt = 1 end)
  end)

  it("assigns a setting of a kernel hook", function()
    local run = support.start(
      box,
      [[
      local limit = 10
      hp.kernel("a:b", function(s) if s.fields.n > limit then print(s.fields.n) end end)
    ]]
    )
    run:sample { event = "a:b", fields = { n = 4 } }
    run.globals.limit = 1
    run:sample { event = "a:b", fields = { n = 5 } }
    support.printed(run, "5")
  end)

  it("reads and assigns the globals of a BPF object", function()
    box:write("tally.bpf.c", shell.read(sandbox.root .. "/spec/repl/tally.bpf.c"))
    local run = support.start(
      box,
      [[
      local object = hp.bpf.load "tally.bpf.c"
      hp.on("sample", function() object.globals.tally.calls = object.globals.tally.sum + 1 end)
    ]]
    )
    run.globals.tally = { sum = 6 }
    run:sample { event = "cpu-clock" }
    assert.same({ calls = 7, sum = 6 }, run.globals.tally)
  end)

  it("has as many CPUs as a spec asks for, and two if it is strict", function()
    box:write(
      "each.bpf.c",
      [[
      #include <linux/bpf.h>
      #include <bpf/bpf_helpers.h>
      struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); __uint(max_entries, 1);
        __type(key, int); __type(value, long);
      } each SEC(".maps");
    ]]
    )
    local source = [[
      local object = hp.bpf.load "each.bpf.c"
      hp.on("record_start", function() print(#object.maps.each:get(0)) end)
    ]]
    support.printed(support.start(box, source, { cpus = 5 }), "5")
    support.printed(support.start(box, source, { strict = true }), "2")
    raises("option 'cpus'", support.load, box, "", { cpus = 0 })
  end)

  it("fails on a fault, if it is strict", function()
    local source = 'hp.on("sample", function() error "broken" end)'
    local lenient, strict =
      support.start(box, source), support.start(box, source, { strict = true })
    lenient:sample()
    assert.equal(1, #lenient:faults())
    raises("broken", strict.sample, strict)
  end)

  it("fails on a field that the real event lacks or has in another type, if strict", function()
    needs.tracepoints()
    local run = support.printing(box, "s.event", { strict = true })
    local function feed(event, fields) run:sample { event = event, fields = fields } end
    raises("has no field 'ofset'", feed, LSEEK, { ofset = 1 })
    raises("'offset' is an integer", feed, LSEEK, { offset = "1" })
    raises("'prev_comm' is a string", feed, "sched:sched_switch", { prev_comm = 1 })
    feed(LSEEK, { offset = 1 })
    feed("unknown:here", { any = 1 })
    support.printed(run, LSEEK, "unknown:here")
  end)
end)
