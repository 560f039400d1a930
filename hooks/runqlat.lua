-- A histogram of run-queue delay: how long threads that could run wait for a CPU
--
--   sudo hookperf record -s runqlat -- COMMAND
--   sudo hookperf record -s runqlat --set interval=5 -p PID
--
-- A wait lasts from a wake-up or a preemption until the thread runs. It is counted in BPF, so
-- there is no perf.data and no replay.
local hp = require "hookperf"
local output = require "shelf.output"
local report = require "hookperf.report"

local interval = hp.option("interval", 0, "print a histogram every so many seconds; 0 for one")

local object = hp.bpf.load "runqlat.bpf.c"
local slots = object.maps.slots

-- Draining an array can lose a count, so each report subtracts the one before.
local reported = {}

---@return boolean printed
local function print_new_waits()
  local histogram, total = report.histogram(), 0
  for power in slots:pairs() do
    local now, before = slots:sum(power), reported[power] or { count = 0, nanoseconds = 0 }
    if now.count > before.count then
      histogram:add(2 ^ power, now.count - before.count)
      total, reported[power] = total + tonumber(now.nanoseconds - before.nanoseconds), now
    end
  end
  if histogram.count > 0 then
    local mean = report.duration(math.floor(total / histogram.count))
    local summary = "%d waits for a CPU: total %s, mean %s"
    print(summary:format(histogram.count, report.duration(total), mean))
    print(histogram:format(report.duration) .. (interval > 0 and "\n" or ""))
  end
  return histogram.count > 0
end

if interval > 0 then
  hp.every(interval, print_new_waits)
end

hp.on("record_end", function(rec)
  if not print_new_waits() and not next(reported) then
    output.say(rec.live and "no thread waited for a CPU; record for longer"
      or "a file holds no waits; run hookperf record -s runqlat")
  end
  if object.globals.missed > 0 then
    output.say("%d waits were missed; record fewer threads", object.globals.missed)
  end
end)
