-- hookperf record -s mallocs.lua -- COMMAND
-- A probe as an event: how much a command asks of malloc, with no BPF and no debugging information.
local hp = require "hookperf"

local calls, largest = 0, 0

hp.event "uprobe:libc:malloc size=arg1"

hp.on("sample", function(s)
  calls = calls + 1
  largest = s.fields.size > largest and s.fields.size or largest
end)

hp.on("record_end", function()
  print(("%d calls, the largest for %s bytes"):format(calls, largest))
end)
