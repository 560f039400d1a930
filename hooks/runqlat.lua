-- A histogram of run-queue delay: how long threads that could run wait for a CPU
--
--   sudo hookperf runqlat -- COMMAND
--   sudo hookperf runqlat --interval 5 -p PID
--
-- A wait lasts from a wake-up or a preemption until the thread runs. It is counted in the kernel,
-- so there is no perf.data without --save.
local hp = require "hookperf"
local report = require "hookperf.report"

local interval = hp.option("interval", 0, "print a histogram every so many seconds; 0 for one")

-- Only of the running thread is it known whether it is in a cgroup. So every wake-up is followed,
-- and a wait counts when the turn that it led to is over.
local STATES = 0xff -- of `prev_state`; a preemption sets only the bit above them
local queued_at = hp.map { name = "queued at", size = 65536 }
local waited = hp.map { name = "waited", size = 65536 }
local waits = hp.hist("run queue wait", { unit = "ns", silent = true })
local total = hp.sum("all waits", { silent = true, metric = false })

hp.kernel("sched:sched_wakeup_new", function(s) queued_at[s.fields.pid] = s.time end)

hp.kernel("sched:sched_wakeup", function(s)
  if not queued_at[s.fields.pid] then
    queued_at[s.fields.pid] = s.time
  end
end, { everyone = true })

hp.kernel("sched:sched_switch", function(s)
  local leaving, coming, state = s.fields.prev_pid, s.fields.next_pid, s.fields.prev_state
  local is_target, wait = leaving ~= 0 and hp.is_target(), waited[leaving]
  if is_target and wait then
    waits:add(wait)
    total:add(wait)
  end
  waited[leaving] = nil
  if is_target and bit.band(state, STATES) == 0 then
    queued_at[leaving] = s.time
  else
    queued_at[leaving] = nil
  end

  local since = queued_at[coming]
  if since then
    queued_at[coming], waited[coming] = nil, math.max(s.time - since, 1)
  end
end, { everyone = true })

local has_printed = false

local function print_new_waits()
  local histogram, sum = waits:drain():get(), total:drain():get()
  if histogram.count == 0 then
    return
  end
  local count, mean = histogram.count, sum / histogram.count
  has_printed = true
  if hp.prints_json then
    local now, buckets = hp.now(), histogram:buckets()
    print(report.json { time = now, waits = count, total = sum, mean = mean, buckets = buckets })
  else
    local summary = "%d waits for a CPU: total %s, mean %s"
    print(summary:format(count, report.duration(sum), report.duration(math.floor(mean))))
    print(histogram:format(report.duration) .. (interval > 0 and "\n" or ""))
  end
end

if interval > 0 then
  hp.every(interval, print_new_waits)
end

hp.on("record_end", function(rec)
  print_new_waits()
  if not has_printed then
    hp.notice(rec.live and "no thread waited for a CPU"
      or "the file holds no waits; run hookperf runqlat --save FILE")
  end
end)
