local hp = require "hookperf"

local entries = hp.option("entries", 1)
local sums = hp.bpf.load("../sum_map.bpf.c", { max_entries = { sums = entries } }).maps.sums

hp.on("record_start", function()
  for key = 1, entries do
    assert(sums:set(key, key))
  end
end)

hp.on("record_end", function()
  local start, sum = os.clock(), 0
  for _, value in sums:pairs() do
    sum = sum + value
  end
  print(sum, os.clock() - start)
end)
