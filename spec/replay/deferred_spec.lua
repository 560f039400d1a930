local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.replay.support"

local waiting, frames = build.waiting, build.frames

local STACKS = [[
  hp.on("sample", function(s)
    local addresses = {}
    for i, frame in ipairs(s:stack()) do addresses[i] = frame.addr end
    print(s.time .. ": " .. table.concat(addresses, " ") .. (s.truncated and " truncated" or ""))
  end)
]]

describe("deferred user frames", function()
  local box = sandbox.each(before_each, after_each)

  -- The copy has to say the same, and be fit for a perf that knows nothing of deferring.
  local function expect_stacks(lines, records, code)
    local text = table.concat(lines, "\n") .. "\n"
    box:write("perf.data", build.file(records, { defer = true }))
    expect.output(text, support.replay(box, STACKS .. (code or ""), "-o", "copy.data"))
    expect.output(text, support.replay(box, STACKS .. (code or ""), "-i", "copy.data"))
    support.agrees_with_perf(box, "copy.data")
  end

  it("join every sample with their cookie, in time order", function()
    expect_stacks({ "0: 1 10 11", "1: 1 20", "2: 30", "3: 1 10 11" }, {
      waiting(0, 5),
      waiting(1, 6, 200),
      build.sample(2, { tid = 300, chain = { build.USER, 30 } }),
      waiting(3, 5),
      frames(4, 6, { 20 }, 200),
      frames(5, 5, { 10, 11 }),
    })
  end)

  it("join when they come earlier in the file, or just before the sample", function()
    local records = { frames(2, 5, { 10 }), build.ROUND, waiting(0, 5), waiting(3, 5) }
    expect_stacks({ "0: 1 10", "3: 1 10" }, records)
  end)

  it("leave a sample truncated when they are lost", function()
    local records = { waiting(0, 5), build.lost(1, 1), waiting(2, 6), frames(3, 6, { 20 }) }
    expect_stacks({ "0: 1 truncated", "2: 1 20" }, records)
  end)

  it("go to no other cookie and no other thread", function()
    local records = { waiting(0, 5), frames(1, 6, { 10 }), frames(2, 5, { 20 }, 200) }
    expect_stacks({ "0: 1 truncated" }, records)
  end)

  it("are not taken from the program that an exec starts", function()
    local exec = build.comm(1, "next", true)
    local records = { waiting(0, 5), exec, waiting(2, 5), frames(3, 5, { 9 }) }
    expect_stacks({ "0: 1 truncated", "2: 1 9" }, records)
  end)

  it("are awaited for one second", function()
    local records = { waiting(0, 5), waiting(1, 5), frames(1e9 + 1, 5, { 10 }) }
    expect_stacks({ "0: 1 truncated", "1: 1 10" }, records)
  end)

  it("leave a sample from user space its own address", function()
    local sample = build.sample(0, { ip = 7, chain = { build.DEFERRED, 5 } })
    expect_stacks({ "0: 7 truncated" }, { sample })
  end)

  it("hold back timers with the sample", function()
    local records = { waiting(0, 5), build.sample(3e8), frames(4e8, 5, { 10 }), build.sample(4e8) }
    local lines = { "0: 1 10", "tick", "300000000: ", "400000000: " }
    expect_stacks(lines, records, 'hp.every(0.25, function() print "tick" end)')
  end)

  it("are not awaited with more than 32 MiB of records", function()
    local filler = build.sample(1, { rest = ("\0"):rep(60000) }):rep(600)
    local records = { waiting(0, 5), filler, frames(2, 5, { 9 }) }
    box:write("perf.data", build.file(records, { defer = true }))
    local code = 'hp.on("sample", function(s) if s.kernel then print(s.truncated) end end) '
    expect.output("true\n601\n", support.replay(box, code .. support.COUNT))
  end)

  it("leave the members after the chain in place", function()
    local WEIGHT = 0x4000
    local sample = build.sample(0, { chain = { build.DEFERRED, 5 }, rest = build.u64(4242) })
    local records = { sample, frames(1, 5, { 1, 2 }) }
    box:write("perf.data", build.file(records, { defer = true, layout = WEIGHT }))
    expect.status(0, box:hookperf("replay", "-o", "copy.data"))
    assert.equal(4242, tonumber(box:perf("script", "-F", "weight", "-i", "copy.data")))
  end)

  it("reach main from the kernel, for hooks and for stock perf", function()
    needs.root()
    needs.perf_events()
    local result = box:script([[
      -- What comes before main and after it takes a share that depends on the machine's load.
      local reached, seen, first, last = 0, 0, nil, nil
      hp.on("sample", function(s)
        seen = seen + 1
        for _, frame in ipairs(s:stack()) do
          if frame.symbol == "main" then
            reached, first, last = reached + 1, first or seen, seen
            break
          end
        end
      end)
      hp.on("record_end", function(rec) print(reached, last - first + 1, rec.samples) end)
    ]], "-e", "cpu-clock,task-clock", "--call-graph", "fp,defer", "-F", 1000, "--",
      sandbox.workload "in_kernel", 20000)
    local reached, in_main, samples = expect.status(0, result).stdout:match "(%d+)\t(%d+)\t(%d+)"
    assert.is_true(reached / in_main >= 0.98 and in_main / samples > 0.5, result.stdout)
    assert.equal(tonumber(samples), box:perf_count())
    assert.equal(tonumber(reached), select(2, box:perf("script"):gsub(" main%+", "")))
  end)

  it("are replaced by fp, with one notice, on a kernel without them #guest", function()
    needs.guest()
    local result = box:record("-e", "cpu-clock,task-clock", "--call-graph", "fp,defer", "true")
    assert.equal(1, select(2, expect.status(0, result).stderr:gsub("cannot defer", "")))
  end)
end)
