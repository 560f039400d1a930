local support = require "spec.hooks.support"

describe("timeline", function()
  local function events_of(run, phase)
    local found = {}
    for _, event in ipairs(support.decode((support.finish(run))).traceEvents) do
      found[#found + 1] = event.ph == phase and event or nil
    end
    return found
  end

  it("follows a thread from its fork to its exit", function()
    local run = support.start("timeline", { output = "-" })
    run:fire("fork", { tid = 8, time = 1000 })
    run:fire("switch", { tid = 8, time = 2000, cpu = 3, out = false })
    run:fire("switch", { tid = 8, time = 4000, out = true })
    run:fire("switch", { tid = 8, time = 7000, cpu = 1, out = false })
    run:fire("switch", { tid = 8, time = 8000, out = true, preempt = true })
    run:fire("switch", { tid = 8, time = 9000, cpu = 1, out = false })
    run:fire("exit", { tid = 8, time = 9500 })
    run:fire("switch", { tid = 8, time = 9600, out = true })
    run:advance(1)
    local slices = {}
    for i, slice in ipairs(events_of(run, "X")) do
      slices[i] = { slice.name, slice.ts, slice.dur, slice.args and slice.args.cpu }
    end
    assert.same({
      { "runnable", 1, 1 }, { "running", 2, 2, 3 }, { "sleeping", 4, 3 },
      { "running", 7, 1, 1 }, { "runnable", 8, 1 }, { "running", 9, 0.5, 1 },
    }, slices)
  end)

  it("ends an open slice with the recording", function()
    local run = support.start("timeline", { output = "-" })
    run:fire("switch", { out = true })
    run:advance(2)
    assert.equal(2e6, events_of(run, "X")[1].dur)
  end)

  it("marks a sample with its function, and a tracepoint with its fields", function()
    local run = support.start("timeline", { output = "-" })
    run:sample { symbol = "f" }
    run:sample { event = "a:b", fields = { fd = 3 } }
    local marks = events_of(run, "i")
    assert.same({ "f", "a:b", { fd = 3 } }, { marks[1].name, marks[2].name, marks[2].args })
  end)

  it("names threads, whatever they are called", function()
    local run = support.start("timeline", { output = "-" })
    run:sample { tid = 8, comm = support.HOSTILE[2] }
    assert.equal(support.HOSTILE[2], events_of(run, "M")[1].args.name)
  end)

  it("names a thread that is never sampled", function()
    local run = support.start("timeline", { output = "-" })
    run:fire("switch", { tid = 8, comm = "worker", out = true })
    assert.equal("worker", events_of(run, "M")[1].args.name)
  end)

  it("is well formed when empty", function()
    assert.same({}, events_of(support.start("timeline", { output = "-" }), "X"))
  end)

  it("has no slices that overlap once their times are cut to nanoseconds", function()
    local run, time = support.start("timeline", { output = "-" }), 0
    for i = 1, 600 do
      time = time + i ^ 3 % 1009 + (i % 50 == 0 and 7 ^ 13 or 0)
      run:fire("switch", { time = time, out = i % 2 == 0 })
    end
    local slices = events_of(run, "X")
    assert.equal(600, #slices)
    for i = 2, #slices do
      local before, start = slices[i - 1], math.floor(slices[i].ts * 1000)
      local gap = start - math.floor(before.ts * 1000) - math.floor(before.dur * 1000)
      assert.is_true(gap >= 0 and gap <= 3 and before.ts + before.dur <= slices[i].ts + 1e-9)
    end
  end)
end)
