local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.probes.support"

local printed = support.printed

describe("a return probe", function()
  local box = sandbox.each(before_each, after_each)

  local function record(...)
    needs.tracepoints()
    if not box:exists "prog" then
      shell.output { "cp", sandbox.workload "returning", box:path "prog" }
    end
    return box:record(...)
  end

  local function returns(name, ...)
    return record("-e", "uretprobe:./prog:" .. name, support.lister "retval", shell.words(...),
      "--", "./prog")
  end

  local function latency(name, ...)
    return support.latency(record("--no-output", "-s", "funclatency", "--set",
      "function=./prog:" .. name, "--", "./prog", ...))
  end

  local function stacks(event, mode, ...)
    return printed(record("-e", event, "--call-graph", mode, "--lua", [[
      hp.on("sample", function(s)
        local names = {}
        for _, frame in ipairs(s:stack()) do
          names[#names + 1] = frame.symbol
          if frame.symbol == "main" then break end
        end
        print(table.concat(names, " "))
      end)
    ]], "--", "./prog", ...))
  end

  it("sees each return, whatever is thrown or jumped past it #arm64 #oldest", function()
    local events, lines = {}, {}
    for name, values in pairs(support.RETURNS) do
      events[#events + 1] = "uretprobe:./prog:" .. name
      lines[#lines + 1] = ("uretprobe:%s %s\n"):format(name, values)
    end
    table.sort(lines)
    local result = record("-e", table.concat(events, ","), support.lister "retval", "--", "./prog")
    assert.equal(table.concat(lines), printed(result))
  end)

  it("has no samples for a function that never returns", function()
    local result = returns "fail"
    assert.equal("", printed(result))
    expect.contains(result.stderr, "never returns")
  end)

  it("takes a filter and a period", function()
    assert.equal("uretprobe:parse 34 35\n", printed(returns("parse", "--filter", "retval > 32")))
    assert.equal("uretprobe:forward 34 35\n",
      printed(returns("forward", "--filter", "retval > 32")))
    assert.equal("uretprobe:forward 32 35\n", printed(returns "forward/period=2/"))
  end)

  it("follows a tail call that throws, with a frequency", function()
    local result = record("-e", "uretprobe:./prog:forward/freq=1/", support.printer "retval",
      "--", "./prog")
    assert.equal("uretprobe:forward 31\n", printed(result))
  end)

  it("gives funclatency every call that returned #arm64", function()
    assert.equal(4, (latency "forward"))
    assert.equal(300, (latency "descend"))
    assert.equal(101, (latency "is_even"))
    assert.equal(6, (latency "nothing"))
  end)

  it("is paired with its own entry, and not with that of a call that threw", function()
    local calls, least = latency("outlast", "outlast")
    assert.equal(1, calls)
    assert.is_true(least >= 50e6)
  end)

  it("looks in stock perf like the kernel's own", function()
    expect.status(0, returns "forward")
    local lines = shell.lines(box:perf("script", "-F", "trace,ip,sym"))
    assert.equal(4, #lines)
    assert.matches("^%s*%(%x+ <%- %x+%) retval=31 +%x+ attempt$", lines[1])
  end)

  for _, mode in ipairs { "fp", "dwarf", "auto" } do
    it("has the direct caller on its stack, like the entry: " .. mode .. " #arm64", function()
      assert.equal(("leap attempt main\n"):rep(6), stacks("uprobe:./prog:leap", mode))
      assert.equal(("forward attempt main\n"):rep(6), stacks("uprobe:./prog:forward", mode))
      assert.equal(("attempt main\n"):rep(4), stacks("uretprobe:./prog:forward", mode))
      assert.equal(("attempt main\n"):rep(4), stacks("uretprobe:./prog:admit", mode))
    end)
  end

  it("counts the frames of a recursion rightly at each entry #guest", function()
    local lines = shell.lines(stacks("uprobe:./prog:descend", "fp"))
    for depth = 1, 5 do
      assert.equal(("descend "):rep(depth) .. "attempt main", lines[depth])
    end
  end)

  for _, mode in ipairs { "fp", "dwarf", "auto" } do
    it("hides the trampoline from other stacks: " .. mode .. " #guest #arm64", function()
      shell.output { "cp", sandbox.workload "dispatching", box:path "prog" }
      local lines = stacks("uretprobe:./prog:dispatch,uprobe:libc:usleep", mode, "nap")
      assert.equal("usleep nap attempt main\nattempt main\n", lines)
    end)
  end

  it("leaves the stack as it is while the call is under way", function()
    local events = "uretprobe:./prog:outlast,syscalls:sys_enter_clock_nanosleep"
    expect.contains(stacks(events, "dwarf", "outlast"), " outlast main\n")
  end)
end)
