-- Samples and BPF keep the machine's time, whatever CLOCK_MONOTONIC says in a namespace.
local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local system = require "system"

-- A clock cannot be put back to before the boot.
local OFFSETS = { ahead = 100000, behind = -math.floor(system.monotime() * 0.9) }

for direction, offset in pairs(OFFSETS) do
  describe("in a time namespace that is " .. direction .. ",", function()
    local box = sandbox.each(before_each, after_each)
    local UNSHARE = { "unshare", "--time", "--fork", "--monotonic=" .. offset }

    local function prepare()
      needs.root()
      needs.tracepoints()
      if not shell.exists "/proc/self/timens_offsets" then
        needs.skip "needs time namespaces"
      end
    end

    -- The result, and the seconds that it took.
    local function inside(...)
      prepare()
      local start = system.monotime()
      return expect.status(0, box:run(UNSHARE, sandbox.binary, ...)), system.monotime() - start
    end

    local function expect_between(low, high, text)
      local value = assert(tonumber(text), text)
      assert(low <= value and value <= high, ("%s is outside %s to %s"):format(value, low, high))
    end

    it("samples, kernel hooks and hp.now() share the recording's clock #guest #preempt", function()
      needs.bpf()
      local script = [[
        local tell = hp.user(function(time) print(time / 1e9) end)
        hp.kernel("syscalls:sys_enter_getppid", function(s) tell(s.time) end)
        hp.on("sample", function(s) print(s.time / 1e9); print(hp.now() / 1e9) end)
      ]]
      local work = recipes.steps "sleep 100 getppid 1"
      local result, seconds = inside("record", recipes.GETPPID, "--lua", script, work)
      assert.equal(3, #shell.lines(result.stdout))
      for _, line in ipairs(shell.lines(result.stdout)) do
        expect_between(0.1, seconds, line)
      end
    end)

    it("timers fire in order with the samples, until --duration", function()
      local script = [[
        local ticks, before = 0, nil
        hp.every(0.1, function() ticks = ticks + 1 end)
        hp.on("sample", function(s) before = ticks - math.floor(s.time / 1e8) end)
        hp.on("record_end", function(rec)
          print(before); print(ticks); print(rec.duration / 1e9)
        end)
      ]]
      local work = recipes.steps "sleep 250 getppid 1 sleep 50000"
      local result, seconds =
        inside("record", recipes.GETPPID, "--duration", "1s", "--lua", script, work)
      local lines = shell.lines(result.stdout)
      assert.equal("0", lines[1])
      expect_between(9, seconds * 10, lines[2])
      expect_between(1, seconds, lines[3])
    end)

    it("-D leaves out the start", function()
      inside("record", recipes.GETPPID, "-D", 700, recipes.steps "getppid 3 sleep 1400 getppid 4")
      assert.equal(4, box:perf_count())
    end)

    it("dates are right: live, in replay on either side, and for stock perf", function()
      local DATE = { "--lua", 'hp.on("sample", function(s) print(hp.unix_time(s.time)) end)' }
      local first = os.time()
      local live = inside("record", recipes.GETPPID, DATE, "-o", "perf.data",
        recipes.steps "getppid 1")
      local last = os.time() + 1
      expect_between(first, last, live.stdout)
      expect_between(first, last, box:hookperf("replay", DATE).stdout)
      expect_between(first, last, inside("replay", DATE).stdout)
      local date = box:perf("script", "-F", "tod"):match "%d+%-%d+%-%d+ [%d:]+"
      expect_between(first, last, shell.output { "date", "+%s", "-d", date })
    end)

    it("a replay that reads ahead in a thread comes to its end", function()
      inside("record", "-m", "64M", recipes.GETPPID, recipes.steps "getppid 300000")
      local accounts = recipes.accounts((inside("replay", recipes.ACCOUNTANT)))
      assert.equal(box:perf_count(), accounts.seen)
    end)

    it("the harness runs a script's timers", function()
      box:write("ticks.lua", 'require("hookperf").every(1, function() print "tick" end)')
      box:write("ticks_spec.lua", [[it("ticks", function()
        local run = require("hookperf.testing").load "ticks.lua"
        run:start()
        run:sample { time = 2.5e9 }
        assert.equal("tick\ntick\n", run:output())
      end)]])
      expect.contains(inside("test", "ticks_spec.lua").stdout, "1 success / 0 failures")
    end)

    describe("a jitdump names each sample by its own time", function()
      local WORKLOAD = { sandbox.workload "jitdump", "A", "B", "A", "C" }
      local RECORD = { "record", names.USER_CLOCK, names.LEAVES, "-o", "perf.data" }

      local function expect_turns(live)
        assert.equal("A B A C", names.turns(live))
        assert.equal("A B A C", names.turns(box:hookperf("replay", names.LEAVES)))
      end

      it("if hookperf is there too", function()
        expect_turns(inside(RECORD, "--", WORKLOAD))
      end)

      it("if only the target is there", function()
        prepare()
        expect_turns(box:hookperf(RECORD, "--", UNSHARE, WORKLOAD))
      end)

      it("if the target was there already", function()
        prepare()
        local turns = { "A", "B", "A", "B", "A", "B", "A", "B" }
        local busy = box:spawn(UNSHARE, WORKLOAD[1], turns, turns)
        local pid = shell.wait_until(function()
          local dump = recipes.files(box, "^jit%-")[1]
          return dump and #box:read(dump) > 0 and dump:match "%d+"
        end, "the jitdump")
        expect.status(0, box:hookperf(RECORD, "-p", pid))
        busy:wait()
        expect.contains(names.turns(box:hookperf("replay", names.LEAVES)), "A B A B")
      end)
    end)
  end)
end
