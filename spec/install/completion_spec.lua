local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("bash completion", function()
  local box = sandbox.each(before_each, after_each)

  local function offers(typed)
    local press_tab = [[
      . "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _hookperf
      for word in "${COMPREPLY[@]}"; do echo "$word"; done
    ]]
    local script, line = sandbox.root .. "/tools/completion.bash", sandbox.binary .. " " .. typed
    local result = expect.status(0, box:run("bash", "-c", press_tab, script, line))
    assert.equal("", result.stderr)
    return shell.lines(result.stdout)
  end

  it("offers the commands", function()
    assert.same({ "record", "replay" }, offers "re")
    assert.same({ "test" }, offers "t")
    assert.same({ "events", "hooks", "points" }, offers "list ")
  end)

  it("offers every flag that a command's --help has", function()
    for _, command in ipairs(offers "") do
      local flags = {}
      for flag in box:hookperf(command, "--help").stdout:gmatch "\n  [-%w, ]-(%-%-[%l-]+)" do
        flags[#flags + 1] = flag
      end
      assert.same(flags, offers(command .. " --"), command)
    end
    assert.same({ "--hook-timeout", "--hook-memory" }, offers "record -g --hook")
  end)

  it("offers hooks and files after -s, and a shipped hook's options after --set", function()
    box:write("flat.lua", 'io.open("ran", "w")')
    assert.same({ "flamegraph", "flat.lua" }, offers "record -s fla")
    assert.same({ "title=" }, offers "replay -s flat.lua --script flamegraph --set ti")
    assert.is_false(box:exists "ran")
  end)

  it("offers events, also within a list", function()
    assert.same({ "task-clock" }, offers "record -e task-")
    assert.same({ "cs,task-clock" }, offers "record --event cs,task-")
  end)

  it("offers only what follows the colon of a tracepoint", function()
    needs.tracepoints()
    assert.same({ "sys_enter_getppid" }, offers "record -e syscalls:sys_enter_getpp")
  end)

  it("offers programs to record, and leaves their arguments and file names to bash", function()
    assert.equal("sha256sum", offers("record -g -- sha256su")[1])
    assert.same({}, offers "record -- ls --hook")
    assert.same({}, offers "record -o sha256su")
  end)
end)
