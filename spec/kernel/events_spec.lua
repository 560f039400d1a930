local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local probes = require "spec.probes.support"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.kernel.support"

local printed, probed, steps = support.printed, probes.probed, recipes.steps

describe("a kernel hook", function()
  local box = sandbox.each(before_each, after_each)

  it("stays on its event after a child of the target has ended", function()
    local output = printed(
      box,
      [[
      local probed, passed = hp.sum(), 0
      hp.kernel("uprobe:libc:syncfs", function() probed:add() end)
      hp.event("syscalls:sys_enter_syncfs", { filter = function() return false end })
      hp.on("sample", function() passed = passed + 1 end)
      hp.on("record_end", function() print(probed:get(), passed) end)
    ]],
      { "sh", "-c", "for i in 1 2 3; do sync -f /proc; sleep 0.05; done" }
    )
    assert.equal("3 0\n", output)
  end)

  it("finds a slow read with no compiler at hand #guest #oldest #arm64", function()
    support.needs_kernel()
    local result = box:run(
      "env",
      "CLANG=/nonexistent",
      sandbox.binary,
      "record",
      "-s",
      support.SLOW_READS,
      "--set",
      "ms=150.5",
      "--",
      "sh",
      "-c",
      "(sleep 1; echo) | head -n 1"
    )
    assert.matches("head: fd 0 took %d+%.%d ms\n", expect.status(0, result).stdout)
    expect.contains(result.stdout, "read latency, head:")
    assert.is_false(box:exists "perf.data")
  end)

  it("gets the members of its task #guest #oldest #arm64", function()
    local output = printed(
      box,
      [[
      local tell = hp.user(function(time, pid, tid, ppid, ...)
        print(time == hp.now(), pid == hp.target.pid, tid == pid, ppid > 1 and ppid ~= pid, ...)
      end)
      hp.kernel("syscalls:sys_enter_getppid", function(s)
        tell(s.time, s.pid, s.tid, s.ppid, s.event, s.comm, s.cpu, s.uid, s.task.cred.uid.val,
          s.task.comm, s.task.pid == s.tid, hp.is_target(), hp.is_target(1))
      end)
    ]],
      steps "cpu 0 name worker getppid 1"
    )
    assert.equal(
      "true true true true syscalls:sys_enter_getppid worker 0 0 0 worker true true false\n",
      output
    )
  end)

  it("gets its task's name at any length #guest #oldest #arm64", function()
    local script = [[
      hp.kernel("syscalls:sys_enter_getppid", function(s)
        print(s.comm, #s.comm, s.comm == s.task.comm)
      end)
    ]]
    local renames, expected = {}, {}
    for i, length in ipairs { 15, 9, 8, 7, 1 } do
      local name = ("n\195\169abcdefghijkl"):sub(-length)
      renames[i] = ("name %s getppid 1"):format(name)
      expected[i] = ("%s %d true\n"):format(name, length)
    end
    assert.equal(table.concat(expected), printed(box, script, steps(table.concat(renames, " "))))
  end)

  it("does not take a 32-bit call for the one with its number #guest #oldest", function()
    support.needs_kernel()
    if jit.arch ~= "x64" then
      needs.excuse "the program is for x86"
    end
    -- 110 is iopl there, and getppid here.
    box:write("old.s", [[
      .globl _start
      _start: mov $110, %eax; xor %ebx, %ebx; int $0x80
              mov $1, %eax; int $0x80
    ]])
    expect.status(0, box:run("as", "--32", "-o", "old.o", "old.s"))
    expect.status(0, box:run("ld", "-m", "elf_i386", "-o", "old", "old.o"))
    if box:run("./old").status ~= 0 then
      needs.skip "this kernel runs no 32-bit programs"
    end
    local script = [[
      hp.kernel("syscalls:sys_enter_getppid", function() print "getppid" end)
      hp.kernel("raw_syscalls:sys_enter", function(s) print(s.fields.id) end)
    ]]
    assert.equal("110\n1\n", printed(box, script, "./old"))
  end)

  it("gets a system call's arguments in their C types #guest #oldest #arm64", function()
    box:write("x\27y", "")
    local output = printed(
      box,
      [[
      hp.span("syscalls:sys_enter_openat", function(s)
        local path = hp.str(s.fields.filename)
        if path:sub(1, 1) == "x" then print(s.fields.dfd, path, #path, s.fields.retval < 0) end
      end)
    ]],
      "--",
      "sh",
      "-c",
      "cat x* xx 2>/dev/null; true"
    )
    assert.equal("-100 x\\x1by 3 false\n-100 xx 2 true\n", output)
  end)

  it("takes a glob of system calls with one program #guest #oldest #arm64", function()
    support.needs_kernel()
    local result = box:script(
      [[
      local calls = hp.sum()
      hp.kernel("syscalls:sys_enter_*", function(s) calls:by(s.event, s.fields.fd):add() end)
      hp.on("record_end", function()
        print(calls:get("syscalls:sys_enter_getppid", nil),
          calls:get("syscalls:sys_enter_lseek", 999))
      end)
    ]],
      "-v",
      steps "getppid 7 numbered 5"
    )
    expect.output("7\t5\n", result)
    assert.equal(1, select(2, result.stderr:gsub("hook 'kernel' %(script.lua:2%) on ", "")))
    expect.contains(result.stderr, "; script.lua:2: hp.kernel(", "call map_lookup_elem")
  end)

  it("reads the strings and lists of other tracepoints #guest #oldest #arm64", function()
    local output = printed(
      box,
      [[
      hp.kernel("sched:sched_process_exec,task:task_rename", function(s)
        print(s.event, s.fields.newcomm or s.fields.filename:sub(-6))
      end)
      hp.kernel("raw_syscalls:sys_enter", function(s)
        local args = s.fields.args
        if args[1] == 999 then print(#args, args[2], args[args[3] + 2]) end
      end)
    ]],
      steps "name other lseek 12"
    )
    expect.contains(output, "sched:sched_process_exec /steps\ntask:task_rename other\n6 12 12\n")
  end)

  it("runs on a sampling event, and names its stacks #guest #oldest", function()
    local output = printed(
      box,
      [[
      local stacks = hp.sum("stacks", { keys = { hp.stack } })
      hp.kernel("cpu-clock/period=1000000/", function(s) stacks:by(s.stack_id):add() end)
    ]],
      steps "spin 100"
    )
    assert.matches("^stacks:\n burn%+0x%x+ %(steps%)\n .-main%+.-\n ?%d+\n\n", output)
  end)

  it("names a stack that a timer finds in a map before the stream has got there", function()
    local output = printed(
      box,
      [[
      local stacks, named = hp.sum(), 0
      hp.kernel("syscalls:sys_enter_getppid", function(s) stacks:by(s.stack_id):add() end)
      hp.every(0.002, function()
        for _, row in ipairs(stacks:drain()) do
          named = named + (hp.stack(row.keys[1])[1].symbol == "syscall" and row.value or 0)
        end
      end)
      hp.on("record_end", function() print(named) end)
    ]],
      steps "sleep 100 getppid 3 sleep 200"
    )
    assert.equal("3\n", output)
  end)

  it("walks a function's parameters by their names #guest #oldest #arm64", function()
    probes.install(box)
    local output = printed(
      box,
      [[
      hp.kernel("uprobe:./probed:handle town=request->client->town", function(s)
        local r = s.fields.request
        print(s.fields.level, hp.str(s.fields.label), s.fields.town, r.negative, r.flags, r.delta)
        print(r.wide_bits, r.size, r.kind, r.inner, r.at.y, r.at.z, r.client.name, r.client.town[1])
        print(r.nobody, r.nobody.debt, r.nobody == nil, not r.nobody, hp.str(r.client.town + 2))
        print(hp.cast("struct point", r.at).x, hp.bytes(r.client.name, s.fields.level + 11))
      end)
      hp.kernel("uprobe:./probed:crowded", function(s)
        print(s.fields.first, s.fields.point.y, s.fields.client.name, s.fields.fifth)
      end)
      hp.kernel("uretprobe:./probed:find_client", function(s) print(s.fields.retval.debt) end)
      hp.kernel("usdt:./probed:shop:sold", function(s)
        print(s.fields.arg1, hp.str(s.fields.arg3))
      end)
    ]],
      probed("call", "sell")
    )
    assert.equal(
      table.concat({
        "-7 a b Oslo -100 5 -3",
        "549755813888 18446744073709551615 -2 77 4000000000 -5000000000 ann 115",
        "0 nil true true lo",
        "-1 ann\\x00",
        "-1 4000000000 ann -5",
        "-300",
        "-9 tea",
        "5 ea\n",
      }, "\n"),
      output
    )
  end)

  it("follows a kernel function from its entry to its return #guest #oldest #arm64", function()
    needs.kprobes()
    probes.install(box)
    local output = printed(
      box,
      [[
      local seeks = hp.sum "seeks"
      hp.span("kprobe:null_lseek", function(s)
        seeks:by(s.fields.file.f_path.dentry.d_name.name[0], s.fields.retval, s.duration > 0):add()
      end)
    ]],
      probed "seek"
    )
    assert.equal("seeks:\n110 0 true 222\n", output)
  end)

  it(
    "pairs recursive calls, tail calls and calls that longjmp ends #guest #oldest #arm64",
    function()
      require("spec.support.shell").output { "cp", sandbox.workload "calls", box.dir }
      local output = printed(
        box,
        [[
      local pairs = hp.sum "pairs"
      hp.span("uprobe:./calls:descend,uprobe:./calls:jump_*,uprobe:./calls:maybe_leave", function(s)
        pairs:by(s.event, s.fields.retval == s.fields.n):add()
      end)
      local returns, stacks = hp.sum "returns", hp.sum()
      hp.kernel("uretprobe:./calls:jump_on", function(s) returns:by(s.event):add() end)
      hp.span("uprobe:./calls:maybe_leave", function(s) stacks:by(s.stack_id):add() end,
        { stack = true })
      hp.on("record_end", function()
        local frames = hp.stack(stacks:rows()[1].keys[1])
        print(frames[1].symbol, frames[2].symbol)
      end)
    ]],
        "--",
        "./calls"
      )
      assert.equal(
        table.concat({
          "maybe_leave main",
          "pairs:",
          "uprobe:descend true 201",
          "uprobe:jump_on true 10",
          "uprobe:maybe_leave true 5",
          "",
          "returns:",
          "uretprobe:jump_on 10\n",
        }, "\n"),
        output
      )
    end
  )

  it("with `everyone` sees a task that is not the target #guest #oldest", function()
    needs.guest()
    probes.install(box)
    box:spawn("./probed", "noise"):wait_for "polling"
    local output = printed(
      box,
      [[
      local seen = hp.map()
      hp.kernel("syscalls:sys_enter_epoll_pwait", function(s) seen[s.comm] = hp.is_target() end,
        { everyone = true })
      hp.on("record_end", function() print(seen.probed) end)
    ]],
      steps "sleep 300"
    )
    assert.equal("false\n", output)
  end)
end)

describe("a kernel filter", function()
  local box = sandbox.each(before_each, after_each)

  local FLIP = [[
    local calls = hp.map()
    hp.event("syscalls:sys_enter_epoll_pwait", { filter = function()
      calls[0] = (calls[0] or 0) + 1
      return calls[0] % 2 == 1
    end })
    hp.kernel("syscalls:sys_enter_epoll_pwait", function(s)
      calls[s.pid] = (calls[s.pid] or 0) + 1
    end)
    hp.on("record_end", function() print(calls[0], calls[hp.target.pid]) end)
  ]]

  local function keeps_every_other_call(...)
    support.needs_kernel()
    probes.install(box)
    box:spawn("./probed", "noise"):wait_for "polling"
    box:write("flip.lua", 'local hp = require "hookperf"; ' .. FLIP)
    expect.output(
      "111\t111\n",
      box:run(..., sandbox.binary, "record", "-s", "flip.lua", probed "poll")
    )
    assert.equal(56, box:perf_count())
  end

  it(
    "keeps 56 of 111 calls, whatever else runs #guest #oldest #arm64",
    function() keeps_every_other_call {} end
  )

  it(
    "does so inside a PID namespace #guest #oldest",
    function() keeps_every_other_call { "unshare", "--pid", "--fork", "--mount-proc" } end
  )

  local function keeps_28_seeks(event)
    probes.install(box)
    local output = printed(
      box,
      ([[
      local seen = hp.sum "seen"
      hp.event(%q, { filter = function(s)
        local f = s.fields
        seen:add()
        return bit.band(f.file.f_mode, 2) == 0 and f.offset %% 2 == 0 and f.orig ~= 1
      end })
    ]]):format(event),
      probed "seek"
    )
    assert.equal("seen: 222\n", output)
    assert.equal(28, box:perf_count())
  end

  it("keeps 28 of 222 seeks by the arguments of a kernel function #guest #oldest", function()
    needs.kprobes()
    keeps_28_seeks "kprobe:null_lseek"
  end)

  it(
    "keeps 28 of 222 seeks by the arguments of a user function #guest #oldest",
    function() keeps_28_seeks "uprobe:./probed:user_lseek" end
  )

  it("and a hook hide nothing from stock perf", function()
    support.needs_kernel()
    box:write(
      "script.lua",
      [[
      local hp = require "hookperf"
      hp.kernel("task:task_rename,syscalls:sys_enter_getppid", function() return false end)
      hp.event("syscalls:sys_enter_lseek", { filter = function(s) return s.fields.offset > 10 end })
    ]]
    )
    local events = "syscalls:sys_enter_getppid,syscalls:sys_enter_lseek,task:task_rename"
    box:perf(
      "record",
      "-e",
      events,
      "-o",
      "beside.data",
      "--",
      sandbox.binary,
      "record",
      "-s",
      "script.lua",
      steps "getppid 40 name renamed numbered 30"
    )
    local seen = box:perf("script", "-i", "beside.data", "-F", "comm,event,trace")
    local function count(text) return select(2, seen:gsub(text, "")) end
    assert.same(
      { 40, 1, 30 },
      {
        count "steps +syscalls:sys_enter_getppid",
        count "newcomm=renamed",
        count "renamed +syscalls",
      }
    )
  end)

  it("of a bare trace prints a field that is named like a keyword", function()
    support.needs_kernel()
    local result = box:hookperf("trace", "timer:hrtimer_start", "--", "sleep", "0.01")
    assert.matches(" function=0x%x+", expect.status(0, result).stdout)
  end)
end)
