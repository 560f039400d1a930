local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local NO_FRAME_POINTERS = { "-O2", "-fomit-frame-pointer" }
local ONLY_FRAME_POINTERS = { "-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables" }
local WHOLE = "spin;inner;outer;main;"

describe("--call-graph auto", function()
  local box = sandbox.each(before_each, after_each)
  local nested = sandbox.workload "nested"

  local function record(mode, ...)
    needs.perf_events()
    return box:record(names.USER_CLOCK, "--call-graph", mode, ...)
  end

  it("gives whole stacks, which replay and stock perf read from the file #guest", function()
    names.build(box, "app", NO_FRAME_POINTERS)
    local result = record("auto", names.STACKS, "--", "./app", "qsort")
    names.mostly(";inner;outer;main;", result)
    names.mostly(";_start", result)
    expect.output(result.stdout, box:hookperf("replay", names.STACKS))
    assert.same(names.chains(box), names.perf_chains(box))
  end)

  it("writes no copy of the stack, and needs no binary to give the chains", function()
    names.build(box, "app", NO_FRAME_POINTERS)
    expect.status(0, record("auto", "--", "./app", "loop"))
    local chains = names.chains(box)
    assert.is_true(#box:read "perf.data" < 10000 + 200 * #chains)
    assert.not_matches("STACK_USER", box:perf("evlist", "-v"))
    os.remove(box:path "app")
    assert.same(chains, names.chains(box))
    names.mostly("whole", box:hookperf("replay", names.ENDS))
  end)

  it("works for an ordinary user who may lock no more than the smallest ring", function()
    needs.ordinary_user()
    names.build(box, "app", NO_FRAME_POINTERS)
    local limited = { "prlimit", "--memlock=0", box:unprivileged(), "record", "-F", 999 }
    names.mostly(WHOLE, box:run(limited, "--call-graph", "auto", names.STACKS, "./app", "loop"))
  end)

  it("copies less for a small ring", function()
    names.mostly(WHOLE, record("auto", "-m", "64K", names.STACKS, "--", nested, "loop"))
  end)

  it("is what a script gets that asks for it, unless the command line says otherwise", function()
    needs.perf_events()
    names.build(box, "app", NO_FRAME_POINTERS)
    local wish = { "--lua", 'hp.event("default", { call_graph = "auto", freq = 999 })' }
    for _, events in ipairs { {}, { "-e", "cpu-clock:u" } } do
      names.mostly(WHOLE, box:record(events, wish, names.STACKS, "--", "./app", "loop"))
      names.never(WHOLE, box:record(events, "-g", wish, names.STACKS, "--", "./app", "loop"))
    end
  end)

  it("keeps a tracepoint's fields and kernel frames, beside an event without stacks", function()
    needs.tracepoints()
    local hook = [[hp.on("sample", function(s)
      local stack = s:stack()
      print(s.fields.count, stack[#stack].symbol, s.partial)
    end, { event = "syscalls:*" })]]
    local events = { "-e", "syscalls:sys_enter_write/call-graph=auto/,page-faults" }
    local result = box:record(events, "--lua", hook, "--", nested, "loop", 1)
    expect.output("8\t_start\tfalse\n", result)
    expect.output(result.stdout, box:hookperf("replay", "--lua", hook))
  end)

  it("fills snapshots and rotated files with chains", function()
    names.build(box, "app", NO_FRAME_POINTERS)
    local snapshot = { "--lua", 'hp.on("record_end", function() hp.snapshot "out.snap" end)' }
    expect.status(0, record("auto", "--keep-last", "1M", snapshot, "--", "./app", "loop"))
    expect.status(0, record("auto", "-o", "out", "--switch-output=4K", "./app", "loop", 200))
    local with_stacks = 0
    for _, file in ipairs(recipes.files(box, "^out%.")) do
      local stacks = expect.status(0, box:hookperf("replay", "-i", file, names.STACKS)).stdout
      with_stacks = with_stacks + (stacks:find(WHOLE .. "[^\n]*_start") and 1 or 0)
      assert.equal(#shell.lines(stacks), box:perf_count(file))
    end
    assert.is_true(with_stacks >= 3)
  end)

  it("passes through code that has only frame pointers", function()
    names.build(box, "app", "-O0", ONLY_FRAME_POINTERS)
    local result = record("auto", names.STACKS, "--", "./app", "qsort")
    names.mostly("compare;", result)
    names.mostly("qsort", result)
    names.mostly(";inner;outer;main;", result)
    names.mostly("whole", box:hookperf("replay", names.ENDS))
  end)

  for kind, flags in pairs { with = "-fno-omit-frame-pointer", without = ONLY_FRAME_POINTERS } do
    it(("follows frame pointers beyond the copy, %s unwind tables"):format(kind), function()
      names.build(box, "app", "-O0", flags)
      for _, size in ipairs { 8, 256 } do
        local result = record("auto," .. size, names.STACKS, "--", "./app", "deep")
        names.mostly("spin;" .. ("descend;"):rep(100) .. "inner;outer;main;", result)
      end
    end)
  end

  it("passes through the stubs of Python 3.12, which have no frame pointer", function()
    if jit.arch ~= "x64" then
      needs.excuse "needs x86-64"
    end
    box:write("stub.c", [[
      #include <stdio.h>
      #include <string.h>
      #include <sys/mman.h>
      #include <time.h>
      #include <unistd.h>
      static void interpret(void) {
        while (clock() < CLOCKS_PER_SEC / 5) for (volatile int i = 0; i < 100000; i++) {}
      }
      int main(void) {
        char path[64], *stub = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(stub, "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3", 11);
        sprintf(path, "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "w");
        fprintf(map, "%p b py::f\n", stub);
        fclose(map);
        ((void (*)(void (*)(void)))stub)(interpret);
        return !fputs(path, stderr);
      }
    ]])
    expect.status(0, box:run("cc", NO_FRAME_POINTERS, "stub.c"))
    local result = record("auto", names.STACKS, "--", "./a.out")
    os.remove(result.stderr:match "/tmp/perf%-%d+%.map")
    names.mostly("interpret;py::f;main;", result)
  end)

  it("passes through a signal handler", function()
    local result = record("auto", names.STACKS, "--", nested, "signal")
    names.mostly("raise;inner;outer;main;", result)
    assert.same(names.chains(box), names.perf_chains(box))
  end)

  it("refuses a size that the kernel does not copy", function()
    expect.refusal(box:record("--call-graph", "auto,65K", "true"), "'65K' is not a stack size")
  end)
end)

describe("s.partial", function()
  local box = sandbox.each(before_each, after_each)

  for _, case in ipairs {
    { "whole", "auto", NO_FRAME_POINTERS },
    { "whole", "dwarf", NO_FRAME_POINTERS },
    { "whole", "fp", { "-fno-omit-frame-pointer" } },
    { "whole", "fp", { "-fno-omit-frame-pointer", "-static" } },
    { "partial", "auto,256", NO_FRAME_POINTERS },
    { "partial", "dwarf,256", NO_FRAME_POINTERS },
    { "partial", "fp", NO_FRAME_POINTERS },
    { "partial", "auto", { NO_FRAME_POINTERS, "-fno-asynchronous-unwind-tables" } },
  } do
    local answer, mode, flags = case[1], case[2], shell.words(case[3])
    it(("says %s for %s and %s"):format(answer, mode, table.concat(flags, " ")), function()
      needs.perf_events()
      names.build(box, "app", flags)
      local result = box:record(names.USER_CLOCK, "--call-graph", mode, names.ENDS, "./app", "deep")
      names.mostly(answer, result)
      names.never("truncated", result)
      expect.output(result.stdout, box:hookperf("replay", names.ENDS))
    end)
  end

  it("is false for a sample without a stack", function()
    needs.perf_events()
    local workload = { sandbox.workload "nested", "loop" }
    names.never("partial", box:record(names.USER_CLOCK, names.ENDS, workload))
  end)
end)
