local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.probes.support"

local printed = support.printed

describe("a probe", function()
  local box = sandbox.each(before_each, after_each)

  local function install(...)
    needs.tracepoints()
    for _, name in ipairs { ... } do
      shell.output { "cp", sandbox.workload "returning", box:path(name) }
    end
  end

  it("takes a glob, and makes an event of each function", function()
    install "a"
    local result = box:record("-e", "uprobe:./a:*d*[ir]t n", support.lister "n", "--", "./a")
    assert.equal("uprobe:admit 1 2 3 4 5 6\n"
      .. "uprobe:check_and_convert 31 1 32 2 33 3 34 4 35 5 36 6\n", printed(result))
    expect.refusal(box:record("-e", "uprobe:libc:*", "--", "./a"), "more than 500", "narrow")
    expect.refusal(box:record("-e", "uprobe:./a:zz*", "--", "./a"), "no function 'zz*'")
  end)

  it("takes a glob of static probes", function()
    needs.tracepoints()
    support.install(box)
    local result = box:record("-e", "usdt:./probed:s*:sol?",
      support.printer "", support.probed "sell")
    assert.matches("^usdt:shop:sold\n", printed(result))
  end)

  it("takes a glob of the kernel's functions #guest", function()
    needs.kprobes()
    local result = box:record("-e", "kprobe:sys_getpp*", support.printer "", "--",
      sandbox.workload "getppid", 2)
    assert.equal(("kprobe:sys_getppid\n"):rep(2), printed(result))
    result = box:record("-e", "kretprobe:vfs_r?ad*", support.printer "", "--", "cat", "/dev/null")
    expect.contains(printed(result), "kretprobe:vfs_read\n")
  end)

  it("is told from its namesake in another binary by its spelling, also in replay", function()
    install("a", "b")
    local function counter(...)
      return box:write("count.lua", ([[
        local hp = require "hookperf"
        for _, spelling in ipairs { "%s" } do
          local count = 0
          hp.event(spelling .. " n")
          hp.on("sample", function() count = count + 1 end, { event = spelling })
          hp.on("record_end", function() print(spelling, count) end)
        end
      ]]):format(table.concat({ ... }, '", "'))) and { "-s", "count.lua" }
    end
    local both = counter("uprobe:./a:leap", "uprobe:./b:leap")
    assert.equal("uprobe:./a:leap 6\nuprobe:./b:leap 12\n",
      printed(box:record(both, "--", "sh", "-c", "./a; ./b; ./b")))
    assert.equal("uprobe:./b:leap 12\n", printed(box:hookperf("replay", counter "uprobe:./b:leap")))
    assert.equal(18, box:perf_count())
  end)

  it("cuts a string that is too long for the kernel, and keeps the others whole", function()
    install "a"
    local major, minor = shell.output({ "uname", "-r" }):match "^(%d+)%.(%d+)"
    if major * 100 + minor < 612 then
      needs.skip "needs Linux 6.12"
    end
    local result = box:record("-e", "uprobe:./a:take first->text second",
      support.printer "text second", "--", "./a", "strings")
    local cut = ("x"):rep(255)
    assert.equal(("uprobe:take %s after\nuprobe:take\nuprobe:take %s %s\n")
      :format(cut, ("y"):rep(1000), cut), printed(result))
    expect.contains(box:perf "script", ('text="%s" second="after"\n'):format(cut))
  end)
end)
