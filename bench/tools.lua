-- The rows of `make bench` for the tools and commands that read a file. Times are CPU times.
local build = require "spec.replay.build"
local crowds = require "spec.replay.crowds"
local rig = require "bench.rig"
local sheet = require "bench.sheet"
local shell = require "spec.support.shell"

local hookperf, side, in_turn = rig.hookperf, rig.side, rig.in_turn
local row, say, time, compare = sheet.row, sheet.say, sheet.time, sheet.compare

local function quietly(...) return side({ ... }, nil, ">/dev/null") end

local function compare_exports(work, samples)
  local function count(tool, pattern)
    local line = "%s %s -q -o - -i in 2>/dev/null | grep -c '%s'"
    return tonumber(rig.sh(line, shell.quote { hookperf }, tool, pattern))
  end
  assert(count("jsonl", "^{") == samples and count("timeline", '"ph":"i"') >= samples)
  local jsonl, timeline, perf = in_turn(
    3,
    quietly(hookperf, "jsonl", "-i", "in"),
    quietly(hookperf, "timeline", "-o", "-", "-i", "in"),
    quietly("perf", "script", "-i", "in")
  )
  compare(("jsonl of %d %s"):format(samples, work), jsonl.cpu, "perf script", perf.cpu)
  compare("  timeline", timeline.cpu, "", perf.cpu)
end

row("export", function()
  local calls = { "-e", "syscalls:sys_enter_read,syscalls:sys_enter_write" }
  local dd = { "dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=500000" }
  compare_exports("system calls", rig.record_with_perf("in", calls, dd))
  local clock, tree = { "-e", "cpu-clock", "-c", 20000 }, { rig.program "tree", 10 }
  compare_exports("clock samples", rig.record_with_perf("in", clock, tree))
  compare_exports("stacks", rig.record_with_perf("in", clock, "-g", tree))
end)

row("diff", function()
  local records, map = crowds.stacks(450000)
  shell.write(rig.dir .. "/in", build.file(records))
  rig.sh "mkdir tmp"
  local path = ("%s/tmp/perf-%d.map"):format(rig.dir, build.TID)
  shell.write(path, (map:gsub("digit", "some::namespace::Class::function_")))
  local input = { "--symfs", ".", "-i", "in" }
  rig.measure({ hookperf, "folded", input }, ">base")
  local ours, one = in_turn(
    1,
    side({ hookperf, "diff", "--base", "base", input }, function()
      assert(rig.sh("cat out"):find "%+0%.00", "a profile differs from itself")
    end),
    side { hookperf, "flamegraph", input }
  )
  local small, large = ("%.0f MiB"):format(ours.memory), ("%.0f MiB"):format(2 * one.memory)
  say("Peak memory of diff, with 450,000 stacks on each side", small, "flamegraph, twice", large,
    2 * one.memory / ours.memory)
  compare("  its time", ours.cpu, "", 2 * one.cpu)
end)

local SAVED = { "opensnoop", "statsnoop", "syscalls", "filetop", "memleak" }
local SAMPLED = { "replay", "top", "folded", "flamegraph", "pprof", "metrics" }

local function chores(rounds)
  local round = "find /usr/include/linux -type f | xargs cat; ls -l /usr/include/linux"
  return { "--", "sh", "-c", ("for _ in $(seq %d); do %s; done >/dev/null"):format(rounds, round) }
end

row("replays", function()
  local function at_both_sizes(name)
    local small, large =
      in_turn(3, quietly(hookperf, name, "-i", "small"), quietly(hookperf, name, "-i", "large"))
    say(name .. " -i", time(small.cpu), "at ten times the size", time(large.cpu),
      large.cpu / small.cpu)
  end
  for _, tool in ipairs(SAVED) do
    rig.measure { hookperf, tool, "--save", "small", chores(2) }
    rig.measure { hookperf, tool, "--save", "large", chores(20) }
    at_both_sizes(tool)
  end
  local record = { rig.RECORD, "-e", "cpu-clock", "-c", 20000, "-g", "-o" }
  rig.measure { record, "small", chores(10) }
  rig.measure { record, "large", chores(100) }
  for _, name in ipairs(SAMPLED) do
    at_both_sizes(name)
  end
end)

row("list", function()
  for _, glob in ipairs { "pthread_m*", "p*", "*" } do
    local figures = in_turn(3, side { hookperf, "list", "events", "-v", "uprobe:libc:" .. glob })
    local count = tonumber(rig.sh "grep -c ^uprobe out")
    say(("list events -v, for %d functions of libc"):format(count), time(figures.cpu))
  end
end)
