--- Wall-clock time by stack, from context switches. Each switch is sampled, which gives the stack
--- that a thread waits in, and the next switch gives the time.
local hp = require "hookperf"
local report = require "hookperf.report"

---@class profile.Thread
---@field comm string?
---@field pid integer?
---@field tid integer
---@field since number up to when its time is accounted for
---@field ran number time on a CPU that no sample has been given yet
---@field wait profile.Wait? nil while it runs
---@field stack profile.Stack? that it waits in
---@field is_counted boolean? whether part of this wait has been passed on

local wall = {}

local SWITCH = "context-switches"
local NO_STACK = { { addr = 0, symbol = "[missing stack]", kernel = false } }
local MOST_ENDED = 10000

---@param event string
---@return boolean
function wall.is_switch(event)
  return (event:find "^context%-switches" or event:find "^cs%f[%W]") ~= nil
end

---@param has_waits boolean
---@param counts { switches: integer, stacks: integer, losses: integer, unseen: number }
local function explain_gaps(has_waits, counts)
  if counts.stacks > 0 and counts.switches == 0 then
    hp.notice "the file does not tell how long threads wait; record with --switch-events"
  elseif has_waits and counts.stacks == 0 then
    hp.notice("waits have no stacks, since only the kernel sees a switch; run as root, or "
      .. "with CAP_PERFMON, or set kernel.perf_event_paranoid to 1")
  elseif counts.losses > 0 then
    hp.notice "the waits that were under way when samples were lost are left out"
  elseif counts.unseen > 0 then
    local text = "waits that were under way at the start are left out: at least %s, in all threads"
    hp.notice(text, report.duration(counts.unseen))
  end
end

--- A wait lasts until the thread runs again. A sample stands for all that its thread has run since
--- the one before, so the times add up to the thread's life whatever the event counts.
---@param stack_of fun(s: hookperf.Sample): profile.Stack
---@param on_wait fun(thread: profile.Thread, nanoseconds: number, is_new: boolean)
---@return fun() settle passes on the waits that are still going on, as far as they have got
---@return fun(s: hookperf.Sample): number time_of a sample that is no switch
function wall.watch(stack_of, on_wait)
  local sampling = { period = 1, call_graph = hp.call_graph or "auto" }
  local added, problem = pcall(hp.event, SWITCH, sampling)
  if not added then
    error(("waiting time needs a recording that was made for it: %s"):format(problem), 0)
  end

  local threads = {} ---@type table<integer, profile.Thread>
  -- The kernel switches a thread once more after its exit, and that wait would never end.
  local ended, ended_earlier, ended_count = {}, {}, 0
  local counts, has_waits = { switches = 0, stacks = 0, losses = 0, unseen = 0 }, false
  local start = 0

  hp.on("record_start", function(rec)
    start = rec.start or 0
  end)

  ---@param who { pid: integer?, tid: integer?, time: number? }|hookperf.Sample
  ---@return profile.Thread? thread nil for a CPU's idle task too
  local function thread_of(who)
    local tid, time = who.tid or 0, who.time
    if not threads[tid] and tid ~= 0 and time and not (ended[tid] or ended_earlier[tid]) then
      threads[tid] = { pid = who.pid, tid = tid, since = time, ran = 0 }
    end
    return threads[tid]
  end

  ---@param thread profile.Thread
  ---@param time number
  local function account(thread, time)
    local elapsed = math.max(time - thread.since, 0)
    thread.since = thread.since + elapsed
    if not thread.wait then
      thread.ran = thread.ran + elapsed
    elseif elapsed > 0 then
      thread.stack, has_waits = thread.stack or NO_STACK, true
      on_wait(thread, elapsed, not thread.is_counted)
      thread.is_counted = true
    end
  end

  hp.on("sample", function(s)
    local thread = thread_of(s)
    if thread then
      thread.comm, counts.stacks = s.comm, counts.stacks + 1
      thread.stack = stack_of(s)
    end
  end, { event = SWITCH })

  hp.on("switch", function(switch)
    local is_first = not threads[switch.tid or 0]
    local thread = thread_of(switch)
    counts.switches = counts.switches + 1
    if thread then
      counts.unseen = counts.unseen + (is_first and not switch.out and switch.time - start or 0)
      account(thread, switch.time)
      thread.wait = switch.out and (switch.preempt and "preempted" or "waiting") or nil
      thread.stack, thread.is_counted = switch.out and thread.stack or nil, false
    end
  end)

  local function begin(task)
    ended[task.tid], ended_earlier[task.tid] = nil, nil
    local thread = thread_of(task)
    if thread then
      thread.comm = task.comm
    end
  end
  hp.on("fork", begin)
  hp.on("exec", begin)

  hp.on("exit", function(task)
    if ended_count == MOST_ENDED then
      ended, ended_earlier, ended_count = {}, ended, 0
    end
    threads[task.tid], ended[task.tid], ended_count = nil, true, ended_count + 1
  end)

  hp.on("lost", function()
    threads, counts.losses = {}, counts.losses + 1
  end)

  local function settle()
    for _, thread in pairs(threads) do
      account(thread, hp.now())
    end
  end

  hp.on("record_end", function()
    settle()
    explain_gaps(has_waits, counts)
  end)

  return settle, function(s)
    local thread = thread_of(s)
    if not thread then
      return 0
    elseif thread.wait then -- the switch that ended its wait is missing
      thread.wait, thread.since = nil, s.time
    end
    account(thread, s.time)
    local ran = thread.ran
    thread.comm, thread.stack, thread.ran = s.comm, nil, 0
    return ran
  end
end

return wall
