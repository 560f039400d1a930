local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local LEAN = { "-O2", "-fomit-frame-pointer" }
local SHORT = "%% of the stacks stop short of their root: "
local UNNAMED = "%% of the stacks lack names: "

describe("the closing line on a poor profile", function()
  local box = sandbox.each(before_each, after_each)

  local function record(mode, ...)
    needs.perf_events()
    return box:record(names.USER_CLOCK, "--call-graph", mode, ...)
  end

  -- That the last line gives a share of more than half, and has the parts.
  local function says(result, share, ...)
    local lines = shell.lines(expect.status(0, result).stderr)
    local percent = lines[#lines]:match("(%d+)" .. share)
    assert.is_true(tonumber(percent or 0) > 50, result.stderr)
    expect.contains(lines[#lines], ...)
  end

  local function is_silent(result)
    assert.not_matches("%% of the", expect.status(0, result).stderr)
  end

  it("is absent for a good one, under -q, and when no script uses the stacks", function()
    names.build(box, "app", LEAN)
    is_silent(record("auto", names.STACKS, "./app", "deep", 300))
    is_silent(record("fp", names.STACKS, sandbox.workload "nested", "deep", 300))
    is_silent(record("fp", "-q", names.STACKS, "./app", "deep"))
    is_silent(record("fp", "./app", "deep"))
  end)

  it("blames missing frame pointers, live and in replay", function()
    names.build(box, "app", LEAN)
    local parts = { box:path "app" .. " has no frame pointers", "--call-graph auto" }
    says(record("fp", names.STACKS, "./app", "deep"), SHORT, unpack(parts))
    says(box:hookperf("replay", names.STACKS_AT_END), SHORT, unpack(parts))
  end)

  it("blames a copy that is too small, also without a script", function()
    names.build(box, "app", LEAN)
    says(record("auto,256", "./app", "deep"), SHORT, "deeper than the copy", "auto,64K")
    says(box:hookperf("replay", names.STACKS), SHORT, "deeper than the copy")
  end)

  it("suggests nothing that is in use", function()
    local winding = sandbox.workload "winding"
    local result = record("auto,64K", winding, "deep", "burn")
    says(result, SHORT, "deeper than the copy", "the kernel unwind")
    assert.not_matches("auto,64K", result.stderr)
    assert.not_matches("auto", box:hookperf("replay", names.STACKS).stderr)
  end)

  it("blames a signal handler's own stack", function()
    local result = record("auto,64K", sandbox.workload "winding", "elsewhere", "burn")
    says(result, SHORT, "a signal handler has a stack of its own")
  end)

  it("blames the commoner of two causes in one program", function()
    needs.program "cc"
    box:write("app.c", [[
      #include <signal.h>
      #include <string.h>
      #include <unistd.h>
      static char other[1 << 17];
      __attribute__((noipa)) static void work(long n) { for (volatile long i = 0; i < n; i++) {} }
      static void handle(int number) { work(3e7); _exit(0); }
      __attribute__((noipa)) static void deep(void) {
        char room[100000];
        explicit_bzero(room, sizeof(room));
        work(2e8);
        __asm__("");
      }
      int main(void) {
        deep();
        sigaltstack(&(stack_t){.ss_sp = other, .ss_size = sizeof(other)}, 0);
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, 0);
        return *(volatile int *)8;
      }
    ]])
    expect.status(0, box:run("cc", LEAN, "-w", "app.c", "-oapp"))
    says(record("auto,64K", "./app"), SHORT, "deeper than the copy")
  end)

  it("passes over a lone caller without a name, in a library", function()
    needs.program "cc"
    box:write("library.c", [[
      __attribute__((noipa)) static void hidden(void (*work)(void)) { work(); __asm__(""); }
      void run(void (*work)(void)) { hidden(work); __asm__(""); }
    ]])
    box:write("app.c", [[
      void run(void (*)(void));
      static void work(void) { for (volatile long i = 0; i < 100000000; i++) {} }
      int main(void) { run(work); }
    ]])
    expect.status(0, box:run("cc", "-O1", "-s", "-shared", "-fPIC", "library.c", "-olibrun.so"))
    expect.status(0, box:run("cc", "-O1", "app.c", "./librun.so", "-oapp"))
    is_silent(names.mostly("work;?;run;main", record("auto", names.STACKS, "./app")))
  end)

  it("takes its share of the samples that have a stack", function()
    needs.tracepoints()
    names.build(box, "app", LEAN)
    local flood = { "-e", "syscalls:sys_enter_getppid/call-graph=no/" }
    local job = ("./app deep; %s 20000"):format(sandbox.workload "getppid")
    local user = { "--lua", 'hp.on("sample", function(s) s:stack() end)' }
    says(record("fp", flood, user, "--", "sh", "-c", job), SHORT, "no frame pointers")
  end)

  it("blames missing unwind tables", function()
    names.build(box, "app", LEAN, "-fno-asynchronous-unwind-tables")
    says(record("auto", "./app", "deep"), SHORT, "/app has no unwind tables")
  end)

  it("does not take an unused frame pointer for the mark of the root", function()
    needs.program "cc"
    box:write("app.c", [[
      #include <unistd.h>
      __attribute__((noipa)) static void work(void) { for (volatile long i = 0; i < 1e8; i++) {} }
      void _start(void) { work(); _exit(0); }
    ]])
    local flags = { "-fno-asynchronous-unwind-tables", "-nostartfiles", "-static" }
    expect.status(0, box:run("cc", LEAN, flags, "app.c", "-oapp"))
    says(record("auto", "./app"), SHORT, "/app has no unwind tables")
  end)

  it("blames a buffer on the stack that was never touched", function()
    needs.program "cc"
    box:write("app.c", [[
      int main(void) {
        volatile char buffer[1 << 20];
        for (long i = 0; i < 200000000; i++) buffer[0] = i;
      }
    ]])
    expect.status(0, box:run("cc", "-O1", LEAN, "-fno-stack-clash-protection", "app.c", "-oapp"))
    says(record("auto,64K", "./app"), SHORT, "untouched page", box:path "app")
  end)

  it("does not count the samples that are between two programs", function()
    needs.perf_events()
    needs.root()
    local hook = [[hp.on("sample", function(s)
      local frames = s:stack()
      if s.kernel and not frames[#frames].dso and s.comm == "true" then print(s.partial) end
    end)]]
    local command = { "sh", "-c", "for i in $(seq 150); do /bin/true; done" }
    local flags = { "-e", "cpu-clock", "-F", 4999, "--call-graph", "auto", "--lua", hook }
    names.mostly("false", box:record(flags, "--", command))
  end)

  it("blames a stripped file, for stacks and for leaves", function()
    names.build(box, "app", "-s")
    local result = record("auto", names.STACKS, "./app", "loop")
    says(result, UNNAMED, "/app is stripped", "debug package")
    says(box:hookperf("replay", names.LEAVES), "%% of the samples have no name", "is stripped")
  end)

  it("blames a file that has changed or gone", function()
    names.build(box, "app")
    is_silent(record("auto", names.STACKS, "./app", "loop"))
    names.build(box, "app", "-DSPIN=other")
    says(box:hookperf("replay", names.STACKS), UNNAMED, "/app has changed", "--names")
    os.remove(box:path "app")
    says(box:hookperf("replay", names.STACKS), UNNAMED, "/app cannot be found", "--symfs")
  end)

  it("gives both shares in one line", function()
    names.build(box, "app", LEAN, "-s")
    local result = record("fp", names.STACKS, "./app", "deep")
    says(result, SHORT, "no frame pointers")
    says(result, UNNAMED, "is stripped")
  end)

  it("gives a cause of both only once", function()
    names.build(box, "app", LEAN)
    record("dwarf", "./app", "loop")
    os.remove(box:path "app")
    local said = box:hookperf("replay", names.STACKS).stderr
    assert.matches("root, and %d+" .. UNNAMED .. "[^\n:]* cannot be found[^\n:]*\n$", said)
  end)

  it("gives the true share of a long recording, though it examines only a part", function()
    names.build(box, "good", "-fno-omit-frame-pointer")
    names.build(box, "poor", LEAN)
    needs.perf_events()
    local command = { "sh", "-c", "./good deep 450; ./poor deep 150" }
    local event = { "-e", "cpu-clock:u", "-c", 100000, "-g" }
    local result = box:record(event, names.ENDS, names.STACKS, command)
    local _, partial = result.stdout:gsub("partial\n", "")
    local _, whole = result.stdout:gsub("whole\n", "")
    assert.is_true(partial + whole > 2048)
    local said = tonumber(result.stderr:match("(%d+)" .. SHORT))
    assert.near(100 * partial / (partial + whole), said, 2)
  end)
end)
