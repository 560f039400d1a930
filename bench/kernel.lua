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

-- What each tracer adds to a call, on whichever of two CPUs it adds less.
local function compare_added(work, code, program)
  local ours, theirs = math.huge, math.huge
  for _, cpu in ipairs { "0", "1" } do
    local command = calls("getppid", cpu)
    local bare, hooked, peer = in_turn(
      5,
      side(command, read_cost),
      trace("syscalls:sys_enter_getppid", code, command, function(figures)
        local counted = 0
        for number in rig.sh("cat out"):gmatch "  (%d+)[ #]*\n" do
          counted = counted + number
        end
        assert(counted == CALLS, "hookperf miscounted")
        read_cost(figures)
      end),
      bpftrace(program, command, read_cost)
    )
    ours, theirs = math.min(ours, hooked.cost - bare.cost), math.min(theirs, peer.cost - bare.cost)
  end
  say(work, ("%.0f ns"):format(ours), "bpftrace", ("%.0f ns"):format(theirs), theirs / ours)
end

row("kernel_count", function()
  compare_added("What counting by comm adds to a system call", "count(comm)",
    "tracepoint:syscalls:sys_enter_getppid /pid == cpid/ { @[comm] = count(); }")
end)

row("kernel_span", function()
  compare_added("What a latency histogram adds to it", "hist(duration)", [[
    tracepoint:syscalls:sys_enter_getppid /pid == cpid/ { @start[tid] = nsecs; }
    tracepoint:syscalls:sys_exit_getppid /@start[tid]/ {
      @ = hist(nsecs - @start[tid]); delete(@start[tid]);
    }]])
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
  local ours, theirs = in_turn(
    9,
    trace("syscalls:sys_enter_openat", "count(comm)", { "/bin/true" }),
    bpftrace("tracepoint:syscalls:sys_enter_openat /pid == cpid/ { @[comm] = count(); }",
      { "/bin/true" })
  )
  sheet.compare("A one-liner around true", ours.wall, "bpftrace", theirs.wall)
  say("  peak memory", ("%.1f MiB"):format(ours.memory), "", ("%.1f MiB"):format(theirs.memory),
    theirs.memory / ours.memory)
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
