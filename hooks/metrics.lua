-- Counters in a Prometheus text file, which is replaced atomically on a timer
--
--   hookperf metrics -o /var/lib/prometheus/node-exporter/perf.prom
--   hookperf metrics -e page-faults --by symbol -p PID
--
-- hookperf_events_total adds up periods, so for cpu-clock it is nanoseconds on the CPU.
local hp = require "hookperf"
local report = require "hookperf.report"

local path = hp.option("output", "hookperf.prom", "the file to write; - is stdout")
local interval = hp.option("interval", 10, "seconds between writes", { min = 0.0001, max = 1e9 })
local by = hp.option("by", "comm", "the label beside `event`", {
  choices = { "comm", "symbol", "dso" },
})
local most =
  hp.option("series", 1000, "past this many, new names count as [other]", { min = 1, max = 1e9 })

local file = assert(hp.output(path, { required = true }))

---@param text string
---@return string
local function quote(text)
  return '"' .. report.escape(text):gsub('["\\]', "\\%0") .. '"'
end

local all = {}
-- By the labels as they are written, since two names can be escaped alike.
local labelled = report.memo(function(labels)
  all[#all + 1] = { labels = labels, samples = 0, events = 0 }
  return all[#all]
end)
local known = report.memo(function() return {} end)

---@param event string
---@param name string
---@return { samples: number, events: number }
local function series_of(event, name)
  local names = known[event]
  name = (names[name] or #all < most) and name or "[other]"
  names[name] = names[name] or labelled[("{event=%s,%s=%s}"):format(quote(event), by, quote(name))]
  return names[name]
end

---@param member string of each series
---@param help string
---@param list table[]
local function write_counter(member, help, list)
  local name = "hookperf_" .. member .. "_total"
  file:write("# HELP ", name, " ", help, "\n# TYPE ", name, " counter\n")
  for _, series in ipairs(list) do
    file:write(name, series.labels, (" %.0f\n"):format(series[member]))
  end
end

local function publish()
  local stats = hp.stats()
  local missed = { labels = "", missed_samples = tonumber(stats.lost + stats.skipped) }
  write_counter("samples", "Samples taken.", all)
  write_counter("events", "Events that the samples stand for.", all)
  write_counter("missed_samples", "Samples that were lost or skipped.", { missed })
  file:commit()
end

hp.event("default", { freq = 99 })

hp.on("record_start", function(rec)
  if rec.live and rec.output and not hp.target.pid then
    hp.notice("%s will grow for as long as this runs; --no-output leaves it out", rec.output)
  end
end)

hp.on("sample", function(s)
  local series = series_of(s.event, s[by] or "[unknown]")
  series.samples, series.events = series.samples + 1, series.events + (tonumber(s.period) or 1)
end)

hp.every(interval, publish)
hp.on("status", publish)
hp.on("record_end", publish)
