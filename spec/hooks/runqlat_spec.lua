local support = require "spec.hooks.support"

describe("runqlat", function()
  -- Gives the first CPU these totals.
  local function put(run, power, count, nanoseconds)
    local per_cpu = run.maps.slots:get(power)
    per_cpu[1] = { count = count, nanoseconds = nanoseconds }
    assert.is_true(run.maps.slots:set(power, per_cpu))
  end

  it("prints a histogram with its total and mean", function()
    local run = support.start "runqlat"
    put(run, 7, 3, 600)
    put(run, 8, 1, 400)
    local report = support.finish(run)
    assert.matches("^4 waits for a CPU: total 1 us, mean 250 ns\n", report)
    assert.same({ "128 ns", "255 ns", "3", ("#"):rep(40) }, support.row(report, "255 ns"))
  end)

  it("counts each wait in one interval", function()
    local run = support.start("runqlat", { interval = 1 })
    put(run, 7, 3, 600)
    run:advance(1)
    put(run, 7, 5, 900)
    run:advance(2)
    local report, remarks = support.finish(run)
    assert.matches("^3 waits[^w]*\n2 waits for a CPU: total 300 ns[^w]*$", report)
    assert.equal("", remarks)
  end)
end)
