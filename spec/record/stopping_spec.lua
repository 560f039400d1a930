-- A stop always stops, whatever the run is waiting for; and SIGUSR1 is no stop.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local steps, GETPPID = recipes.steps, recipes.GETPPID
local STALLED = "the reader stalled after the run was told to stop"

describe("a stop", function()
  local box = sandbox.each(before_each, after_each)
  local workload = { "--", "sh", "-c", '"$@"; touch ready; exec sleep 600', "-" }

  -- In a directory of that name, where descriptor 9 is a FIFO that nobody reads.
  local function spawn(name, redirection, ...)
    local command = 'mkdir "$0" && cd "$0" && mkfifo fifo && exec 9<>fifo && exec "$@" '
    return box:spawn("sh", "-c", command .. redirection, name, sandbox.binary, "record", ...)
  end

  local function wait_for_file(name)
    shell.wait_until(function() return box:exists(name) end, name)
  end

  -- Side by side, since each has to sit out hookperf's patience.
  it("by SIGTERM or --duration is not held up by a reader that has stalled", function()
    needs.tracepoints()
    local flood = "hp.on('sample', function() %s:write(('x'):rep(1000), '\\n') end)"
    local cases = {
      stderr = { "2>&9", { "--lua", flood:format "io.stderr" }, status = 0 },
      stdout = { ">&9", { "--lua", flood:format "io.stdout" }, status = 125 },
      report = { "", { "-s", "jsonl", "--set", "output=fifo" }, status = 125 },
      pipe = { ">&9", { "-o", "-" }, status = 125, has_no_file = true },
    }
    local events = { GETPPID, workload, recipes.program "getppid 5000" }
    for name, case in pairs(cases) do
      case.signalled = spawn(name, case[1], case[2], events)
      case.timed = spawn(name .. "-timed", case[1], case[2], "--duration", "1s", events)
    end
    for name, case in pairs(cases) do
      wait_for_file(name .. "/ready")
      case.signalled:signal "TERM"
    end
    for name, case in pairs(cases) do
      for _, process in ipairs { case.signalled, case.timed } do
        local result = expect.status(case.status, process:wait())
        expect.contains(result.stderr, case.status == 0 and "" or STALLED)
      end
      if not case.has_no_file then
        assert.is_true(box:perf_count(name .. "/perf.data") >= 5000)
        assert.is_true(box:perf_count(name .. "-timed/perf.data") > 0)
      end
    end
  end)

  it("ends the wait for the reader of a FIFO, and the command never runs", function()
    needs.perf_events()
    local timed = spawn("timed", "9>&-", "-o", "fifo", "--duration", "10ms", "touch", "../ran")
    local signalled = spawn("signalled", "9>&-", "-o", "fifo", "touch", "../ran")
    signalled:wait_for("waiting for a program to read fifo", "stderr")
    signalled:signal "TERM"
    expect.refusal(signalled:wait(), "no program has opened this FIFO")
    expect.refusal(timed:wait(), "no program has opened this FIFO")
    assert.is_false(box:exists "ran")
  end)

  it("by a signal ends the command that a hook is waiting for, with all its children", function()
    needs.tracepoints()
    local script = "hp.on('sample', function() %s end); hp.on('record_end', function() %s end)"
    local child = "'trap \"\" TERM; sleep 600 & echo $! >child; wait'"
    local cases = {
      execute = { "os.execute " .. child, status = 0 },
      close = { "io.popen(" .. child .. "):close()", status = 0 },
      read = { "io.popen(" .. child .. "):read()", status = 123 },
      loop = { "repeat os.execute " .. child .. " until false", status = 123 },
    }
    cases.read[1] = cases.read[1]:gsub('trap "" TERM;', "")
    local options = { "--hook-timeout", "10m", GETPPID, steps "getppid 1 sleep 600000" }
    for name, case in pairs(cases) do
      local code = script:format(case[1], "os.execute 'sleep 1.2; echo reported'")
      case.process = spawn(name, "", "--lua", code, options)
    end
    for name, case in pairs(cases) do
      case.child = shell.wait_until(function()
        return (box:read(name .. "/child") or ""):match "(%d+)\n"
      end, "the child")
      case.process:signal "INT"
    end
    for name, case in pairs(cases) do
      assert.equal("reported\n", expect.status(case.status, case.process:wait()).stdout)
      assert.is_false(recipes.is_running(case.child), name)
      assert.equal(1, box:perf_count(name .. "/perf.data"))
    end
  end)

  it("by a second signal ends the run and the command at once, and leaves no draft", function()
    needs.tracepoints()
    local script = [[
      local file = hp.output "out"
      hp.on("sample", function() file:write("x"):flush() end)
    ]]
    local stubborn = steps "getppid 3 ignore 15 tid pid sleep 600000"
    local process = box:spawn(sandbox.binary, "record", "--lua", script, GETPPID, stubborn)
    process:wait_for "pid"
    shell.wait_until(function() return #recipes.files(box, "^out") == 1 end, "the draft")
    local command = process:output():match "pid (%d+)"
    process:signal "INT"
    shell.wait_until(function() return box:read("perf.data"):sub(49, 56):find "%Z" end, "the file")
    shell.output { "sleep", 0.15 }
    process:signal "INT"
    expect.contains(expect.status(128 + 2, process:wait()).stderr, "at once by a second signal")
    shell.wait_until(function() return not recipes.is_running(command) end, "the command's end")
    assert.same({}, recipes.files(box, "^out"))
    assert.equal(3, box:perf_count())
  end)
end)

describe("SIGUSR1", function()
  local box = sandbox.each(before_each, after_each)

  it("fires `status` with the counts so far, and the recording goes on", function()
    needs.tracepoints()
    local script = "hp.on('status', function(counts) print('so far', counts.samples) end)"
    local workload = steps "getppid 3 say ready await go getppid 4"
    local process = box:spawn(sandbox.binary, "record", "--lua", script, GETPPID, workload)
    process:wait_for "ready"
    process:signal "USR1"
    process:wait_for "so far"
    box:write("go", "")
    expect.output("ready\nso far\t3\n", process:wait())
    assert.equal(7, box:perf_count())
  end)

  it("does no harm without such a hook, even while scripts load", function()
    needs.perf_events()
    local script = "os.execute 'kill -USR1 $PPID; kill -USR2 $PPID'"
    local result = expect.status(0, box:script(script, "true"))
    expect.contains(result.stderr, "SIGUSR1 has no effect", "SIGUSR2 has no effect")
  end)
end)
