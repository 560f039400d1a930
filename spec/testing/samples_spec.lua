local sandbox = require "spec.support.sandbox"
local support = require "spec.testing.support"

local printed, raises = support.printed, support.raises

describe("run:sample", function()
  local box = sandbox.each(before_each, after_each)
  local MEMBERS = "s.event, s.time, s.pid, s.tid, s.cpu, s.period, s.ip, s.addr, s.kernel, "
    .. "s.comm, s.symbol, s.dso, s.stack_id, s.truncated"

  it("gives a script each member, and nil for what is left out", function()
    local run = support.printing(box, MEMBERS)
    run:sample {
      event = "faults", time = 5, pid = 1, tid = 2, cpu = 3, period = 4, ip = 6, addr = 7,
      kernel = true, comm = "cc", symbol = "f", dso = "/a", stack_id = 8, truncated = true,
    }
    run:sample()
    run:sample { time = false, pid = 9 }
    printed(
      run,
      "faults 5 1 2 3 4 6 7 true cc f /a 8 true",
      "cpu-clock 5 nil nil nil nil nil nil false nil nil nil nil false",
      "cpu-clock nil 9 9 nil nil nil nil false nil nil nil nil false"
    )
  end)

  it("knows every member that a real sample has", function()
    local run = support.printing(box, "s.nothing")
    run:sample()
    local members = run:faults()[1].message:match "it has: (.*)"
    local _, refusal = pcall(run.sample, run, { nothing = 1 })
    for member in members:gsub("copy, ", ""):gsub("path_id, ", ""):gmatch "[%l_]+" do
      assert.matches("[:,] " .. member .. "%f[^%l_]", refusal)
    end
  end)

  it("is of the target by default", function()
    for _, target in ipairs { 42, { pid = 42 } } do
      local run = support.printing(box, "hp.target.pid, s.pid, s.tid", { target = target })
      run:sample()
      printed(run, "42 42 42")
    end
  end)

  it("gives integers their one form", function()
    local run = support.printing(box, [[
      type(s.period), s.ip, rawequal(s.ip, s.fields.at), s.fields.list[2], s.fields.text, s.fields.n
    ]])
    run:sample { period = 3ULL, ip = -1ULL, fields = { at = -1ULL, list = { 1, -2 }, text = "x" } }
    run:sample { period = 3, ip = 2 ^ 60, fields = { at = 2 ^ 60, list = {}, n = 0 } }
    printed(
      run,
      "number 18446744073709551615 true -2 x nil",
      "number 1152921504606846976 true nil nil 0"
    )
  end)

  it("makes frames of names, and one id of equal stacks", function()
    local run = support.start(box, [[
      hp.on("sample", function(s)
        local top, root = s:stack()[1], hp.symbolize(hp.stack(s.stack_id)[2].addr)
        print(s.stack_id, s.symbol, s.kernel, top.dso, s.ip == top.addr, root.symbol)
      end)
    ]])
    run:sample { stack = { "read", "main" } }
    run:sample { stack = { { symbol = "vfs_read", kernel = true, dso = "[k]" }, { addr = 16 } } }
    run:sample { stack = { "read", "main" } }
    printed(
      run,
      "1 read false nil true main",
      "2 vfs_read true [k] true nil",
      "1 read false nil true main"
    )
  end)

  it("leaves its address for hp.symbolize, in its own process", function()
    local run = support.start(box, [[
      hp.on("record_end", function()
        print(hp.symbolize(16, 1).symbol, hp.symbolize(16, 2).symbol, hp.symbolize(17, 1).symbol)
      end)
    ]])
    run:sample { pid = 1, ip = 16, symbol = "one" }
    run:sample { pid = 2, ip = 16, symbol = "other" }
    run:finish()
    printed(run, "one other nil")
  end)

  it("expires with the call, unless it is copied", function()
    local run = support.start(box, [[
      local view, copy
      hp.on("sample", function(s) view, copy = s, s:copy() end)
      hp.on("record_end", function() print(view.pid) end)
      hp.on("record_end", function() print(copy.fields.n, copy:stack()[1].symbol) end)
    ]])
    run:sample { fields = { n = 1 }, stack = { "f" } }
    run:finish()
    assert.matches("this sample expired", run:faults()[1].message)
    assert.equal("1\tf\n", run:output())
  end)

  it("returns the filters' verdict, and counts", function()
    local run = support.start(box, [[
      hp.on("filter", function(s) return s.pid ~= 1 end)
      hp.on("sample", function(s) print(s.pid, hp.stats().samples, hp.stats().dropped) end)
      hp.on("record_end", function(rec) print(rec.samples, rec.dropped) end)
    ]])
    assert.same({ true, false }, { run:sample { pid = 2 }, run:sample { pid = 1 } })
    assert.is_true(run:sample { pid = 3 })
    run:finish()
    printed(run, "2 1 0", "3 2 1", "2 1")
  end)

  it("shows a script the events that it declared, by the names of a recording", function()
    local run = support.start(box, [[
      hp.event "{cycles/period=9,name=ticks/,faults/period=2/}:u, sched:sched_w*"
      hp.event("cs", { name = "switches" })
      hp.event "uretprobe:./server:handle, uprobe:./server:main argv[0]"
      hp.event "usdt:/bin/x:shop:sold/period=2,name=s/"
      hp.on("record_start", function(rec) print(unpack(rec.events)) end)
      hp.on("sample", function(s) print(s.event) end)
    ]])
    run:sample()
    for _, event in ipairs { "faults", "sched:sched_waking", "sched:sched_switch", "cs" } do
      assert.is_true(run:sample { event = event })
    end
    run:sample { event = "uretprobe:handle" }
    printed(
      run,
      "ticks faults/period=2/ switches uretprobe:handle uprobe:main s",
      "ticks", "faults/period=2/", "sched:sched_waking", "uretprobe:handle"
    )
  end)

  it("is not taken while the script has paused, closed the event or stopped", function()
    local run = support.start(box, [[
      local late
      local steps = { hp.pause, hp.resume, function() late:close() end, function() hp.stop(3) end }
      hp.on("record_start", function() late = hp.event "faults" end)
      hp.every(1, function() table.remove(steps, 1)() end)
    ]])
    local kept = {}
    for second = 1, 4 do
      run:advance(1)
      kept[second] = { run:sample(), run:sample { event = "faults" } }
    end
    assert.same({ { false, false }, { true, true }, { true, false }, { false, false } }, kept)
    assert.same({
      { kind = "pause", time = 1e9 },
      { kind = "resume", time = 2e9 },
      { kind = "stop", time = 4e9, status = 3 },
    }, run:actions())
  end)

  it("refuses what no recording could hold, and goes on", function()
    local run = support.printing(box, "s.time")
    run:advance(3)
    for part, sample in pairs {
      ["the sample has no member 'com'; it has: addr, cgroup, comm,"] = { com = "x" },
      ["the sample must be a table, not 'x'"] = "x",
      ["the sample's pid must be a whole number"] = { pid = 1.5 },
      ["the sample's period must be a whole number, 0 or more"] = { period = -1 },
      ["the sample's comm must be a string"] = { comm = 1 },
      ["the field 'n' must be a whole number, a list of them or"] = { fields = { n = 0.5 } },
      ["a stack is a list of names or frames"] = { stack = { symbol = "f" } },
      ["the frame has no member 'name'"] = { stack = { { name = "f" } } },
      ["time is 5 ns, but the clock is at 3000000000"] = { time = 5 },
      ["run:sample takes only plain data"] = { comm = print },
    } do
      raises(part, run.sample, run, sample)
    end
    run:sample()
    printed(run, "3000000000")
  end)
end)
