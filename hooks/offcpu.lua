-- Blocked time by stack, as a table or a flame graph
--
--   sudo hookperf offcpu -- COMMAND
--   sudo hookperf offcpu --format flamegraph -p PID --duration 10s
--
-- A sleep lasts from when a thread blocks until it runs again, or the recording ends. One that
-- began before the recording is not seen. Sleeps are added up in the kernel, so there is no
-- perf.data, and user stacks follow frame pointers. With --call-graph auto or dwarf, each context
-- switch is recorded and unwound instead.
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

local usual_path = format == "flamegraph" and "offcpu.html" or "-"
local file = assert(hp.output(path or usual_path, { required = true }))

local TRACING = { "^bpf_prog_", "^perf_trace_", "^__traceiter_" }
local SCHEDULER = { "schedule", "^__cond_resched" }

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
  local times, counts, cells = report.counter(), report.counter(), {}
  for _, entry in ipairs(entries) do
    local frames, callers = profile.frames_of(entry), {}
    local wait = frames[skip(frames, SCHEDULER)]
    for _, frame in ipairs(frames) do
      if not frame.kernel then
        callers[#callers + 1] = profile.name_of(frame)
      end
    end
    local place = wait and wait.kernel and profile.name_of(wait) or ""
    local key = table.concat({ entry.comm, place, table.concat(callers, " < ") }, "\0")
    times:add(key, entry.weight)
    counts:add(key, entry.samples)
  end
  for i, top in ipairs(times:top(math.ceil(rows))) do
    cells[i] = { report.duration(top.count), counts:get(top.key), top.key:match "(.*)%z(.*)%z(.*)" }
  end
  file:write(report.table(cells, { "blocked", "sleeps", "thread", "in", "user stack" }), "\n")
end

---@param entries profile.Entry[]
---@param rec hookperf.Result
local function write_report(entries, rec)
  if #entries == 0 then
    hp.notice(rec.live and "no thread blocked"
      or "a file holds no sleeps; run hookperf record -s offcpu, or add --unwind")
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
local sleeping, totals = hp.map { size = 65536 }, hp.summary { size = 4 * room }

hp.kernel("sched:sched_switch", function(s)
  local leaving, coming, state = s.fields.prev_pid, s.fields.next_pid, s.fields.prev_state
  local blocks = bit.band(state, STATES) ~= 0 and bit.band(state, ENDED) == 0
  if blocks and leaving ~= 0 and hp.is_target() then
    sleeping[leaving] = { comm = s.comm, stack = s.stack_id or NO_STACK, since = s.time }
  end

  local sleep = sleeping[coming]
  if sleep then
    sleeping[coming] = nil
    if s.time - sleep.since >= shortest then
      totals:by(sleep.comm, sleep.stack):add(s.time - sleep.since)
    end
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
  write_report(entries, rec)
  if lacks_room then
    hp.notice "some stacks could not be kept, though their time counts; add --call-graph auto"
  end
end)
