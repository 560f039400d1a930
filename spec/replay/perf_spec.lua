local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.replay.support"

describe("a recording by stock perf", function()
  local box = sandbox.each(before_each, after_each)
  local busy = { sandbox.workload "in_kernel", 1000 }
  local calls, getppid = { "-e", "syscalls:sys_enter_getppid" }, sandbox.workload "getppid"

  local function record(...)
    needs.perf_events()
    local line = shell.quote(shell.words(...))
    if line:find "'%-g'" or line:find "call%-graph" then
      needs.stacks_in_perf()
    end
    return box:perf("record", "-N", "--no-bpf-event", ...)
  end

  for name, flags in pairs {
    plain = { "-e", "cpu-clock" },
    compressed = { "-e", "cpu-clock", "-g", "-z" },
    ["with several events"] = { "-e", "{cpu-clock,page-faults/period=1/},task-clock", "-d", "-W" },
    ["with registers and user stacks"] = { "-e", "cpu-clock", "--call-graph", "dwarf,1024", "-I" },
  } do
    it("agrees with perf script: " .. name, function()
      record(flags, "--", "sh", "-c", '"$0" "$1" & "$0" "$1"; wait', busy)
      support.agrees_with_perf(box, "perf.data")
    end)
  end

  for _, events in ipairs { "{cpu-clock,task-clock}:S", "cpu-clock:S" } do
    it("has periods from the counter values of " .. events, function()
      record("-e", events, "--", busy)
      support.agrees_with_perf(box, "perf.data", true)
    end)
  end

  it("has names from a flight recorder, which describes the tasks last", function()
    local process = box:spawn(sandbox.workload "steps", "say", "ready", "spin", 60000)
    process:wait_for "ready"
    record("-e", "cpu-clock", "--overwrite", "-p", process.pid, "--", "sleep", 0.3)
    support.agrees_with_perf(box, "perf.data")
    assert.matches("steps +burn\n", box:hookperf("replay", "-s", "top").stdout)
  end)

  it("says that a member of a group read has no samples", function()
    record("-e", "{cpu-clock,task-clock}:S", "--", busy)
    local function remarks(event)
      return expect.status(0, box:hookperf("replay", "--lua", ("hp.event %q"):format(event))).stderr
    end
    assert.matches("task%-clock%S* has no samples of its own", remarks "task-clock")
    assert.is_nil(remarks("cpu-clock"):find "no samples")
  end)

  it("is refused as a directory of --threads, with a remedy that works", function()
    record("-e", "cpu-clock", "--threads", "--", busy)
    expect.refusal(box:hookperf "replay", "perf inject -i DIRECTORY -o - | hookperf replay -i -")
    box:write("joined.data", box:perf("inject", "-i", "perf.data", "-o", "-"))
    assert.equal(box:perf_count(), support.count(box, "-i", "joined.data"))
  end)

  it("agrees with perf script in the pipe format, from a file or a pipe", function()
    box:write("perf.data", record("-e", "cpu-clock", "-z", "-o", "-", "--", busy))
    support.agrees_with_perf(box, "perf.data")
    local piped = box:run("sh", "-c", 'cat perf.data | "$0" replay -i -', sandbox.binary)
    expect.output(box:hookperf("replay").stdout, piped)
  end)

  -- The depth of each stack, and where main and the kernel's vfs_read are in it. Other names may
  -- differ among the aliases of a function.
  local function outlines(text)
    local stacks = {}
    for stack in text:gmatch "(.-\n)\n" do
      local names = {}
      for symbol in stack:gmatch "\t *%x+ ([^%s+]+)" do
        names[#names + 1] = (symbol == "main" or symbol == "vfs_read") and symbol or "."
      end
      stacks[#stacks + 1] = stack:find " main%+" and table.concat(names, " ") or "elsewhere"
    end
    return stacks
  end

  for _, mode in ipairs { "fp", "dwarf" } do
    it("has the stacks that perf script shows, by " .. mode, function()
      record("-e", "cpu-clock", "--call-graph", mode, "--", busy)
      local theirs = outlines(box:perf("script", "--no-inline"))
      expect.contains(table.concat(theirs, "\n"), "main")
      assert.same(theirs, outlines(box:hookperf("replay").stdout))
    end)
  end

  for name, output in pairs { file = "perf.data", pipe = "-" } do
    it("has tracepoint fields without tracefs, as a " .. name, function()
      needs.tracepoints()
      local piped = record("-e", "sched:sched_process_exec", "-o", output, "--", busy)
      if output == "-" then
        box:write("perf.data", piped)
      end
      local fields = box:perf("script", "-F", "trace"):match "filename=.*\n"
      expect.contains(fields, busy[1])
      expect.contains(box:hookperf("replay").stdout, "sched:sched_process_exec: " .. fields)
      expect.output(busy[1] .. "\n", support.replay(box, support.each "s.fields.filename"))
    end)
  end

  it("counts each lost sample once", function()
    needs.tracepoints()
    record("-m", 1, calls, "--", getppid, 100000)
    local result = support.replay(box, support.at_end "rec.samples, rec.lost")
    local samples, lost = expect.status(0, result).stdout:match "(%d+)\t(%d+)"
    assert.equal(box:perf_count(), tonumber(samples))
    -- The kernel's count takes in the records that are no samples, if they found the ring full.
    assert.near(100000, samples + lost, 100)
  end)

  it("is read, and repaired, after perf was killed", function()
    needs.tracepoints()
    local workload = { "sh", "-c", 'echo $$ >pid; "$0" 20000; echo done; exec sleep 60', getppid }
    local perf = box:spawn("perf", "record", "-N", "-m", 16, calls, "--", workload)
    perf:wait_for "done"
    shell.wait_until(function()
      return #box:read "perf.data" > 10000
    end, "perf's first samples")
    perf:signal "KILL"
    perf:wait()
    shell.run { "kill", tonumber(box:read "pid") }
    local result = expect.status(0, support.replay(box, support.COUNT, "-o", "repaired.data"))
    expect.contains(result.stderr, "was not finished", "tracepoint fields may be missing")
    assert.is_true(tonumber(result.stdout) > 0)
    assert.equal(tonumber(result.stdout), box:perf_count "repaired.data")
  end)
end)
