local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local stuck = require "spec.hooks.stuck"
local support = require "spec.hooks.support"

describe("threads", function()
  local box = sandbox.each(before_each, after_each)

  -- By their names, each with the functions of its stack in `path`.
  local function look(hookperf, pid)
    local result = expect.status(0, box:run(hookperf, "threads", "-v", "--json", "-p", pid))
    local threads = {}
    for _, line in ipairs(shell.lines(result.stdout)) do
      local thread = support.decode(line)
      thread.path = table.concat(thread.stack or {}, " "):gsub("%+0x%x+", ""):gsub(" %b()", "")
      threads[thread.comm] = thread
    end
    return threads, result.stderr
  end

  local function start_unprivileged(...)
    local hookperf = box:unprivileged()
    local user = { unpack(hookperf, 1, #hookperf - 1) }
    shell.output { "cp", stuck.PROGRAM, box.dir }
    return hookperf, stuck.spawn(box, user, "./stuck", ...).pid
  end

  local function assert_deadlock(threads)
    local payer, auditor = threads.payer, threads.auditor
    assert.same({ "ledger", auditor.tid }, { payer.mutex.name, payer.mutex.holder })
    assert.same({ "accounts", payer.tid }, { auditor.mutex.name, auditor.mutex.holder })
    assert.same({ payer.tid, auditor.tid }, payer.cycle)
    expect.contains(payer.path, " take pay ")
  end

  local function assert_whole(threads)
    expect.contains(threads.litter.path, "syscall wait_over_litter litter ")
    assert.equal(2001, select(2, threads.deep.path:gsub("descend", "")))
    expect.contains(threads.deep.path, "descend go_deep ")
    assert.matches("on_signal .*interrupt_self ", threads.handler.path)
    for name, thread in pairs(threads) do
      assert.is_nil(thread.partial, name .. ": " .. thread.path)
    end
  end

  it("names both sides of a deadlock, and puts equal stacks together", function()
    local process = stuck.start(box, "deadlock", "idle", "idle", "idle", "spin")
    local report = expect.status(0, box:hookperf("threads", "-p", process.pid)).stdout
    assert.matches("^%l+ %d+: sleeping in futex, for mutex %l+, held by %l+ %d+\n", report)
    assert.matches("\n3 threads, idle %d+ %d+ %d+: sleeping in futex\n", report)
    assert.matches("\nspinner %d+: running\n\n", report)
    local cycle = assert(report:match "\ndeadlock: [^\n]*(.*)", report)
    assert.matches("payer %d+ waits for mutex ledger, held by auditor %d+\n", cycle)
    assert.matches("auditor %d+ waits for mutex accounts, held by payer %d+\n", cycle)
  end)

  it("interrupts no call", function()
    local process = stuck.start(box, "epoll")
    expect.contains(look(sandbox.binary, process.pid).epoll.path, " serve ")
    process:signal "USR1"
    shell.wait_until(function() return process:output():find "ready\n.*\n" end, "epoll_wait")
    assert.equal("ready\nserved\n", process:output())
  end)

  it("has whole stacks, with the kernel's frames #guest #oldest #arm64", function()
    needs.root()
    needs.bpf()
    local process = stuck.start(box, "deadlock", "litter", "deep", "handler")
    local threads, remarks = look(sandbox.binary, process.pid)
    assert_deadlock(threads)
    assert_whole(threads)
    expect.contains(threads.payer.path, "do_futex")
    assert.is_nil(remarks:find "missing" or remarks:find "working out", remarks)
  end)

  it("has whole user stacks for an ordinary user #oldest #arm64", function()
    local threads, remarks = look(start_unprivileged("deadlock", "litter", "deep", "handler"))
    assert_deadlock(threads)
    assert_whole(threads)
    expect.contains(remarks, "working out the registers", "the kernel's frames are missing")
  end)

  it("says what it takes to read another user's threads", function()
    needs.root()
    local threads, remarks = look(box:unprivileged(), stuck.start(box, "deadlock").pid)
    assert.same({ "sleeping" }, { threads.payer.state, threads.payer.stack, threads.payer.mutex })
    expect.contains(remarks, "no permission to read where", "CAP_SYS_PTRACE")
  end)

  it("knows the holder of each kind of mutex", function()
    for _, kind in ipairs { "recursive", "robust", "timed" } do
      assert_deadlock(look(sandbox.binary, stuck.start(box, "deadlock-" .. kind).pid))
    end
    local pid = stuck.start(box, "held-inheriting", "shared").pid
    local threads = look(sandbox.binary, pid)
    assert.same({ "gate", pid }, { threads.visitor.mutex.name, threads.visitor.mutex.holder })
    assert.same({ pid, pid }, { threads.child.mutex.holder, threads.child.mutex.holder_pid })
    assert.is_nil(threads.visitor.cycle)
  end)

  it("names no holder that it is not sure of", function()
    local threads = look(sandbox.binary, stuck.start(box, "mimic", "idle", "orphan").pid)
    assert.same({}, { threads.mimic.mutex, threads.idle.mutex, threads.heir.mutex.holder })
    assert.is_true(threads.heir.mutex.abandoned)
  end)

  it("finds the holders in a PID namespace", function()
    needs.root()
    local contain = { "unshare", "-pf", "--mount-proc", "--kill-child" }
    local process = stuck.spawn(box, contain, stuck.PROGRAM, "deadlock", "shared")
    local threads = look(sandbox.binary, process.pid)
    assert_deadlock(threads)
    assert.equal(threads.stuck.tid, threads.child.mutex.holder)
  end)

  it("finds the way out of musl, which has no unwind tables", function()
    needs.program "musl-gcc"
    local source = sandbox.root .. "/spec/workloads/stuck.c"
    expect.status(0, box:run("musl-gcc", "-O2", "-D_GNU_SOURCE", "-o", "musl", source))
    local process = stuck.spawn(box, "./musl", "deadlock-recursive", "held", "litter")
    local threads = look(sandbox.binary, process.pid)
    assert_deadlock(threads)
    assert.same({ "gate" }, { threads.visitor.mutex.name, threads.visitor.mutex.holder })
    expect.contains(threads.litter.path, "syscall wait_over_litter litter ")
  end)

  it("escapes names", function()
    local process = stuck.start(box, "a\nb\27")
    local report = expect.status(0, box:hookperf("threads", "-p", process.pid)).stdout
    expect.contains(report, "\na\\x0ab\\x1b ")
  end)

  it("looks at a command once that has run, and refuses a file", function()
    needs.perf_events()
    local result = box:hookperf("threads", "--after", 0.01, "--", stuck.PROGRAM)
    assert.matches("stuck %d+: %l+", expect.status(0, result).stdout)
    expect.status(0, box:record "true")
    expect.refusal(box:hookperf("threads", "-i", "perf.data"), "running target", "-p")
  end)

  it("are there for a script while it runs", function()
    needs.perf_events()
    local source = [[
      hp.every(0.01, function()
        for _, thread in ipairs(hp.threads()) do
          local is_same = #thread.stack == #hp.stack(thread.stack_id)
          print(thread.comm, thread.state, thread.syscall, is_same)
        end
        hp.stop()
      end)
    ]]
    local result = box:script(source, "-p", stuck.start(box, "idle").pid)
    expect.output("stuck\tsleeping\trt_sigtimedwait\ttrue\nidle\tsleeping\tfutex\ttrue\n", result)
  end)
end)
