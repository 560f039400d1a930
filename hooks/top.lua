-- The hottest functions: a refreshing view on a terminal, and a table at the end
--
--   hookperf record -s top -- COMMAND
--   hookperf record -s top -p PID --no-output
--   hookperf replay -s top -i perf.data
--
-- The view covers the last interval, and the table the whole run. A share is a function's own
-- part of the event, as in `perf report --no-children --sort dso,symbol`.
local hp = require "hookperf"
local memo = require "shelf.memo"
local output = require "shelf.output"
local panel = require "shelf.panel"
local profile = require "shelf.profile"
local report = require "hookperf.report"
local setting = require "shelf.setting"

local rows = assert(setting.positive("rows", 20, "how many functions to show"))
local interval = assert(setting.positive("interval", 1, "seconds between refreshes of the view"))

---@alias top.Function { symbol: string?, dso: string?, weight: number, samples: integer }

--- The functions that were hit in some stretch of time, by event.
local function new_tally()
  local events = {}
  local functions = memo.table(function(event)
    local list = {}
    events[#events + 1] = { name = event, functions = list }
    return memo.table(function(dso)
      return memo.table(function(symbol)
        list[#list + 1] = { symbol = symbol or nil, dso = dso or nil, weight = 0, samples = 0 }
        return list[#list]
      end)
    end)
  end)
  return { events = events, functions = functions }
end

---@param a top.Function
---@param b top.Function
local function is_hotter(a, b)
  if a.weight ~= b.weight then
    return a.weight > b.weight
  end
  return profile.name_of(a) < profile.name_of(b)
end

---@param event { name: string, functions: top.Function[] }
---@return string
local function format_event(event)
  local weight, samples, cells = 0, 0, {}
  table.sort(event.functions, is_hotter)
  for _, one in ipairs(event.functions) do
    weight, samples = weight + one.weight, samples + one.samples
  end
  for i = 1, math.min(rows, #event.functions) do
    local one = event.functions[i]
    local share = ("%.2f%%"):format(100 * one.weight / math.max(weight, 1))
    cells[i] = { share, one.samples, (one.dso or "?"):match "[^/]*$", one.symbol or "[unknown]" }
  end
  local heading = ("%s: %d samples\n"):format(report.escape(event.name), samples)
  return heading .. report.table(cells, { "share", "samples", "file", "function" })
end

local function format(tally)
  local texts = {}
  for i, event in ipairs(tally.events) do
    texts[i] = format_event(event)
  end
  return table.concat(texts, "\n\n")
end

---@param s hookperf.Sample
local function count(s, tally)
  local one = tally.functions[s.event][s.dso or false][s.symbol or false]
  one.weight, one.samples = one.weight + (tonumber(s.period) or 1), one.samples + 1
end

local whole = new_tally()

hp.event "default"
hp.on("sample", count, { ctx = whole })

hp.on("record_start", function(rec)
  if rec.live and panel.is_possible() then
    local recent = new_tally()
    hp.on("sample", function(s) count(s, recent) end)
    hp.every(interval, function()
      panel.show(#recent.events > 0 and format(recent) or "no samples", rows + 2)
      recent = new_tally()
    end)
  end
end)

hp.on("record_end", function()
  panel.hide()
  if #whole.events == 0 then
    output.say(profile.NO_SAMPLES)
  else
    print(format(whole))
  end
end)
