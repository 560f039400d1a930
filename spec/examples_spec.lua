local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("the example", function()
  local box = sandbox.each(before_each, after_each)
  local examples = sandbox.root .. "/examples/"

  it("count.lua finds the hottest function", function()
    needs.perf_events()
    local result =
      box:record("-s", examples .. "count.lua", "--set", "rows=1", recipes.steps "spin 100")
    assert.matches("^%d+\tburn\n$", expect.status(0, result).stdout)
  end)

  it("processes.lua lists the programs that ran", function()
    needs.perf_events()
    local result =
      box:record("-s", examples .. "processes.lua", "sh", "-c", "sleep 0.01; cat /dev/null; :")
    assert.matches(
      "^[%d.]+ m?s\tsleep\n[^\t]+\tcat\n[^\t]+\tsh\n$",
      expect.status(0, result).stdout
    )
  end)

  for _, name in ipairs { "slow_reads", "naptime", "threadsnoop", "perl" } do
    it(name .. " has a spec that an ordinary user can run", function()
      shell.output { "cp", "-r", examples, box.dir }
      local result = box:run(box:unprivileged(), "test", "examples/" .. name .. "_spec.lua")
      assert.matches("1 success / 0 failures / 0 errors", expect.status(0, result).stdout)
    end)
  end

  it("naptime.lua reads the time that was asked for", function()
    kernel.needs_kernel()
    local result = box:hookperf(examples .. "naptime.lua", recipes.steps "sleep 25")
    local printed = expect.status(0, result).stdout
    assert.matches("^steps asked for 25 ms and slept [%d.]+ m?s\n$", printed)
  end)

  it("threadsnoop.lua names the function of a thread", function()
    kernel.needs_kernel()
    local result = box:hookperf(examples .. "threadsnoop.lua", "--", sandbox.workload "errands")
    assert.matches("^errands %(%d+%) starts idle\n$", expect.status(0, result).stdout)
  end)

  it("demo.sh reports from samples and from a BPF map", function()
    needs.bpf()
    shell.output { "cp", sandbox.binary, box.dir }
    local report = expect.status(0, box:run(examples .. "demo.sh", "./hookperf")).stdout
    assert.matches("%%  gzip: ", report)
    assert.matches("iB  tar\n", report)
    assert.is_true(box:perf_count "demo.data" > 10)
  end)

  it("demo.lua says so and runs the rest for a user who may not load BPF", function()
    needs.ordinary_user()
    shell.output { "cp", "-r", examples, box.dir }
    local hookperf = box:unprivileged()
    local record = { "env", "-u", "XDG_CACHE_HOME", hookperf, "record", "-s", "examples/demo.lua" }
    local result = box:run(record, "sh", "-c", "head -c 30M /dev/zero | sha256sum")
    expect.contains(
      expect.status(0, result).stdout,
      "sha256sum: ",
      "BPF half of this demo was left out"
    )
  end)
end)
