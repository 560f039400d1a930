-- A latency histogram and percentiles for a user or kernel function
--
--   hookperf funclatency --function ./server:handle -- ./server
--   hookperf funclatency --function vfs_read -p PID
--
-- A call lasts from its entry to its return in the same thread, sleep included. The probes add a
-- few microseconds to each. Replay needs a file from --save, or one with both probes.
local hp = require "hookperf"
local report = require "hookperf.report"

local target = hp.option("function", nil, "FILE:NAME, as in libc:malloc; or NAME, in the kernel")

assert(target and target ~= "", "say which function, with --function or --set function=FILE:NAME")
local in_file = target:match "^[^:]+:(.+)$"
local entry, name = (in_file and "uprobe:" or "kprobe:") .. target, in_file or target

local histogram = hp.hist(name .. " histogram", { silent = true, metric = false })
local summary = hp.summary(name .. " summary", { silent = true, metric = false })
local percentiles = hp.percentiles(name .. " latency", { unit = "ns", silent = true })

assert(pcall(hp.span, entry, function(s)
  histogram:add(math.max(s.duration, 0))
  summary:add(s.duration)
  percentiles:add(s.duration)
end, { record = true }))

hp.on("record_end", function()
  local times = summary:get()
  if times.count == 0 then
    hp.notice("no call of %s returned", name)
    return
  elseif hp.prints_json then
    return print(report.json {
      ["function"] = name,
      calls = times.count,
      total = times.total,
      min = times.min,
      mean = times.mean,
      max = times.max,
      buckets = histogram:get():buckets(),
      percentiles = percentiles:get(),
    })
  end
  local row = { name, times.count }
  for _, time in ipairs { times.total, times.min, math.floor(times.mean), times.max } do
    row[#row + 1] = report.duration(time)
  end
  print(report.table({ row }, { "function", "calls", "total", "min", "mean", "max" }))
  print("\n" .. histogram:get():format(report.duration))
  print("\n" .. tostring(percentiles:get()))
end)
