local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local stuck = require "spec.hooks.stuck"
local support = require "spec.hooks.support"

describe("locks", function()
  local box = sandbox.each(before_each, after_each)

  local WAIT, WAKE, LOCK_PI, WAIT_BITSET, EAGAIN = 128, 129, 134, 137, -11
  local MUTEX = { "lll_lock_wait", "pthread_mutex_lock", "pay" }
  local CONDITION = { "pthread_cond_wait", "await_work" }
  local STRIPPED = { "syscall", { addr = 0x1000 } }

  local function call(run, milliseconds, stack, address, op, value, result)
    local fields = { uaddr = address, op = op, val = value }
    run:sample { event = "syscalls:sys_enter_futex", stack = stack, fields = fields }
    run:advance(milliseconds / 1e3)
    run:sample { event = "syscalls:sys_exit_futex", fields = { ret = result or 0 } }
  end

  local function feed(settings)
    local run = support.start("locks", settings)
    call(run, 10, MUTEX, 0x100, WAIT, 2)
    call(run, 30, MUTEX, 0x100, WAIT, 2)
    call(run, 5, MUTEX, 0x200, WAIT, 2)
    call(run, 1, MUTEX, 0x100, WAIT, 2, EAGAIN)
    call(run, 1, MUTEX, 0x100, WAKE, 1)
    call(run, 900, CONDITION, 0x300, WAIT, 2)
    return run
  end

  it("adds up by lock and by stack, and leaves out idle threads", function()
    local report, remarks = support.finish(feed())
    assert.same({ "40 ms", "2", "30 ms", "7", "0x100" }, support.row(report, "0x100"))
    expect.contains(report, "45 ms in 3 waits for 0x100 and 1 more, from\n    lll_lock_wait\n")
    assert.is_nil(report:find "await_work")
    expect.contains(remarks, "left out 900 ms", "--all")
    expect.contains((support.finish(feed { all = true })), "900 ms in 1 wait for 0x300")
  end)

  it("goes by the runtime's functions, or without names by the call", function()
    local run = support.start "locks"
    call(run, 1, { "pthread_cond_wait", "ObjectMonitor::EnterI" }, 0x100, WAIT_BITSET, 0)
    call(run, 1, { "syscall", "pay" }, 0x200, LOCK_PI, 0)
    call(run, 1, STRIPPED, 0x300, WAIT_BITSET, 2)
    call(run, 1, { "syscall", "take_lock" }, 0x400, WAIT, 2)
    run:fire(
      "blocked",
      { tid = 9, futex = 0x500, futex_op = WAIT, futex_value = 2, stack = STRIPPED }
    )
    run:advance(1)
    expect.contains((support.finish(run)), "0x100", "0x200", "0x300", "0x400", "0x500")
  end)

  it("does not take every wait for the value of a mutex for one", function()
    local run = support.start "locks"
    call(run, 1, STRIPPED, 0x100, WAIT_BITSET, 0)
    call(run, 1, { "syscall", "std::latch::wait" }, 0x200, WAIT, 2)
    call(run, 1, { { addr = 0x1000, dso = "/lib/ld-musl-x86_64.so.1" } }, 0x300, WAIT, 2)
    for value = 1, 3 do -- a condition that counts its signals
      call(run, 1, STRIPPED, 0x400, WAIT, value)
    end
    expect.contains(select(2, support.finish(run)), "no thread waited for a lock", "left out 6 ms")
  end)

  it("counts the waits that are under way at either end", function()
    local run = support.start "locks"
    run:fire("blocked", { futex = 0x100, stack = MUTEX })
    run:advance(1)
    run:sample { event = "syscalls:sys_exit_futex", fields = { ret = 0 } }
    local fields = { uaddr = 0x200, op = WAIT, val = 2 }
    run:sample { event = "syscalls:sys_enter_futex", stack = MUTEX, fields = fields }
    run:advance(2)
    local report = support.finish(run)
    assert.equal("1 s", support.row(report, "0x100")[1])
    assert.equal("2 s", support.row(report, "0x200")[1])
  end)

  local function waits_by_lock(result)
    local waits = {}
    for _, line in ipairs(shell.lines(expect.status(0, result).stdout)) do
      local row = line:find "^{" and support.decode(line)
      if row and row.kind == "lock" then
        waits[row.lock] = row.waits
      end
    end
    return waits
  end

  it("names the mutexes of a command #guest #oldest #arm64", function()
    needs.bpf()
    local command = { stuck.PROGRAM, "deadlock", "idle", "end" }
    local result = box:hookperf("locks", "--json", "--", command)
    local waits = waits_by_lock(result)
    assert.matches('"take%+0x%x+ %(stuck%)","pay%+', result.stdout)
    assert.same({ 1, 1 }, { waits.accounts, waits.ledger })
    for name in pairs(waits) do
      assert.is_nil(name:find "filled")
    end
  end)

  it("has a deadlock that was there before", function()
    needs.bpf()
    local target = { "-p", stuck.start(box, "deadlock", "idle").pid, "--duration", "50ms" }
    local waits = waits_by_lock(box:hookperf("locks", "--json", target))
    assert.same({ accounts = 1, ledger = 1 }, waits)
  end)
end)
