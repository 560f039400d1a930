local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

describe("an empty answer", function()
  local box = sandbox.each(before_each, after_each)
  local SYNC, GETPPID = "syscalls:sys_enter_syncfs", "syscalls:sys_enter_getppid"

  local function remarks(...)
    kernel.needs_kernel()
    return expect.status(0, box:hookperf(...)).stderr
  end

  it("says what was watched, in how many processes, and that it never fired", function()
    local expected = "hookperf: %s was watched in 3 processes, and never fired\n"
    local family = recipes.steps "fork 1 getppid 1 fork 1 getppid 1"
    local said = remarks("trace", SYNC, "count()", family)
    assert.equal(expected:format(SYNC), said)
  end)

  it("counts the processes of -p", function()
    local process = box:spawn("sh", "-c", "sleep 60 & echo ready; wait")
    process:wait_for "ready"
    local said = remarks("trace", SYNC, "count()", "-p", process.pid, "--", "true")
    expect.contains(said, "was watched in 2 processes, and never fired")
  end)

  it("tells code that kept nothing from an event that never came", function()
    local code = "if pid == 0 then count() end"
    local said = remarks("trace", GETPPID, code, recipes.steps "getppid 7")
    expect.contains(said, "in 1 process and fired 7 times, but there is nothing to show")
  end)

  local steps = sandbox.workload "steps"
  for name, flags in pairs {
    top = { "-e", SYNC },
    flamegraph = { "-e", SYNC },
    funclatency = { "--function", steps .. ":step_spin" },
    killsnoop = {},
    tcpconnect = {},
  } do
    it(("of %s guesses at no cause"):format(name), function()
      local said = remarks(name, flags, "--", steps, "getppid", 1)
      assert.matches(" watched in [^\n]*process", said)
      assert.is_nil(said:find "longer" or said:find "inlined", said)
    end)
  end

  it("is not claimed of a run that has one", function()
    local pieces = { GETPPID, "count()", SYNC, "count()" }
    assert.equal("", remarks("trace", pieces, recipes.steps "getppid 1"))
  end)
end)
