local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

describe("runqlen", function()
  local box = sandbox.each(before_each, after_each)

  local function sample(cpu, running)
    local queue = { nr_running = running, cfs = {} }
    return { cpu = cpu, task = { se = { cfs_rq = { rq = queue } } } }
  end

  local function feed(settings)
    local samples = { sample(0, 0), sample(0, 1), sample(1, 2) }
    return (support.feed("runqlen", settings, samples):gsub("[ #]+", " "))
  end

  it("counts those that wait, and not the one that runs", function()
    assert.equal("threads waiting:\nfrom to count\n 0 0 2 \n 1 1 1 \n", feed())
    local apart = feed { by_cpu = true }
    assert.matches("CPU 0:\n[^\n]*\n 0 0 2 \n\n[^\n]*CPU 1:\n[^\n]*\n 1 1 1 \n$", apart)
  end)

  it("says so if it has no sample", function()
    assert.matches("never on a CPU", (select(2, support.feed("runqlen", nil, {}))))
  end)

  it("finds two threads waiting where three share a CPU #guest #oldest", function()
    needs.bpf()
    local work = recipes.steps "cpu 0 thread 1 spin 150 thread 1 spin 150 spin 150"
    local report = expect.status(0, box:hookperf("runqlen", work)).stdout
    local most = report:match "(%d+) +%S+ +%d+ +#+\n$"
    assert(tonumber(most) >= 2, report)
  end)
end)
