local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local GETPPID, LSEEK = "syscalls:sys_enter_getppid", "syscalls:sys_enter_lseek"
local steps = recipes.steps

describe("hookperf trace", function()
  local box = sandbox.each(before_each, after_each)

  local function trace(...)
    needs.tracepoints()
    needs.bpf()
    return box:hookperf("trace", ...)
  end

  -- What it printed, with one space between words.
  local function answer(...)
    return (expect.status(0, trace(...)).stdout:gsub("%s+", " "):gsub(" $", ""))
  end

  it("makes an aggregation of each call, and a hook of each piece", function()
    local code = "sum(offset, comm) summary(offset) if offset > 3 then count() end"
    local shown = answer(LSEEK, code, GETPPID, "count(event)", steps "numbered 5 getppid 7")
    expect.contains(shown, "sum(offset, comm): steps 15", "count(): 2", "5 15 1 ")
    expect.contains(shown, "count(event): " .. GETPPID .. " 7")
    assert.same({}, recipes.files(box, "data"))
  end)

  it("keeps two equal calls apart", function()
    local shown = answer(LSEEK, "count()", GETPPID, "count()", steps "numbered 5 getppid 7")
    assert.matches("^count%(%).-: 5 count%(%).-: 7$", shown)
  end)

  it(
    "takes a name for a member, then a field, and for an aggregation where it is called",
    function()
      local code = "print(fields.pid, pid == tid and pid ~= fields.pid, sig, 'count(x)')"
      assert.equal("1 true 0 count(x)", answer("syscalls:sys_enter_kill", code, steps "probe 1"))
      local shown = answer("syscalls:sys_enter_write", "sum(count)", steps "say four")
      assert.equal("four sum(count): 5", shown)
    end
  )

  describe("on a function whose parameters have names that it knows", function()
    local NAMES = "s, string, hp, __1, stack_id, bit, math, print, str, bytes, path, count_"

    local function on_call(name, code)
      box:write("p.c", ([[
        struct text { int len; };
        void f(int %s) {}
        void g(struct text *string, const char *str, int byte, int sum) {}
        int main(void) {
          f(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
          g(&(struct text){ 5 }, (char[]){ "hi" }, 255, 3);
        }
      ]]):format((NAMES:gsub(", ", ", int "))))
      expect.status(0, box:run("cc", "-g", "p.c", "-o", "p"))
      return answer("uprobe:./p:" .. name, code, "--", "./p")
    end

    it("takes each for a field", function()
      local shown = on_call("f", ("print(%s) count(count_, bit.band(bit, 3))"):format(NAMES))
      assert.equal("1 2 3 4 5 6 7 8 9 10 11 12 count(count_, bit.band(bit, 3)): 12 2 1", shown)
    end)

    it("takes them for functions where they are called, also in an aggregation", function()
      local code = "print(string.len, string.sub(hp.str(str), 1, 1), signed(byte, 8), "
        .. "unsigned(-sum, 8), sum < math.huge) sum (sum, str(str))"
      assert.equal("5 h -1 253 true sum(sum, str(str)): hi 3", on_call("g", code))
    end)

    it("leaves the code its own variables", function()
      local code = "local str, low = str(str), bit.band; print(str, low(sum, 1))"
      assert.equal("hi 1", on_call("g", code))
    end)
  end)

  it("gives the task's group and cgroup as calls, and leaves their names to fields", function()
    needs.root()
    local code = "if gid() ~= gid then sum(gid, gid(), cgroup()) end"
    local call = 'local ffi = require "ffi"; ffi.cdef "int setgid(int)"; ffi.C.setgid(7)'
    local path = shell.read("/proc/self/cgroup"):match "%f[^\n%z]0::(%S+)"
    local shown = answer("syscalls:sys_enter_setgid", code, "--", "luajit", "-e", call)
    assert.equal(("sum(gid, gid(), cgroup()): 0 %s 7"):format(path), shown)
  end)

  it("makes a span of code that reads duration or retval", function()
    assert.equal("9 -9", answer(LSEEK, "print(offset, retval)", steps "lseek 9"))
    assert.equal("-9", answer("syscalls:sys_exit_lseek", "print(retval)", steps "lseek 9"))
    local sleeps = "syscalls:sys_enter_*nanosleep"
    assert.equal("true", answer(sleeps, "print(duration >= 2e7)", steps "sleep 20"))
  end)

  it("prints each event that has no code", function()
    local shown = answer(LSEEK, steps "lseek 9")
    assert.matches("^ ?[%d.]+ steps %d+ " .. LSEEK .. ": fd=999 offset=9 whence=0$", shown)
    local line = answer("--json", LSEEK, steps "lseek 9")
    expect.contains(line, '"fields":{"fd":999,"offset":9,"whence":0}')
  end)

  it("prints the events of a wide glob or a list of probes once each", function()
    local both = "uprobe:libc:getppi?,uprobe:libc:usleep"
    local work = steps "sleep 1 lseek 9"
    local shown = answer(both, "", "syscalls:sys_enter_l*", work)
    for _, event in ipairs { ":usleep:", LSEEK } do
      assert.equal(1, select(2, shown:gsub(event, "")), shown)
    end
  end)

  it("prints and drains under --every, and loses nothing", function()
    needs.tracepoints()
    needs.bpf()
    local work = steps "getppid 3 await go getppid 4"
    local run =
      box:spawn(sandbox.binary, "trace", GETPPID, "count()", "--every", "50ms", "--json", work)
    run:wait_for '"value":'
    box:write("go", "")
    local shown = expect.status(0, run:wait()).stdout
    local total, lines = 0, 0
    for value in shown:gmatch '"value":(%d+)' do
      total, lines = total + value, lines + 1
    end
    assert.same({ 7, true }, { total, lines > 1 })
  end)

  it("puts the time above each report of --every, and above the last", function()
    needs.tracepoints()
    needs.bpf()
    local TIME = "%d+%-%d%d%-%d%d %d%d:%d%d:%d%d%.%d%d%d\n"
    local every = { "trace", GETPPID, "count()", "--every" }
    local run = box:spawn(sandbox.binary, every, "50ms", steps "getppid 1 await go")
    run:wait_for "count():"
    box:write("go", "")
    assert.matches("^" .. TIME .. "count%(%): 1\n\n$", expect.status(0, run:wait()).stdout)
    local last = expect.status(0, box:hookperf(every, "1000s", steps "getppid 4")).stdout
    assert.matches("^" .. TIME .. "count%(%): 4\n$", last)
  end)

  it("has room for --size keys, and says when that is too few", function()
    local result =
      expect.status(0, trace(LSEEK, "count(offset)", "--size", "2", steps "numbered 5"))
    assert.equal(3, #shell.lines(result.stdout))
    expect.contains(result.stderr, "full")
  end)

  it("reads a recording, and only the events that it names", function()
    needs.tracepoints()
    expect.status(0, box:record("-e", LSEEK, recipes.GETPPID, steps "numbered 2 getppid 3"))
    assert.equal("sum(offset): 3", answer(LSEEK, "sum(offset)", "-i", "perf.data"))
    assert.equal(2, #shell.lines(trace(LSEEK, "-i", "perf.data").stdout))
    assert.equal(5, #shell.lines(trace(LSEEK, "", GETPPID, "-i", "perf.data").stdout))
  end)

  it("keeps its events under --save", function()
    assert.equal("sum(offset): 6", answer(LSEEK, "sum(offset)", "--save", "a", steps "numbered 3"))
    assert.equal("sum(offset): 6", answer(LSEEK, "sum(offset)", "-i", "a"))
    expect.contains(answer(LSEEK, "--save", "b", steps "lseek 9"), "offset=9")
    assert.equal(1, box:perf_count "b")
  end)

  it("saves both ends of a span, and stacks", function()
    local code = "sum(retval, stack)"
    expect.contains(answer(LSEEK, code, "--save", "a", steps "numbered 2"), "syscall+", "-18")
    expect.contains(answer(LSEEK, code, "-i", "a"), "syscall+", "-18")
  end)

  it("lists a hook of over 1,000 instructions line by line under -v", function()
    local listing = expect.status(0, trace("-v", LSEEK, ("hist(offset) "):rep(25), steps "lseek 1"))
    assert.matches("\n +1%d%d%d  %l", listing.stderr)
    assert.not_matches("\\x0a", listing.stderr)
  end)

  it("refuses what it cannot run, before the command starts", function()
    local function refused(words, ...)
      local result = expect.refusal(trace(words, "--", "touch", "ran"), ...)
      assert.is_nil(result.stderr:find "traceback", result.stderr)
    end
    refused({}, "name an event")
    refused({ "syscalls:absent", "count()" }, "syscalls:absent")
    refused({ "syscalls:absent" }, "syscalls:absent")
    refused({ LSEEK, "count(" }, "`count(` is not Lua")
    refused({ LSEEK, GETPPID }, "put commas between them")
    refused({ LSEEK, "count(ofset)" }, "ofset", "offset")
    refused({ "syscalls:sys_exit_lseek", "hist(duration)" }, "no field 'duration'")
    refused({ LSEEK, "count(str(ofset))" }, "code:1", "ofset")
    refused({ LSEEK, "sum()" }, "sum() needs a value")
    refused({ LSEEK, "cont()" }, "cont", "count")
    refused({ LSEEK, "print(comm .. comm)" }, "code:1")
    refused({ LSEEK, "count()", "--every", "soon" }, "--every", "soon")
    refused({ LSEEK, "count()", "--size", "0" }, "--size")
    assert.is_false(box:exists "ran")
  end)
end)
