local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

local steps, GETPPID, ACCOUNTANT = recipes.steps, recipes.GETPPID, recipes.ACCOUNTANT

describe("every event is accounted for", function()
  local box = sandbox.each(before_each, after_each)

  it("when two million pass through a hook into the file: none is lost", function()
    needs.tracepoints()
    local result = expect.status(0, box:record(ACCOUNTANT, GETPPID, steps "getppid 2000000"))
    local accounts = recipes.accounts(result)
    assert.same({ 2000000, 2000000, 0 }, { accounts.seen, accounts.samples, accounts.lost })
    assert.equal(2000000, box:perf_count())
  end)

  it("in a one-page ring, where records wrap: each is intact and comes once #guest", function()
    needs.tracepoints()
    local script = [[
      local last = 0
      hp.event("syscalls:sys_enter_lseek", { filter = "fd == 999" })
      hp.on("sample", function(s)
        assert(s.fields.offset > last and s.fields.whence == s.fields.offset % 251)
        last = s.fields.offset
      end)
    ]]
    local result = box:script(script, ACCOUNTANT, "-m", 1, steps "numbered 100000")
    local accounts = recipes.accounts(expect.status(0, result))
    assert.is_true(accounts.seen > 100)
    assert.equal(100000, accounts.seen + accounts.lost)
    assert.equal(accounts.lost, accounts.ring)
    assert.equal(accounts.seen, box:perf_count())
  end)

  it("when the last ones are lost, among lost task records", function()
    needs.tracepoints()
    local workload = steps "say ready await go getppid 5000 name a name b fork 1 sleep 0 say done"
    local process = box:spawn(sandbox.binary, "record", ACCOUNTANT, GETPPID, "-m", 1, workload)
    process:wait_for "ready"
    recipes.freeze(process)
    box:write("go", "")
    process:wait_for "done"
    process:signal "CONT"
    local accounts = recipes.accounts(expect.status(0, process:wait()))
    assert.is_true(accounts.lost > 4000)
    assert.equal(5000, accounts.seen + accounts.lost)
    expect.contains(process:wait().stderr, accounts.lost .. " samples were lost", "-m")
  end)

  it("when a hook blocks for half a second under 500,000 a second: none is lost", function()
    needs.tracepoints()
    local script = recipes.WAITS
      .. [[
      local n = 0
      hp.on("sample", function() n = n + 1; if n == 1000 then nap(0.5) end end)
    ]]
    local result = box:script(script, ACCOUNTANT, GETPPID, steps "rate 500000 getppid 500000")
    assert.equal(500000, recipes.accounts(expect.status(0, result)).seen)
    assert.equal(500000, box:perf_count())
  end)

  it("when hooks fall behind by more than the backlog: the rest is skipped, and written", function()
    needs.tracepoints()
    local script = recipes.WAITS .. 'hp.on("sample", function() nap(0.001) end)'
    local workload = steps "getppid 300000 say done sleep 600000"
    box:write("slow.lua", 'local hp = require "hookperf"; ' .. script)
    local options = { "-s", "slow.lua", ACCOUNTANT, GETPPID, "--backlog", "1M" }
    local process = box:spawn(sandbox.binary, "record", options, workload)
    process:wait_for "done"
    process:signal "INT"
    local accounts = recipes.accounts(expect.status(0, process:wait()))
    assert.same({ 300000, 0 }, { accounts.samples, accounts.lost })
    assert.equal(300000, accounts.seen + accounts.skipped)
    assert.equal(accounts.skipped, accounts.unseen)
    assert.equal(300000, box:perf_count())
  end)

  it("when a filter falls behind: what it did not judge is lost, not written", function()
    needs.tracepoints()
    local script = recipes.WAITS
      .. [[
      local n = 0
      hp.on("filter", function() n = n + 1; if n < 300 then nap(0.001) end return n % 2 == 0 end)
    ]]
    local result =
      box:script(script, ACCOUNTANT, GETPPID, "--backlog", "256K", steps "getppid 300000")
    local accounts = recipes.accounts(expect.status(0, result))
    assert.is_true(accounts.lost > 0)
    assert.equal(300000, accounts.samples + accounts.dropped + accounts.lost)
    assert.same({ accounts.seen, 0 }, { accounts.samples, accounts.skipped })
    assert.equal(accounts.samples, box:perf_count())
  end)

  it("under a flood, a slow hook and a timer: a rare event is written and the run ends", function()
    needs.tracepoints()
    needs.cpus(2)
    local script = recipes.WAITS
      .. [[
      hp.event("syscalls:sys_enter_getppid")
      hp.event("syscalls:sys_enter_lseek", { filter = "fd == 999" })
      hp.on("sample", function() nap(0.001) end)
      hp.every(0.1, function() end)
    ]]
    local workload = steps "thread 3 cpu 1 sleep 200 lseek 77 cpu 0 getppid 4000000000"
    local result = box:script(script, ACCOUNTANT, "--duration", "1s", workload)
    local accounts = recipes.accounts(expect.status(0, result))
    assert.equal(accounts.samples, accounts.seen + accounts.skipped)
    assert.equal(accounts.samples, box:perf_count())
    assert.matches("sys_enter_lseek stats:%s+SAMPLE events: +1\n", box:perf("report", "--stats"))
  end)
end)
