local hp = require "hookperf"

local counts = {}

hp.on("sample", function(s)
  counts[s.tid] = (counts[s.tid] or 0) + 1
end)

hp.on("record_end", function()
  for tid, count in pairs(counts) do
    print(tid, count)
  end
end)
