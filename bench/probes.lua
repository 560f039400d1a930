-- The rows of `make bench` for probes, beside bpftrace.
local rig = require "bench.rig"
local sheet = require "bench.sheet"
local shell = require "spec.support.shell"

local row, side, in_turn = sheet.row, rig.side, rig.in_turn
local FUNCTIONS, CALLS = rig.program "functions", 100000

-- A check that reads the workload's own cost, and what the tracer has counted.
local function counted(pattern)
  return function(figures)
    figures.cost, figures.calls = tonumber(rig.sh "cat cost"), 0
    for number in rig.sh("cat out"):gmatch(pattern) do
      figures.calls = figures.calls + number
    end
  end
end

local OUR_COUNTS, THEIR_COUNTS = counted " (%d+)[ #]*\n", counted " (%d+)[ @|]*\n"

-- Returns the figures of the command alone, under hookperf and under bpftrace.
local function trace(probe, code, program, command)
  local bare, ours, theirs = in_turn(
    5,
    side(command, OUR_COUNTS),
    side({ rig.hookperf, "trace", probe, code, "--", command }, OUR_COUNTS),
    side({ "bpftrace", "-e", program, "-c", table.concat(command, " ") }, THEIR_COUNTS)
  )
  assert(ours.calls > 0 and ours.calls == theirs.calls, "the counts differ")
  return bare, ours, theirs
end

local function count(probe, command)
  return trace(probe, "count()", probe .. " { @ = count(); }", command)
end

local function say_added(work, bare, ours, theirs, calls)
  local added, peer = (ours.cost - bare.cost) / calls, (theirs.cost - bare.cost) / calls
  sheet.say(work, ("%.0f ns"):format(added), "bpftrace", ("%.0f ns"):format(peer), peer / added)
end

row("probes_many", function()
  local probe, command = "uprobe:" .. FUNCTIONS .. ":many*", { FUNCTIONS, "all", "1" }
  local _, ours, theirs = count(probe, command)
  sheet.compare("200 uprobes, from start to exit", ours.wall, "bpftrace", theirs.wall)
  _, ours, theirs = trace(probe, "count(event)", probe .. " { @[probe] = count(); }", command)
  sheet.compare("  counted by their names", ours.wall, "bpftrace", theirs.wall)
end)

row("probes_kernel", function()
  if not io.open "/sys/bus/event_source/devices/kprobe/type" then
    return sheet.say("A glob of kprobes, from start to exit", "no kprobes")
  end
  local ours, theirs = in_turn(
    5,
    side { rig.hookperf, "trace", "kprobe:xfrm_*", "count()", "--", "/bin/true" },
    side { "bpftrace", "-e", "kprobe:xfrm_* { @ = count(); }", "-c", "/bin/true" }
  )
  sheet.compare("A glob of kprobes, from start to exit", ours.wall, "bpftrace", theirs.wall)
end)

row("probes_count", function()
  local bare, ours, theirs =
    count("uprobe:" .. FUNCTIONS .. ":guarded", { FUNCTIONS, "guarded", tostring(CALLS) })
  say_added("What a count adds to a call, with endbr64", bare, ours, theirs, 1)
end)

-- Debian 13's libraries have endbr64. Its Python runs them by its own loader.
row("probes_library", function()
  local root = rig.sh("dirname $(command -v bpftrace)"):match "[^\n]+" .. "/../usr"
  local libraries = rig.sh("realpath %s/lib/*-linux-gnu", root):match "[^\n]+"
  local loader = rig.sh("echo %s/ld-linux*", libraries):match "[^\n]+"
  local cases = { { "zlib", "libz.so.1", "*" }, { "sqlite3", "libsqlite3.so.0", "sqlite3_*" } }
  for _, case in ipairs(cases) do
    rig.sh("cp %s/%s .", libraries, case[2])
    local python = { loader, "--library-path", ".:" .. libraries, root .. "/bin/python3.13" }
    local command = shell.words(python, rig.source "libraries.py", case[1])
    local bare, ours, theirs = count(("uprobe:./%s:%s"):format(case[2], case[3]), command)
    say_added("  over the functions of " .. case[1], bare, ours, theirs, ours.calls)
  end
end)

row("probes_span", function()
  for _, case in ipairs { { "pushing", "push" }, { "guarded", "endbr64" } } do
    local place = FUNCTIONS .. ":" .. case[1]
    local bare, ours, theirs = trace("uprobe:" .. place, "hist(duration)", ([[
      uprobe:%s { @start[tid] = nsecs; }
      uretprobe:%s /@start[tid]/ { @ = hist(nsecs - @start[tid]); delete(@start[tid]); }
    ]]):format(place, place), { FUNCTIONS, case[1], tostring(CALLS) })
    say_added("What a latency histogram adds, with " .. case[2], bare, ours, theirs, 1)
  end
end)

row("probes_memleak", function()
  local ours = in_turn(5, side { rig.hookperf, "memleak", "--", "/bin/true" })
  sheet.say("memleak around true", sheet.time(ours.wall))
end)
