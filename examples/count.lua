-- hookperf record -s count.lua -- COMMAND
-- The functions in which a command spends its time.
local hp = require "hookperf"
local report = require "hookperf.report"

local rows = hp.option("rows", 10, "how many functions to show")
local functions = report.counter()

hp.on("sample", function(s)
  functions:add(s.symbol)
end)

hp.on("record_end", function()
  for _, entry in ipairs(functions:top(rows)) do
    print(entry.count, entry.key)
  end
end)
