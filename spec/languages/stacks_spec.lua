-- Real programs, as their distributions build them: without frame pointers.
local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local programs = require "spec.languages.programs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local PYTHON = "/usr/bin/python3"

describe("the stacks of --call-graph auto", function()
  local box = sandbox.each(before_each, after_each)

  -- Starts a flame graph as an ordinary user, who gives no flags.
  local function start(...)
    needs.ordinary_user()
    return box:spawn(box:unprivileged(), "record", "-s", "flamegraph", "--", ...)
  end

  -- That so many percent of the stacks end in one of the functions, and s.partial agrees.
  local function reach(percent, roots)
    local hook = ([[
      local roots, all, rooted, whole = " %s ", 0, 0, 0
      hp.on("sample", function(s)
        local stack = s:stack()
        local last = stack[#stack]
        local is_root = roots:find(" " .. (last.symbol or last.dso or "?"):match "[^/]*$", 1, true)
        all, rooted = all + 1, rooted + (is_root and 1 or 0)
        whole = whole + (is_root and not s.partial and 1 or 0)
      end)
      hp.on("record_end", function() print(all, rooted, whole) end)]]):format(roots)
    local counts = expect.status(0, box:hookperf("replay", "--lua", hook)).stdout
    local all, rooted, whole = counts:match "(%d+)%s+(%d+)%s+(%d+)"
    assert.is_true(tonumber(all) > 100, counts)
    assert.is_true(100 * math.min(rooted, whole) >= percent * all, counts)
  end

  local NATIVE_ROOTS = "_start _dl_start_user clone3 __clone3 ld-linux-x86-64.so.2 libc.so.6"

  it("reach their root in redis, and stock perf shows the same", function()
    needs.program "redis-server"
    local recording = start("redis-server", "--port", 0, "--unixsocket", "socket", "--save", "")
    shell.wait_until(function() return box:exists "socket" end, "redis's socket")
    local tests = { "-t", "set,get,lpush,zadd,lrange_100", "-n", 100000, "-P", 16 }
    expect.status(0, box:run("redis-benchmark", "-s", "socket", "-q", tests))
    box:run("redis-cli", "-s", "socket", "shutdown", "nosave")
    expect.status(0, recording:wait())
    reach(99, NATIVE_ROOTS)
    shell.output { "chown", "--reference=/proc/self/status", box:path "perf.data" }
    assert.same(names.chains(box), names.perf_chains(box))
  end)

  it("reach their root in Python, in a tenth of the file that perf needs", function()
    needs.program(PYTHON)
    needs.stacks_in_perf()
    box:write("busy.py", shell.read "spec/languages/programs/busy.py")
    expect.status(0, start(PYTHON, "busy.py"):wait())
    reach(99, NATIVE_ROOTS)
    local dwarf = { "-e", "cpu-clock", "-F", 999, "--call-graph", "dwarf" }
    box:perf("record", "-N", "-o", "theirs", dwarf, "--", PYTHON, "busy.py")
    assert.is_true(10 * #box:read "perf.data" < #box:read "theirs")
  end)

  it("reach their root in a Rust release build", function()
    expect.status(0, start(programs.install(box, "rustc -C opt-level=3", "busy.rs")):wait())
    reach(99, NATIVE_ROOTS)
  end)

  it("reach their root from a PLT that lld has given no unwind table", function()
    local source = [[
      #include <time.h>
      int main(void) {
        for (int i = 0; i < 50000000; i++) time(0);
      }
    ]]
    local program = programs.install(box, "cc -O2 -fuse-ld=lld", "plt.c", source)
    expect.status(0, start(program):wait())
    local stacks = box:hookperf("replay", names.STACKS).stdout
    expect.contains(stacks, "time@plt;main;")
    assert.not_matches("time@plt\n", stacks)
  end)

  it("reach their root in Go, also from the runtime's own stack", function()
    expect.status(0, start(programs.install(box, "go build", "busy.go")):wait())
    reach(90, "runtime.goexit.abi0 runtime.mstart.abi0 runtime.clone.abi0 runtime.mcall")
    local stacks = box:hookperf("replay", names.STACKS).stdout
    assert.matches("runtime.systemstack[^\n]*;runtime.goexit", stacks)
  end)
end)
