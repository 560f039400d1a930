local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local function pmu(type, cpus, mem_loads)
  return {
    type = type,
    cpus = cpus,
    ["format/event"] = "config:0-7",
    ["events/mem-loads"] = mem_loads,
  }
end

-- What sysfs shows of each machine that fake_pmu.c plays.
local MACHINES = {
  hybrid = { cpu_core = pmu(4, "0", "event=0xcd"), cpu_atom = pmu(10, "1-1023", "event=0xd0") },
  amd = { cpu = pmu(4) },
  apple = { apple_pmu = pmu(8, "0-1023") },
  ["big.LITTLE"] = { armv8_pmuv3_0 = pmu(8, "0"), armv8_pmuv3_1 = pmu(9, "1-1023") },
}

describe("a simulated PMU", function()
  local box = sandbox.each(before_each, after_each)

  local function record(machine, ...)
    needs.root()
    needs.perf_events()
    needs.cpus(2)
    if not box:exists "fake.so" then
      local source = sandbox.root .. "/spec/machines/fake_pmu.c"
      expect.status(0, box:run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-ofake.so", source))
    end
    for name, files in pairs(MACHINES[machine]) do
      for file, contents in pairs(files) do
        box:write(("%s/%s/%s"):format(machine, name, file), contents .. "\n")
      end
    end
    box:write("opened", "")
    local mount = [[mount --bind "$0" /sys/bus/event_source/devices && FAKE_PMU=$0 \
      LD_PRELOAD=./fake.so ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 exec "$@"]]
    return box:run("unshare", "-m", "sh", "-c", mount, machine, sandbox.binary, "record", ...)
  end

  -- What was opened on the first two CPUs: "cpuN TYPE:CONFIG pPRECISION", and Guests and Host.
  local function opened()
    local lines = {}
    for _, line in ipairs(shell.lines(box:read "opened")) do
      lines[#lines + 1] = line:match "^cpu[01] .*"
    end
    return table.concat(lines, ", ")
  end

  local function encoding(machine, event)
    expect.status(0, record(machine, "-e", event, "true"))
    return opened()
  end

  it("of a hybrid CPU samples both kinds of core as one event", function()
    local script = [[
      local seen = {}
      hp.event("mem-loads", { name = "loads" })
      hp.on("sample", function(s) seen[s.event .. s.cpu] = true end)
      hp.on("record_end", function() print(seen.loads0, seen.loads1) end)
    ]]
    local workload = recipes.steps "cpu 0 spin 30 cpu 1 spin 30"
    expect.output("true\ttrue\n", record("hybrid", "--lua", script, workload))
    assert.equal("cpu0 4:cd p0 H, cpu1 10:d0 p0 H", opened())
    assert.equal("loads\n", box:perf "evlist")
  end)

  it("of a hybrid CPU gets each kind's own encoding and precision", function()
    assert.equal("cpu0 0:400000000 p3 H, cpu1 0:a00000000 p1 H", encoding("hybrid", "cycles:P"))
    assert.equal("cpu0 4:1a8 p0 H, cpu1 10:1a8 p0 H", encoding("hybrid", "r1a8"))
    assert.equal(4, select(2, encoding("hybrid", "{cycles,mem-loads}"):gsub("cpu", "")))
  end)

  it("takes generic names, raw codes and P when it is named", function()
    assert.equal("cpu0 0:400000000 p0 H", encoding("hybrid", "cpu_core/cycles/"))
    assert.equal("cpu1 3:a00000002 p0 H", encoding("hybrid", "cpu_atom/LLC-loads/"))
    assert.equal("cpu1 10:11 p1 H", encoding("hybrid", "cpu_atom/r11/P"))
    assert.equal("cpu0 0:1 p0 H, cpu1 0:1 p0 H", encoding("amd", "cpu/instructions/"))
    assert.equal("cpu0 8:11 p0 H, cpu1 9:11 p0 H", encoding("big.LITTLE", "armv8_pmuv3/r0x11/"))
  end)

  it("samples an event where it exists, and says so", function()
    local result = expect.status(0, record("hybrid", "-e", "iTLB-loads", "true"))
    expect.contains(result.stderr, "iTLB-loads is sampled on only 1 of ")
    assert.equal("cpu0 3:400000004 p0 H", opened())
    expect.refusal(record("hybrid", "-e", "cpu_atom/iTLB-loads/", "true"), "not supported")
    local apart = "{cpu_core/cycles/,cpu_atom/cycles/}"
    expect.refusal(record("hybrid", "-e", apart, "true"), "different kinds of core")
    local elsewhere = { "-e", "cpu_atom/cycles/", "-C", 0, "-p", box:spawn("sleep", 600).pid }
    expect.refusal(record("hybrid", elsewhere), "widen -C")
  end)

  it("is asked again without what it refuses", function()
    assert.equal("cpu0 0:0 p1 GH, cpu1 0:0 p1 GH", encoding("amd", "cycles:p"))
    assert.equal("cpu0 0:0 p2 GH, cpu1 0:0 p2 GH", encoding("amd", "cycles:P"))
    assert.equal("cpu0 8:2 p0 H, cpu1 8:2 p0 H", encoding("apple", "apple_pmu/event=2/"))
    assert.equal("cpu0 0:0 p0 H, cpu1 0:0 p0 H", encoding("big.LITTLE", "cycles"))
  end)

  it("keeps the user's choice of guests", function()
    assert.equal("cpu0 0:0 p0 GH, cpu1 0:0 p0 GH", encoding("amd", "cycles:GH"))
    assert.equal("cpu0 0:0 p0 G, cpu1 0:0 p0 G", encoding("amd", "cycles:G"))
    expect.refusal(record("amd", "-e", "cycles:pH", "true"), "not supported")
  end)
end)

describe("the PMU of the arm64 guest #arm64", function()
  local box = sandbox.each(before_each, after_each)

  it("samples cycles, by each of their names", function()
    if not shell.exists "/sys/bus/event_source/devices/armv8_pmuv3" then
      needs.skip "needs the arm64 guest (make test-arm64)"
    end
    local events = { "cycles:P", "cpu_cycles", "armv8_pmuv3/r11/", "armv8_pmuv3/cycles/u" }
    local script = [[
      local seen, names = {}, nil
      hp.on("record_start", function(rec) names = rec.events end)
      hp.on("sample", function(s) seen[s.event] = seen[s.event] or s.symbol == "spin" end)
      hp.on("record_end", function()
        for _, name in ipairs(names) do print(seen[name]) end
      end)
    ]]
    local workload = { "--", sandbox.workload "nested", "loop", 500 }
    local result = box:script(script, "-F", 99, "-e", table.concat(events, ","), workload)
    expect.output(("true\n"):rep(#events), result)
    expect.contains(box:perf("script", "-F", "event,ip,sym"), "cpu_cycles:", " spin")
  end)
end)
