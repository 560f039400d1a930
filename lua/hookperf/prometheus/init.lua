--- `--prometheus` and `hp.prometheus`: keeps the named aggregations in a text file.
--- docs/prometheus.md is its manual.
local aggregation = require "hookperf.stores.aggregation"
local calls = require "hookperf.runtime.calls"
local check = require "hookperf.base.check"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"
local new_metric = require "hookperf.prometheus.metric"
local output = require "hookperf.runtime.output"
local scripts = require "hookperf.runtime.scripts"
local text = require "hookperf.prometheus.text"
local timers = require "hookperf.runtime.timers"

---@class hookperf.PrometheusOptions: hookperf.Options
---@field interval number? the seconds between writes
---@field rows integer? how many sets of labels a metric may have

local prometheus = {}

local info, shared = native.info, native.shared

local USUAL_INTERVAL, LOST, LABEL = 5, "hookperf_lost_total", "the Prometheus file"
local MOST_SHARE_OF_TIME = 0.1

---@type hookperf.Output?, hookperf.Script?
local file, keeper

---@type { rows: integer? }
local limits = {}

---@type prometheus.Metric[], table<string, prometheus.Metric>
local metrics, by_identity = {}, {}

---@type table<hookperf.Aggregate, prometheus.Metric>
local fed = {}

local taken_names = { [LOST] = true }

--- For each version of a script, how many of its aggregations have had each identity.
---@type table<hookperf.Script, table<string, integer>>
local namesakes = setmetatable({}, { __mode = "k" })

--- The same for the aggregation that takes this one's place when its script is loaded again.
---@param store hookperf.Aggregate
---@return string
local function identity_of(store)
  local script = store.owner.script or scripts.current()
  local stem, suffix = text.name_of(store)
  local identity = ("%q%q%s%s%s"):format(script.path, store.name, store.kind, stem, suffix)
  local counts = namesakes[script] or {}
  namesakes[script], counts[identity] = counts, (counts[identity] or 0) + 1
  return identity .. counts[identity]
end

--- Numbers a name that is taken, also by one of a histogram's series.
---@param store hookperf.Aggregate
---@return string
local function claim_name(store)
  local stem, suffix = text.name_of(store)
  local name, number = stem .. suffix, 1
  while taken_names[name] or taken_names[name .. "_count"] or taken_names[name .. "_sum"] do
    number = number + 1
    name = ("%s_%d%s"):format(stem, number, suffix)
  end
  for _, ending in ipairs { "", "_count", "_sum", "_bucket" } do
    taken_names[name .. ending] = true
  end
  return name
end

---@param store hookperf.Aggregate
local function follow(store)
  if store.metric == false then
    return
  end
  local identity = identity_of(store)
  local metric = fed[store] or by_identity[identity]
  if not metric then
    metric = new_metric(claim_name(store), store, limits)
    by_identity[identity], metrics[#metrics + 1] = metric, metric
  end
  fed[store] = metric
  aggregation.keep_total(store)
  function store.on_remove(rows) metric:retire(store, rows) end
end

--- The rows of each metric. An aggregation that has gone with its script is read a last time.
---@return table<prometheus.Metric, table<hookperf.Aggregate, hookperf.Row[]>>
local function collect()
  local rows, is_present = {}, {}
  for _, store in ipairs(aggregation.named()) do
    is_present[store] = true
  end
  for _, metric in ipairs(metrics) do
    rows[metric] = {}
  end
  for store, metric in pairs(fed) do
    if is_present[store] then
      rows[metric][store] = aggregation.rows(store)
    else
      metric:retire(store, aggregation.rows(store))
      fed[store], store.on_remove = nil, nil
    end
  end
  return rows
end

local function publish()
  ---@cast file -?
  -- A large aggregation may take longer to read than a hook is given.
  calls.allow_long_call()
  local rows = collect()
  file:discard()
  for _, metric in ipairs(metrics) do
    metric:update(rows[metric])
    text.write(file, metric)
  end
  -- A node exporter refuses a series that is in two of its files.
  local labels = text.labels({ "file" }, { file.path:match "[^/]*$" })
  local lost = tonumber(info.counts.lost + info.counts.skipped) --[[@as number]]
  file:write(text.heading(LOST, "counter", "Events that are in no result."))
  file:write(text.series(LOST, labels, lost))
  file:commit()
end

---@param path string
---@param remedy string? how to choose another
local function open(path, remedy)
  local script, is_first = scripts.current(), not file
  local earlier = keeper and scripts.latest(keeper)
  if earlier and earlier.origin ~= script.origin and not earlier.is_unloaded then
    check.fail("hp.prometheus: a run has one such file, and %s keeps it", earlier.path)
  end
  file, keeper = output.require(path, remedy) or file, script
  if file and is_first then
    aggregation.on_named, shared.has_prometheus = follow, true
    for _, store in ipairs(aggregation.named()) do
      follow(store)
    end
  end
end

local rests_until = 0

--- With very many rows it leaves out ticks, so that the scripts still have most of the time.
local function publish_on_tick()
  if not native.has_kernel then
    return publish()
  end
  local began = native.C.hp_wall_clock(native.run)
  if began >= rests_until then
    publish()
    rests_until = began + (native.C.hp_wall_clock(native.run) - began) / MOST_SHARE_OF_TIME
  end
end

---@param interval number
local function schedule(interval)
  local script = scripts.current()
  hooks.add { point = hooks.points.status, script = script, fn = publish }
  if not info.is_replay then
    timers.add(script, interval, publish_on_tick)
  end
end

--- The top level of the script that stands for the flag.
function prometheus.keep_for_flag()
  open(native.string(info.prometheus) --[[@as string]], " with --prometheus")
  schedule(USUAL_INTERVAL)
end

---@param path string
---@param opts hookperf.PrometheusOptions?
function prometheus.keep(path, opts)
  check.text(path, "hp.prometheus: the path")
  local given = check.options(opts, { interval = "number", rows = "number" }, "hp.prometheus")
  local interval = timers.check_interval(given.interval or USUAL_INTERVAL, "hp.prometheus")
  limits.rows = given.rows and check.integer(given.rows, 1, 2 ^ 53, "hp.prometheus: option 'rows'")
  if info.prometheus == nil then
    open(path)
  end
  if file then
    schedule(interval)
  end
end

--- Writes the file a last time, when all `record_end` hooks have added what they have.
function prometheus.conclude()
  local point, script = { name = "record_end", hooks = {} }, scripts.latest(assert(keeper))
  calls.call { point = point, script = script, fn = publish, label = LABEL, place = LABEL }
end

return prometheus
