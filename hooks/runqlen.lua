-- A histogram of how many threads are waiting for a CPU
--
--   hookperf runqlen
--   hookperf runqlen --by-cpu --interval 5
--
-- Each CPU's run queue is sampled 99 times a second. The thread that is running is not counted, so
-- 0 means that nobody waits. With a command or -p, a CPU is sampled only while the target runs on
-- it, and all who wait there count. runqlat shows how long they wait.
local hp = require "hookperf"

local by_cpu = hp.option("by_cpu", false, "a histogram for each CPU")
local interval = hp.option("interval", 0, "print a histogram every so many seconds; 0 for one", {
  min = 0,
})

local function cpu_name(cpu) return hp.prints_json and cpu or "CPU " .. cpu end

local lengths = hp.hist("threads waiting", { step = 1, max = 256, keys = cpu_name, labels = "cpu" })

--- From Linux 6.12, a thread that has gone to sleep may stay in the queue for a while.
---@param fair any a `struct cfs_rq`
---@return integer
local function count_sleepers(fair)
  if hp.has_member("struct cfs_rq", "h_nr_runnable") then
    return (fair.h_nr_queued or 0) - (fair.h_nr_runnable or 0)
  elseif hp.has_member("struct cfs_rq", "h_nr_delayed") then
    return fair.h_nr_delayed or 0
  end
  return 0
end

-- The task's own queue holds only its cgroup, so this goes on to that of the whole CPU.
hp.kernel("cpu-clock/freq=99/", function(s)
  local queue = s.task.se.cfs_rq.rq
  if not queue.nr_running then
    return
  end
  local waiting = math.max(queue.nr_running - count_sleepers(queue.cfs) - 1, 0)
  if by_cpu then
    lengths:by(s.cpu):add(waiting)
  else
    lengths:add(waiting)
  end
end)

local has_printed = false

if interval > 0 then
  hp.every(interval, function()
    local drained = lengths:drain()
    if #drained > 0 then
      print(drained)
      has_printed = true
    end
  end)
end

hp.on("record_end", function(rec)
  if has_printed or #lengths:rows() > 0 then
    return
  elseif not rec.live and rec.samples > 0 then
    io.stderr:write "hookperf: the file has no run queues; use `hookperf runqlen --save FILE`\n"
    hp.stop(125)
  else
    hp.notice "the target was never on a CPU at a sample"
  end
end)
