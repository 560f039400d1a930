-- hp.global
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local staged = require "spec.testing.support"
local support = require "spec.kernel.support"

local MACHINES = " #guest #oldest #arm64"

describe("hp.global", function()
  local box = sandbox.each(before_each, after_each)

  -- Prints the expressions at each of the workload's marks, after the mark's number.
  local function at_marks(expressions, ...)
    for _, name in ipairs { "globals", "libglobals" } do
      shell.output { "cp", sandbox.workload(name), box.dir }
    end
    return support.printed(box, ([[
      local PROGRAM, LIBRARY = "./globals", "./libglobals"
      local function first(pointer) return pointer and pointer[0] end
      hp.kernel("syscalls:sys_enter_lseek", function(s)
        if s.fields.fd == 999 then print(s.fields.offset, %s) end
      end)
      hp.on("record_end", function(rec) if rec.lost > 0 then print("lost", rec.lost) end end)
    ]]):format(expressions), "--", ...)
  end

  it("finds a program's variables, with their types" .. MACHINES, function()
    assert.equal("1 -5 ann 30 true\n", at_marks([[
      hp.global("till", PROGRAM).debt, hp.global("till", PROGRAM).owner,
      hp.global("prices", PROGRAM)[2], first(hp.global("is_open", PROGRAM))
    ]], "./globals", "mark"))
  end)

  it("is nil in a process that does not map the file, even a copy of it" .. MACHINES, function()
    shell.output { "cp", sandbox.workload "globals", box:path "other" }
    local read = 'hp.global("till", PROGRAM) ~= nil, first(hp.global("visits", LIBRARY))'
    assert.equal("1 false nil\n", at_marks(read, "./other", "mark"))
  end)

  it("follows a library as it comes, is inherited, moves and goes" .. MACHINES, function()
    local deeds = { "mark", "open", "mark", "mark", "fork", "close", "mark", "open", "mark" }
    assert.equal(
      "1 nil\n2 1\n3 1\n4 1\n5 nil\n6 2\n",
      at_marks('first(hp.global("visits", LIBRARY))', "./globals", deeds)
    )
  end)

  it("finds a library below thousands of other mappings" .. MACHINES, function()
    local read = 'first(hp.global("visits", LIBRARY))'
    assert.equal("1 nil\n2 1\n", at_marks(read, "./globals", "crowd", "mark", "open", "mark"))
  end)

  it("counts a search that is too long as lost", function()
    local read = 'first(hp.global("visits", LIBRARY))'
    local crowds = { "crowd", "crowd", "crowd", "crowd", "crowd", "crowd", "crowd" }
    assert.equal("1 nil\nlost 1\n", at_marks(read, "./globals", crowds, "mark"))
  end)

  it("gives the program's copy of a library's variable, where it has taken one", function()
    local read = 'hp.cast("int", hp.global("optind", "libc"))[0]'
    assert.equal("1 77\n", at_marks(read, "./globals", "mark"))
  end)

  it("finds the variables of a program that the loader was told to run", function()
    local loader = shell.output({ "ldd", sandbox.workload "globals" }):match "(/%S+/ld%-%S+)"
    assert.equal("1 -5\n", at_marks('hp.global("till", PROGRAM).debt', loader, "./globals", "mark"))
  end)

  for _, flags in ipairs { { "-no-pie" }, { "-static" }, { "-gsplit-dwarf" } } do
    it("takes C++ names, in a program that is built with " .. flags[1], function()
      needs.program "g++"
      box:write("shop.cc", [[
        #include <unistd.h>
        namespace shop { struct Till { static short opened; }; short Till::opened; long sum; }
        int main() { shop::Till::opened = -2; shop::sum = 9; lseek(999, 1, 0); }
      ]])
      expect.status(0, box:run("g++", "-g", flags, "shop.cc", "-o", "shop"))
      assert.equal("1 -2 9\n", at_marks([[
        hp.global("shop::Till::opened", "./shop")[0], hp.global("shop::sum", "./shop")[0]
      ]], "./shop"))
    end)
  end

  it("finds the kernel's variables, and the running CPU's own" .. MACHINES, function()
    support.needs_kernel()
    if not shell.read("/proc/kallsyms"):find " __per_cpu_offset\n" then
      local source = 'hp.kernel("cpu-clock", function() print(hp.global "jiffies") end)'
      expect.refusal(box:script(source, "--", "true"), "CONFIG_KALLSYMS_ALL")
      return
    end
    needs.cpus(2)
    local work = { sandbox.workload "steps", "cpu", 0, "getppid", 1, "cpu", 1, "getppid", 1 }
    assert.equal(("Linux swapper/0 true\n"):rep(2), support.printed(box, [[
      hp.kernel("syscalls:sys_enter_getppid", function(s)
        print(hp.str(hp.global "linux_banner", 5),
          hp.cast("struct task_struct", hp.global "init_task").comm,
          hp.cast("struct rq", hp.global "runqueues").cpu == s.cpu)
      end)
    ]], "--", work))
  end)

  it("has the type of a kernel's variable where BTF tells it #guest", function()
    needs.guest()
    assert.equal("true\n", support.printed(box, [[
      hp.kernel("syscalls:sys_enter_getppid", function(s)
        print(hp.global("runqueues").curr == s.task)
      end)
    ]], "--", sandbox.workload "getppid", 1))
  end)

  it("says what it cannot find", function()
    support.needs_kernel()
    shell.output { "cp", sandbox.workload "globals", box.dir }
    for call, message in pairs {
      ['"tills", "./globals"'] = "no variable 'tills' (did you mean 'till'?)",
      ['"turn", "./globals"'] = "thread-local",
      ['"till", "./absent"'] = "absent",
      ["s.comm"] = "constant names",
    } do
      local source = ('hp.kernel("cpu-clock", function(s) print(hp.global(%s)) end)'):format(call)
      expect.refusal(box:script(source, "--", "true"), "script.lua:1: hp.global", message)
    end
  end)

  it("is fed by a spec, which needs neither the file nor a kernel", function()
    local run = staged.start(box, [[
      hp.kernel("cpu-clock", function()
        local till, count = hp.global("till", "./absent"), hp.global "count"
        print(till and till.debt, count and count[0], hp.str(hp.global "banner"))
      end)
    ]], { strict = true })
    run:sample { globals = { till = { debt = -5 }, count = { 7 }, banner = "Linux" } }
    run:sample {}
    staged.printed(run, "-5 7 Linux", "nil nil nil")
  end)
end)
