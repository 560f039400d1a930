local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.probes.support"

local printed = support.printed

describe("the kernel's trampoline", function()
  local box = sandbox.each(before_each, after_each)

  local function install(workload)
    needs.tracepoints()
    shell.output { "cp", sandbox.workload(workload), box:path "prog" }
  end

  local function compile(compiler, output, source, ...)
    needs.tracepoints()
    box:write("source.c", "#define PROBED __attribute__((noipa))\n" .. source)
    expect.status(0, box:run(compiler, "-O2", "-w", "-o", output, "source.c", ...))
  end

  local function returns(name, binary)
    return box:record("--no-output", "-e", ("uretprobe:%s:%s"):format(binary or "./prog", name),
      support.lister "retval", "--", "./prog")
  end

  -- Runs a BPF program in that section, which adds up the results.
  local function sum(section, programs)
    needs.bpf()
    support.write_bpf(box, "sum.bpf.c", ([[
      #ifdef __TARGET_ARCH_arm64
      #define pt_regs user_pt_regs
      #endif
      SEC("%s") int sum(struct pt_regs *ctx) { return add(0, PT_REGS_RC(ctx)); }
    ]]):format(section))
    return box:record("--no-output", "--lua",
      ("hp.bpf.load('sum.bpf.c', { programs = { %s } })"):format(programs or ""),
      support.slots(1), "--", "./prog")
  end

  local function assert_quiet(expected, result)
    assert.equal(expected, printed(result))
    assert.is_nil(result.stderr:find "trampoline")
  end

  it("is set without a word where the jump leads to code that cannot unwind #arm64", function()
    install "returning"
    assert_quiet("uretprobe:to_library 1 0 1 0 1 0\n", returns "to_library")
  end)

  it("is set at any jump of a program that cannot unwind #oldest #arm64", function()
    install "dispatching"
    assert_quiet("uretprobe:dispatch 2 4 8 10\n", returns "dispatch")
  end)

  it("is refused where an exception may pass, whoever asks #arm64", function()
    install "returning"
    local function assert_refused(...)
      expect.refusal(box:record("--no-output", shell.words(...), "--", "./prog"),
        "dispatch calls through a pointer", "-fno-optimize-sibling-calls")
    end
    assert_refused("-e", "uretprobe:./prog:dispatch")
    assert_refused("-e", "uretprobe:./prog:dispatch/freq=99/")
    assert_refused("-e", "uretprobe:./prog:dispatch", "--filter", "retval > 1")
    assert_refused("--lua", "hp.kernel('uretprobe:./prog:dispatch', function() end)")
    assert_refused("--lua", "hp.span('uprobe:./prog:dispatch', function() end)")
  end)

  it("is refused where a preloaded library may do anything", function()
    install "dispatching"
    local words = { "-e", "uretprobe:./prog:dispatch", "--", "./prog" }
    expect.refusal(box:run("env", "LD_PRELOAD=", sandbox.binary, "record", words), "not safe")
  end)

  it("has the calls that nest too deeply for it counted as lost", function()
    needs.bpf()
    compile("cc", "prog", [[
      long inner(long), (*volatile next)(long) = inner;
      PROBED long outer(long n) { return next(n); }
      PROBED long inner(long n) { volatile long below = n > 1 ? outer(n - 1) : 0; return below; }
      int main(void) { return outer(100); }
    ]])
    for _, counter in ipairs {
      'hp.span("uprobe:./prog:outer", function() calls:add() end)',
      'hp.event "uretprobe:./prog:outer"; hp.on("sample", function() calls:add() end)',
    } do
      local result = box:script("local calls = hp.sum(); " .. counter
        .. '; hp.on("record_end", function(rec) print(calls:get(), rec.lost) end)', "--", "./prog")
      expect.contains(expect.output("64\t36\n", result).stderr, "36 calls were lost")
    end
  end)

  it("leaves such a function out of a glob", function()
    install "returning"
    local result = returns "[df][io][sr][pw]*"
    assert.equal("uretprobe:forward 31 32 34 35\n", printed(result))
    expect.contains(result.stderr, "uretprobe:dispatch is left out")
  end)

  it("does not keep a hook from the rest of a glob, of which some follow tail calls", function()
    install "returning"
    needs.bpf()
    local script = [[hp.kernel("uretprobe:./prog:[dfp][aio][rs][psw]*", function(s)
      if s.fields.retval == 31 then print(s.event) end
    end)]]
    local lines = shell.lines(printed(box:record("--no-output", "--lua", script, "--", "./prog")))
    table.sort(lines)
    assert.same({ "uretprobe:forward", "uretprobe:parse" }, lines)
  end)

  for _, section in ipairs { "uretprobe", "uretprobe.s", "uretprobe.multi" } do
    it("is set for a BPF program only where it is safe: " .. section, function()
      install "returning"
      assert_quiet("3\n", sum(section .. "/./prog:to_library"))
      assert_quiet("156\n", sum(section .. "/./prog:parse"))
      expect.refusal(sum(section .. "/./prog:forward"), "not safe", "hp.span")
      expect.refusal(sum(section, "sum = 'uretprobe:./prog:forward'"), "not safe")
    end)
  end

  it("is refused to a filter, a session and a recursion of tail calls", function()
    install "returning"
    expect.refusal(sum "uprobe.session/./prog:parse", "session")
    expect.refusal(sum "uretprobe/./prog:is_even", "recur")
    support.write_bpf(box, "keep.bpf.c",
      'SEC("exec=./prog;func=forward%return") int keep(void *ctx) { return 1; }')
    expect.refusal(box:record("-e", "keep.bpf.c", "--", "./prog"), "not safe")
  end)

  it("is refused in the unwinder, and where operator new may throw", function()
    install "returning"
    expect.refusal(returns("_Unwind_RaiseException", "libgcc_s"), "not safe")
    expect.refusal(returns("_Znam", "libstdc++"), "operator new", "not safe")
  end)

  it("is not needed for the C library's functions that read their return address", function()
    compile("gcc", "prog", [[
      #include <dlfcn.h>
      #include <setjmp.h>
      #include <unistd.h>
      int main(void) {
        jmp_buf here;
        if (!setjmp(here)) longjmp(here, 1);
        if (!vfork()) _exit(0);
        return !dlopen("libm.so.6", RTLD_NOW) || dlsym((void *)-1, "write") != write;
      }
    ]])
    for _, name in ipairs { "_setjmp", "vfork", "dlopen", "dlsym" } do
      assert.matches("^uretprobe:" .. name, printed(returns(name, "libc")))
    end
    expect.refusal(sum "uretprobe/libc:_setjmp", "reads its return address")
  end)

  it("is set at a blocking call, unless a thread may be cancelled", function()
    local source = [[
      #include <pthread.h>
      #include <unistd.h>
      extern "C" PROBED int doze(int n) { return usleep(n); }
      int main(int argc, char **) {
        try { if (argc > 1) throw CANCEL; } catch (int) {}
        return doze(1);
      }
    ]]
    compile("g++", "prog", source, "-DCANCEL=0")
    assert_quiet("uretprobe:doze 0\n", returns "doze")
    compile("g++", "prog", source, "-DCANCEL=pthread_cancel(pthread_self())")
    expect.refusal(returns "doze", "usleep is where a thread can be cancelled")
  end)

  it("is refused in a C program that has coroutines", function()
    local source = [[
      #include <ucontext.h>
      ucontext_t a, b;
      PROBED long yield(void) { SWITCH; return 1; }
      long (*volatile next)(void) = yield;
      PROBED long dispatch(void) { return next(); }
      int main(void) { return 0; }
    ]]
    local by_hand = shell.output { "uname", "-m" }:find "x86" and "mov %0, %%rsp" or "mov sp, %0"
    for _, switch in ipairs { "swapcontext(&a, &b)", ('asm("%s" :: "r"(&a))'):format(by_hand) } do
      compile("gcc", "prog", source, "-DSWITCH=" .. switch)
      expect.refusal(returns "dispatch", "not safe")
    end
  end)

  it("goes by the code of the program's own library, with or without symbols", function()
    for _, strip in ipairs { "-g", "-s" } do
      compile("g++", "libown.so", [[
        #include <string.h>
        char text[64];
        extern "C" long fill(long n) { memset(text, 'x', n); return strlen(text); }
        volatile long a, b, c;
        extern "C" long pick(long n) {
          switch (n) {
          case 0: return a + fill(a);
          case 1: return b * fill(b);
          case 2: throw n;
          case 3: return c - fill(c);
          case 4: return a ^ fill(b);
          case 5: return a | fill(c);
          }
          return 0;
        }
      ]], "-shared", "-fPIC", strip)
      compile("g++", "prog", [[
        extern "C" {
        long fill(long), pick(long);
        PROBED long to_fill(long n) { return fill(n); }
        PROBED long to_pick(long n) { return pick(n); }
        }
        int main() { try { to_pick(to_fill(2)); } catch (long) {} }
      ]], "-L.", "-lown", "-Wl,-rpath,$ORIGIN")
      assert_quiet("uretprobe:to_fill 2\n", returns "to_fill")
      expect.refusal(returns "to_pick", "not safe")
    end
  end)
end)
