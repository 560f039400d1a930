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

assert(not hp.prints_json, "--json: metrics writes Prometheus's format; leave it out")

local opts = { labels = { "event", by }, silent = true }
local samples, events = hp.sum("samples", opts), hp.sum("events", opts)
local missed = hp.sum("missed samples", { silent = true })

-- The names are bounded here, so that those past the bound keep their event and take no memory.
hp.prometheus(path, { interval = interval, rows = 2 ^ 53 })

local state = hp.state
state.known, state.count = state.known or report.memo(function() return {} end), state.count or 0

---@param event string
---@param name string
---@return string
local function admit(event, name)
  local names = state.known[event]
  if not names[name] and state.count < most then
    names[name], state.count = name, state.count + 1
  end
  return names[name] or "[other]"
end

hp.event("default", { freq = 99 })

hp.on("record_start", function(rec)
  if rec.live and rec.output and not hp.target.pid then
    hp.notice("%s will grow for as long as this runs; --no-output leaves it out", rec.output)
  end
end)

hp.on("sample", function(s)
  local name = admit(s.event, s[by] or "[unknown]")
  samples:by(s.event, name):add()
  events:by(s.event, name):add(s.period or 1)
end)

missed:add(0)
hp.on("lost", function(loss) missed:add(loss.count) end)
