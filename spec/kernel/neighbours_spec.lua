-- Scripts and hooks on one event do not disturb each other.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local session = require "spec.repl.session"
local shell = require "spec.support.shell"
local support = require "spec.kernel.support"

local printed, steps = support.printed, recipes.steps
local THRONG = sandbox.workload "throng"

describe("hooks run in the order of registration", function()
  local box = sandbox.each(before_each, after_each)

  for _, case in ipairs {
    { "a system call", "hp.kernel", "syscalls:sys_enter_lseek", "seek" },
    { "a span of system calls", "hp.span", "syscalls:sys_enter_lseek", "seek" },
    { "a tracepoint", "hp.kernel", "task:task_rename", "rename", times = 2 },
    { "a uprobe", "hp.kernel", "uprobe:" .. THRONG .. ":step", "call" },
    { "a span of a user function", "hp.span", "uprobe:" .. THRONG .. ":step", "call" },
    { "a static probe", "hp.kernel", "usdt:" .. THRONG .. ":throng:mark", "mark" },
    { "a kprobe", "hp.kernel", "kprobe:sys_lseek", "seek", need = needs.kprobes },
    { "a span of a kernel function", "hp.span", "kprobe:sys_lseek", "seek", need = needs.kprobes },
    { "a software event", "hp.kernel", "page-faults", "touch" },
    { "a watchpoint", "hp.kernel", "mem:0x10000000:w:u", "store" },
  } do
    it(("on %s #guest"):format(case[1]), function()
      if case.need then
        case.need()
      end
      -- Each goes on only from what the one before it has left.
      local script = ([[
        local last = hp.map()
        for i = 1, 5 do
          %s(%q, function(s)
            local count = last[1] or 0
            if s.comm == "busy" and count %% 5 == i - 1 then last[1] = count + 1 end
          end)
        end
        hp.on("record_end", function() print(last[1]) end)
      ]]):format(case[2], case[3])
      local wanted = ("%d\n"):format(5 * (case.times or 1))
      assert.equal(wanted, printed(box, script, "--", THRONG, 1, 1, case[4]))
    end)
  end

  it("when they come and go during the run", function()
    support.needs_kernel()
    local probe = ("uprobe:%s:step_getppid"):format(sandbox.workload "steps")
    local run = session.start(
      box,
      ([[
      order = hp.map()
      function add(digit)
        return hp.kernel(%q, function() order[1] = (order[1] or 0) * 10 + digit end)
      end
      first, second = add(1), add(2)
    ]]):format(probe),
      "await go getppid 1 say done sleep 600000"
    )
    run:ask "add(3); first:remove(); add(4)"
    box:write("go", "")
    run.process:wait_for "done"
    assert.equal("234", run:ask "order[1]")
  end)

  it("on an event with a period", function()
    local script = [[
      local order = hp.map()
      for i = 1, 3 do
        hp.kernel("page-faults/period=2/", function()
          if (order[1] or 0) < 100 then order[1] = (order[1] or 0) * 10 + i end
        end)
      end
      hp.on("record_end", function() print(order[1]) end)
    ]]
    assert.equal("123\n", printed(box, script, "--", "true"))
  end)

  it("on a tracepoint that has 60 of them #guest #oldest", function()
    local script = [[
      local count = hp.map()
      for _ = 1, 60 do
        hp.kernel("sched:sched_process_exit", function() count[1] = (count[1] or 0) + 1 end)
      end
      hp.on("record_end", function() print(count[1]) end)
    ]]
    assert.equal("60\n", printed(box, script, "--", "true"))
  end)
end)

