-- Which files a probe's binary stands for.
local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.probes.support"

local LIBRARY = "volatile int sink; int tick(int n) { return sink = n; }"

-- Each calls tick(1) to tick(10). With an argument it first waits for the file `go`.
local PROGRAM = [[
  #include "await.h"
  int tick(int);
  int main(int argc, char **argv) {
    if (argc > 1 && write(1, "ready\n", 6))
      await_file("go");
    for (int n = 1; n <= 10; n++)
      tick(n);
  }
]]

-- It loads a library whose name no forecast can know, and always waits.
local LOADER = [[
  #include <dlfcn.h>
  #include "await.h"
  int main(void) {
    int (*tick)(int) = dlsym(dlopen("./late/libtick.so.1", RTLD_NOW), "tick");
    await_file("go");
    for (int n = 1; n <= 10; n++)
      tick(n);
  }
]]

describe("a probe's binary", function()
  local box = sandbox.each(before_each, after_each)

  local function compile(source, output, ...)
    kernel.needs_kernel()
    box:write(output .. ".c", source)
    local headers = "-I" .. sandbox.root .. "/spec/workloads"
    expect.status(0, box:run("cc", "-g", headers, "-o", output, output .. ".c", ...))
  end

  local function library(directory, source, version)
    local path = directory .. "/libtick.so.1"
    local flags = { "-shared", "-fPIC", "-Wl,-soname,libtick.so.1" }
    compile(source or LIBRARY, path .. (version or ""), flags)
    return path
  end

  local function program(directory)
    compile(PROGRAM, directory .. "/main", library(directory), "-Wl,-rpath,$ORIGIN")
    return directory .. "/main"
  end

  local function start(...)
    local process = box:spawn(...)
    process:wait_for "ready"
    return process.pid
  end

  local function summing(binary) return { "trace", "uprobe:" .. binary .. ":tick", "sum(n)" } end

  -- Lets the waiting programs go once it watches them.
  local function go_when_watching()
    return { "--lua", 'hp.every(0.001, function() io.open("go", "w"):close() end)' }
  end

  -- Lets the program go once the probe is in its new file.
  local function run_late(...)
    local recorder = box:spawn(sandbox.binary, ...)
    recorder:wait_for("ms that it took to probe it", "stderr")
    box:write("go", "")
    return recorder:wait()
  end

  local function exactly(stdout, result) assert.equal("", expect.output(stdout, result).stderr) end

  it("is found through a command's RUNPATH", function()
    exactly("sum(n): 55\n", box:hookperf(summing "libtick", "--", program "a"))
  end)

  it("is each file of that name in the programs that a command names", function()
    local line = ("%s; env %s"):format(program "a", program "b")
    exactly("sum(n): 110\n", box:hookperf(summing "libtick", "--", "sh", "-c", line))
    local recorded = box:record("-e", "uprobe:libtick:tick n", "--", "sh", "-c", line)
    expect.status(0, recorded)
    assert.equal(20, box:perf_count())
  end)

  it("is what LD_PRELOAD brings", function()
    local words = { "--", "env", "LD_PRELOAD=" .. library "other", program "a" }
    exactly("sum(n): 55\n", box:hookperf(summing "libtick", words))
  end)

  it("is the same for hp.global", function()
    local script = [[
      hp.kernel("uprobe:libtick:tick", function(s)
        if s.fields.n == 10 then print(hp.global("sink", "libtick")[0]) end
      end)
    ]]
    exactly("9\n", box:script(script, "--", program "a"))
  end)

  it("is a static program, for a library's name", function()
    compile(PROGRAM .. LIBRARY, "static", "-static")
    exactly("sum(n): 55\n", box:hookperf(summing "libtick", "--", "./static"))
  end)

  it("is every file that has the function, for a star", function()
    compile(PROGRAM .. LIBRARY, "whole")
    local line = "./whole; " .. program "a"
    exactly("sum(n): 110\n", box:hookperf(summing "*", "--", "sh", "-c", line))
  end)

  it("is another file in each running process", function()
    local pids = start(program "a", "wait") .. "," .. start(program "b", "wait")
    exactly("sum(n): 110\n", box:hookperf(summing "libtick", go_when_watching(), "-p", pids))
  end)

  for _, name in ipairs { "libtick", "libtick.so.1", "a/libtick.so.1" } do
    it(("is the mapped version after an upgrade, for %s #guest #oldest"):format(name), function()
      needs.root()
      local main = program "a"
      shell.output { "mv", box:path "a/libtick.so.1", box:path "a/libtick.so.1.0" }
      shell.output { "ln", "-s", "libtick.so.1.0", box:path "a/libtick.so.1" }
      local pid = start(main, "wait")
      library("a", "int other(void) { return 1; }" .. LIBRARY, ".1")
      shell.output { "ln", "-sf", "libtick.so.1.1", box:path "a/libtick.so.1" }
      os.remove(box:path "a/libtick.so.1.0")
      exactly("sum(n): 55\n", box:hookperf(summing(name), go_when_watching(), "-p", pid))
    end)
  end

  it("is probed once where two overlays show one file", function()
    needs.root()
    program "lower"
    local line = "mkdir $0 $0.top $0.work; mount -t overlay x $0 "
      .. "-o lowerdir=lower,upperdir=$0.top,workdir=$0.work || echo ready no; exec $0/main wait"
    local pids = {}
    for i, name in ipairs { "one", "two" } do
      local process = box:spawn("unshare", "-m", "sh", "-c", line, name)
      process:wait_for "ready"
      if process:output():find "no" then
        needs.excuse "overlayfs cannot be mounted here"
      end
      pids[i] = process.pid
    end
    local target = { "-p", table.concat(pids, ",") }
    exactly("sum(n): 110\n", box:hookperf(summing "libtick", go_when_watching(), target))
  end)

  it("is not followed into its own function if the program replaces that", function()
    local source = [[
      void (*volatile callback)(void);
      int inner(int n) { if (callback) callback(); return n; }
      int tick(int n) { return inner(n); }
    ]]
    compile(source, "a/libtick.so.1", "-O2", "-shared", "-fPIC", "-Wl,-soname,libtick.so.1")
    local flags = { "a/libtick.so.1", "-Wl,-rpath,$ORIGIN" }
    compile(PROGRAM, "a/plain", flags)
    compile(PROGRAM .. "int inner(int n) { return -n; }", "a/replacing", flags)
    local span = { "trace", "uprobe:libtick:tick", "sum(retval)", "--" }
    exactly("sum(retval): 55\n", box:hookperf(span, "a/plain"))
    expect.refusal(box:hookperf(span, "a/replacing"), "it ends in a jump to another function")
  end)

  it("is the file of each process under -a #guest", function()
    needs.guest()
    start(program "a", "wait")
    start(program "b", "wait")
    local wait = ": > go; while pgrep -x main -r R,S,D >/dev/null; do sleep 0.1; done"
    expect.output("sum(n): 110\n", box:hookperf(summing "libtick", "-a", "--", "sh", "-c", wait))
  end)

  describe("that is mapped later", function()
    local function loader()
      library "late"
      compile(LOADER, "loader")
      return { "--", "./loader" }
    end

    it("gets a kernel hook that had no file, with a notice #guest #oldest", function()
      local result = expect.output("sum(n): 55\n", run_late(summing "libtick", loader()))
      expect.contains(result.stderr, "it waits for one", "late/libtick.so.1, and calls in it may")
    end)

    it("gets a span beside its other files, after an exec", function()
      local line = ("%s; d=b; exec $d/main wait >/dev/null"):format(program "a")
      program "b"
      local span = { "trace", "uprobe:*:tick", "sum(retval)" }
      expect.output("sum(retval): 110\n", run_late(span, "--", "sh", "-c", line))
    end)

    it("joins a recorded event, in a file that perf reads #guest #oldest", function()
      local line = program "a" .. "; exec " .. loader()[2]
      local events = { "-e", "uprobe:libtick:tick n", "-e", "uretprobe:libtick:tick" }
      expect.status(0, run_late("record", events, "--", "sh", "-c", line))
      local script = box:perf "script"
      assert.equal(2, select(2, script:gsub(" uprobe:tick: [^\n]* n=7\n", "")))
      assert.equal(2, select(2, script:gsub("uretprobe:tick: [^\n]* retval=7\n", "")))
      assert.equal(40, box:perf_count())
    end)

    it("gets a span that has both ends there", function()
      local span = { "trace", "uprobe:libtick:tick -> uretprobe:libtick:tick", "sum(n)" }
      expect.output("sum(n): 55\n", run_late(span, loader()))
    end)

    it("keeps a kernel hook over a reload", function()
      local script = 'local hp = require "hookperf"; local total = hp.sum "total"\n'
        .. 'hp.kernel("uprobe:libtick:tick", function(s) total:add(s.fields.n * %d) end)'
      box:write("script.lua", script:format(1))
      local recorder =
        box:spawn(sandbox.binary, "record", "-s", "script.lua", "--listen", "socket", loader())
      recorder:wait_for("ms that it took to probe it", "stderr")
      box:write("script.lua", script:format(2))
      expect.status(0, box:run("sh", "-c", 'echo .reload | "$0" attach socket', sandbox.binary))
      box:write("go", "")
      expect.output("total: 110\n", recorder:wait())
    end)

    it("gets a BPF program", function()
      local line = program "a" .. "; exec " .. loader()[2]
      support.write_bpf(box, "count.bpf.c", [[
        SEC("uprobe/libtick:tick") int count(void *ctx) { add(0, 1); return 0; }
      ]])
      local words = { "record", "-s", "count.bpf.c", support.slots(1), "--", "sh", "-c", line }
      expect.output("20\n", run_late(words))
    end)

    it("is told of if its program was quicker", function()
      box:write("go", "")
      local result = expect.status(0, box:hookperf(summing "libtick", loader()))
      expect.contains(result.stderr, "late/libtick.so.1, and ", "missed")
    end)
  end)

  it("is told of if its program was gone before it could be read", function()
    compile("int tick(int); int main(void) { tick(1); }" .. LIBRARY, "static", "-static")
    local line = 'kill -STOP $PPID; n=copy; cp "$(echo stat)ic" $n; ./$n; rm $n; kill -CONT $PPID'
    local result = box:hookperf("trace", "uprobe:libc:malloc", "count()", "--", "sh", "-c", line)
    expect.contains(expect.status(0, result).stderr, "/copy, which is gone or cannot be read")
  end)

  it("is told of if it is overwritten in place", function()
    compile("int main(void) {}" .. LIBRARY, "app")
    compile("int main(void) {} int other;" .. LIBRARY, "next")
    local result = box:hookperf(summing "./app", "--", "sh", "-c", "cp next app; ./app")
    expect.contains(expect.status(0, result).stderr, "/app has been overwritten in place")
  end)

  it("is found in a process whose first thread has exited", function()
    local source = [[
      #include <pthread.h>
      #include "await.h"
      static pthread_t first;
      static void *run(void *unused) {
        if (pthread_join(first, NULL) == 0 && write(1, "ready\n", 6))
          await_file("go");
        _exit(tick(7) - 7);
      }
      int main(void) { pthread_t other; first = pthread_self();
        pthread_create(&other, NULL, run, NULL); pthread_exit(NULL); }
    ]]
    compile(LIBRARY .. "\n" .. source, "headless", "-pthread")
    local pid = start "./headless"
    exactly("sum(n): 7\n", box:hookperf(summing "headless", go_when_watching(), "-p", pid))
  end)

  it("is told of if the target never maps it", function()
    local result = expect.output("", box:hookperf(summing(library "a"), "--", "true"))
    expect.contains(result.stderr, "a/libtick.so.1, which no process of the target has mapped")
    result = expect.output("", box:hookperf(summing "*", "--", "true"))
    expect.contains(result.stderr, "uprobe:tick is in no file that the target has mapped")
  end)

  it("is refused if no file ever has its name", function()
    kernel.needs_kernel()
    expect.refusal(box:hookperf(summing "libtock", "--", "true"), "has mapped no libtock")
    expect.refusal(box:record("-e", "uprobe:libtock:tick", "true"), "neither a library")
    expect.refusal(box:record("-e", "uprobe:*:tick", "true"), "no file of the target")
  end)

  it("may lack the function of an optional hook", function()
    local script = [[
      local calls = hp.sum "calls"
      local probes = "uprobe:libtick:tock,uprobe:libtock:tick,uprobe:*:tick"
      hp.kernel(probes, function() calls:add(1) end, { optional = true })
    ]]
    exactly("calls: 10\n", box:script(script, "--", program "a"))
  end)
end)
