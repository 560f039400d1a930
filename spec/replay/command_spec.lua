local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.replay.support"

local each, replay = support.each, support.replay

describe("hookperf replay", function()
  local box = sandbox.each(before_each, after_each)
  local getppid = sandbox.workload "getppid"

  -- A sample each millisecond.
  local function write_samples(count, options)
    local records = {}
    for i = 1, count do
      records[i] = build.sample((i - 1) * 1e6)
    end
    box:write("perf.data", build.file(records, options))
  end

  it("cuts files by the time of each sample", function()
    write_samples(25)
    local announce = "hp.on('snapshot', function(file) print(file.samples) end)"
    local result = box:hookperf("replay", "--lua", announce, "-o", "cut", "--switch-output=10ms")
    expect.output("10\n10\n5\n", result)
    assert.matches("25 samples; wrote [^\n]* to 3 files\n$", result.stderr)
  end)

  describe("prints what the live run printed", function()
    local function compare(source, ...)
      needs.tracepoints()
      local live = expect.status(0, box:script(source, ...)).stdout
      expect.output(live, box:hookperf("replay", "-s", "script.lua"))
      return live
    end

    it("for samples, tasks, timers and totals", function()
      -- No quiet stretch is as long as the timer's interval, or the live run might skip a tick.
      local commands = '"$0" 3; "$1" 200; sleep 0.16; sleep 0.16'
      local report = compare([[
        if not pcall(hp.event, "cycles", { call_graph = "fp,defer" }) then
          hp.event("cpu-clock", { call_graph = "fp,defer" })
        end
        hp.event("{syscalls:sys_enter_getpp*,sched:sched_process_exec}")
        hp.on("record_start", function(rec) print(rec.origin, unpack(rec.events)) end)
        local function place(at) -- the BPF programs of other specs have names only live
          local is_foreign = at.kernel and at.dso ~= "[kernel.kallsyms]"
          return is_foreign and "?" or ("%s %s"):format(at.symbol, at.dso)
        end
        hp.on("sample", function(s)
          print(s.event, s.time, s.comm, s.tid, s.cpu, place(s), s.fields.filename, s.truncated)
          for _, frame in ipairs(s:stack() or {}) do print(place(frame)) end
        end)
        for _, point in ipairs { "fork", "exec", "exit" } do
          hp.on(point, function(task) print(point, task.comm, task.time) end)
        end
        hp.every(0.3, function(seconds) print("tick", seconds, hp.now()) end)
        hp.on("record_end", function(rec) print(rec.samples, rec.lost, rec.duration) end)
      ]], "--", "sh", "-c", commands, getppid, sandbox.workload "in_kernel")
      expect.contains(report, "tick", "main", "sys_enter_getppid", "exit")
    end)

    it("for events that differ in their name or filter", function()
      box:write("other.lua", [[
        local hp = require "hookperf"
        hp.event("raw_syscalls:sys_enter", { filter = "id == 1" })
        hp.on("sample", function(s) print("other", s.fields.id) end)
      ]])
      needs.tracepoints()
      local scripts = { "-s", "script.lua", "-s", "other.lua" }
      local live = box:script([[
        hp.event("raw_syscalls:sys_enter", { filter = "id != 1" })
        hp.event("syscalls:sys_enter_getppid", { name = "parent" })
        hp.on("sample", function(s) print(s.event, s.fields.id) end)
      ]], "-s", "other.lua", "--", "sh", "-c", "echo >/dev/null")
      expect.contains(live.stdout, "parent", "raw_syscalls")
      expect.output(live.stdout, box:hookperf("replay", scripts))
    end)
  end)

  describe("selects events", function()
    before_each(function()
      local events, records = { { type = 0 }, { config = 2 }, { config = 3 } }, {}
      for i = 1, #events do
        records[i] = build.sample(i, { id = build.ID + i - 1 })
      end
      box:write("perf.data", build.file(records, { events = events }))
    end)

    for arguments, names in pairs {
      ['"cycles:u"'] = "cycles",
      ['"cpu-cycles/period=5,call-graph=fp/k, cs"'] = "cycles\ncontext-switches",
      ['"{faults,cycles}:u"'] = "cycles\npage-faults",
      ['"*-*"'] = "page-faults\ncontext-switches",
      ['"cs"); hp.event("faults", { name = "mine" }'] = "mine\ncontext-switches",
      ['"cs/name=mine/"'] = "mine",
    } do
      it(("with hp.event(%s)"):format(arguments), function()
        local code = "hp.event(" .. arguments .. ") " .. each "s.event"
        expect.output(names .. "\n", replay(box, code))
      end)
    end

    it("or lists those that the file has", function()
      local result = replay(box, 'hp.event "cycles,cpu-clock"')
      expect.refusal(result, "no event 'cpu-clock'", "cycles, page-faults, context-switches")
    end)
  end)

  it("writes what the filters keep", function()
    write_samples(10)
    local filter = 'hp.on("filter", function(s) return s.time < 3e6 end)'
    local result = expect.output("", replay(box, filter, "-o", "copy.data", "-z"))
    expect.contains(result.stderr, "3 samples kept, 7 dropped")
    assert.equal(3, box:perf_count "copy.data")
    box:write("piped.data", replay(box, filter .. each "s.time", "-o", "-").stdout)
    assert.equal(3, box:perf_count "piped.data")
  end)

  it("never destroys its input", function()
    write_samples(10)
    local original = box:read "perf.data"
    assert.equal(10, support.count(box, "-o", "perf.data"))
    assert.equal(original, box:read "perf.data.old")
    expect.refusal(box:hookperf("replay", "-i", "perf.data.old", "-o", "perf.data"), "is the input")
    assert.equal(original, box:read "perf.data.old")
  end)

  it("takes snapshots", function()
    write_samples(100)
    local code = 'hp.keep_last "10ms" hp.on("sample", function(s) '
      .. 'if s.time == 50e6 then hp.snapshot "snap.data" end end)'
    expect.status(0, replay(box, code))
    local times = shell.lines(replay(box, each "s.time", "-i", "snap.data").stdout)
    assert.near(11, #times, 1)
    assert.equal(#times, box:perf_count "snap.data")
  end)

  describe("puts a snapshot", function()
    -- The paths that the snapshots have got.
    local function snapshots(...)
      local code = 'hp.keep_last "1s" hp.on("record_end", function() '
      for _, name in ipairs { ... } do
        code = code .. ("print(hp.snapshot %q) "):format(name)
      end
      return shell.lines(expect.status(0, replay(box, code .. "end)")).stdout)
    end

    it("beside its input and other files, and never in their place", function()
      write_samples(10)
      box:write("snap", "live")
      box:write("snap.old", "older")
      expect.status(0, box:run("ln", "-s", "perf.data", "link"))
      local input, names = box:read "perf.data", { "perf.data", "snap", "link" }
      for _ = 1, 2 do
        local paths = snapshots(unpack(names))
        for i, name in ipairs(names) do
          assert.equal(name, paths[i]:match "^(.*)%.%d+$")
          assert.equal(10, support.count(box, "-i", paths[i]))
        end
      end
      assert.same({ input, input }, { box:read "perf.data", box:read "link" })
      assert.same({ "live", "older" }, { box:read "snap", box:read "snap.old" })
    end)

    it("in the place of its own, unless that would go over an earlier .old", function()
      write_samples(10)
      assert.same({ "own", "own", "own" }, snapshots("own", "own", "own"))
      box:write("snap.old", "older")
      local paths = snapshots("snap", "snap")
      assert.equal("snap", paths[1])
      assert.matches("^snap%.%d+$", paths[2])
      assert.equal("older", box:read "snap.old")
    end)
  end)

  it("stops at hp.stop, and goes on through hp.pause", function()
    write_samples(10)
    local code = 'hp.on("sample", function(s) hp.pause() if s.time == 2e6 then hp.stop(7) end end)'
    assert.equal("3\n", expect.status(7, replay(box, code .. support.COUNT)).stdout)
  end)

  it("prints samples that stay on their lines, whatever a thread is called", function()
    local sample = build.sample(1500, { chain = { build.USER, 0xabc } })
    box:write("perf.data", build.file { build.comm(0, "a\n\27[é\255\\"), sample })
    expect.output([[
        a\x0a\x1b[é\xff\x5c     100 [000]     1.000001:          1 cpu-clock:
	             abc [unknown] ([unknown])

]], box:hookperf "replay")
  end)

  it("stops quietly when its reader goes", function()
    write_samples(20000)
    local result = box:run("sh", "-c", '("$0" replay; echo $? >&2) | head -n 1', sandbox.binary)
    assert.equal("0\n", result.stderr)
  end)

  it("ends at a signal while its input is silent, with the copy finished", function()
    box:write("start", build.pipe { build.sample(0), build.ROUND, build.sample(1), build.ROUND })
    box:run("mkfifo", "input")
    box:spawn("sh", "-c", "exec >input; cat start; exec sleep 60")
    local process = box:spawn(sandbox.binary, "replay", "-i", "input", "-o", "copy.data", "--lua",
      each "'seen'" .. support.COUNT)
    process:wait_for "seen"
    process:signal "INT"
    local result = expect.status(0, process:wait())
    expect.contains(result.stderr, "stopped before the end")
    assert.equal(tonumber(result.stdout:match "%d+"), box:perf_count "copy.data")
  end)

  it("shows progress on a terminal, and takes it away", function()
    needs.program "script"
    box:write("slow.lua", [[
      local hp = require "hookperf"
      hp.on("record_start", function() os.execute "sleep 0.6" end)
    ]])
    local records = { build.sample(0), build.ROUND, build.ROUND, build.sample(1):rep(5000) }
    box:write("perf.data", build.file(records))
    local command = shell.quote { sandbox.binary, "replay", "-s", "slow.lua" }
    assert.matches("%% of .*\r\27%[K$", box:run("script", "-qec", command, "/dev/null").stdout)
    assert.equal("", box:hookperf("replay", "-s", "slow.lua").stderr)
  end)

  for name, flags in pairs { plain = {}, compressed = { "-z" } } do
    it("reads and repairs a " .. name .. " recording that was killed", function()
      needs.tracepoints()
      local workload = { "sh", "-c", 'echo $$ >pid; "$0" 1000; exec sleep 60', getppid }
      local event = { "-e", "syscalls:sys_enter_getppid" }
      local recorder = box:spawn(sandbox.binary, "record", flags, event, "--", workload)
      shell.wait_until(function()
        return (tonumber(replay(box, support.COUNT).stdout) or 0) > 1000
      end, "the samples")
      recorder:signal "KILL"
      recorder:wait()
      shell.run { "kill", tonumber(box:read "pid") }
      -- The shell makes one more call.
      local code = 'hp.on("sample", function(s) assert(s.fields.__syscall_nr) end) '
      local result = replay(box, code .. support.COUNT, "-q", "-o", "repaired.data")
      expect.output("1001\n", result)
      assert.matches("^[^\n]*was not finished[^\n]*\n$", result.stderr)
      assert.equal(1001, box:perf_count "repaired.data")
    end)
  end

  it("refuses a missing file, a directory and a second file", function()
    expect.refusal(box:hookperf "replay", "cannot read perf.data", "-i")
    expect.refusal(box:hookperf("replay", "-i", "."), "directory")
    expect.refusal(box:hookperf("replay", "a", "b"), "both a and b")
    expect.refusal(box:hookperf("replay", "a", "-i", "b"), "both a and b")
  end)

  it("takes its file as an operand, before or after the flags", function()
    needs.perf_events()
    expect.status(0, box:record("-o", "named.data", "-e", "page-faults:u", "-c", 1, "true"))
    local count = { "--lua", 'hp.on("record_end", function(rec) print(rec.samples) end)' }
    local samples = box:perf_count "named.data" .. "\n"
    expect.output(samples, box:hookperf("replay", "named.data", count))
    expect.output(samples, box:hookperf("replay", count, "named.data"))
    expect.refusal(box:hookperf("replay", "named.data", "--nope"), "hookperf replay --help")
  end)
end)
