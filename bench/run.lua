-- Usage: luajit bench/run.lua [PATTERN], by way of `make bench`, as root.
-- Each row runs hookperf and its peer in turn, checks that they agree, and prints medians.
local rig = require "bench.rig"
local sheet = require "bench.sheet"
local shell = require "spec.support.shell"

local hookperf, side, in_turn = rig.hookperf, rig.side, rig.in_turn
local row, say, time, compare, growth =
  sheet.row, sheet.say, sheet.time, sheet.compare, sheet.growth
local EVENTS, GETPPID = 2e6, { "-e", "syscalls:sys_enter_getppid" }
local PERF_RECORD, RECORD, REPLAY = rig.PERF_RECORD, rig.RECORD, rig.REPLAY

-- perf's Python is unpacked beside it, and would look for its modules in /usr.
local WITH_PYTHON = { "sh", "-c", 'PYTHONHOME=$(dirname "$(command -v perf)")/../usr "$@"', "sh" }

local function count(number) return ("%d"):format(number) end

row("count", function()
  assert(rig.record_with_perf("small", GETPPID, rig.getppid, count(EVENTS)) > 0.99 * EVENTS)
  rig.record_with_perf("large", GETPPID, rig.getppid, count(10 * EVENTS))
  for _, case in ipairs { { "by_tid", "tid", {} }, { "by_comm", "comm and a field", "comm" } } do
    local script, argument, same = rig.script(case[1]), case[3], rig.same_lines()
    local dlfilter =
      { "--dlfilter", rig.program "count.so", argument == "comm" and "--dlarg=x" or {} }
    local ours, theirs, cat = in_turn(
      9,
      side({ REPLAY, "-i", "small", script }, same),
      side({ "perf", "script", "-i", "small", dlfilter }, same),
      side({ "cat", "small" }, nil, ">/dev/null")
    )
    local python =
      { WITH_PYTHON, "perf", "script", "-i", "small", "-s", rig.source "count.py", argument }
    compare(
      "Count 2 million samples by " .. case[2],
      ours.wall,
      "perf script --dlfilter",
      theirs.wall
    )
    compare("", ours.wall, "perf script, Python", side(python, same)().wall)
    compare("", ours.wall, "cat", cat.wall)
    local large = in_turn(3, side { REPLAY, "-i", "large", script })
    growth(ours.wall, large.wall)
    say("  peak memory, at both sizes", ("%.0f, %.0f MiB"):format(ours.memory, large.memory))
  end

  local function with_hooks(hooks)
    local code = "local n = 0 " .. ("hp.on('sample', function(s) n = n + s.cpu end) "):rep(hooks)
    return side { REPLAY, "-i", "small", "--lua", code }
  end
  local one, nine = in_turn(9, with_hooks(1), with_hooks(9))
  say(
    "Each extra hook, for each sample",
    ("%.2g ns"):format((nine.wall - one.wall) / 8 / EVENTS * 1e9)
  )
end)

require "bench.stacks"
require "bench.runtimes"
require "bench.kernel"
require "bench.probes"

row("start", function()
  local record_true = side { RECORD, "-e", "cpu-clock", rig.script "by_tid", "true" }
  local perf_record_true = side { PERF_RECORD, "-e", "cpu-clock", "true" }
  local ours, theirs = in_turn(15, record_true, perf_record_true)
  local ours_cold, theirs_cold =
    in_turn(5, rig.after_pause(record_true), rig.after_pause(perf_record_true))
  local bpftrace = in_turn(1, side { "bpftrace", "-e", "BEGIN { exit(); }" })
  compare("Record true with a hook", ours.wall, "perf record -B -N --no-bpf-event", theirs.wall)
  compare("  as the machine's only recorder for a while", ours_cold.wall, "", theirs_cold.wall)
  for _, case in ipairs { { "perf record", theirs }, { "bpftrace", bpftrace } } do
    local peer, figures = unpack(case)
    local small, large = ("%.1f MiB"):format(ours.memory), ("%.1f MiB"):format(figures.memory)
    say("Peak memory for that", small, peer, large, figures.memory / ours.memory)
  end
end)

local function recording_all(events, ...)
  return side(
    { RECORD, GETPPID, rig.script "by_tid", { ... }, rig.getppid, count(events) },
    function() assert(rig.sh("cut -f 2 out") == count(events) .. "\n", "hookperf lost events") end
  )
end

row("live", function()
  local ours, theirs = in_turn(
    5,
    recording_all(EVENTS),
    side(
      { PERF_RECORD, GETPPID, rig.getppid, count(EVENTS) },
      function(figures) figures.lost = 100 - 100 * rig.samples_in "perf.data" / EVENTS end
    )
  )
  local peer = ("perf record, %.2g%% lost"):format(math.max(theirs.lost, 0))
  compare("Record 2 million events through a hook, none lost", ours.wall, peer, theirs.wall)
  compare("  the recorder's CPU time", ours.cpu, "", theirs.cpu)
  growth(ours.wall, recording_all(10 * EVENTS)().wall)
end)

