local hp = require "hookperf"

local counts = {}

hp.on("sample", function(s)
  local comm, number = s.comm, s.fields.__syscall_nr
  local by_number = counts[comm]
  if not by_number then
    by_number = {}
    counts[comm] = by_number
  end
  by_number[number] = (by_number[number] or 0) + 1
end)

hp.on("record_end", function()
  for comm, by_number in pairs(counts) do
    for number, count in pairs(by_number) do
      print(comm, number, count)
    end
  end
end)
