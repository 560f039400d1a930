local support = require "spec.hooks.support"

-- System calls that x86-64 and aarch64 number alike.
local OPEN, FORK = 437, 435

describe("syscalls", function()
  local run

  local function enter(time, id, tid)
    run:sample { event = "raw_syscalls:sys_enter", time = time, tid = tid, fields = { id = id } }
  end

  local function exit(time, id, ret, tid)
    local fields = { id = id, ret = ret }
    run:sample { event = "raw_syscalls:sys_exit", time = time, tid = tid, fields = fields }
  end

  local function row(name)
    return support.row(support.finish(run), name)
  end

  before_each(function()
    run = support.start "syscalls"
  end)

  it("pairs entries and exits by thread", function()
    enter(0, OPEN, 1)
    enter(100, OPEN, 2)
    exit(200, OPEN, -2, 2)
    exit(500, OPEN, -5000, 1)
    assert.same({ "openat2", "2", "1", "600 ns", "300 ns", "500 ns", "ENOENT" }, row "openat2")
  end)

  it("gives the percentiles of each call in a second table", function()
    for i = 1, 60 do
      enter(i * 100, OPEN)
      exit(i * 101, OPEN, 3)
    end
    local second = support.finish(run):match "\n\n( *p50 +p90 +p99 +p99.9 +syscall\n.*)"
    assert.same({ "30 ns", "54 ns", "60 ns", "60 ns", "openat2" }, support.row(second, "openat2"))
  end)

  it("counts a call that began earlier, without a time", function()
    exit(10, OPEN, 3)
    assert.same({ "openat2", "1", "0" }, row "openat2")
  end)

  it("counts a fork once", function()
    enter(0, FORK)
    exit(10, FORK, 0, 8)
    exit(20, FORK, 8)
    assert.equal("1", row("clone3")[2])
  end)

  it("does not time a call across a loss", function()
    enter(0, OPEN)
    run:fire("lost", { count = 2, reason = "ring" })
    exit(900, OPEN, 3)
    assert.same({ "openat2", "1", "0" }, row "openat2")
  end)

  it("shows the number of a call that has no name", function()
    enter(0, 9999)
    exit(1, 9999, -38)
    assert.equal("ENOSYS", row("syscall_9999")[7])
  end)
end)
