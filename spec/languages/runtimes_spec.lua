-- The recipes of docs/languages.md for runtimes that generate code, and what is said without them.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local PROGRAMS = sandbox.root .. "/spec/languages/programs/"

describe("a profile", function()
  local box = sandbox.each(before_each, after_each)

  local function folded(program, ...)
    needs.perf_events()
    needs.program(program)
    local target = { "--lua", [[hp.on("record_start", function()
      local file = io.open("pid", "w")
      file:write(hp.target.pid)
      file:close()
    end)]] }
    local flags = { "-F", 999, "--call-graph", "auto", "--names" }
    local tool = { "-s", "folded", "--set", "output=live" }
    local result = expect.status(0, box:record(target, flags, tool, "--", program, ...))
    os.remove(("/tmp/perf-%s.map"):format(box:read "pid"))
    result.stdout = box:read "live"
    expect.output(result.stdout, box:hookperf("replay", "-s", "folded"))
    return result
  end

  it("of Java has whole stacks with names, from a map that is written at exit", function()
    needs.program "javac"
    shell.output { "javac", "-d", box.dir, PROGRAMS .. "Busy.java" }
    local flags = {
      "-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
    }
    local result = folded("java", flags, "Busy")
    assert.matches(";JavaMain;[^\n]*Busy.main[^\n]*Busy.digest", result.stdout)
    assert.not_matches("run java with", result.stderr)
    expect.contains(folded("java", "Busy").stderr, unpack(flags))
  end)

  for _, flag in ipairs { "--perf-basic-prof", "--perf-prof" } do
    it("of Node has whole stacks with names, under " .. flag, function()
      local script = PROGRAMS .. "busy.js"
      local result = folded("node", flag, "--interpreted-frames-native-stack", script)
      assert.matches(";node::Start;[^\n]*digest [^\n;]*busy.js", result.stdout)
      assert.not_matches("generated code", result.stderr)
    end)
  end

  it("of Python says how to see Python's own functions", function()
    expect.contains(folded("/usr/bin/python3", PROGRAMS .. "busy.py").stderr, "-X perf")
  end)
end)
