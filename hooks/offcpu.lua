-- Blocked time by stack, as a table or a flame graph
--
--   sudo hookperf offcpu -- COMMAND
--   sudo hookperf offcpu --format flamegraph -p PID --duration 10s
--
-- A sleep lasts from when a thread blocks until it runs again, or the recording ends. One that
-- began before the recording counts from its start. Sleeps are added up in the kernel, with no
-- samples. With --unwind, which --call-graph auto or dwarf implies, each context switch is
-- recorded instead. That costs more, but needs no BPF, and gives a flame graph its strip of time.
local hp = require "hookperf"
local profile = require "hookperf.profile"
local report = require "hookperf.report"

local format = hp.option("format", "table", "the report", {
  choices = { "table", "flamegraph", "folded" },
})
local path = hp.option("output", nil, "the file to write (default: stdout, or offcpu.html)")
local rows = hp.option("rows", 20, "how many stacks the table shows", { min = 1, max = 1e9 })
local shortest =
  hp.option("us", 1, "ignore sleeps of fewer microseconds", { min = 0.0001, max = 1e9 }) * 1e3
local room =
  math.ceil(hp.option("stacks", 16384, "room for this many stacks", { min = 1, max = 1e9 }))
local call_graph = (hp.call_graph or ""):match "^%l*"
local unwinds = hp.option("unwind", call_graph == "auto" or call_graph == "dwarf",
  "record context switches and unwind them, instead of adding up in BPF")

local as_json = hp.prints_json
assert(not as_json or format == "table", "--json: only --format table has that form; leave it out")
local usual_path = format == "flamegraph" and "offcpu.html" or "-"
local file = assert(hp.output(path or usual_path, { required = true }))

local TRACING = { "^bpf_prog_", "^perf_trace_", "^__traceiter_" }
-- The kernel leaves these out of the stack of a thread that was blocked at the start.
local SCHEDULER = { "schedule", "^__cond_resched", "^do_nanosleep" }

