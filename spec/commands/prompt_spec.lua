local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local session = require "spec.repl.session"
local shell = require "spec.support.shell"

describe("the prompt", function()
  local box = sandbox.each(before_each, after_each)

  local TOOL = [[
    local hp = require "hookperf"
    print(hp.option("first_name", "you"), hp.option("times", 1), hp.option("loud", false))
    hp.on("record_end", function() print "the tool's end" end)
  ]]

  local function start(source, steps)
    needs.tracepoints()
    return session.start(box, source, (steps or "") .. " sleep 600000")
  end

  local function fails(run, line, ...)
    local result = expect.status(1, run:try(line))
    expect.contains(result.stdout .. result.stderr, ...)
  end

  it("switches hooks off and on, in the kernel too", function()
    needs.bpf()
    local run = start(
      [[
      calls, seen = hp.sum(), 0
      hp.kernel("syscalls:sys_enter_getppid", function() calls:add() end)
      hp.event "syscalls:sys_enter_lseek"
      hp.on("sample", function() seen = seen + 1 end, { name = "see" })
    ]],
      "await one getppid 3 numbered 3 say first await two getppid 4 numbered 4 say second"
    )
    expect.contains(run:ask ".disable 1", "disabled")
    fails(run, ".disable 1", "no live hook is '1'", "see")
    expect.contains(run:ask ".disable see", "disabled")
    box:write("one", "")
    shell.wait_until(function() return run:ask "hp.stats().samples" == "3" end, "three samples")
    run:ask ".enable 1"
    run:ask ".enable see"
    box:write("two", "")
    shell.wait_until(function() return run:ask "hp.stats().samples" == "7" end, "seven samples")
    assert.equal("4\t4", run:ask "calls:get(), seen")

    local events = run:ask ".events"
    assert.matches("\nsyscalls:sys_enter_lseek +sampled +[^\n]*fd offset whence", events)
    assert.matches("\nsyscalls:sys_enter_getppid +hook 1", events)
    expect.status(0, run:finish())
  end)

  it("loads a tool by name, with options", function()
    box:write(".local/share/hookperf/tools/greet.lua", TOOL)
    local run = start ""
    fails(run, ".load greet --tims 2", "unknown flag --tims", "--times")
    fails(run, ".load greet --times many", "not a number")
    fails(run, ".load greet --first-name 'a", "quote")

    -- A script prints to the client that loaded it.
    local client = run:connect()
    client.send ".load greet --first-name 'a  b' --loud --times -2\n.reload\n"
    client.send ".load greet times=3\n.load greet --tims 2\n.reload\n"
    local first, second = "a  b\t%-2\ttrue\n.*", "you\t3\tfalse\n.*"
    assert.matches(first .. first .. second .. "unknown flag.*" .. second, client.finish())
  end)

  it("unloads a script, with its hooks in the kernel", function()
    needs.bpf()
    box:write("my tool.lua", TOOL .. [[
      hp.kernel("syscalls:sys_enter_getppid", function() print "the tool's hook" end)
    ]])
    local run = start("mine = 5", "await go getppid 1 say done")
    run:ask ".load my tool.lua"
    fails(run, ".unload", "needs the name")
    fails(run, ".unload absent", "no script 'absent'", "my tool.lua")
    assert.equal("unloaded my tool.lua", run:ask ".unload my tool")
    assert.equal("there are no hooks", run:ask ".hooks")
    assert.equal("* 1 script.lua", run:ask ".use")
    assert.equal("5", run:ask "mine")
    run:ask ".unload 1"
    assert.equal("2", run:ask "1 + 1")
    box:write("go", "")
    run.process:wait_for "done"
    assert.is_nil(expect.status(0, run:finish()).stdout:find "the tool's")
  end)
end)
