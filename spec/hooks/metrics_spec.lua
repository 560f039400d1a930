local expect = require "spec.support.expect"
local lfs = require "lfs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

describe("metrics", function()
  local box = sandbox.each(before_each, after_each)

  it("replaces its file on each tick, and never rewrites it", function()
    local run = support.start("metrics", { output = box:path "m.prom", interval = 5 })
    run:sample { comm = "a", period = 10 }
    run:advance(5)
    local first = assert(io.open(box:path "m.prom"))
    run:sample { comm = "a", period = 20 }
    run:advance(5)
    expect.contains(first:read "*a", 'hookperf_events_total{event="cpu-clock",comm="a"} 10\n')
    expect.contains(box:read "m.prom", 'hookperf_events_total{event="cpu-clock",comm="a"} 30\n')
    first:close()
    support.finish(run)
    assert.same({ "m.prom" }, recipes.files(box, "^%w"))
  end)

  it("bounds the number of series", function()
    local samples = { { symbol = "a" }, { symbol = "b" }, { symbol = "c" }, { symbol = "a" } }
    local text = support.feed("metrics", { output = "-", by = "symbol", series = 1 }, samples)
    expect.contains(text, 'symbol="a"} 2\n', 'symbol="[other]"} 2\n')
  end)

  it("escapes labels, and makes one series of names that look alike", function()
    local samples = { { comm = '"\n\255' }, { comm = '"\\x0a\\xff' } }
    expect.contains(support.feed("metrics", { output = "-" }, samples), [[comm="\"\\x0a\\xff"} 2]])
  end)

  it("stops when it can no longer write", function()
    lfs.mkdir(box:path "gone")
    local run = support.start("metrics", { output = box:path "gone/m.prom" })
    lfs.rmdir(box:path "gone")
    run:advance(10)
    assert.equal(125, run:actions()[1].status)
    expect.contains(run:output "stderr", "cannot write", "No such file")
  end)
end)
