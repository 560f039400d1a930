local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local steps, GETPPID = recipes.steps, recipes.GETPPID
local LSEEK = { "-e", "syscalls:sys_enter_lseek", "--filter", "fd == 999" }

describe("a snapshot", function()
  local box = sandbox.each(before_each, after_each)

  local function offsets(file)
    local found = {}
    for offset in box:perf("script", "-F", "trace", "-i", file):gmatch "offset: (0x%x+)" do
      found[#found + 1] = tonumber(offset)
    end
    return found
  end

  it("holds the last stretch of time, up to the current sample, with earlier names", function()
    needs.tracepoints()
    local script = [[
      hp.keep_last(0.5)
      hp.on("sample", function(s) if s.fields.offset == 3 then print(hp.snapshot "s.data") end end)
      hp.on("snapshot", function(file) print(file.path, file.samples) end)
    ]]
    local workload = steps "name early lseek 1 sleep 700 lseek 2 lseek 3 lseek 4"
    expect.output("s.data\ns.data\t2\n", box:script(script, LSEEK, workload))
    assert.same({ 2, 3 }, offsets "s.data")
    assert.matches(
      "^ *early +%x+ syscall\n",
      box:perf("script", "-F", "comm,ip,sym", "-i", "s.data")
    )
    assert.is_false(box:exists "perf.data")
  end)

  it("holds a size, leaves the window as it is, and leaves out what filters dropped", function()
    needs.tracepoints()
    local script = [[
      hp.on("filter", function(s)
        if s.fields.offset == 40000 then hp.snapshot "a"; hp.snapshot "b" end
        return s.fields.offset % 2 == 0
      end)
    ]]
    expect.status(0, box:script(script, LSEEK, "--keep-last", "256K", "-z", steps "numbered 50000"))
    local kept = offsets "a"
    assert.is_true(#kept > 2000 and #kept < 3000, #kept)
    assert.same({ 40000 - 2 * (#kept - 1), 40000 }, { kept[1], kept[#kept] })
    assert.same(kept, offsets "b")
  end)

  it("is taken on SIGUSR2, with all that came before the signal", function()
    needs.tracepoints()
    local workload = steps "numbered 5 say ready sleep 600000"
    local process = box:spawn(sandbox.binary, "record", LSEEK, "--keep-last", "5m", workload)
    process:wait_for "ready"
    process:signal "USR2"
    process:wait_for("(5 samples)", "stderr")
    process:signal "INT"
    expect.status(0, process:wait())
    local files = recipes.files(box, "^perf")
    assert.equal(1, #files)
    assert.matches("^perf%.data%.%d+$", files[1])
    assert.same({ 1, 2, 3, 4, 5 }, offsets(files[1]))
  end)

  it("is an error without a window, and a plain failure without a place", function()
    needs.tracepoints()
    local script = "hp.on('sample', function() print(hp.snapshot 'no/such') end)"
    local result = expect.status(123, box:script(script, GETPPID, steps "getppid 1"))
    expect.contains(result.stderr, "there is no window", "--keep-last")
    result = expect.status(0, box:script(script, GETPPID, "--keep-last", "1s", steps "getppid 1"))
    expect.contains(result.stdout, "nil\tcannot write no/such")
  end)

  it("comes from examples/slow_call.lua on a slow call, with names for stock perf", function()
    needs.tracepoints()
    local example = { "-s", sandbox.root .. "/examples/slow_call.lua" }
    local settings = { "--set", "call=clock_nanosleep", "--set", "ms=400" }
    local result = box:record(example, settings, steps "sleep 1 spin 100 sleep 500")
    local path = expect.status(0, result).stdout:match "^clock_nanosleep took .* in steps: (%S+)\n$"
    assert.matches("steps +%[%.%] burn", box:perf("report", "--stdio", "--no-children", "-i", path))
  end)
end)

describe("rotation", function()
  local box = sandbox.each(before_each, after_each)
  local ANNOUNCE = "hp.on('snapshot', function(file) print(file.path, file.samples) end)"

  it("by size splits the samples between files that each stand alone", function()
    needs.tracepoints()
    local result =
      box:script(ANNOUNCE, GETPPID, "--switch-output=1M", steps "name named getppid 45000")
    local announced, total = {}, 0
    for path, samples in expect.status(0, result).stdout:gmatch "(%S+)\t(%d+)" do
      announced[#announced + 1], total = path, total + tonumber(samples)
      local text = box:perf("script", "-F", "comm,ip,sym", "-i", path)
      assert.equal(tonumber(samples), select(2, text:gsub("named +%x+ syscall\n", "")))
    end
    assert.same({ 45000, 4 }, { total, #announced })
    assert.same(announced, recipes.files(box, "^perf"))
  end)

  it("by time keeps only the last files", function()
    needs.perf_events()
    local rotation = { "--switch-output", "100ms", "--switch-max-files", 2 }
    local lines =
      shell.lines(expect.status(0, box:script(ANNOUNCE, rotation, steps "sleep 700")).stdout)
    assert.is_true(#lines > 2)
    assert.same(
      { lines[#lines - 1]:match "%S+", lines[#lines]:match "%S+" },
      recipes.files(box, "^perf")
    )
  end)

  it("goes on when the present file is deleted", function()
    needs.tracepoints()
    local workload = steps "getppid 3 say ready await go getppid 4"
    local options = { "--lua", ANNOUNCE, GETPPID, "--switch-output" }
    local process = box:spawn(sandbox.binary, "record", options, workload)
    process:wait_for "ready"
    shell.wait_until(function() return os.remove(box:path "perf.data") end, "the file")
    process:signal "USR2"
    process:wait_for("perf.data was moved or deleted", "stderr")
    box:write("go", "")
    assert.matches("^ready\n%S+\t4\n$", expect.status(0, process:wait()).stdout)
  end)

  it("on SIGUSR2 cuts at the signal", function()
    needs.tracepoints()
    local workload = steps "getppid 3 say ready await go getppid 4"
    local options = { "--lua", ANNOUNCE, GETPPID, "--switch-output" }
    local process = box:spawn(sandbox.binary, "record", options, workload)
    process:wait_for "ready"
    process:signal "USR2"
    process:wait_for "\t3\n"
    box:write("go", "")
    assert.matches("\t3\n%S+\t4\n$", expect.status(0, process:wait()).stdout)
  end)
end)
