-- Spans from one event to another, and the options `key` and `entry`.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local probes = require "spec.probes.support"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local staged = require "spec.testing.support"
local support = require "spec.kernel.support"

local STEPS, THRONG = sandbox.workload "steps", sandbox.workload "throng"

local ALL_EVENTS = "syscalls:sys_*_lseek,syscalls:sys_*_kill,syscalls:sys_enter_getppid,"
  .. "syscalls:sys_enter_prctl"

local PRELUDE = [[
  local SEEK, KILL = "syscalls:sys_enter_lseek", "syscalls:sys_enter_kill"
  local SEEK_TO_KILL = SEEK .. " -> " .. KILL
  local function either(s) return s.fields.offset or s.fields.pid end
  hp.on("record_end", function(rec) print("lost", rec.lost) end)
]]

-- Each has a name, a script, what the workload does, and what is printed. No process has these ids,
-- so the signal 0 of "probe" reaches none.
local CASES = {
  {
    "has the fields of both ends, and the name of the first",
    [[hp.span(SEEK_TO_KILL, function(s)
        print(s.event, s.fields.offset, s.fields.pid, s.duration >= 2e6)
      end)]],
    "probe 9000000 lseek 1 sleep 2 probe 9000001 probe 9000002 lseek 2",
    "syscalls:sys_enter_lseek 1 9000001 true\nlost 0\n",
  },
  {
    "takes a field that both have from the first",
    [[hp.span("syscalls:sys_exit_lseek -> syscalls:sys_exit_kill", function(s)
        print(s.fields.ret, s.fields.retval)
      end)]],
    "lseek 1 probe 9000001",
    "-9 -3\nlost 0\n",
  },
  {
    "stays in its thread",
    "hp.span(SEEK_TO_KILL, function(s) print(s.fields.offset, s.fields.pid) end)",
    "lseek 1 thread 1 probe 9000001 fork 1 probe 9000002",
    "lost 0\n",
  },
  {
    "counts one that begins again as lost",
    "hp.span(SEEK_TO_KILL, function(s) print(s.fields.offset) end)",
    "lseek 1 lseek 2 lseek 3 probe 9000001 probe 9000001",
    "3\nlost 2\n",
  },
  {
    "runs from an event to its next occurrence",
    [[hp.span(SEEK .. " -> " .. SEEK, function(s) print(s.fields.offset) end)]],
    "numbered 4",
    "1\n2\n3\nlost 0\n",
  },
  {
    "takes lists",
    [[local middle = ",syscalls:sys_enter_getppid -> syscalls:sys_enter_prctl,"
      hp.span(SEEK .. middle .. KILL, function(s)
        print(s.event, s.fields.offset, s.fields.pid, s.fields.option)
      end)]],
    "lseek 1 name a getppid 1 probe 9000001",
    "syscalls:sys_enter_lseek 1 nil 15\nsyscalls:sys_enter_getppid nil 9000001 nil\nlost 0\n",
  },
  {
    "pairs by a key, in any order and across threads",
    [[hp.span(SEEK_TO_KILL, function(s) print(s.fields.offset, s.entry == s.tid) end,
        { key = either, entry = function(s) return s.tid end })]],
    "lseek 9000001 lseek 9000002 lseek 9000003 probe 9000002 probe 9000002 probe 9000004 "
      .. "thread 2 probe 9000003 probe 9000001",
    "9000002 true\n9000003 false\n9000001 false\nlost 0\n",
  },
  {
    "takes a list with a string for a key, and passes over an event without one",
    [[hp.span(SEEK_TO_KILL, function(s) print(s.fields.offset, s.fields.pid) end,
        { key = function(s) return either(s) > 1 and { s.comm, either(s) % 10 } end })]],
    "name a lseek 1 lseek 2 probe 9000001 name b lseek 12 name a probe 9000002",
    "2 9000002\nlost 0\n",
  },
  {
    "gives the result of `entry`, and never pairs the end of one that it passes over",
    [[hp.span(SEEK_TO_KILL, function(s) print(s.entry.name, s.entry.twice, s.comm) end, {
        ctx = 2,
        entry = function(s, factor)
          return s.fields.offset > 0 and { name = s.comm, twice = factor * s.fields.offset }
        end,
      })]],
    "name a lseek 4 name b probe 9000001 lseek 0 probe 9000001 lseek 5 lseek 0 probe 9000001",
    "a 8 b\nlost 1\n",
  },
  {
    "over a call takes `entry`",
    [[local seen = hp.sum "entries"
      hp.span(SEEK, function(s) print(s.fields.offset, s.entry, s.fields.retval) end, {
        entry = function(s)
          seen:add()
          if s.fields.offset ~= 3 then return s.fields.offset ~= 2 and "kept" end
        end,
      })]],
    "numbered 3",
    "1 kept -9\n3 nil -9\nlost 0\nentries: 3\n",
  },
  {
    "over a call takes `key`",
    [[hp.span(SEEK, function(s) print(s.fields.offset, s.fields.retval) end,
        { key = function(s) return s.comm == "a" and s.comm end })]],
    "lseek 1 name a lseek 2",
    "2 -9\nlost 0\n",
  },
}

