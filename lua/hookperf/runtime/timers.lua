--- Timer hooks. They run on the stream's clock, so they take their turn among the samples.
local calls = require "hookperf.runtime.calls"
local check = require "hookperf.base.check"
local clock = require "hookperf.runtime.clock"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"
local queue = require "hookperf.runtime.timer_queue"

local C, run, shared, stream = native.C, native.run, native.shared, native.stream

---@class hookperf.Timer: hookperf.Hook
---@field interval number
---@field due number
---@field last number
---@field slot integer? its place in the queue, while it is live
---@field founder hookperf.Timer? the first of the timers that led to it, if a timer added it
---@field is_remote boolean? it was added by a timer that a timer had added
---@field remote_count integer? of a founder: how many such timers are live
---@field has_run_away boolean? of a founder: that count has reached its limit

local timers = {}

-- Ticks count as missed once a recording was held up for this many nanoseconds. Those within a
-- shorter delay all fire, so that a busy machine does not make it differ from its replay.
local TOLERATED_DELAY = 1e8

-- A replay is never late, so it fires every tick of a quiet stretch, as the recording did. Past
-- this many, the gap is more likely a damaged time than a quiet stretch.
local MOST_TICKS_REPLAYED = 100000

-- A timer that registers itself again doubles with each tick, and would never let the run end.
local MOST_REMOTE_TIMERS = 10000

---@type hookperf.Timer? the one that is being called
local firing

--- When the calls so far would have ended, had each begun as soon as it could. Only live.
local busy_until = 0

local function announce_next()
  local first = queue.first()
  shared.next_timer = first and first.due or math.huge
end

---@param timer hookperf.Timer
function hooks.timer_point.on_change(timer)
  if timer.live then
    queue.put(timer)
  else
    queue.remove(timer)
  end
  if timer.is_remote then
    timer.founder.remote_count = (timer.founder.remote_count or 0) + (timer.live and 1 or -1)
  end
  announce_next()
  if stream.dispatching then
    stream.interrupted = 1
  end
end

---@param timer hookperf.Timer
---@param span number
---@return number span cut down to whole ticks
local function whole_ticks(timer, span)
  return span - span % timer.interval
end

--- How far the timers together have fallen behind a time, if that is more than is tolerated.
---@param time number
---@return number
local function overload_at(time)
  return busy_until - time > TOLERATED_DELAY and busy_until - time or 0
end

--- Leaves a timer that has multiplied to tick alone, which is what its author will have meant.
---@param founder hookperf.Timer
local function end_runaway(founder)
  founder.has_run_away = true
  for _, timer in ipairs(hooks.timer_point.hooks) do
    ---@cast timer hookperf.Timer
    if timer.founder == founder then
      hooks.remove(timer)
    end
  end
  local text = "%s has multiplied into %d timers, so those are removed, and it can add no more; "
    .. "a timer repeats by itself, and need not be registered again"
  C.hp_log(true, text:format(founder.label, MOST_REMOTE_TIMERS))
end

---@param seconds any
---@param call string
---@return number seconds
function timers.check_interval(seconds, call)
  check.type(seconds, "number", call .. ": the interval")
  if seconds ~= seconds or seconds < 1e-4 or seconds > 1e9 then
    check.fail("%s: the interval must be from 0.0001 to 1e9 seconds, not %s", call, seconds)
  end
  return seconds
end

---@param script hookperf.Script
---@param seconds number
---@param fn function
---@return hookperf.HookHandle
function timers.add(script, seconds, fn)
  local interval, now = math.floor(seconds * 1e9 + 0.5), clock.now()
  local founder = firing and (firing.founder or firing)
  ---@type hookperf.Timer
  local timer = {
    point = hooks.timer_point,
    script = script,
    fn = fn,
    interval = interval,
    last = now,
    due = now + interval,
    founder = founder,
    is_remote = firing ~= founder,
  }
  timer.due = timer.due + whole_ticks(timer, overload_at(now))
  local handle = hooks.add(timer)
  if founder and founder.has_run_away then
    hooks.remove(timer)
  elseif founder and founder.remote_count == MOST_REMOTE_TIMERS then
    end_runaway(founder)
  end
  return handle
end

---@param timer hookperf.Timer
---@param span number
local function postpone(timer, span)
  timer.due = timer.due + span
  if timer.live then
    queue.put(timer)
  end
  announce_next()
end

---@param timer hookperf.Timer
local function fire(timer)
  local due, elapsed = timer.due, (timer.due - timer.last) / 1e9
  local started = native.has_kernel and C.hp_wall_clock(run)
  stream.now = math.max(stream.now, due)
  timer.last, firing = due, timer
  calls.call(timer, elapsed)
  firing = nil
  -- Ticks that passed during the call are missed, or a slow timer would fall ever further behind.
  -- So would many timers that are each quick enough.
  local busy = started and C.hp_wall_clock(run) - started or 0
  busy_until = math.max(busy_until, due) + busy
  local missed = whole_ticks(timer, math.max(busy, started and overload_at(due) or 0))
  postpone(timer, math.max(timer.interval + missed, due * 2 ^ -52))
end

--- Fires the timers that are due by `now`, in order.
---@param now number
---@return boolean done false if the run has something to see to before the next one
function timers.advance(now)
  local timer = queue.first()
  while timer and timer.due <= now and not stream.stopped do
    local late = now - timer.due
    local tolerated = native.has_kernel and TOLERATED_DELAY or MOST_TICKS_REPLAYED * timer.interval
    local missed = late > tolerated and whole_ticks(timer, late) or 0
    if timer.due + missed > timer.due then
      postpone(timer, missed)
    else
      fire(timer)
    end
    if stream.interrupted ~= 0 then
      return false
    end
    timer = queue.first()
  end
  return true
end

return timers
