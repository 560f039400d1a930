local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local session = require "spec.repl.session"
local shell = require "spec.support.shell"

local LSEEK = "syscalls:sys_enter_lseek"

describe("at the prompt,", function()
  local box = sandbox.each(before_each, after_each)

  local function refused(run, line, ...)
    expect.contains(expect.status(1, run:try(line)).stderr, ...)
  end

  local OPTIONS = [[
    local limit = hp.option("max_ms", 5, "", { min = 1 }) * 1000
    local name, loud = hp.option("name", "a"), hp.option("loud", true)
    local total = hp.sum "total"
    total:add()
    hp.on("exit", function() return limit, name, loud, total end)
  ]]

  it(".set changes an option however it is spelled, and keeps what a reload keeps", function()
    needs.perf_events()
    local run = session.start(box, OPTIONS, "await never", "--set", "name=given")
    run:rewrite "error 'an edit that is not finished'"
    for value, line in ipairs { "max-ms 1", "max_ms = 2", "--max-ms=3" } do
      assert.equal("max-ms is " .. value, run:ask(".set " .. line))
    end
    assert.equal("3000\tgiven\t4", run:ask "limit, name, total:get()")
    run:ask ".set name 'b c'"
    assert.equal("loud is false", run:ask ".set no-loud")
    run:rewrite(OPTIONS)
    run:ask ".reload"
    assert.equal("3000\tb c\tfalse", run:ask "limit, name, loud")
    assert.matches("\nmax%-ms +3 +script.lua\n", run:ask ".set")
  end)

  it(".set refuses a bad name or value, and an assignment to an option points to it", function()
    needs.perf_events()
    local run = session.start(box, OPTIONS, "await never")
    refused(run, ".set max-ms 0", "error: --max-ms: 0 is out of range", "the old value stays")
    refused(run, ".set max-ms", "needs a value")
    refused(run, ".set max-m 2", "did you mean 'max-ms'")
    refused(run, "max_ms = 2", "`.set max-ms VALUE`")
    run:ask ".reload"
    expect.contains(expect.status(0, run:try "name = 'z'").stderr, "`.set name VALUE`")
    assert.equal("5000\tz", run:ask "limit, name")
  end)

  it(".set loses no call that is under way", function()
    kernel.needs_kernel()
    local tool = { "-s", "funclatency", "-s", "syscalls", "--json" }
    local name = "function=" .. sandbox.workload "steps" .. ":step_await"
    local run = session.start(box, "", "getppid 3 await go", tool, "--set", name)
    run:ask ".set rows 400"
    run:ask ".reload funclatency"
    box:write("go", "")
    local printed = expect.status(0, run.process:wait()).stdout
    assert.matches('"calls":1,"function":"step_await"', printed)
    assert.matches('"calls":3,[^\n]*"syscall":"getppid"', printed)
  end)

  it(".set keeps the waits that offcpu and timeline have gathered", function()
    kernel.needs_kernel()
    local tools = { "-s", "offcpu", "-s", "timeline" }
    local run = session.start(box, "", "sleep 50 say slept await go", tools)
    run.process:wait_for "slept"
    run:ask ".set rows 400"
    run:ask ".set no-samples"
    box:write("go", "")
    expect.contains(expect.status(0, run.process:wait()).stdout, "step_sleep")
    local trace = shell.read(box:path "timeline.json")
    assert.matches('^{"displayTimeUnit.*"sleeping".*%]}\n$', trace)
    assert.equal(1, select(2, trace:gsub("traceEvents", "")))
  end)

  it(".set works on the profile tools, which say that they start afresh", function()
    needs.perf_events()
    local tools = { "-s", "pprof", "-s", "top", "--set", "wall=true" }
    local run = session.start(box, "", "await go spin 100", tools)
    run:ask ".set keep 3"
    expect.contains(expect.status(0, run:try ".set rows 99").stderr, "starts afresh")
    box:write("go", "")
    expect.contains(expect.status(0, run.process:wait()).stdout, "step_spin")
    assert.is_true(box:exists "profile.pb.gz")
  end)

  it(".trace adds one-liners, which .watch shows and .unload removes", function()
    kernel.needs_kernel()
    local run = session.start(box, "", "await go numbered 4 say done await never")
    refused(run, ".watch", "add a .trace")
    refused(run, ".trace", "needs an event")
    refused(run, ".trace " .. LSEEK .. " cont()", "did you mean 'count'")
    refused(run, ".trace no:such count()", "no:such")
    expect.contains(run:ask(".trace " .. LSEEK .. " 'sum(offset, comm)'"), "added trace1")
    run:ask(".trace " .. LSEEK .. ' -> syscalls:sys_exit_lseek if comm == "steps" then count() end')
    box:write("go", "")
    run.process:wait_for "done"
    assert.equal("sum(offset, comm):\nsteps  10", run:ask ".watch trace1")
    assert.equal("count(): 4", run:ask ".watch count()")
    assert.equal("2\tx", run:ask '.watch 1 + 1, "x"')
    refused(run, ".watch 1 +", "unexpected symbol")
    run:ask ".unload trace1"
    assert.equal("count(): 4", run:ask ".watch")
    assert.matches("done\ncount%(%): 4\n$", run:finish().stdout)
  end)
end)
