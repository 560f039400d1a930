local support = require "spec.hooks.support"

describe("runqlat", function()
  local SLEEPING, PREEMPTED, IDLE = 1, 0x100, 0

  local function switch(run, time, leaving, state, coming)
    local fields = { prev_pid = leaving, prev_state = state, next_pid = coming }
    run:sample { event = "sched:sched_switch", time = time, pid = leaving, fields = fields }
  end

  -- The target sleeps, is woken at `time`, waits, and has a turn.
  local function wait(run, time, nanoseconds)
    switch(run, time - 1, 7, SLEEPING, IDLE)
    run:sample { event = "sched:sched_wakeup", time = time, pid = 9, fields = { pid = 7 } }
    switch(run, time + nanoseconds, IDLE, 0, 7)
    switch(run, time + nanoseconds + 1, 7, SLEEPING, IDLE)
  end

  it("prints a histogram with its total and mean", function()
    local run = support.start "runqlat"
    for i, nanoseconds in ipairs { 200, 200, 200, 400 } do
      wait(run, 1000 * i, nanoseconds)
    end
    local report = support.finish(run)
    assert.matches("^4 waits for a CPU: total 1 us, mean 250 ns\n", report)
    assert.same({ "128 ns", "255 ns", "3", ("#"):rep(40) }, support.row(report, "255 ns"))
  end)

  it("counts the wait after a preemption", function()
    local run = support.start "runqlat"
    switch(run, 100, 7, PREEMPTED, IDLE)
    switch(run, 400, IDLE, 0, 7)
    switch(run, 900, 7, SLEEPING, IDLE)
    assert.matches("^1 waits for a CPU: total 300 ns", (support.finish(run)))
  end)

  it("counts the first wait of a thread that was asleep at the start, and no stranger's", function()
    local run = support.start "runqlat"
    for i, tid in ipairs { 7, 99 } do
      run:sample { event = "sched:sched_wakeup", time = 1000 * i, pid = 9, fields = { pid = tid } }
      switch(run, 1000 * i + 300, IDLE, 0, tid)
      switch(run, 1000 * i + 400, tid, SLEEPING, IDLE)
    end
    assert.matches("^1 waits for a CPU: total 300 ns", (support.finish(run)))
  end)

  it("counts each wait in one interval", function()
    local run = support.start("runqlat", { interval = 1 })
    for i, time in ipairs { 1e3, 2e3, 3e3, 1.1e9, 1.2e9 } do
      wait(run, time, i > 3 and 150 or 200)
    end
    run:advance(2)
    local report, remarks = support.finish(run)
    assert.matches("^3 waits[^w]*\n2 waits for a CPU: total 300 ns[^w]*$", report)
    assert.equal("", remarks)
  end)
end)
