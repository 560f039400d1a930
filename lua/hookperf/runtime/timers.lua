--- Timer hooks. They run on the stream's clock, so they take their turn among the samples.
local calls = require "hookperf.runtime.calls"
local clock = require "hookperf.runtime.clock"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"

local C, run, shared, stream = native.C, native.run, native.shared, native.stream

---@class hookperf.Timer: hookperf.Hook
---@field interval number
---@field due number
---@field last number

local timers = {}

-- Ticks count as missed once a recording was held up for this many nanoseconds. Those within a
-- shorter delay all fire, so that a busy machine does not make it differ from its replay.
local TOLERATED_DELAY = 1e8

-- A replay is never late, so it fires every tick of a quiet stretch, as the recording did. Past
-- this many, the gap is more likely a damaged time than a quiet stretch.
local MOST_TICKS_REPLAYED = 100000

-- A timer that registers itself again doubles with each tick, and would never let the run end.
local MOST_ADDED_IN_A_TURN = 1000

---@return hookperf.Timer?
local function earliest()
  local first
  for _, timer in ipairs(hooks.timer_point.hooks) do
    ---@cast timer hookperf.Timer
    if not first or timer.due < first.due then
      first = timer
    end
  end
  shared.next_timer = first and first.due or math.huge
  return first
end

function hooks.timer_point.on_change()
  earliest()
  if stream.dispatching then
    stream.interrupted = 1
  end
end

---@param script hookperf.Script
---@param seconds number
---@param fn function
---@return hookperf.HookHandle
function timers.add(script, seconds, fn)
  local interval, now = math.floor(seconds * 1e9 + 0.5), clock.now()
  return hooks.add {
    point = hooks.timer_point,
    script = script,
    fn = fn,
    interval = interval,
    last = now,
    due = now + interval,
  }
end

---@param timer hookperf.Timer
---@param span number
---@return number span cut down to whole ticks
local function whole_ticks(timer, span)
  return span - span % timer.interval
end

---@param timer hookperf.Timer
local function fire(timer)
  local elapsed = (timer.due - timer.last) / 1e9
  local started = native.has_kernel and C.hp_wall_clock(run)
  stream.now = math.max(stream.now, timer.due)
  timer.last = timer.due
  calls.call(timer, elapsed)
  -- Ticks that passed during the call are missed, or a slow timer would fall ever further behind.
  local busy = started and C.hp_wall_clock(run) - started or 0
  timer.due = timer.due + math.max(timer.interval + whole_ticks(timer, busy), timer.due * 2 ^ -52)
end

--- Fires the timers that are due by `now`, in order.
---@param now number
---@return boolean done false if the run has something to see to before the next one
function timers.advance(now)
  for _, timer in ipairs(hooks.timer_point.hooks) do
    ---@cast timer hookperf.Timer
    local late = now - timer.due
    if late > (native.has_kernel and TOLERATED_DELAY or MOST_TICKS_REPLAYED * timer.interval) then
      timer.due = timer.due + whole_ticks(timer, late)
    end
  end
  local timer, most = earliest(), #hooks.timer_point.hooks + MOST_ADDED_IN_A_TURN
  while timer and timer.due <= now and not stream.stopped and #hooks.timer_point.hooks < most do
    fire(timer)
    timer = earliest()
    if stream.interrupted ~= 0 and #hooks.timer_point.hooks < most then
      return false
    end
  end
  return true
end

return timers
