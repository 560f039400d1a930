-- Recordings with a great many of something give the right answers. `make bench` has their costs.
local build = require "spec.replay.build"
local crowds = require "spec.replay.crowds"
local expect = require "spec.support.expect"
local recipes = require "spec.support.recipes"
local replay = require("spec.replay.support").replay
local sandbox = require "spec.support.sandbox"

-- Prints how many samples have each value of an expression.
local function tally(expression)
  return ([[
    local counts = {}
    hp.on("sample", function(s) local key = %s; counts[key] = (counts[key] or 0) + 1 end)
    hp.on("record_end", function() for key, count in pairs(counts) do print(key, count) end end)
  ]]):format(expression)
end

describe("a replay names", function()
  local box = sandbox.each(before_each, after_each)

  it("each of 60,000 mappings", function()
    box:write("perf.data", build.file(crowds.mappings(60000, { samples = 60000 })))
    expect.output("/lib/libcrowd.so\t60000\n", replay(box, tally "s.dso"))
  end)

  it("the generated code of 64 processes that run in turn", function()
    local records, map = crowds.jit(64, 1000, 50)
    for i = 1, 64 do
      box:write(("root/tmp/perf-%d.map"):format(build.TID + i), map)
    end
    box:write("perf.data", build.file(records))
    local is_right = "s.symbol == 'function_' .. (s.ip - 0x10000000) / 0x40"
    expect.output("true\t3200\n", replay(box, tally(is_right), "--symfs", "root"))
  end)
end)

describe("a new file of a series", function()
  local box = sandbox.each(before_each, after_each)

  local function rotate(records, ...)
    box:write("in", build.file(records))
    expect.status(0, box:hookperf("replay", "-i", "in", "-o", "out", "--switch-output", ...))
    return recipes.files(box, "^out")
  end

  it("does not count the mappings that it restates toward its size", function()
    local records = crowds.mappings(12000, { samples = 40000 })
    -- The mappings take 1.4 MiB, and the samples 2.4 MiB.
    assert.equal(4, #rotate(records, "1M"))
  end)

  it("does not count them when it is compressed either", function()
    local records = crowds.mappings(50000, { samples = 10000 })
    assert.equal(2, #rotate(records, "128K", "-z"))
  end)

  it("restates the mappings of 1,000 children once, and stock perf finds them", function()
    local records = crowds.forks(1000, 200)
    for _, pid in ipairs { build.TID + 1, build.TID + 1000 } do
      table.insert(records, build.sample(2e9, { tid = pid, ip = 0x7f0000000000 - 0x2000 }))
    end
    local last = table.remove(rotate(records, "1s"))
    assert.matches("MMAP2 events: +1200 ", box:perf("report", "--stats", "-i", last))
    local named = box:perf("script", "-G", "-F", "ip,dso", "-i", last)
    assert.equal(2, select(2, named:gsub("/lib/libcrowd%.so", "")), named)
    expect.output("/lib/libcrowd.so\t2\n", replay(box, tally "s.dso", "-i", last))
  end)
end)
