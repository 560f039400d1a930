-- Maps and spans grow, and what is lost all the same has one notice.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.kernel.support"

local printed, steps = support.printed, recipes.steps
local THRONG = sandbox.workload "throng"

describe("kernel hooks lose nothing", function()
  local box = sandbox.each(before_each, after_each)

  it("to more keys than a map or an aggregation starts with #guest #oldest", function()
    local keys = needs.is_guest() and 20000 or 100000
    local output = printed(
      box,
      [[
      local sum, times, map = hp.sum(), hp.summary(), hp.map()
      hp.kernel("syscalls:sys_enter_lseek", function(s)
        local key = s.fields.offset
        sum:by(key):add(2)
        times:by("same", key):add(key)
        map[key] = (map[key] or 0) + 1
        if key % 10 == 0 then
          sum:delete(key)
          map[key] = nil
        end
      end)
      hp.on("record_end", function(rec)
        local count, total = 0, 0
        map[-1], map[19999] = 5, map[19999] + 10
        for _, value in pairs(map) do count, total = count + 1, total + value end
        print(#sum:rows(), sum:get(19999), #times:rows(), times:get("same", 19999).max)
        print(count, total, rec.lost)
      end)
    ]],
      steps(("numbered %d numbered %d"):format(keys, keys))
    )
    local kept = keys * 0.9
    local wanted = "%d 4 %d 19999\n%d %d 0\n"
    assert.equal(wanted:format(kept, keys, kept + 1, 2 * kept + 15), output)
  end)

  it("to a recursion that is 30,000 calls deep #guest #oldest", function()
    local script = ([[
      local depths = hp.summary()
      hp.span("uprobe:%s:descend", function(s) depths:add(s.fields.depth - s.fields.retval) end)
      hp.on("record_end", function(rec) print(depths:get().count, depths:get().max, rec.lost) end)
    ]]):format(THRONG)
    assert.equal("30000 0 0\n", printed(box, script, "--", THRONG, 1, 30000, "dive"))
  end)

  for what, case in pairs {
    ["system calls"] = { "syscalls:sys_enter_lseek", "s.fields.offset", "seek", 4000 },
    uprobes = { "uprobe:" .. THRONG .. ":step", "s.fields.turn", "call", 1000 },
  } do
    it(("to draining, while %s preempt each other #guest #preempt"):format(what), function()
      support.needs_kernel()
      box:write("script.lua", ([[
        local hp = require "hookperf"
        local turns, count, most = hp.summary(), 0, 0
        hp.kernel(%q, function(s) turns:by(%s %% 1000):add(%s) end)
        local function drain()
          for _, row in ipairs(turns:drain()) do
            count, most = count + row.value.count, math.max(most, row.value.max)
          end
        end
        hp.every(0.02, drain)
        hp.on("record_end", function(rec) drain(); print(count, most, rec.lost) end)
      ]]):format(case[1], case[2], case[2]))
      -- hookperf gets as little of the CPU as each of the threads.
      local words = { sandbox.binary, "./script.lua", "--hook-timeout", "60s" }
      local result = box:run("taskset", "-c", "0", words, "--", THRONG, 32, case[4], case[3])
      expect.output(("%d\t%d\t0\n"):format(32 * case[4], case[4] - 1), result)
    end)
  end
end)

describe("a loss", function()
  local box = sandbox.each(before_each, after_each)

  it("has one notice, with its total and the remedy that helps", function()
    support.needs_kernel()
    local script = [[
      local sum = hp.sum("offsets", { size = 10 })
      hp.kernel("syscalls:sys_enter_lseek", function(s) sum:by(s.fields.offset):add() end)
    ]]
    assert.equal(
      "hookperf: 990 updates were lost: hp.sum 'offsets' is full at 10 keys; give it a larger "
        .. "`size`\n",
      expect.status(0, box:script(script, steps "numbered 1000")).stderr
    )
  end)

  -- The timer's interrupt mostly finds the CPU inside the first hook.
  for kind, case in pairs {
    tracepoint = { "signal:signal_generate", "s.fields.sig == 14" },
    kprobe = { "kprobe:it_real_fn", "true" },
  } do
    it(("is counted where the kernel skips a hook on a %s #guest #oldest"):format(kind), function()
      needs.guest() -- where no other spec has such events
      support.needs_kernel()
      local script = ([[
        local stacks, seen = hp.sum(), hp.sum()
        hp.kernel("task:task_rename", function(s) stacks:by(s.stack_id):add() end)
        hp.kernel(%q, function(s) if %s then seen:add() end end, { everyone = true })
        hp.on("record_end", function(rec) print(seen:get() + rec.lost, rec.lost > 0) end)
      ]]):format(unpack(case))
      local result = box:script(script, "--", THRONG, 1, 300, "alarm")
      expect.output("300\ttrue\n", result)
      assert.equal(1, #shell.lines(result.stderr))
      expect.contains(result.stderr, "events were lost: the kernel skipped the hook")
    end)
  end

  it("of a disk request is counted #guest", function()
    needs.guest()
    local read = { "dd", "if=/dev/vda", "of=/dev/null", "iflag=direct", "bs=4k", "count=10000" }
    local result = expect.status(0, box:hookperf("biosnoop", "--", read, "status=none"))
    local shown = select(2, result.stdout:gsub(" vda ", ""))
    local lost = tonumber(result.stderr:match "(%d+) events? w%l+ lost") or 0
    assert.is_true(shown <= 10000 and shown + lost >= 10000, shown .. " shown\n" .. result.stderr)
  end)
end)

describe("a kernel hook on a software event", function()
  local box = sandbox.each(before_each, after_each)

  local function count(event, deed, options, ...)
    local script = ([[
      local seen = hp.sum()
      hp.kernel(%q, function(s) if s.comm == "busy" then seen:add() end end, { %s })
      hp.on("record_end", function() print(seen:get()) end)
    ]]):format(event, options)
    return tonumber(printed(box, script, { ... }, "--", THRONG, 1, 1000, deed))
  end

  it("sees each occurrence #guest #oldest", function()
    assert.equal(1000, count("page-faults", "touch", "", "--no-output"))
    assert.equal(1000, count("page-faults", "touch", "record = true"))
    assert.is_true(count("context-switches", "nap", "") >= 900)
  end)

  it("keeps to a rate that it is given", function()
    assert.near(10, count("page-faults/period=100/", "touch", ""), 2)
  end)
end)
