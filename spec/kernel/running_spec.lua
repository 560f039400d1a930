local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local session = require "spec.repl.session"
local shell = require "spec.support.shell"
local support = require "spec.kernel.support"

local printed, steps = support.printed, recipes.steps

local IDLE = " sleep 600000"

describe("kernel hooks", function()
  local box = sandbox.each(before_each, after_each)

  local function await(run, code, answer)
    shell.wait_until(function() return run:ask(code) == answer end, code .. " to be " .. answer)
  end

  local function count_exactly(calls)
    local output = printed(
      box,
      [[
      local sum, drained, map, total, drains = hp.sum(), hp.summary(), hp.map(), 0, 0
      hp.kernel("syscalls:sys_enter_getppid", function(s)
        sum:add()
        map[s.pid] = (map[s.pid] or 0) + 1
        drained:by(s.cpu):add(2)
      end)
      local function drain()
        for _, row in ipairs(drained:drain()) do
          total, drains = total + row.value.total, drains + 1
        end
      end
      hp.every(0.01, drain)
      hp.on("record_end", function()
        drain()
        print(sum:get(), map[hp.target.pid], total / 2, drains > 2)
      end)
    ]],
      -- The pauses let drains fall between calls even where the timer is slow to get a CPU.
      steps("thread 1 getppid " .. calls .. (" getppid %d sleep 150"):format(calls / 4):rep(4))
    )
    assert.equal(("%d %d %d true\n"):format(2 * calls, 2 * calls, 2 * calls), output)
  end

  it("count two threads' million calls each exactly", function()
    needs.host()
    count_exactly(1000000)
  end)

  it("count exactly on older kernels too #guest #oldest", function()
    needs.guest()
    count_exactly(30000)
  end)

  local LOSSES = [[
    local lost = 0
    hp.on("lost", function(loss) lost = lost + (loss.reason == "bpf" and loss.count or 0) end)
  ]]

  it("count what a full map refuses #guest #oldest", function()
    support.needs_kernel()
    local result = box:script(LOSSES .. [[
      local sum, map = hp.sum(nil, { size = 10 }), hp.map { name = "small", size = 20 }
      hp.kernel("syscalls:sys_enter_lseek", function(s)
        sum:by(s.fields.offset % 100):add()
        map[s.fields.offset % 100] = (map[s.fields.offset % 100] or 0) + 1
      end)
      hp.on("record_end", function(rec)
        local kept = 0
        for _, row in ipairs(sum:rows()) do kept = kept + row.value end
        for _, count in pairs(map) do kept = kept + count end
        print(kept, lost, rec.lost)
      end)
    ]], steps "numbered 1000")
    expect.output("300\t1700\t1700\n", result)
    expect.contains(result.stderr, "hp.map 'small' is full at 20 keys", "larger `size`")
  end)

  it("count what a full buffer drops #guest #oldest", function()
    support.needs_kernel()
    local result = box:script(LOSSES .. [[
      local kept = 0
      local keep = hp.user(function() kept = kept + 1 end)
      hp.kernel("syscalls:sys_enter_getppid", function(s) keep(hp.bytes(s.task, 1500, 1500)) end)
      hp.on("record_end", function() print(kept + lost, kept > 0, lost > 0) end)
    ]], "-m", "1", steps "getppid 20000")
    expect.output("20000\ttrue\ttrue\n", result)
    expect.contains(result.stderr, "enlarge it with -m")
  end)

  it("are disabled by a fault, each by itself #guest #oldest", function()
    support.needs_kernel()
    local result = box:script(
      [[
      local before, other = hp.sum "before", hp.sum "other"
      local function ratio(n)
        return math.floor(100 / (n - 3))
      end
      hp.kernel("syscalls:sys_enter_lseek", function(s) before:add(ratio(s.fields.offset)) end)
      hp.kernel("syscalls:sys_enter_lseek", function() other:add() end)
      hp.on("fault", function(fault) print(fault.point, fault.message, #hp.hooks "kernel") end)
    ]],
      steps "numbered 10"
    )
    assert.equal("kernel\tdivision by zero\t1\nbefore: -150\n\nother: 10\n", result.stdout)
    expect.contains(
      expect.status(123, result).stderr,
      "hook 'kernel' (script.lua:3) disabled: division by zero",
      "script.lua:5: in the function"
    )
  end)

  it("send their calls in one order with samples and timers", function()
    local output = printed(
      box,
      [[
      local last, order, seen = 0, true, { 0, 0, 0 }
      local function note(kind)
        order, last, seen[kind] = order and hp.now() >= last, hp.now(), seen[kind] + 1
      end
      local tell, expected = hp.user(note), 1
      hp.event "syscalls:sys_enter_getppid"
      hp.on("sample", function() order = order and seen[1] == seen[2] + 1; note(2) end)
      hp.kernel("syscalls:sys_enter_lseek", function() tell(expected) end)
      hp.every(0.001, function() note(3) end)
      hp.on("record_end", function() print(order, seen[1], seen[2], seen[3] > 0) end)
    ]],
      steps(("lseek 1 getppid 1 "):rep(200) .. "sleep 5")
    )
    assert.equal("true 200 200 true\n", output)
  end)

  it("have hp.snapshot save what led up to a slow call", function()
    local output = printed(
      box,
      [[
      hp.event "syscalls:sys_enter_getppid"
      hp.keep_last(5)
      local save = hp.user(function() print(hp.snapshot "slow.data") end)
      hp.span("syscalls:sys_enter_*nanosleep",
        function(s) if s.duration > 150e6 then save() end end)
    ]],
      steps "getppid 30 sleep 200 getppid 1000"
    )
    assert.equal("slow.data\n", output)
    assert.equal(30, box:perf_count "slow.data")
  end)

  it("follow hp.pause, and can be removed", function()
    local run = session.start(
      box,
      [[
      calls = hp.sum()
      hook = hp.kernel("syscalls:sys_enter_getppid", function() calls:add() end)
    ]],
      "await a getppid 1 say 1 await b getppid 20 say 2 await c getppid 300 say 3" .. IDLE
    )
    for i, line in ipairs { "hp.pause()", "hp.resume()", "hook:remove()" } do
      run:ask(line)
      box:write(("abc"):sub(i, i), "")
      run.process:wait_for(i .. "\n")
    end
    assert.equal("20", run:ask "calls:get()")
  end)

  it("are steered from the prompt #guest #oldest", function()
    support.needs_kernel()
    local run = session.start(
      box,
      [[
      local least, label, ignored = 8.5, "big", hp.map { name = "ignored" }
      local big = hp.sum "big"
      hp.kernel("syscalls:sys_enter_lseek", function(s)
        local offset = s.fields.offset
        if offset > least and not ignored[offset] then big:by(label):add(offset) end
      end)
    ]],
      "numbered 10 say first await go numbered 10" .. IDLE
    )
    run.process:wait_for "first"
    assert.equal("big:\nbig  19", run:ask "big")
    assert.equal("", run:try("least = 6; ignored[10] = true").stderr)
    expect.contains(run:try('label = "x"').stderr, "'label' has changed, but the hook 'kernel'")
    run:ask 'late = hp.sum(); hp.kernel("syscalls:sys_enter_lseek", function() late:add() end)'
    expect.contains(
      run:try('hp.kernel("cpu-clock", function(s) s.x = 1 end)').stderr,
      "cannot change"
    )
    box:write("go", "")
    await(run, "late:get()", "10")
    assert.equal("43", run:ask 'big:get "big"')
    assert.matches("kernel +script.lua:3 +live +20\n", run:ask ".hooks")
    assert.matches("\nignored +hp.map +%d+ +script.lua\nbig +hp.sum", run:ask ".maps")
    assert.equal("key  value\n 10  true", run:ask "ignored")
  end)

  it("count the calls that a reload takes from a span", function()
    support.needs_kernel()
    local source = 'hp.span("syscalls:sys_enter_clock_nanosleep", function(s) print(%s) end)'
    local run = session.start(box, source:format "s.duration", "say ready" .. IDLE)
    run.process:wait_for "ready"
    shell.wait_until(function()
      return shell.read(("/proc/%s/wchan"):format(run:ask "hp.target.pid")):find "nanosleep"
    end, "the sleep")
    box:write("script.lua", 'local hp = require "hookperf"; ' .. source:format "s.fields.flags")
    run:ask ".reload"
    await(run, "hp.stats().lost", "1")
  end)

  it("keep a span with an arrow over a reload, unless its key changes its form", function()
    support.needs_kernel()
    local source = [[
      local ended = hp.sum "ended"
      hp.span("syscalls:sys_enter_lseek -> syscalls:sys_enter_kill", function() ended:add() end,
        { key = function(s) return %s end })
    ]]
    local number = "s.fields.offset or s.fields.pid"
    local work = "lseek 9000001 lseek 9000002 say ready await go probe 9000001" .. IDLE
    local run = session.start(box, source:format(number), work)
    run.process:wait_for "ready"
    run:ask ".reload"
    box:write("go", "")
    await(run, "ended:get()", "1")
    box:write("script.lua", 'local hp = require "hookperf"; ' .. source:format "s.comm")
    run:ask ".reload"
    await(run, "hp.stats().lost", "1")
  end)

  it("run again once a fault is mended and they are enabled", function()
    support.needs_kernel()
    local run = session.start(
      box,
      [[
      local divisor, total = 0, hp.sum()
      hp.kernel("syscalls:sys_enter_getppid", function() total:add(math.floor(8 / divisor)) end)
    ]],
      "getppid 2 await go getppid 3" .. IDLE
    )
    await(run, '#hp.hooks "kernel"', "0")
    run:ask "divisor = 2"
    run:ask ".enable kernel"
    box:write("go", "")
    await(run, "total:get()", "12")
  end)

  it("neither miss nor repeat an event in a hundred reloads", function()
    support.needs_kernel()
    local script = [[
      local calls, spans, state = hp.sum "calls", hp.sum "spans", hp.state
      local tell = hp.user(function(n) state.told = (state.told or 0) + n end)
      hp.kernel("syscalls:sys_enter_getppid", function() calls:add(); tell(1) end)
      hp.span("syscalls:sys_enter_getppid", function() spans:add() end)
      hp.on("record_end", function() print(state.told) end)
    ]]
    local run = session.start(box, script, "rate 20000 getppid_until go")
    local client = run:connect()
    client.send((".reload\n"):rep(100))
    assert.equal(100, select(2, client.finish():gsub("reloaded", "")))
    box:write("go", "")
    local result = expect.status(0, run.process:wait())
    local made = result.stdout:match "ready\n(%d+)\n"
    assert.equal(
      ("ready\n%s\n%s\ncalls: %s\n\nspans: %s\n"):format(made, made, made, made),
      result.stdout
    )
  end)

  it("leave nothing attached", function()
    support.needs_kernel()
    local probes = require "spec.probes.support"
    probes.install(box)
    printed(box, 'hp.span("uprobe:./probed:handle", function() end)', probes.probed "call")
    assert.equal(0, probes.defined(box.dir))
  end)

  it("are refused to an ordinary user, with the remedy", function()
    needs.ordinary_user()
    local words = box:unprivileged()
    local line = 'hp.kernel("cpu-clock", function() end)'
    expect.refusal(
      box:run(words, "record", "--lua", line, "true"),
      "kernel hooks cannot run",
      "root"
    )
  end)
end)