describe("a hook that is added later", function()
  local box = sandbox.each(before_each, after_each)

  it("probes the file that is there now", function()
    support.needs_kernel()
    local script = [[
      count = hp.map()
      function add(key) hp.kernel("uprobe:./app:step",
        function() count[key] = (count[key] or 0) + 1 end) end
    ]]
    expect.status(0, box:run("cp", THRONG, "app"))
    box:write("script.lua", 'local hp = require "hookperf"' .. script .. "add(1)")
    local command =
      "echo ready; until [ -e go ]; do sleep 0.01; done; ./app 1 7 call; echo done; exec sleep 600"
    local process = box:spawn(sandbox.binary, "record", "--listen", "socket", "-s", "script.lua",
      "--", "sh", "-c", command)
    process:wait_for "ready"
    expect.status(0, box:run("cp", "--remove-destination", THRONG, "app"))
    expect.status(0, box:hookperf("attach", "socket", "-e", "add(2)"))
    box:write("go", "")
    process:wait_for "done"
    expect.output("7\n", box:hookperf("attach", "socket", "-e", "count[2]"))
    process:signal "TERM"
  end)

  it("leaves no descriptor behind once its script is unloaded", function()
    support.needs_kernel()
    local run = session.start(box, "", "sleep 600000")
    box:write("late.lua", [[
      local hp = require "hookperf"
      local counts, seen = hp.sum "counts", hp.map()
      hp.kernel("page-faults", function(s) counts:add(); seen[s.tid] = 1 end)
      hp.span("syscalls:sys_enter_*", function() counts:add() end)
    ]])
    local function descriptors_after(cycles)
      for _ = 1, cycles do
        run:ask ".load late.lua"
        run:ask ".unload late.lua"
      end
      shell.output { "sleep", "0.5" }
      run:ask "collectgarbage(); collectgarbage()"
      return select(2, shell.output({ "ls", "/proc/" .. run.process.pid .. "/fd" }):gsub("\n", ""))
    end
    local before = descriptors_after(2)
    assert.near(before, descriptors_after(6), 4)
  end)

  it("as a filter lets nothing through before it is compiled", function()
    support.needs_kernel()
    local run = session.start(box, "", "getppid 2000000000")
    box:write("none.lua", [[
      local hp, count = require "hookperf", 0
      hp.event("syscalls:sys_enter_getppid", { filter = function() return false end })
      for _ = 1, 3e7 do count = count * 1 end
      hp.on("sample", function() count = count + 1 end)
      hp.on("record_end", function() print("passed", count) end)
    ]])
    run:ask ".load none.lua"
    run.process:signal "INT"
    expect.contains(run.process:wait().stdout, "passed\t0\n")
  end)
end)

describe("context-switches", function()
  local box = sandbox.each(before_each, after_each)

  it("has a thread's last switches too, as sched_switch does #guest", function()
    local script = [[
      local counts = hp.sum()
      hp.kernel("context-switches", function() counts:by(1):add() end)
      hp.kernel("sched:sched_switch", function() counts:by(2):add() end)
      hp.on("record_end", function()
        local rows = counts:rows()
        print(rows[1].value > 50 and rows[1].value - rows[2].value <= 2)
      end)
    ]]
    assert.equal("true\n", printed(box, script, "--", THRONG, 50, 1, "call"))
  end)
end)

describe("a filter on a tracepoint", function()
  local box = sandbox.each(before_each, after_each)

  local function script(name, event)
    box:write(name .. ".lua", ([[
      local hp, count = require "hookperf", 0
      hp.event(%s)
      hp.on("sample", function() count = count + 1 end)
      hp.on("record_end", function() print(%q, count) end)
    ]]):format(event, name))
    return { "-s", name .. ".lua" }
  end

  it("hides nothing from another script #guest #oldest #preempt", function()
    support.needs_kernel()
    box:write("odd.bpf.c", [[
      #include <linux/bpf.h>
      #include <bpf/bpf_helpers.h>
      char LICENSE[] SEC("license") = "GPL";
      SEC("tp/syscalls/sys_enter_lseek") int odd(long *context) { return context[3] & 1; }
    ]])
    local lseek = '"syscalls:sys_enter_lseek"'
    local result = box:record(
      script("large", lseek .. ", { filter = function(s) return s.fields.offset > 25 end }"),
      script("small", lseek .. ", { filter = function(s) return s.fields.offset <= 7 end }"),
      script("odd", '"odd.bpf.c"'),
      script("all", lseek),
      script("sparse", lseek .. ", { period = 4, filter = function() end }"),
      steps "cpu 0 numbered 30"
    )
    expect.output("large\t5\nsmall\t7\nodd\t15\nall\t30\nsparse\t7\n", result)
  end)

  it("leaves the samples as they are, for stock perf too #guest #oldest #arm64", function()
    support.needs_kernel()
    local events = "syscalls:sys_*_openat,syscalls:sys_enter_write,sched:sched_process_exec"
    local function recording(filter)
      local source = ("hp.event(%q, { call_graph = 'fp', filter = %s })"):format(events, filter)
      local command = { "setarch", "-R", "sh", "-c", "echo hello >text" }
      expect.status(0, box:script(source, "--", command))
      local lines = box:perf("script", "-F", "comm,event,period,trace,ip,sym,misc")
      -- The kernel's frames depend on how many programs the tracepoint has.
      return (lines:match "\nsh .*":gsub("pid=%d+", ""):gsub("\tffff[^\n]*\n", ""))
    end
    local plain = recording "nil"
    expect.contains(plain, "filename=/", "sys_exit_openat", "sys_enter_write")
    assert.equal(plain, recording "function() end")
  end)

  it("that must return its verdict is refused beside another event", function()
    support.needs_kernel()
    local lseek = '"syscalls:sys_enter_lseek"'
    local sampled = script("some", lseek .. ", { freq = 100, filter = function() end }")
    expect.refusal(box:record(sampled, script("all", lseek), steps "numbered 3"), "would hide")
  end)
end)
