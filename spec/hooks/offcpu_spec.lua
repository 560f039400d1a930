local support = require "spec.hooks.support"

describe("offcpu", function()
  local SLEEPING, PREEMPTED, ZOMBIE, IDLE = 1, 0x100, 0x20, 0

  local function stack_of(...)
    local frames = {}
    for i, name in ipairs { "perf_trace_sched_switch", "schedule", "pipe_read" } do
      frames[i] = { symbol = name, kernel = true }
    end
    for _, name in ipairs { ... } do
      frames[#frames + 1] = name
    end
    return frames
  end

  local function leave(run, time, state, stack)
    local fields = { prev_pid = 7, prev_state = state, next_pid = IDLE }
    run:sample {
      event = "sched:sched_switch", time = time, comm = "db", stack = stack, fields = fields,
    }
  end

  local function come_back(run, time)
    local fields = { prev_pid = IDLE, prev_state = 0, next_pid = 7 }
    run:sample { event = "sched:sched_switch", time = time, pid = IDLE, fields = fields }
  end

  -- Two sleeps, of three seconds together.
  local function start(settings)
    local run = support.start("offcpu", settings)
    leave(run, 0, SLEEPING, stack_of("read", "main"))
    come_back(run, 1e9)
    leave(run, 1e9, SLEEPING, stack_of("read", "main"))
    come_back(run, 3e9)
    return run
  end

  it("adds the sleeps that are still going on", function()
    local run = start()
    leave(run, 3e9, SLEEPING, stack_of("read", "main"))
    run:advance(4)
    local row = support.row(support.finish(run), "db")
    assert.same({ "7 s", "3", "db", "pipe_read", "read < main" }, row)
  end)

  it("leaves out its own frames, preemptions and exits", function()
    local run = start { format = "folded" }
    leave(run, 4e9, PREEMPTED, stack_of "spin")
    come_back(run, 5e9)
    leave(run, 6e9, ZOMBIE, stack_of "exit")
    run:advance(1)
    assert.equal("db;main;read;pipe_read;schedule 3000000000\n", (support.finish(run)))
  end)

  it("counts the time of a sleep whose stack is missing", function()
    local run = start { format = "folded" }
    leave(run, 4e9, SLEEPING)
    come_back(run, 5e9)
    local stacks, remarks = support.finish(run)
    assert.matches("db;[missing stack] 1000000000\n", stacks, 1, true)
    assert.matches("could not be kept", remarks, 1, true)
  end)

  it("counts a sleep from the start until its thread first runs", function()
    local run = support.start("offcpu", { format = "folded" })
    for tid, comm in pairs { [7] = "db", [8] = "stuck" } do
      run:fire("blocked", { tid = tid, comm = comm, stack = { "lock", "main" } })
    end
    come_back(run, 1e9)
    run:advance(2)
    assert.equal("db;main;lock 1000000000\nstuck;main;lock 3000000000\n", (support.finish(run)))
  end)

  it("counts once a sleep that began just before its thread was looked at", function()
    local run = support.start("offcpu", { format = "folded" })
    run:fire("blocked", { comm = "db", stack = { "read", "main" } })
    leave(run, 1e6, SLEEPING, stack_of("read", "main"))
    come_back(run, 3e6)
    assert.equal("db;main;read;pipe_read;schedule 2000000\n", (support.finish(run)))
  end)

  it("has one row for a nap that began before the run and for those that follow", function()
    local function in_kernel(name) return { symbol = name, kernel = true } end
    local nap = { in_kernel "hrtimer_nanosleep", "nap", "main" }
    local run = support.start("offcpu", {})
    run:fire("blocked", { tid = 7, comm = "db", stack = nap })
    come_back(run, 1e9)
    leave(run, 1e9, SLEEPING, { in_kernel "schedule", in_kernel "do_nanosleep", unpack(nap) })
    come_back(run, 3e9)
    local row = support.row(support.finish(run), "db")
    assert.same({ "3 s", "2", "db", "hrtimer_nanosleep", "nap < main" }, row)
  end)

  it("draws a flame graph", function()
    local page = support.finish(start { format = "flamegraph", output = "-" })
    assert.matches('["kernel","pipe_read"', page, 1, true)
  end)
end)
