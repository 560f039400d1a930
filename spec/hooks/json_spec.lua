local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.hooks.support"

local STEPS = sandbox.workload "steps"

describe("--json", function()
  local box = sandbox.each(before_each, after_each)

  local function objects(tool, ...)
    local list = shell.lines(expect.status(0, box:hookperf(tool, "--json", ...)).stdout)
    for i, line in ipairs(list) do
      list[i] = support.decode(line)
    end
    return list
  end

  local function find(list, key, value)
    for _, object in ipairs(list) do
      if object[key] == value then
        return object
      end
    end
    error(("no line has %s = %s"):format(key, value), 2)
  end

  it("gives rows raw numbers, the date, and text that is valid whatever its bytes", function()
    kernel.needs_kernel()
    local before = os.time()
    local rows = objects("opensnoop", "--", "sh", "-c", 'cat "$0" || true', support.HOSTILE[1])
    local row = find(rows, "PATH", 'a b;"c\\\n\\xff')
    assert.same({ "cat", -2 }, { row.COMM, row.RESULT })
    assert.is_true(row.TIME >= before - 1 and row.TIME <= os.time() + 1)
    assert.same({ "true", "a b" }, objects("execsnoop", "--", "true", "a b")[1].ARGUMENTS)
    local synced = objects("syncsnoop", "--", "sync", box.dir)[1]
    assert.same({ "number", box.dir }, { type(synced.LATENCY), synced.FILE })
  end)

  it("gives the reports of syscalls, funclatency, slowcall and memleak", function()
    kernel.needs_kernel()
    local call = find(objects("syscalls", recipes.steps "getppid 7"), "syscall", "getppid")
    assert.same({ 7, 0, 7 }, { call.calls, call.errors, call.percentiles.count })

    local sleeps = { "--function", STEPS .. ":step_sleep", recipes.steps "sleep 2" }
    local timed = objects("funclatency", sleeps)[1]
    assert.same({ 1, 1, true }, { timed.calls, timed.buckets[1].count, timed.total >= 2e6 })
    local slow = objects("slowcall", "--ms", 1, sleeps)[1]
    assert.is_true(slow.duration >= 2e6 and box:exists(slow.snapshot))

    local leaks = objects("memleak", "--", sandbox.workload "leak")
    assert.is_true(#leaks[1].stack > 0 and leaks[1].bytes <= find(leaks, "kind", "total").bytes)
  end)

  it("gives the rows of top and diff their weights", function()
    needs.perf_events()
    local top = objects("top", "--save", "perf.data", "--rows", 999, recipes.steps "spin 50")
    local main = find(top, "function", "main")
    assert.is_true(main.file == "steps" and main.self < main.total and main.total <= main.whole)
    assert.equal("step_spin", objects("top", "-i", "perf.data", "--callers", "burn")[1].caller)
    assert.same({}, objects("top", "-i", "perf.data", "--callers", "absent"))

    box:write("base", "steps;main;gone 5\n")
    local gone = find(objects("diff", "-i", "perf.data", "--base", "base"), "function", "gone")
    assert.same({ was = 5, is = 0, percent_was = 100, percent_is = 0 }, gone.self)
  end)

  it("names what a one-liner prints as it was written", function()
    kernel.needs_kernel()
    local code = "print(offset + 1, str(0), stack) hist(offset, comm)"
    local result = box:hookperf("trace", "--json", "syscalls:sys_enter_lseek", code,
      recipes.steps "lseek 9")
    local printed, counted = unpack(shell.lines(expect.status(0, result).stdout))
    expect.contains(printed, '{"offset + 1":10,"str(0)":null,"stack":["')
    local buckets = { { low = 8, high = 15, count = 1 } }
    assert.same({ count = 1, buckets = buckets }, support.decode(counted).value)
  end)

  it("numbers the keys that would be the same", function()
    kernel.needs_kernel()
    local code = "print(offset, offset, comm, offset)"
    local line = objects("trace", "syscalls:sys_enter_lseek", code, recipes.steps "lseek 9")[1]
    assert.same({ offset = 9, ["offset #2"] = 9, comm = "steps", ["offset #3"] = 9 }, line)
  end)

  it("is refused with another --format", function()
    for _, format in ipairs { "folded", "flamegraph" } do
      local result = box:hookperf("offcpu", "--json", "--format", format, "--", "true")
      expect.refusal(result, "--json", "leave it out")
    end
  end)

  it("is refused, before the command runs, where it would change nothing", function()
    needs.perf_events()
    box:write("plain.lua", 'print "text"')
    for _, tool in ipairs { "flamegraph", "folded", "pprof", "metrics", "./plain.lua", "record" } do
      local result = expect.status(125, box:hookperf(tool, "--json", "--", "touch", "ran"))
      expect.contains(result.stderr, "--json", "leave it out")
    end
    assert.is_false(box:exists "ran")
    assert.is_true(#objects("jsonl", recipes.steps "spin 20") > 0)
  end)
end)