row("print", function()
  local function printing(events)
    return side(
      { RECORD, "--no-output", rig.script "lines", rig.getppid, count(events) },
      function()
        assert(tonumber(rig.sh "grep -c '^getppid [0-9]*$' out") == events, "hookperf lost events")
      end
    )
  end
  local probe =
    'tracepoint:syscalls:sys_enter_getppid /pid == cpid/ { printf("%s %d\\n", comm, tid); }'
  local ours, theirs = in_turn(
    3,
    printing(EVENTS),
    side(
      { "bpftrace", "-e", probe, "-c", rig.getppid .. " " .. count(EVENTS) },
      function(figures)
        figures.lost = 100 - 100 * tonumber(rig.sh "grep -c '^getppid [0-9]*$' out") / EVENTS
      end
    )
  )
  local peer = ("bpftrace, %.2g%% lost"):format(theirs.lost)
  compare("Print a line for 2 million events, none lost", ours.wall, peer, theirs.wall)
  growth(ours.wall, printing(10 * EVENTS)().wall)
end)

row("map", function()
  local function summing(words, entries)
    return side(words, function(figures)
      local sum, seconds = rig.sh("cat out"):match "(%d+)\t(%S+)"
      assert(tonumber(sum) == entries * (entries + 1) / 2, "the sum is wrong")
      figures.summing = tonumber(seconds)
    end)
  end
  local function ours(entries)
    return summing(
      { RECORD, rig.script "sum_map", "--set", "entries=" .. count(entries), "true" },
      entries
    )
  end
  local function theirs(entries)
    return summing({ rig.program "sum_map", count(entries) }, entries)
  end
  local lua, c = in_turn(5, ours(1e6), theirs(1e6))
  compare(
    "Sum a hash map of 1 million entries",
    lua.summing,
    "libbpf's batch call, from C",
    c.summing
  )
  local lua_large, c_large = in_turn(1, ours(1e7), theirs(1e7))
  growth(lua.summing, lua_large.summing)
  say("", "", "the peer's growth", time(c_large.summing), c_large.summing / c.summing)
end)

row("processes", function()
  local function churn(processes)
    return { "sh", "-c", ("for _ in $(seq %d); do /bin/true; done"):format(processes) }
  end
  local function ours(processes)
    return side { RECORD, "-e", "cpu-clock", "-g", "-s", "folded", "--", churn(processes) }
  end
  local few = in_turn(3, ours(1000))
  local many, theirs =
    in_turn(1, ours(10000), side { PERF_RECORD, "-e", "cpu-clock", "-g", churn(10000) })
  compare(
    "CPU time to record and fold 10,000 processes",
    many.cpu,
    "perf record, only recording",
    theirs.cpu
  )
  say("  against 1,000 of them", time(few.cpu), "growth", nil, many.cpu / few.cpu)
end)

row("rings", function()
  local function replaying(rings, events)
    local file = ("%d-%d"):format(rings, events)
    rig.sh("%s %d %d >%s", shell.quote { rig.program "rings" }, rings, events, file)
    return side(
      { REPLAY, "-i", file, rig.script "by_tid" },
      function() assert(rig.sh "cut -f 2 out" == count(events) .. "\n") end
    )
  end
  local many, one = in_turn(5, replaying(256, EVENTS), replaying(1, EVENTS))
  compare(
    "Order and count 2 million samples from 256 rings",
    many.wall,
    "the same from one ring",
    one.wall
  )
  growth(many.wall, in_turn(3, replaying(256, 10 * EVENTS)).wall)
end)

row("idle", function()
  local function idling(seconds, ...)
    local words = { RECORD, "-e", "cpu-clock", rig.script "by_tid", { ... }, "sleep", seconds }
    return side(words, nil, "0<>keys >out")
  end
  rig.sh "mkfifo keys"
  local brief, plain, prompted = in_turn(1, idling(0), idling(5), idling(5, "--repl"))
  say("CPU time for a second of an idle recording", time((plain.cpu - brief.cpu) / 5))
  say("  with --repl", time((prompted.cpu - brief.cpu) / 5))
end)

row("prompt", function()
  local steps = { rig.steps, "say", "ready", "rate", 200000 }
  local options = { GETPPID, rig.script "by_tid", "--listen", "socket", steps, "getppid", 1000000 }
  local recorder = shell.spawn(shell.words(RECORD, options), { cwd = rig.dir })
  local answers = {}
  recorder:wait_for "ready"
  for i = 1, 100 do
    answers[i] = rig.measure({ hookperf, "attach", "socket", "-e", "hp.stats().samples" }).wall
  end
  assert(recorder:wait().stdout:find "\t1000000\n", "hookperf lost events")
  say("attach -e at 200,000 events a second, none lost", time(rig.median(answers)))
  say("  the slowest of 100", time(answers[#answers]))
end)

require "bench.tools"
require "bench.scaling"

rig.clear()
print(
  rig.sh("%s --version; perf --version; bpftrace --version; uname -r", shell.quote { hookperf })
)
say("Work", "hookperf", "Peer", "its time")
for _, one in ipairs(sheet.rows) do
  if one.name:find(arg[1] or "") then
    rig.clear()
    one.run()
    io.stdout:flush()
  end
end
rig.clear()