---@param frames hookperf.Frame[]
---@param patterns string[]
---@return integer index of the first frame, from the leaf, that is past those which match
local function skip(frames, patterns)
  local first = 1
  for i = 1, math.min(#frames, 6) do
    for _, pattern in ipairs(patterns) do
      first = frames[i].kernel and (frames[i].symbol or ""):find(pattern) and i + 1 or first
    end
  end
  return first
end

---@param entries profile.Entry[]
local function write_table(entries)
  local times, row_of, lines = report.counter(), {}, {}
  for _, entry in ipairs(entries) do
    local frames, callers = profile.frames_of(entry), {}
    local wait = frames[skip(frames, SCHEDULER)]
    for _, frame in ipairs(frames) do
      if not frame.kernel then
        -- An interpreter's built-in functions have no frames, so only the line tells what waits.
        local line = frame.runtime and frame.line and ":" .. frame.line or ""
        callers[#callers + 1] = profile.name_of(frame) .. line
      end
    end
    local place = wait and wait.kernel and profile.name_of(wait) or ""
    local key = table.concat({ entry.comm, place, table.concat(callers, " < ") }, "\0")
    times:add(key, entry.weight)
    row_of[key] = row_of[key]
      or { thread = entry.comm, ["in"] = place, stack = callers, sleeps = 0 }
    row_of[key].sleeps = row_of[key].sleeps + entry.samples
  end
  for i, top in ipairs(times:top(math.ceil(rows))) do
    local row = row_of[top.key]
    row.blocked = top.count
    lines[i] = as_json and report.json(row) or {
      report.duration(row.blocked), row.sleeps, row.thread, row["in"],
      table.concat(row.stack, " < "),
    }
  end
  local headings = { "blocked", "sleeps", "thread", "in", "user stack" }
  file:write(as_json and table.concat(lines, "\n") or report.table(lines, headings), "\n")
end

---@param entries profile.Entry[]
---@param rec hookperf.Result
local function write_report(entries, rec)
  if #entries == 0 then
    hp.notice(rec.live and "no thread blocked"
      or "a file holds no sleeps; run hookperf offcpu --save FILE")
  elseif format == "flamegraph" then
    local blocked = { name = "blocked", is_time = true, entries = entries }
    profile.flame_graph(file, { title = "Off-CPU time", counted = "sleep" }, { blocked })
  elseif format == "folded" then
    profile.fold(entries, "", file)
    file:commit()
  else
    write_table(entries)
    file:commit()
  end
end

if unwinds then
  local list_recorded = profile.sleeps(shortest)
  hp.on("record_end", function(rec) write_report(list_recorded(), rec) end)
  return
end

local NO_STACK = 0
local STATES, ENDED = 0xff, 0x30 -- of `prev_state`; a preemption sets only the bit above them
local sleeping = hp.map { name = "sleeping", size = 65536 }
local totals = hp.summary("ended sleeps", { size = 4 * room, silent = true, metric = false })

-- The threads that were blocked at the start are known here only some time later. So the kernel
-- notes the first switch of every thread: when it came on a CPU, or RAN if it was on one already.
local RAN = 0
local first_switch, is_stuck = hp.map { name = "first switches" }, hp.map { name = "stuck" }
hp.state.stuck, hp.state.exits = hp.state.stuck or {}, hp.state.exits or {}
local stuck = hp.state.stuck ---@type hookperf.Blocked[]
---@type table<integer, number|false> for those that end before the kernel is told
local exits = hp.state.exits

hp.on("blocked", function(thread)
  if thread.kernel_tid and not is_stuck[thread.kernel_tid] then
    stuck[#stuck + 1], is_stuck[thread.kernel_tid], exits[thread.tid] = thread, true, false
  end
end)

hp.on("exit", function(task)
  if exits[task.tid] == false then
    exits[task.tid] = task.time
  end
end)

hp.kernel("sched:sched_switch", function(s)
  local leaving, coming, state = s.fields.prev_pid, s.fields.next_pid, s.fields.prev_state
  local blocks = bit.band(state, STATES) ~= 0 and bit.band(state, ENDED) == 0
  if blocks and leaving ~= 0 and hp.is_target() then
    sleeping[leaving] = { comm = s.comm, stack = s.stack_id or NO_STACK, since = s.time }
  end
  if bit.band(state, ENDED) ~= 0 and not is_stuck[leaving] then
    first_switch[leaving] = nil
  elseif not first_switch[leaving] then
    first_switch[leaving] = RAN
  end

  local sleep = sleeping[coming]
  if sleep then
    sleeping[coming] = nil
    if s.time - sleep.since >= shortest then
      totals:by(sleep.comm, sleep.stack):add(s.time - sleep.since)
    end
  elseif not first_switch[coming] then
    first_switch[coming] = s.time
  end
end, { everyone = true })

hp.on("record_end", function(rec)
  local entries, lacks_room = {}, false
  local function add(comm, stack_id, weight, samples)
    local frames = stack_id ~= NO_STACK and hp.stack(stack_id)
    local stack = frames and { unpack(frames, skip(frames, TRACING)) }
      or { { symbol = "[missing stack]", kernel = true } }
    entries[#entries + 1] = { comm = comm, stack = stack, weight = weight, samples = samples }
    lacks_room = lacks_room or not frames
  end
  for _, row in ipairs(totals:rows()) do
    add(row.keys[1], row.keys[2], row.value.total, row.value.count)
  end
  for _, sleep in pairs(sleeping) do
    if rec.duration - sleep.since >= shortest then
      add(sleep.comm, sleep.stack, rec.duration - sleep.since, 1)
    end
  end
  local has_all_stacks = not lacks_room
  for _, thread in ipairs(stuck) do
    local woke = first_switch[thread.kernel_tid] or exits[thread.tid] or rec.duration
    if woke - thread.time >= shortest then
      add(thread.comm or "[unknown]", thread.stack_id or NO_STACK, woke - thread.time, 1)
    end
  end
  write_report(entries, rec)
  if not has_all_stacks then
    hp.notice "some stacks could not be kept, though their time counts; try a larger -m"
  end
end)
