-- Blocked time by stack, as a table or a flame graph
--
--   sudo hookperf record -s offcpu -- COMMAND
--   sudo hookperf record -s offcpu --set format=flamegraph -p PID --duration 10s
--
-- A sleep lasts from when a thread blocks until it runs again, or the recording ends. One that
-- began before the recording is not seen. Sleeps are added up in BPF, so there is no perf.data and
-- no replay, and user stacks follow frame pointers. With --call-graph auto or dwarf, each context
-- switch is recorded and unwound instead.
local flame = require "shelf.flame"
local hp = require "hookperf"
local output = require "shelf.output"
local profile = require "shelf.profile"
local report = require "hookperf.report"
local setting = require "shelf.setting"
local sleeps = require "shelf.sleeps"

local format = assert(setting.choice("format", { "table", "flamegraph", "folded" }, "the report"))
local path = hp.option("output", nil, "the file to write (default: stdout, or offcpu.html)")
local rows = assert(setting.positive("rows", 20, "how many stacks the table shows"))
local shortest = assert(setting.positive("us", 1, "ignore sleeps of fewer microseconds")) * 1e3
local room = math.ceil((assert(setting.positive("stacks", 16384, "room for this many stacks"))))
local call_graph = (hp.call_graph or ""):match "^%l*"
local unwinds = hp.option("unwind", call_graph == "auto" or call_graph == "dwarf",
  "record context switches and unwind them, instead of adding up in BPF")

local file = assert(output.file(path or format == "flamegraph" and "offcpu.html" or "-"))

local NO_USER_STACK = -14 -- EFAULT, in a kernel thread or one that is exiting
local TRACING = { "^bpf_prog_", "^bpf_trace_run", "^__bpf_trace_", "^__traceiter_" }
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

---@param entries shelf.Entry[]
local function write_table(entries)
  local times, counts, cells = report.counter(), report.counter(), {}
  for _, entry in ipairs(entries) do
    local frames, callers = profile.frames_of(entry), {}
    local wait = frames[skip(frames, SCHEDULER)]
    for _, frame in ipairs(frames) do
      callers[#callers + 1] = not frame.kernel and profile.name_of(frame) or nil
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

---@param entries shelf.Entry[]
---@param rec hookperf.Result
local function write_report(entries, rec)
  if #entries == 0 then
    output.say(rec.live and "no thread blocked; record for longer"
      or "a file holds no sleeps; run hookperf record -s offcpu, or add --set unwind=true")
  elseif format == "flamegraph" then
    local blocked = { name = "blocked", is_time = true, entries = entries }
    flame.write(file, { title = "Off-CPU time", counted = "sleep" }, { blocked })
  elseif format == "folded" then
    profile.fold(entries, "", file)
    file:commit()
  else
    write_table(entries)
    file:commit()
  end
end

if unwinds then
  local list_recorded = sleeps.collect(shortest)
  hp.on("record_end", function(rec) write_report(list_recorded(), rec) end)
  return
end

local object = hp.bpf.load("offcpu.bpf.c", {
  rodata = { shortest = math.floor(shortest) },
  max_entries = { stacks = room, totals = 4 * room },
})
local maps = object.maps

-- When each process got the program that it has now, and the one before.
local loaded_at, loaded_before = {}, {}

local function note_program(task)
  if task.pid == task.tid then
    loaded_at[task.pid], loaded_before[task.pid] = task.time, loaded_at[task.pid]
  end
end

--- A stack from an earlier program goes without names, rather than get those of a later one.
---@param id integer
---@param pid integer
---@param since number when the stack was taken
---@return hookperf.Frame[]?
local function user_frames(id, pid, since)
  local frames = maps.stacks:stack(id, pid)
  if not frames or not frames[1] or since >= (loaded_at[pid] or -math.huge) then
    return frames
  end
  local is_previous = since >= (loaded_before[pid] or -math.huge)
  local is_covered = hp.symbolize(frames[1].addr, pid).dso ~= nil
  return is_previous and not is_covered and frames or maps.stacks:stack(id, 0)
end

local named, lacks_room = {}, false

---@param site { comm: string, pid: integer, user_stack: integer, kernel_stack: integer }
---@param since number when the stack was taken
---@return hookperf.Frame[]
local function frames_of(site, since)
  local key = ("%d %d %d %s"):format(site.pid, site.user_stack, site.kernel_stack, site.comm)
  if not named[key] then
    local kernel = maps.stacks:stack(site.kernel_stack, site.pid)
    local user = site.user_stack == NO_USER_STACK and {}
      or user_frames(site.user_stack, site.pid, since)
    local frames = kernel and { unpack(kernel, skip(kernel, TRACING)) }
      or { { symbol = "[missing stack]", kernel = true } }
    for _, frame in ipairs(user or { { symbol = "[missing stack]", kernel = false } }) do
      frames[#frames + 1] = frame
    end
    named[key], lacks_room = frames, lacks_room or not (kernel and user)
  end
  return named[key]
end

---@param duration number
---@return shelf.Entry[]
local function list_entries(duration)
  local entries = {}
  local function add(site, since, weight, samples)
    local stack = frames_of(site, hp.time(since))
    entries[#entries + 1] = { comm = site.comm, stack = stack, weight = weight, samples = samples }
  end
  for site, total in maps.totals:pairs() do
    add(site, total.since, tonumber(total.nanoseconds), total.count)
  end
  for _, sleep in maps.sleeping:pairs() do
    local so_far = duration - hp.time(sleep.since)
    if so_far >= shortest then
      add(sleep.site, sleep.since, so_far, 1)
    end
  end
  return entries
end

hp.on("fork", note_program)
hp.on("exec", note_program)

-- Names stacks while their processes are still known. Maps run ahead of the stream, which has to
-- bring the mappings first.
hp.every(1, function()
  for site, total in maps.totals:pairs() do
    if hp.time(total.since) <= hp.now() then
      frames_of(site, hp.time(total.since))
    end
  end
end)

hp.on("record_end", function(rec)
  write_report(list_entries(rec.duration), rec)
  if object.globals.missed > 0 then
    output.say("%d sleeps found no room; raise --set stacks=%d", object.globals.missed, room)
  elseif lacks_room then
    output.say("some stacks found no room, though their time counts; raise --set stacks=%d", room)
  end
end)
