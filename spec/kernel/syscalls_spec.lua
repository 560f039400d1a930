local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.kernel.support"

local printed = support.printed

-- 110 is iopl there, and getppid here. 192 is mmap2, which has no tracepoint.
local OLD_PROGRAM = [[
  .data
  path: .asciz "/dev/zero"
  .text
  .globl _start
  _start: mov $110, %eax; xor %ebx, %ebx; int $0x80
          mov $295, %eax; mov $-100, %ebx; mov $path, %ecx; xor %edx, %edx; int $0x80
          mov %eax, %ebx; mov $180, %eax; xor %edx, %edx; mov $5, %esi; mov $1, %edi; int $0x80
          mov $192, %eax; xor %ecx, %ecx; int $0x80
          mov $162, %eax; mov $path, %ebx; int $0x80
          mov $1, %eax; xor %ebx, %ebx; int $0x80
]]

describe("a 32-bit system call", function()
  local box = sandbox.each(before_each, after_each)

  -- A 64-bit program makes the same calls with the same instruction.
  local function build(bits)
    support.needs_kernel()
    if jit.arch ~= "x64" then
      needs.excuse "the program is for x86"
    end
    box:write("old.s", OLD_PROGRAM)
    expect.status(0, box:run("as", "--" .. bits, "-o", "old.o", "old.s"))
    local kind = bits == 32 and "elf_i386" or "elf_x86_64"
    expect.status(0, box:run("ld", "-m", kind, "-o", "old", "old.o"))
    if box:run("./old").status ~= 0 then
      needs.skip "this kernel runs no 32-bit programs"
    end
  end

  for _, bits in ipairs { 32, 64 } do
    it(("of a %d-bit program has its name and arguments #guest #oldest"):format(bits), function()
      build(bits)
      local script = [[
        hp.kernel("syscalls:sys_enter_getppid", function() print "getppid" end)
        hp.kernel("syscalls:sys_enter_mmap*", function(s) print(s.event) end)
        hp.span("syscalls:sys_enter_openat", function(s)
          print(s.fields.dfd, hp.str(s.fields.filename), s.fields.retval > 0)
        end)
        hp.kernel("syscalls:sys_enter_pread64", function(s) print(s.fields.pos) end)
        hp.kernel("syscalls:sys_enter_nanosleep", function(s) print(s.fields.rqtp.tv_sec) end)
      ]]
      assert.equal(
        "-100 /dev/zero true\n4294967301\nsyscalls:sys_enter_mmap2\nnil\n",
        printed(box, script, "./old")
      )
    end)
  end

  it("has the kernel's id, and a number that hp.syscall_name knows #guest #oldest", function()
    build(32)
    local script = [[
      local tell = hp.user(function(id, call) io.write(id, "=", hp.syscall_name(call), " ") end)
      hp.kernel("raw_syscalls:sys_enter", function(s) tell(s.fields.id, s.fields.syscall) end)
    ]]
    local wanted = "110=iopl 295=openat 180=pread64 192=mmap2 162=nanosleep 1=exit "
    assert.equal(wanted, printed(box, script, "./old"))
    expect.status(0, box:record("-e", "raw_syscalls:sys_enter", "--", "./old"))
    expect.output(wanted, box:hookperf("replay", "-s", "script.lua"))
  end)

  it("cannot be recorded, which a notice says", function()
    build(32)
    local result = box:record("-e", "syscalls:sys_enter_openat", "--", "./old")
    expect.contains(expect.status(0, result).stderr, "is a 32-bit program", "raw_syscalls")
  end)

  it("is named by the tool `syscalls`, also when that records", function()
    build(32)
    for _, flags in ipairs { {}, { "--save", "old.data" } } do
      local names = {}
      local output = expect.status(0, box:hookperf("syscalls", flags, "--", "./old")).stdout
      for name in output:gmatch "\n(%l%S*) +%d" do
        names[#names + 1] = name
      end
      table.sort(names)
      assert.equal("execve iopl mmap2 nanosleep openat pread64", table.concat(names, " "))
    end
  end)
end)

describe("a span over an exec", function()
  local box = sandbox.each(before_each, after_each)
  local replace = sandbox.workload "replace"

  local function span(events, how, path)
    shell.output { "cp", replace, box:path "next" }
    shell.output { "chmod", "+x", box:write("script", "#!/bin/sh -e\n") }
    local script = ([[
      hp.span(%q, function(s)
        local f = s.fields
        print(f.retval, hp.str(f.filename), hp.str(f.argv[0]), hp.str(f.argv[1]), hp.str(f.envp[0]))
      end)
    ]]):format(events)
    return printed(box, script, "--", replace, how, path)
  end

  it("ends with the arguments that it began with #guest #oldest #arm64", function()
    assert.equal("0 ./next zero one A=b\n", span("syscalls:sys_enter_execve", "plain", "./next"))
    assert.equal("0 next zero one A=b\n", span("syscalls:sys_enter_execveat", "at", "next"))
  end)

  it("does so from a thread, by a descriptor, and when it fails #guest", function()
    local both = "syscalls:sys_enter_exec*"
    assert.equal("0 ./next zero one A=b\n", span(both, "thread", "./next"))
    assert.equal("0 zero one A=b\n", span(both, "descriptor", "next"))
    local absolute = "/dev/fd/../cwd/next"
    assert.equal("0 " .. absolute .. " zero one A=b\n", span(both, "at", absolute))
    assert.equal("-2 ./absent zero one A=b\n", span(both, "plain", "./absent"))
  end)

  it("has a script's arguments as the script gets them", function()
    local output = span("syscalls:sys_enter_execve", "plain", "./script")
    assert.equal("0 ./script ./script one A=b\n", output)
  end)
end)

describe("a system call", function()
  local box = sandbox.each(before_each, after_each)

  it("can have an empty string #guest #oldest #arm64", function()
    local script = [[
      hp.span("syscalls:sys_enter_openat", function(s)
        if hp.str(s.fields.filename) == "" then print(s.fields.retval) end
      end)
    ]]
    assert.equal("-2\n", printed(box, script, "--", "sh", "-c", "cat '' 2>/dev/null; true"))
  end)

  it("that a signal interrupts has a name for its result", function()
    support.needs_kernel()
    shell.output { "mkfifo", box:path "fifo" }
    local result = box:hookperf("opensnoop", "--failed", "--", "timeout", "0.5", "cat", "fifo")
    assert.matches(" ERESTARTSYS +fifo\n", result.stdout)
  end)
end)
