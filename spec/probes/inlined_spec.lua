-- The calls of a function that do not pass its symbol's first instruction.
local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.probes.support"

describe("a probe", function()
  local box = sandbox.each(before_each, after_each)
  local COMMAND = { "--", "./inlining" }

  local function install()
    kernel.needs_kernel()
    shell.output { "cp", sandbox.workload "inlining", box.dir }
  end

  local function trace(name, code)
    install()
    return box:hookperf("trace", "uprobe:./inlining:" .. name, code, COMMAND)
  end

  local function record(event, field)
    install()
    return box:record("-e", event, support.lister(field), COMMAND)
  end

  describe("on an inlined function", function()
    it("has each call, with its own place for the argument #guest #oldest #arm64", function()
      assert.equal("", expect.output("sum(x): 111\n", trace("scale", "sum(x)")).stderr)
      expect.output("sum(arg1): 111\n", trace("scale", "sum(arg1)"))
      expect.output("count(): 3\n", trace("sca*", "count()"))
    end)

    it("needs no symbol, and follows pointers #arm64", function()
      local result = trace("ship", "print(order.size, str(label))")
      assert.equal("20 first\n20 second\n", support.printed(result))
      result = record("uprobe:./inlining:ship order->size", "size")
      expect.output("uprobe:ship 20 20\n", result)
    end)

    it("has each turn of a loop that clang has aligned", function()
      kernel.needs_kernel()
      box:write("loop.c", [[
        #include <unistd.h>
        static void step(void) { getppid(); }
        int main(int argc, char **argv) { for (int i = 0; i < argc + 9; i++) step(); }
      ]])
      expect.status(0, box:run("clang", "-O2", "-g", "loop.c", "-o", "loop"))
      local result = box:hookperf("trace", "uprobe:./loop:step", "count()", "--", "./loop")
      expect.contains(expect.output("count(): 10\n", result).stderr, "in a loop at 1 site")
    end)

    it("is recorded for perf", function()
      expect.status(0, record("uprobe:./inlining:scale", "x"))
      assert.equal(3, box:perf_count())
    end)

    it("counts a call as lost if its argument is gone", function()
      assert.equal("", expect.output("count(): 2\n", trace("note", "count()")).stderr)
      local result = expect.output("sum(unused): 5\n", trace("note", "sum(unused)"))
      expect.contains(result.stderr, "1 call was lost", "optimized away")
      result = expect.output("uprobe:note 5\n", record("uprobe:./inlining:note unused", "unused"))
      expect.contains(result.stderr, "1 call was lost", "inlined")
    end)

    it("says how many sites a span leaves out, and refuses one that has no other", function()
      local result = expect.output("sum(retval): 300\n", trace("scale", "sum(retval)"))
      expect.contains(result.stderr, "leaves out 2 sites where the function is inlined")
      expect.refusal(trace("ship", "sum(duration)"), "inlined wherever it is called")
    end)

    it("says how many sites a BPF program leaves out", function()
      install()
      support.write_bpf(box, "count.bpf.c", [[
        SEC("uprobe/./inlining:scale") int count(void *ctx) { add(0, 1); return 0; }
      ]])
      local result = box:record("-s", "count.bpf.c", support.slots(1), COMMAND)
      expect.contains(expect.output("1\n", result).stderr, "leaves out 2 sites")
    end)
  end)

  describe("on a function that gcc has split", function()
    it("has each call once", function()
      expect.contains(shell.output { "nm", sandbox.workload "inlining" }, "report.part.0")
      expect.output("count(): 5\n", trace("report", "count()"))
    end)

    it("says what it cannot see without debugging information", function()
      install()
      shell.output { "strip", "--strip-debug", box:path "inlining" }
      local result = box:hookperf("trace", "uprobe:./inlining:report", "count()", COMMAND)
      expect.contains(expect.output("count(): 2\n", result).stderr, "gcc has split it")
    end)
  end)

  describe("on an IFUNC", function()
    it("has each call once, though one variant uses another #arm64", function()
      expect.output("sum(arg1): 10\n", trace("pick", "sum(arg1)"))
      assert.equal("", expect.output("sum(retval): 10\n", trace("pick", "sum(retval)")).stderr)
      expect.output("uprobe:pick 1 2 3 4\n", record("uprobe:./inlining:pick arg1", "arg1"))
      local returns = { "trace", "uretprobe:./inlining:pick", "sum(retval)" }
      expect.output("sum(retval): 10\n", box:hookperf(returns, COMMAND))
    end)

    it("says so if recorded returns cannot tell that", function()
      local result = record("uretprobe:./inlining:pick", "retval")
      expect.contains(expect.output("uretprobe:pick 1 2 3 4 4\n", result).stderr, "returns twice")
    end)

    it("names another that shares a variant", function()
      needs.bpf()
      box:write("twins.c", [[
        static int both(void) { return 0; }
        static void *choose_copy(void) { return both; }
        static void *choose_move(void) { return both; }
        int copy(void) __attribute__((ifunc("choose_copy")));
        int move(void) __attribute__((ifunc("choose_move")));
        int main(void) { return copy() + move(); }
      ]])
      expect.status(0, box:run("gcc", "twins.c", "-o", "twins"))
      local result = box:hookperf("trace", "uprobe:./twins:copy", "count()", "--", "./twins")
      expect.contains(expect.output("count(): 2\n", result).stderr, "calls of move too")
    end)

    it("is in the variant of memcpy that each process runs #arm64", function()
      install()
      local line = "./inlining; GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX_Fast_Unaligned_Load ./inlining"
      local code = "if arg3 == 4321 then count() end"
      local result = box:hookperf("trace", "uprobe:libc:memcpy", code, "--", "sh", "-c", line)
      expect.output("count(): 8\n", result)
      code = "if arg3 == 4321 and duration >= 0 then count() end"
      expect.output("count(): 4\n", box:hookperf("trace", "uprobe:libc:memcpy", code, COMMAND))
    end)
  end)
end)
