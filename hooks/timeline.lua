-- A timeline of threads, on and off the CPU, as trace-event JSON for Perfetto
--
--   hookperf timeline -- COMMAND
--   hookperf timeline -e 'syscalls:sys_enter_*' -- COMMAND
--   hookperf timeline -i perf.data
--
-- Each thread is a track of slices: running, runnable (preempted, or new) and sleeping, which
-- lasts until it runs again. One that is blocked at the start sleeps from then on. Samples are
-- marks on the track.
local buffer = require "string.buffer"
local hp = require "hookperf"
local profile = require "hookperf.profile"
local report = require "hookperf.report"

local path = hp.option("output", "timeline.json", "the file to write; - is stdout")
local has_marks = hp.option("samples", true, "mark each sample")

-- A reload goes on with the file that has been begun.
local kept = hp.state
local file = kept.file or assert(hp.output(path, { required = true }))
assert(file.path == path, "--output cannot change while it is being written")
kept.file, kept.threads = file, kept.threads or {}

---@class timeline.Thread
---@field ids string the members that place an event on its track
---@field is_main boolean
---@field comm string?
---@field state string?
---@field since number?
---@field cpu integer?

local threads = kept.threads ---@type table<integer, timeline.Thread>
local ENDED = "ended" -- the kernel still switches a thread after its exit
local HEAD = '{"displayTimeUnit":"ns","traceEvents":[\n'

local text = buffer.new()

---@param thread timeline.Thread
---@param members string a format for the values that follow
---@param ... any
local function emit(thread, members, ...)
  text:reset():put(kept.has_events and ",\n" or HEAD, "{", thread.ids):putf(members, ...)
  file:write(text:put "}")
  kept.has_events = true
end

---@param who { pid: integer?, tid: integer? }
---@param comm string?
---@return timeline.Thread
local function thread_of(who, comm)
  local pid, tid = who.pid or 0, who.tid or 0
  local thread = threads[tid]
    or { ids = ('"pid":%d,"tid":%d,'):format(pid, tid), is_main = pid == tid }
  threads[tid] = thread
  if comm and comm ~= thread.comm then
    local naming = '"ph":"M","name":"%s_name","args":{"name":%s}'
    thread.comm = comm
    emit(thread, naming, "thread", report.json(comm))
    if thread.is_main then
      emit(thread, naming, "process", report.json(comm))
    end
  end
  return thread
end

--- The format counts microseconds in floating point, which holds only multiples of 125 ns exactly.
--- Perfetto may take any other time for a nanosecond earlier, and drops a slice that then overlaps
--- the one before, so such a slice ends a nanosecond short.
---@param from number
---@param to number
---@return number microseconds
local function length_of(from, to)
  local is_exact = from % 125 == 0 and to % 125 == 0
  return math.max(to - from - (is_exact and 0 or 1), 0) / 1e3
end

--- Ends the thread's slice, and starts the next.
---@param thread timeline.Thread
---@param state string
---@param time number
---@param cpu integer?
local function enter(thread, state, time, cpu)
  time = math.max(time, thread.since or time) -- a record can come late
  if thread.state == ENDED then
    return
  elseif thread.state and kept.has_switches then
    local slice = '"ph":"X","cat":"state","name":"%s","ts":%.3f,"dur":%.3f%s'
    local args = thread.cpu and (',"args":{"cpu":%d}'):format(thread.cpu) or ""
    local length = length_of(thread.since, time)
    emit(thread, slice, thread.state, thread.since / 1e3, length, args)
  end
  thread.state, thread.since, thread.cpu = state, time, cpu
end

hp.event("default", { freq = 999 })

hp.on("record_start", function(rec)
  kept.has_switches = rec.live
end)

hp.on("switch", function(switch)
  kept.has_switches = true
  if (switch.tid or 0) ~= 0 then -- every CPU's idle task is thread 0
    local state = not switch.out and "running" or switch.preempt and "runnable" or "sleeping"
    local thread = thread_of(switch, switch.comm)
    if switch.out and thread.state == "sleeping" then -- it ran until just before it was looked at
      thread.state = "running"
    end
    enter(thread, state, switch.time, not switch.out and switch.cpu or nil)
  end
end)

hp.on("blocked", function(blocked)
  kept.has_switches = true
  local thread = thread_of(blocked, blocked.comm)
  if not thread.state then
    enter(thread, "sleeping", blocked.time)
  end
end)

hp.on("fork", function(task)
  threads[task.tid] = nil
  enter(thread_of(task, task.comm), "runnable", task.time)
end)

hp.on("exec", function(task)
  if thread_of(task).state == ENDED then -- another thread has taken over the main one's id
    threads[task.tid] = nil
  end
  local thread = thread_of(task, task.comm)
  if thread.state ~= "running" then
    enter(thread, "running", task.time)
  end
  local mark = '"ph":"i","s":"t","cat":"task","name":%s,"ts":%.3f'
  emit(thread, mark, report.json("exec " .. (task.comm or "")), task.time / 1e3)
end)

hp.on("exit", function(task)
  enter(thread_of(task, task.comm), ENDED, task.time)
end)

hp.on("sample", function(s)
  local thread, time = thread_of(s, s.comm), s.time
  if time and not thread.state and (s.tid or 0) ~= 0 then
    enter(thread, "running", time, s.cpu)
  end
  if time and has_marks then
    local fields = report.json(s.fields)
    local name = report.json(fields ~= "{}" and s.event or profile.name_of(s))
    local mark = '"ph":"i","s":"t","cat":%s,"name":%s,"ts":%.3f,"args":%s'
    emit(thread, mark, report.json(s.event), name, time / 1e3, fields)
  end
end)

hp.on("record_end", function(rec)
  for _, thread in pairs(threads) do
    enter(thread, ENDED, rec.duration)
  end
  if not kept.has_switches then
    hp.notice "the file has no context switches to make slices of; record with --switch-events"
  end
  file:write(kept.has_events and "" or HEAD, "\n]}\n")
  if file:commit() and path ~= "-" then
    hp.notice("wrote %s; open it in Perfetto", path)
  end
end)
