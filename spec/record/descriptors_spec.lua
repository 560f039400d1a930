-- Attaching to more threads than `ulimit -n` leaves room for at ease.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local THREADS = 300

local SCRIPT = [[
  local counts, go = {}, nil
  go = hp.every(0.001, function() io.open("go", "w"):close(); go:remove() end)
  hp.on("sample", function(s)
    local key = s.comm .. " " .. s.symbol
    counts[key] = (counts[key] or 0) + 1
  end)
  hp.on("record_end", function() print(counts["crowd syscall"], counts["steps syscall"]) end)
]]

describe("-p with a descriptor for each thread and CPU, and few more,", function()
  local box = sandbox.each(before_each, after_each)

  local function attach(share, ...)
    needs.tracepoints()
    local cpus = tonumber(shell.output { "getconf", "_NPROCESSORS_ONLN" })
    local crowd = box:spawn(sandbox.workload "crowd", THREADS, recipes.program "getppid 7")
    crowd:wait_for "ready"
    local limit = { "prlimit", ("--nofile=%d"):format(share * THREADS * cpus + 100) }
    return box:run(limit, sandbox.binary, "record", recipes.GETPPID, "-p", crowd.pid, ...)
  end

  it("records every thread, names a program that starts later, and ends with them", function()
    expect.output(THREADS .. "\t7\n", attach(1, "--lua", SCRIPT))
    assert.equal(THREADS + 7, box:perf_count())
    local names = box:perf("script", "-F", "comm,ip,sym")
    assert.equal(7, select(2, names:gsub("steps +%x+ syscall\n", "")))
  end)

  it("says that it is blind during a pause", function()
    local pause = "hp.every(0.001, function() hp.pause(); hp.resume(); hp.pause(); hp.stop() end)"
    local result = expect.status(0, attach(1, "--lua", pause))
    assert.equal(1, select(2, result.stderr:gsub("names may be wrong[^\n]*ulimit %-n", "")))
  end)

  it("is refused with fewer", function()
    expect.refusal(attach(0.5), "too many open files", "ulimit -n")
  end)
end)
