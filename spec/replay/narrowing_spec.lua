local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

local TIMES = [[
  hp.on("sample", function(s) io.write(s.time / 1e9, " ") end)
  hp.on("record_end", function(rec) print("from", (rec.start or 0) / 1e9, rec.duration / 1e9) end)
]]

describe("replay", function()
  local box = sandbox.each(before_each, after_each)

  before_each(function()
    box:write("perf.data", build.file {
      build.comm(0, "early\27"), build.sample(0), build.sample(1e9), build.sample(2e9, { tid = 5 }),
      build.comm(2.5e9, "a-very-long-nam", true), build.sample(3e9), build.lost(3.5e9, 7),
      build.sample(4e9),
    })
  end)

  local function times(...)
    return expect.status(0, box:hookperf("replay", "--lua", TIMES, ...)).stdout
  end

  it("narrows by process", function()
    assert.equal("2 from\t0\t4\n", times("--pid", 5))
    assert.equal("0 1 2 3 4 from\t0\t4\n", times("-p", "5,100"))
  end)

  it("narrows by the name that a thread has at the time", function()
    assert.equal("0 1 from\t0\t4\n", times("--comm", "x,ear*"))
    assert.equal("3 4 from\t0\t4\n", times("--comm", "a-very-long-name-in-full"))
  end)

  it("narrows by time, from the start of the file or on its clock", function()
    assert.equal("1 2 from\t0.5\t2\n", times("--time", "500ms,2s"))
    assert.equal("0 1 from\t0\t1.5\n", times("--time", "0s,1.5s"))
    assert.equal("2 3 4 from\t2\t4\n", times("--time", "3.0,"))
    assert.equal("0 from\t0\t0.25\n", times("--time", ",0.25"))
  end)

  it("keeps the task events, losses and ticks outside that time from hooks", function()
    local hooks = "for _, point in ipairs { 'exec', 'lost' } do hp.on(point, print) end "
      .. "hp.every(1, function() io.write 'tick ' end)"
    assert.equal("0 tick 1 tick 2 from\t0\t2\n", times("--time", ",2s", "--lua", hooks))
  end)

  it("writes a narrowed copy that knows its own start", function()
    expect.status(0, box:hookperf("replay", "--time", "1s,3s", "--pid", 100, "-o", "part"))
    assert.equal(2, box:perf_count "part")
    assert.equal("1 3 from\t1\t3\n", times("-i", "part"))
  end)

  it("says when nothing fits, and refuses what is no range", function()
    expect.contains(box:hookperf("replay", "--comm", "absent").stderr, "no sample fits", "--header")
    expect.refusal(box:hookperf("replay", "--time", "10%-20%"), "START,STOP")
    expect.refusal(box:hookperf("replay", "--time", "5s,2s"), "earlier time first")
    expect.refusal(box:hookperf("replay", "--comm", "a,"), "empty")
  end)

  it("tells what a file holds", function()
    expect.output([[
lasted    4.000 s, from 1.000000 to 5.000000 on the file's clock
samples   5, and 7 lost

 samples  event
       5  cpu-clock, period 1, with stacks

 samples      pid  process
       4      100  a-very-long-nam
       1        5  [unknown]
]], box:hookperf("replay", "--header"))
    expect.contains(box:hookperf("replay", "--header", "--time", ",1s").stdout, "early\\x1b")
  end)

  it("tells the command and the date of a recording, and perf's too", function()
    needs.perf_events()
    local before = os.time()
    expect.status(0, box:record("-e", "cpu-clock:u", "-F", 500, recipes.steps "spin 30"))
    local header = expect.status(0, box:hookperf("replay", "--header")).stdout
    expect.contains(header, "spin 30\n", "\nbegan ", "\nkernel ", "cpu-clock:u, 500 Hz\n")
    local dating = "hp.on('record_start', function() print(hp.unix_time(0)) end)"
    local date = tonumber(times("--lua", dating):match "%S+")
    assert.is_true(date >= before and date <= os.time() + 1)
    box:perf("record", "-e", "cpu-clock:u", recipes.steps "spin 30")
    expect.contains(box:hookperf("replay", "--header").stdout, "perf record -e cpu-clock:u")
  end)

  it("knows where each rotated file and snapshot begins", function()
    needs.perf_events()
    expect.status(0, box:record("-e", "cpu-clock:u", recipes.steps "spin 30 sleep 400 spin 30"))
    local function span(name)
      local from, to = times("-i", name):match "from\t(%S+)\t(%S+)"
      return tonumber(from), tonumber(to)
    end
    expect.status(0, box:hookperf("replay", "--switch-output", "100ms", "-o", "turn"))
    local files, reached = recipes.files(box, "^turn"), 0
    for _, name in ipairs(files) do
      local from, to = span(name)
      assert.near(reached, from, 1e-6)
      reached = to
    end
    assert.is_true(#files > 1)

    local snapshot = "hp.keep_last(0.2); hp.on('record_end', function() hp.snapshot 'last' end)"
    expect.status(0, box:hookperf("replay", "--lua", snapshot))
    local from, to = span "last"
    assert.near(0.2, to - from, 1e-6)
  end)
end)