describe("a span", function()
  local box = sandbox.each(before_each, after_each)

  local function steps(text)
    local words = { "--", STEPS }
    for word in text:gmatch "%S+" do
      words[#words + 1] = word
    end
    return words
  end

  local function printed(source, ...) return support.printed(box, PRELUDE .. source, ...) end

  for _, case in ipairs(CASES) do
    it(case[1] .. " #guest #oldest", function()
      assert.equal(case[4], printed(case[2], steps(case[3])))
    end)

    it(case[1] .. ", in a replay and in a spec", function()
      needs.tracepoints()
      expect.status(0, box:record("-e", ALL_EVENTS, steps(case[3])))
      local replayed = expect.status(0, box:hookperf("replay", "--lua", PRELUDE .. case[2]))
      assert.equal(case[4], (replayed.stdout:gsub("[\t ]+", " ")))
      local run = staged.load(box, PRELUDE .. case[2])
      run:replay(box:path "perf.data")
      run:finish()
      assert.equal(case[4], (run:output():gsub("[\t ]+", " ")))
    end)
  end

  it("goes from a function to a static probe, and keeps pointers typed #oldest", function()
    probes.install(box)
    assert.equal("-7 0 a b nil\nlost 0\n", printed([[
      hp.span("uprobe:./probed:handle -> usdt:./probed:sold", function(s)
        print(s.fields.level, s.entry.task.pid - s.task.pid, s.entry.label, s.entry.absent)
      end, { entry = function(s) return { task = s.task, label = hp.str(s.fields.label) } end })
    ]], probes.probed("call", "sell")))
  end)

  it("runs between kernel probes, with loops in `key` and `entry` #guest #oldest", function()
    needs.kprobes()
    assert.equal("9000004 7 -3\nlost 0\n", printed([[
      local function digits(number)
        local count = 0
        while number > 0 do number, count = math.floor(number / 10), count + 1 end
        return count
      end
      hp.span("kprobe:sys_lseek -> kretprobe:sys_kill", function(s)
        print(s.fields.offset, s.entry, s.fields.retval)
      end, {
        key = function(s) return digits(s.pid) end,
        entry = function(s) return digits(s.fields.offset) end,
      })
    ]], steps "lseek 9000004 thread 1 probe 9000001"))
  end)

  it("passes over some of the nested calls of a function #oldest", function()
    assert.equal("2 20\n4 40\nlost 0\n", printed(([[
      hp.span("uprobe:%s:descend", function(s) print(s.fields.retval, s.entry) end,
        { entry = function(s) return s.fields.depth %% 2 == 0 and 10 * s.fields.depth end })
    ]]):format(THRONG), "--", THRONG, 1, 5, "dive"))
  end)

  it("begins or ends at a return that follows a tail call", function()
    shell.output { "cp", sandbox.workload "returning", box:path "returning" }
    local source = 'hp.span("%s -> %s", function(s) print(s.fields.retval) end)'
    local entry, exit = "uprobe:./returning:forward", "uretprobe:./returning:forward"
    -- The third call and the sixth throw.
    assert.equal("31\n32\n34\n35\nlost 1\n", printed(source:format(entry, exit), "./returning"))
    assert.equal("31\n32\n34\n35\nlost 0\n", printed(source:format(exit, entry), "./returning"))
  end)

  it("ends in an interrupt, outside the target #guest #oldest", function()
    local result = printed([[
      hp.span("timer:hrtimer_start -> timer:hrtimer_expire_entry", function(s)
        if s.fields.now >= s.fields.softexpires then print(s.entry) end
      end, {
        key = function(s) return s.fields.hrtimer end,
        entry = function(s)
          local sleeper = hp.cast("struct hrtimer_sleeper", s.fields.hrtimer)
          return sleeper.task == s.task and s.comm
        end,
      })
    ]], steps("name a" .. (" sleep 5"):rep(10) .. " name b" .. (" sleep 5"):rep(10)))
    -- The kernel may run no program in an interrupt. The next sleep then counts that span as lost,
    -- which leaves only the last one open.
    local ends, lost = result:gsub("\n", ""):match "^(a+b+)lost (%d+)$"
    assert.is_true(ends ~= nil and #ends <= 20 and #ends + lost >= 19, result)
  end)

  it("goes from one hit of a watchpoint to the next, and keeps the stack of the entry", function()
    assert.equal("store\nstore\nlost 0\n", printed([[
      local tell = hp.user(function(id) print(hp.stack(id)[1].symbol) end)
      hp.span("mem:0x10000000:w:u -> mem:0x10000000:w:u", function(s) tell(s.stack_id) end,
        { stack = true })
    ]], "--", THRONG, 1, 3, "store"))
  end)

  it("gives up the oldest of those that never end, and counts them #oldest", function()
    support.needs_kernel()
    -- Enough to make the maps half full, on any kernel. The first is given up, and the last not.
    local first = shell.output({ "uname", "-r" }):find "^5%." and 50000 or 200000
    local result = box:script(PRELUDE .. [[
      hp.span(SEEK_TO_KILL, function(s) print(s.fields.offset) end,
        { key = function(s) return either(s) % 9000000 end })
      hp.on("lost", function() io.open("go", "w"):close() end)
    ]], steps(("numbered %d await go probe 9000001 probe %d"):format(first, 9000000 + first)))
    local lost = expect.status(0, result).stdout:match("^" .. first .. "\nlost\t(%d+)\n$")
    assert.is_true(tonumber(lost) >= first / 4, result.stdout)
    expect.contains(result.stderr, "too many had begun and not ended")
  end)

  it("has a fault in `key` or `entry` reported at its line", function()
    support.needs_kernel()
    for _, option in ipairs { "key", "entry" } do
      local source = 'hp.span("syscalls:sys_enter_lseek", function() end, {\n'
        .. option .. " = function(s) return s.tid % (s.pid - s.tid) end })"
      expect.contains(expect.status(123, box:script(source, steps "lseek 1")).stderr, "lua:2")
    end
  end)

  it("is a one-liner too", function()
    support.needs_kernel()
    local arrow = "syscalls:sys_enter_lseek -> syscalls:sys_enter_kill"
    local work = steps "name a lseek 4 probe 9000001"
    local code = "print(offset, fields.pid, duration > 0)"
    expect.output("4\t9000001\ttrue\n", box:hookperf("trace", arrow, code, work))
    local plain = expect.status(0, box:hookperf("trace", arrow, work)).stdout
    assert.matches("^a\t%d+\tsyscalls:sys_enter_lseek\t%d+\n$", plain)
  end)

  it("is fed whole or end by end, with pointers that pass through `entry`", function()
    local run = staged.load(box, [[
      local least = 0
      hp.span("usdt:./db:start -> usdt:./db:done", function(s)
        print(s.duration, s.fields.rows, s.entry.query.cost, hp.str(s.entry.text))
      end, {
        key = function(s) return s.fields.id end,
        entry = function(s)
          return s.fields.query.cost >= least and { query = s.fields.query, text = s.fields.text }
        end,
      })
    ]], { strict = true })
    local function whole(cost)
      run:span { duration = 5, fields = { id = 1, rows = 2, query = { cost = cost }, text = "a" } }
    end
    run:start()
    whole(3)
    run.globals.least = 4
    whole(3)
    run:sample { time = 10, tid = 1, fields = { id = 7, query = { cost = 9 }, text = "longer" } }
    run:sample { time = 20, tid = 1, event = "usdt:db:done", fields = { id = 8, rows = 0 } }
    run:sample { time = 40, tid = 2, event = "usdt:db:done", fields = { id = 7, rows = 6 } }
    assert.equal("5\t2\t3\ta\n30\t6\t9\tlonger\n", run:output())
  end)

  it("is held to the fields of both real events in a strict spec", function()
    needs.tracepoints()
    local source = "hp.span(SEEK_TO_KILL, function(s) print(s.fields.offset, s.fields.sig) end)"
    local run = staged.load(box, PRELUDE .. source, { strict = true })
    run:start()
    run:span { fields = { offset = 1, sig = 9 } }
    assert.equal("1\t9\n", run:output())
    assert.error_matches(function() run:span { fields = { signal = 9 } } end, "no field 'signal'")
    assert.error_matches(function()
      staged.load(box, PRELUDE .. source:gsub("sig", "signal"), { strict = true })
    end, "no field 'signal'")
  end)

  it("gives up the oldest of those that never end in a replay too", function()
    needs.tracepoints()
    local work = steps "numbered 140000 probe 9000001 probe 9140000"
    expect.status(0, box:record("-e", ALL_EVENTS, "-m", "32M", work))
    expect.output("140000\nlost\t69632\n", box:hookperf("replay", "--lua", PRELUDE .. [[
      hp.span(SEEK_TO_KILL, function(s) print(s.fields.offset) end,
        { key = function(s) return either(s) % 9000000 end })
    ]]))
  end)

  it("is refused where it could not work", function()
    support.needs_kernel()
    local function with(opts) return "hp.span(SEEK_TO_KILL, function() end, " .. opts .. ")" end
    for source, message in pairs {
      ["hp.kernel(SEEK_TO_KILL, function() end)"] = "is for hp.span",
      ['hp.span(SEEK .. " ->", function() end)'] = "on each side of one arrow",
      ['hp.span(SEEK_TO_KILL .. " -> " .. SEEK, function() end)'] = "on each side of one arrow",
      ['hp.span(SEEK .. "->sched:absent", function() end)'] = "sched:absent",
      ['hp.span("cpu-clock -> cpu-clock", function() end)'] = "cannot be at both ends",
      ["hp.span(SEEK_TO_KILL, function(s) print(s.fields.ofset) end)"] = "no field 'ofset'",
      ["hp.span(SEEK_TO_KILL, function(s) print(s.entry) end)"] = "the option `entry`",
      [with "{ key = function(s) return s.fields.offset end }"] = "nil for every syscalls:",
      [with "{ key = function(s) return s.pid, s.tid end }"] = "return a list",
      [with "{ key = either, record = true }"] = "'record' cannot go with 'key'",
      [with "{ entry = function(s) return s.fields.sig end }"] = "no field 'sig'",
      [with "{ entry = print }"] = "option 'entry' must be a Lua function of your own",
    } do
      expect.refusal(box:script(PRELUDE .. source, "--", "true"), message)
    end
  end)
end)
