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

  it("offers the commands and the tools", function()
    assert.same({ "record", "replay" }, offers "re")
    assert.same({ "test" }, offers "te")
    assert.same({ "trace" }, offers "tra")
    assert.same({ "flamegraph" }, offers "fla")
    box:write(".local/share/hookperf/tools/my-tool2.lua", "")
    assert.same({ "my-tool2" }, offers "my")
    assert.same({ "events", "types", "tools", "points" }, offers "list ")
  end)

  it("offers every flag that a command's --help has", function()
    for _, command in ipairs { "record", "replay", "attach", "doctor", "test", "list" } do
      local flags = {}
      for flag in box:hookperf(command, "--help").stdout:gmatch "\n  [-%w, ]-(%-%-[%l-]+)" do
        flags[#flags + 1] = flag
      end
      assert.same(flags, offers(command .. " --"), command)
    end
    assert.same({ "--hook-timeout", "--hook-memory" }, offers "record -g --hook")
  end)

  it("offers hooks and files after -s, and a shipped tool's options after --set", function()
    box:write("flat.lua", 'io.open("ran", "w")')
    assert.same({ "flamegraph", "flat.lua" }, offers "record -s fla")
    assert.same({ "title=" }, offers "replay -s flat.lua --script flamegraph --set ti")
    assert.is_false(box:exists "ran")
  end)

  it("offers a tool's own flags, and those of record or replay", function()
    assert.same({ "--title" }, offers "flamegraph --tit")
    assert.same({ "--no-wall" }, offers "flamegraph --no-w")
    assert.same({ "--output" }, offers "flamegraph --out")
    assert.same({ "--every", "--event" }, offers "trace --eve")
    assert.same({ "--freq" }, offers "top --fre")
    assert.same({}, offers "top -i perf.data --fre")
    assert.same({ "--comm" }, offers "top -i perf.data --comm")
    assert.same({ "task-clock" }, offers "top -e task-")
  end)

  it("does not run a script that is given by its path", function()
    box:write("flat.lua", 'io.open("ran", "w")')
    assert.same({ "--save" }, offers "./flat.lua --sav")
    assert.is_false(box:exists "ran")
  end)

  it("offers events and probes to trace and to list", function()
    assert.same({ "task-clock" }, offers "trace task-")
    assert.same({ "task-clock" }, offers "list events -v task-")
    assert.same({ "getppid" }, offers "trace uprobe:libc:getpp")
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
