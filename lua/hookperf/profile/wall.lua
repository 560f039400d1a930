--- Wall-clock time by stack, from context switches. Each switch is sampled, which gives the stack
--- that a thread waits in, and the next switch gives the time. A thread that is blocked
--- at the start comes with its stack instead.
local hp = require "hookperf"
local report = require "hookperf.report"

---@class profile.Thread
---@field comm string?
---@field pid integer?
---@field tid integer
---@field since number? up to when its time is accounted for; nil while only its name is known
---@field ran number time on a CPU that no sample has been given yet
---@field wait profile.Wait? nil while it runs
---@field stack profile.Stack? that it waits in
---@field is_presumed boolean? whether no switch has begun this wait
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

---@class profile.Gaps
---@field switches integer
---@field stacks integer of switches
---@field blocked integer threads at the start; a file may not have them
---@field losses integer
---@field unseen number the time until threads that were not known to wait first ran
---@field has_bare_waits boolean? waits without a stack

---@param counts profile.Gaps
local function explain_gaps(counts)
  if counts.stacks > 0 and counts.switches == 0 then
    hp.notice "the file does not tell how long threads wait; record with --switch-events"
  elseif counts.has_bare_waits and counts.stacks == 0 and counts.switches > 0 then
    local which = counts.blocked > 0 and "waits that began in the run" or "waits"
    hp.notice("%s have no stacks, since only the kernel sees a switch; run as root, or "
      .. "with CAP_PERFMON, or set kernel.perf_event_paranoid to 1", which)
  elseif counts.losses > 0 then
    hp.notice "the waits that were under way when samples were lost are left out"
  elseif counts.unseen > 0 and counts.blocked == 0 then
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
  ---@type profile.Gaps
  local counts = { switches = 0, stacks = 0, blocked = 0, losses = 0, unseen = 0 }
  local start = 0

  hp.on("record_start", function(rec)
    start = rec.start or 0
  end)

  ---@param who { pid: integer?, tid: integer?, time: number? }|hookperf.Sample
  ---@return profile.Thread? thread nil for a CPU's idle task too
  local function thread_of(who)
    local tid = who.tid or 0
    if not threads[tid] and tid ~= 0 and who.time and not (ended[tid] or ended_earlier[tid]) then
      threads[tid] = { pid = who.pid, tid = tid, ran = 0 }
    end
    return threads[tid]
  end

  --- A thread's time does not begin with its birth, which may lie in the delay of -D.
  ---@param thread profile.Thread
  ---@param time number
  local function account(thread, time)
    local since = thread.since or time
    local elapsed = math.max(time - since, 0)
    thread.since = since + elapsed
    if not thread.wait then
      thread.ran = thread.ran + elapsed
    elseif elapsed > 0 then
      thread.stack = thread.stack or NO_STACK
      counts.has_bare_waits = counts.has_bare_waits or thread.stack == NO_STACK
      on_wait(thread, elapsed, not thread.is_counted)
      thread.is_counted = true
    end
  end

  hp.on("sample", function(s)
    local thread = thread_of(s)
    if thread then
      thread.comm, counts.stacks = s.comm, counts.stacks + 1
      thread.stack, thread.since = stack_of(s), thread.since or s.time
    end
  end, { event = SWITCH })

  hp.on("blocked", function(blocked)
    local thread = thread_of(blocked)
    counts.blocked = counts.blocked + 1
    if thread and not thread.since then
      thread.comm, thread.stack, thread.since = blocked.comm, blocked.stack_id, blocked.time
      thread.wait, thread.is_presumed = "waiting", true
    elseif thread and thread.wait == "waiting" then -- since a time when the events were paused
      account(thread, blocked.time)
      thread.comm, thread.stack = blocked.comm, blocked.stack_id or thread.stack
    end
  end)

  hp.on("switch", function(switch)
    local is_first = not threads[switch.tid or 0]
    local thread = thread_of(switch)
    counts.switches = counts.switches + 1
    if thread then
      counts.unseen = counts.unseen + (is_first and not switch.out and switch.time - start or 0)
      if switch.out and thread.is_presumed then -- it has run, and nothing tells since when
        thread.wait, thread.since = nil, switch.time
      end
      account(thread, switch.time)
      thread.is_presumed = false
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

  -- A thread that has not stirred since the start is unlikely to have done so only just then.
  hp.on("lost", function()
    for tid, thread in pairs(threads) do
      threads[tid] = thread.is_presumed and thread or nil
    end
    counts.losses = counts.losses + 1
  end)

  local function settle()
    for _, thread in pairs(threads) do
      if thread.since then
        account(thread, hp.now())
      end
    end
  end

  hp.on("record_end", function()
    settle()
    explain_gaps(counts)
  end)

  return settle, function(s)
    local thread = thread_of(s)
    if not thread then
      return 0
    elseif thread.wait then -- the switch that ended its wait is missing
      thread.wait, thread.since, thread.is_presumed = nil, s.time, false
    end
    account(thread, s.time)
    local ran = thread.ran
    thread.comm, thread.stack, thread.ran = s.comm, nil, 0
    return ran
  end
end

return wall
