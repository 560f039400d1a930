local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("names of generated code", function()
  local box = sandbox.each(before_each, after_each)
  local workload = sandbox.workload "jit"
  local map

  local function record(...)
    needs.perf_events()
    local result = box:record(names.USER_CLOCK, ...)
    map = result.stderr:match "/tmp/perf%-%d+%.map"
    return result
  end

  local function replay()
    return box:hookperf("replay", names.LEAVES)
  end

  after_each(function()
    if map then
      os.remove(map)
    end
    map = nil
  end)

  it("follow the map as it grows, and agree with replay and stock perf", function()
    local result = record(names.LEAVES, "--", workload, "first", "second one")
    expect.contains(result.stdout, "first (" .. map .. ")", "second one (" .. map .. ")")
    names.never("? (" .. map, result)
    expect.output(result.stdout, replay())
    expect.contains(names.perf_leaves(box).stdout, "second one (" .. map .. ")")
  end)

  it("come from the last line that covers an address, whatever else the map holds", function()
    record("--", workload, "old")
    local start = shell.read(map):match "%x+"
    shell.write(map, table.concat({
      start .. " 80 old",
      "",
      "nonsense",
      "0 ffffffffffffffff everything",
      start .. " 80",
      "0x" .. start .. " 0x100000 new",
      start .. " 0 empty",
    }, "\n"))
    names.mostly("new (", replay())
  end)

  it("do not come from a stranger's file, a link or a FIFO", function()
    needs.root()
    record("--", workload, "planted")
    box:write("copy", shell.read(map))
    for _, command in ipairs {
      { "chown", "65534", map },
      { "ln", "-sf", box:path "copy", map },
      { "sh", "-c", 'rm "$0" && mkfifo "$0"', map },
    } do
      shell.output(command)
      names.mostly("? (" .. map .. ")", replay())
    end
  end)

  it("come from the file of the process's owner", function()
    needs.root()
    shell.output { "cp", workload, box.dir }
    shell.output { "chmod", "755", box.dir }
    local as_nobody = { "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups" }
    local process = box:spawn(as_nobody, "./jit", { "own", "own", "own", "own", "own" })
    process:wait_for(".map", "stderr")
    local result = record(names.LEAVES, "-p", process.pid, "--duration", "200ms")
    map = process:output("stderr"):match "%S+"
    names.mostly("own (", result)
  end)

  it("come from a process's own /tmp and pid, and outlast them", function()
    needs.root()
    needs.perf_events()
    shell.output { "cp", workload, box.dir }
    local unshare = { "unshare", "--mount", "--pid", "--fork", "sh", "-c" }
    local script = "mount -t tmpfs none /tmp && exec ./jit inside inside inside"
    local options = { names.USER_CLOCK, names.STACKS_AT_END, "-g" }
    names.mostly("inside;", box:record(options, "--", unshare, script))
  end)

  for _, call_graph in ipairs { "fp", "dwarf" } do
    it("show JavaScript functions, with --call-graph " .. call_graph, function()
      needs.program "node"
      box:write(
        "busy.js",
        [[
          console.error(`/tmp/perf-${process.pid}.map`);
          function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
          const used = () => process.cpuUsage().user + process.cpuUsage().system;
          const enough = 200000 + 4 * used(); // however long the start took
          while (used() < enough) fibonacci(25);
        ]]
      )
      local node = { "node", "--perf-basic-prof", "busy.js" }
      local result = record(names.STACKS, "--call-graph", call_graph, "--", node)
      names.mostly("fibonacci " .. box:path "busy.js", result)
      names.mostly(";node::Start;", result)
    end)
  end
end)
