local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

local steps, GETPPID = recipes.steps, recipes.GETPPID

describe("perf record's flags", function()
  local box = sandbox.each(before_each, after_each)

  it("are accepted where they ask for what is always done", function()
    needs.tracepoints()
    local flags = { "-TPRNB", "--sample-cpu", "--buildid-mmap", "--proc-map-timeout", 500 }
    for _, clock in ipairs { "-kmono", "--clockid=CLOCK_MONOTONIC", "-k1" } do
      expect.status(0, box:record(clock, flags, GETPPID, steps "getppid 3"))
    end
    assert.equal(3, box:perf_count())
    expect.contains(box:perf("evlist", "-v"), ", clockid: 1", "|TIME|CPU|PERIOD|RAW")
    expect.refusal(box:record("-k", "raw", "true"), "-k: ", "use mono")
  end)

  it("are refused with a hint where hookperf lacks them", function()
    expect.refusal(box:record("-gb", "true"), "-b: hookperf lacks", "hookperf replay")
    expect.refusal(box:record("-u", "nobody"), "-u: ", "pgrep")
    expect.refusal(box:record "--max-size=1G", "--max-size: ", "--switch-output")
    expect.refusal(box:record "--overwr", "unknown flag")
    assert.is_nil(box:record("--help").stdout:find "overwrite")
  end)

  it("include -i", function()
    needs.tracepoints()
    expect.status(0, box:record("-i", GETPPID, steps "fork 1 getppid 20 getppid 1"))
    assert.equal(1, box:perf_count())
  end)

  it("include --all-user and --all-kernel, which leave tracepoints alone", function()
    needs.root()
    needs.tracepoints()
    local script = [[
      local seen = {}
      hp.on("sample", function(s) seen[s.kernel] = true end, { event = "cpu-clock" })
      hp.on("sample", function() seen.exit = true end, { event = "sched:*" })
      hp.on("record_end", function() print(seen[false] ~= nil, seen[true] ~= nil, seen.exit) end)
    ]]
    local rest = { "-e", "cpu-clock,sched:sched_process_exit", steps "spin 20 getppid 300000" }
    expect.output("true\tfalse\ttrue\n", box:script(script, "--all-user", rest))
    expect.output("false\ttrue\ttrue\n", box:script(script, "--all-kernel", rest))
    expect.refusal(box:record("--all-user", "--all-kernel", rest), "contradict")
  end)

  describe("include -D, which", function()
    local FIRST = 'hp.on("sample", function(s) print(s.time >= 3e8); hp.stop() end)'

    it("starts the events that much later, with the names from before", function()
      needs.perf_events()
      for _, delay in ipairs { "300", "0.3s" } do
        local result = box:script(FIRST, "-D", delay, "-e", "cpu-clock", steps "spin 60000")
        expect.output("true\n", result)
      end
      expect.contains(box:perf("script", "-F", "comm"), "steps")
      expect.refusal(box:record("-D", "10-20", "true"), "not a delay")
    end)

    it("is not a part of --duration", function()
      needs.perf_events()
      local script = 'hp.on("record_end", function() print(hp.now() >= 4e8) end)'
      expect.output("true\n", box:script(script, "-D", 300, "--duration", "0.1", "sleep", 60))
    end)

    it("leaves the start to a script, with -1 or after hp.pause", function()
      needs.tracepoints()
      local script = [[hp.every(0.01, function()
        if io.open "ready" then hp.resume(); io.open("go", "w"):close() end
      end)]]
      local twice = '"$0" getppid 5; : >ready; "$0" await go getppid 7'
      local calls = { "sh", "-c", twice, sandbox.workload "steps" }
      expect.status(0, box:script(script, "-D", -1, GETPPID, "--filter", 'comm == "steps"', calls))
      assert.equal(7, box:perf_count())

      local pause = 'hp.on("record_start", hp.pause)'
      expect.status(0, box:script(pause, "-D", 1, GETPPID, steps "sleep 100 getppid 5"))
      assert.equal(0, box:perf_count())
    end)
  end)
end)
