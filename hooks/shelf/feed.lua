--- Tables that are printed a line at a time, as things happen.
local hp = require "hookperf"
local report = require "hookperf.report"

local feed = {}

--- Prints the headings when the run starts, and gives the function that prints a line. That puts
--- the time first, escapes each cell, and shows nil as "?".
---@param layout string for `string.format`, with a `%s` for each column
---@param ... string the headings
---@return fun(...: any)
function feed.new(layout, ...)
  local columns, headings = select("#", ...), layout:format(...)
  hp.on("record_start", function() print(("%-12s %s"):format("TIME", headings)) end)
  return function(...)
    local cells = { ... }
    for i = 1, columns do
      cells[i] = report.escape(cells[i] or "?")
    end
    print(("%-12s %s"):format(report.date(hp.now()):match "%S+$", layout:format(unpack(cells))))
  end
end

return feed
