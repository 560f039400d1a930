local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"

local ACCESS = "syscalls:sys_enter_faccessat"

-- cold() gives a copy of the text in a page that the program has not touched.
local PRELUDE = [[
  #include <fcntl.h>
  #include <stdio.h>
  #include <stdlib.h>
  #include <string.h>
  #include <sys/mman.h>
  #include <sys/stat.h>
  #include <sys/syscall.h>
  #include <unistd.h>
  char *cold(const char *text) {
    int fd = syscall(SYS_memfd_create, "", 0);
    write(fd, text, strlen(text) + 1);
    return mmap(0, 4096, PROT_READ, MAP_PRIVATE, fd, 0);
  }
  void ask(const char *path) { syscall(SYS_faccessat, 999, path, 0); }
]]

describe("a string in a page that the program has not touched", function()
  local box = sandbox.each(before_each, after_each)
  local APP = { "--", "./app" }

  local function build(main)
    needs.tracepoints()
    needs.bpf()
    main = main or 'ask((char[]){"warm"}); ask(cold("cold")); ask(0); ask((char *)(1L << 40));'
    box:write("app.c", ("%s int main(void) { %s }"):format(PRELUDE, main))
    expect.status(0, box:run("cc", "-w", "app.c", "-o", "app"))
  end

  local function trace(...)
    local result = expect.status(0, box:hookperf("trace", ...))
    assert.equal("", (result.stderr:gsub("[^\n]*wrote[^\n]*\n", "")))
    return (result.stdout:gsub("%s+", " "))
  end

  it("is given to a one-liner, which runs once for each call #oldest", function()
    build()
    local code = "if dfd == 999 then count() print(str(filename)) end"
    assert.equal("warm cold nil nil count(): 4 ", trace(ACCESS, code, APP))
  end)

  it("is compared, and is printed without code", function()
    build()
    assert.equal("count(): 1 ", trace(ACCESS, 'if filename == "cold" then count() end', APP))
    assert.matches(" app %d+ " .. ACCESS .. ": dfd=999 filename=cold ", trace(ACCESS, APP))
  end)

  it("is read after another, in a loop, and beside a stack #oldest", function()
    build 'syscall(SYS_symlinkat, (char[]){"a"}, 999, cold("bcd"));'
    local code = "local n = 0 while n < #str(oldname) + #str(newname) do n = n + 1 end "
      .. "sum(n, stack)"
    assert.matches("syscall%+.* 4 $", trace("syscalls:sys_enter_symlinkat", code, APP))
  end)

  it("is saved, for the same code and for other code #oldest", function()
    build()
    local code = "if dfd == 999 then print(str(filename)) end"
    assert.equal("warm cold nil nil ", trace(ACCESS, code, "--save", "a", APP))
    assert.equal("warm cold nil nil ", trace(ACCESS, code, "-i", "a"))
    code = "if dfd == 999 then count(str(filename)) end"
    expect.contains(trace(ACCESS, code, "-i", "a"), "cold 1")
    assert.equal("count(): 4 ", trace(ACCESS, "if dfd == 999 then count() end", "-i", "a"))
  end)

  it("comes with the name of the program that made an exec", function()
    build 'execl(cold("/bin/true"), "true", (char *)0);'
    local shown = trace("syscalls:sys_enter_execve", "print(comm, str(filename))", APP)
    assert.matches("app /bin/true $", shown)
  end)

  it("is counted as lost if its call never returns, while any other is shown", function()
    -- The command ends once both of its children sleep, which they do only in the call.
    build [[
      char *paths[] = {(char[]){"fifo"}, cold("./fifo")}, name[32], stat[64] = "";
      mkfifo("fifo", 0600);
      for (int i = 0; i < 2; i++) {
        int pid = fork();
        if (!pid) close(1), close(2), alarm(5), open(paths[i], O_RDONLY), _exit(0);
        sprintf(name, "/proc/%d/syscall", pid);
        for (int fd = open(name, O_RDONLY); pread(fd, stat, 63, 0) > 0 && atoi(stat) != SYS_openat;)
          usleep(1000);
      }
    ]]
    local result = box:hookperf("trace", "syscalls:sys_enter_openat", "print(str(filename))", APP)
    box:run("sh", "-c", ": <> fifo")
    expect.contains(result.stdout, "\nfifo\n")
    expect.contains(result.stderr, "1 call", "had not returned")
  end)

  it("ends in a notice where a script reads it at the entry", function()
    build 'ask(cold("cold")); ask(0);'
    box:write("a.lua", ([[
      local hp = require "hookperf"
      hp.kernel(%q, function(s)
        if s.fields.dfd == 999 then print(hp.str(s.fields.filename)) end
      end)
    ]]):format(ACCESS))
    local result = expect.output("nil\nnil\n", box:hookperf("./a.lua", APP))
    expect.contains(result.stderr, "1 string", "hp.span")
  end)
end)
