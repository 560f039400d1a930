-- The rows of `make bench` for kernel hooks, beside bpftrace.
local rig = require "bench.rig"
local sheet = require "bench.sheet"

local row, say, side, in_turn = sheet.row, sheet.say, rig.side, rig.in_turn
local CALLS = 2000000

local function calls(kind, cpu) return { rig.program "calls", kind, tostring(CALLS), cpu } end

local function trace(event, code, command, check)
  return side({ rig.hookperf, "trace", event, code, "--", command }, check)
end

local function bpftrace(program, command, check)
  return side({ "bpftrace", "-e", program, "-c", table.concat(command, " ") }, check)
end

local function read_cost(figures) figures.cost = tonumber(rig.sh "cat cost") end

-- What each tracer, with a hook on `call`, adds to getppid on whichever of two CPUs it adds less.
local function compare_added(work, call, code, program)
  local ours, theirs = math.huge, math.huge
  for _, cpu in ipairs { "0", "1" } do
    local command = calls("getppid", cpu)
    local bare, hooked, peer = in_turn(
      5,
      side(command, read_cost),
      trace("syscalls:sys_enter_" .. call, code, command, function(figures)
        local counted = 0
        for number in rig.sh("cat out"):gmatch "  (%d+)[ #]*\n" do
          counted = counted + number
        end
        assert(counted == (call == "getppid" and CALLS or 0), "hookperf miscounted")
        read_cost(figures)
      end),
      bpftrace(program:gsub("CALL", call), command, read_cost)
    )
    ours, theirs = math.min(ours, hooked.cost - bare.cost), math.min(theirs, peer.cost - bare.cost)
  end
  say(work, ("%.0f ns"):format(ours), "bpftrace", ("%.0f ns"):format(theirs), theirs / ours)
end

local COUNT = "tracepoint:syscalls:sys_enter_CALL /pid == cpid/ { @[comm] = count(); }"
local HIST = [[
  tracepoint:syscalls:sys_enter_CALL /pid == cpid/ { @start[tid] = nsecs; }
  tracepoint:syscalls:sys_exit_CALL /@start[tid]/ {
    @ = hist(nsecs - @start[tid]); delete(@start, tid);
  }]]

row("kernel_count", function()
  compare_added("What counting by comm adds to a system call", "getppid", "count(comm)", COUNT)
end)

row("kernel_span", function()
  compare_added("What a latency histogram adds to it", "getppid", "hist(duration)", HIST)
end)

row("kernel_others", function()
  compare_added("What counting one call adds to the others", "getpgid", "count(comm)", COUNT)
  compare_added("What its histogram adds to them", "getpgid", "hist(duration)", HIST)
end)

-- Each side also runs without printing, to tell that part from filling the map.
row("kernel_rows", function()
  local function sides(rows)
    local command, room = { rig.program "calls", "close", tostring(rows) }, rows + 100
    local function check() assert(tonumber(rig.sh "grep -c ' 1$' out") >= rows, "rows are lost") end
    local function ours(...)
      return { rig.hookperf, rig.source "scripts/rows.lua", "--rows", room, { ... }, "--", command }
    end
    local function theirs(prints)
      local program = ([[config = { max_map_keys = %d; print_maps_on_exit = %d }
        tracepoint:syscalls:sys_enter_close /pid == cpid/ { @[args.fd] = count(); }]])
      return bpftrace(program:format(room, prints), command, prints == 1 and check or nil)
    end
    return side(ours(), check), side(ours "--silent"), theirs(1), theirs(0)
  end
  local rows = 500000
  local ours, ours_silent, theirs, theirs_silent = in_turn(5, sides(rows))
  local function bytes(with, without) return (with.memory - without.memory) * 2 ^ 20 / rows end
  local small, large = bytes(ours, ours_silent), bytes(theirs, theirs_silent)
  sheet.compare("CPU time to print 500,000 rows of a sum", ours.cpu - ours_silent.cpu, "bpftrace",
    theirs.cpu - theirs_silent.cpu)
  say("  bytes of memory for each", ("%d"):format(small), "", ("%d"):format(large), large / small)
  sheet.compare("  the whole run, with counting them", ours.total, "", theirs.total)
  sheet.growth(ours.total, in_turn(1, (sides(10 * rows))).total)
end)

row("kernel_print", function()
  local function count_lost(figures)
    figures.lost = 100 - 100 * tonumber(rig.sh "grep -c '^calls./no/such/file$' out") / CALLS
  end
  local ours, theirs = in_turn(
    3,
    trace("syscalls:sys_enter_openat", "print(comm, str(filename))", calls "openat", count_lost),
    bpftrace([[tracepoint:syscalls:sys_enter_openat /pid == cpid/ {
      printf("%s\t%s\n", comm, str(args->filename)); }]], calls "openat", count_lost)
  )
  sheet.compare(("Print 2 million openat calls, %.2g%% lost"):format(ours.lost), ours.wall,
    ("bpftrace, %.2g%% lost"):format(theirs.lost), theirs.wall)
end)

row("kernel_start", function()
  local ours = trace("syscalls:sys_enter_openat", "count(comm)", { "/bin/true" })
  local theirs = bpftrace(COUNT:gsub("CALL", "openat"), { "/bin/true" })
  local rested, peer = in_turn(9, rig.after_pause(ours), rig.after_pause(theirs))
  sheet.compare("A one-liner around true, after a pause", rested.wall, "bpftrace", peer.wall)
  say("  peak memory", ("%.1f MiB"):format(rested.memory), "", ("%.1f MiB"):format(peer.memory),
    peer.memory / rested.memory)
  sheet.compare("  back to back", in_turn(15, ours).wall, "", in_turn(15, theirs).wall)
end)

row("kernel_replay", function()
  local event = "syscalls:sys_enter_getppid"
  rig.record_with_perf("calls.data", { "-e", event }, rig.getppid, tostring(CALLS))
  local by_comm = [[
    local counts = {}
    hp.on("sample", function(s) local comm = s.comm; counts[comm] = (counts[comm] or 0) + 1 end)
    hp.on("record_end", function()
      for comm, count in pairs(counts) do print(("count(comm):\n%s  %d"):format(comm, count)) end
    end)]]
  local same = rig.same_lines()
  local ours, theirs = in_turn(
    9,
    side({ rig.hookperf, "trace", event, "count(comm)", "-i", "calls.data" }, same),
    side({ rig.REPLAY, "-i", "calls.data", "--lua", by_comm }, same)
  )
  sheet.compare("A one-liner over 2 million samples", ours.wall, "a sample hook", theirs.wall)
end)
