-- A latency histogram for a user or kernel function
--
--   hookperf record -s funclatency --set function=./server:handle -- ./server
--   hookperf record -s funclatency --set function=vfs_read -p PID --no-output
--
-- A call lasts from its entry to its return in the same thread, sleep included. The probes add a
-- few microseconds to each. Replay needs a recording of both probes, such as this hook leaves.
local calls = require "shelf.calls"
local hp = require "hookperf"
local output = require "shelf.output"
local report = require "hookperf.report"

local target = hp.option("function", nil, calls.HELP)

local histogram, total = report.histogram(), 0

local name = assert(calls.watch(target, function(took)
  histogram:add(math.max(took, 0))
  total = total + took
end))

hp.on("record_end", function()
  if histogram.count == 0 then
    output.say("no call of %s returned; if it is inlined, name its caller", name)
    return
  end
  local row, mean = { name, histogram.count }, math.floor(total / histogram.count)
  for _, time in ipairs { total, histogram.min, mean, histogram.max } do
    row[#row + 1] = report.duration(time)
  end
  print(report.table({ row }, { "function", "calls", "total", "min", "mean", "max" }))
  print("\n" .. histogram:format(report.duration))
end)
