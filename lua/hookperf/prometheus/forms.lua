--- How each kind of aggregation looks to Prometheus.
local histogram = require "hookperf.base.histogram"
local percentiles = require "hookperf.stores.percentiles"

--- A row as numbers that can be added up: `count`, `total`, and the count of each bucket by its
--- place among the bounds. Only `total` may fall. The value of a sum is its `count`.
---@alias prometheus.Figures table<string|integer, number>

---@class prometheus.Form
---@field type "counter"|"histogram"|"summary"
---@field bounds (fun(store: hookperf.Aggregate): number[])? the greatest value of each bucket
---@field figures fun(value: any, bounds: number[]): prometheus.Figures

-- Histograms can be added only if their bounds are the same, so those never depend on the values.
-- They reach 18 minutes or 1 TiB, and no time is measured that is shorter than the least.
local MOST_BITS, LEAST_BITS_OF_TIME = 40, 7
local PERCENTILE_STEPS = 4

---@param store hookperf.Aggregate
---@param steps integer for each doubling
---@return number[]
local function growing_bounds(store, steps)
  local bounds, least = {}, store.unit_name == "ns" and LEAST_BITS_OF_TIME or 0
  for step = least * steps, MOST_BITS * steps do
    local bound = math.ceil(2 ^ (step / steps)) - 1
    bounds[#bounds + 1] = bound ~= bounds[#bounds] and bound or nil
  end
  return bounds
end

---@param scale hookperf.Scale
---@return number[]
local function even_bounds(scale)
  local bounds = {}
  for slot = 0, histogram.last_slot(scale) - 1 do
    bounds[slot + 1] = math.min(scale.min + slot * scale.step, scale.max) - 1
  end
  return bounds
end

---@param buckets { high: any, count: any }[] in order
---@param value { count: any, total: any }
---@param bounds number[]
---@return prometheus.Figures
local function distribute(buckets, value, bounds)
  local figures, place = { count = tonumber(value.count), total = tonumber(value.total) }, 1
  for _, bucket in ipairs(buckets) do
    while bounds[place] and bounds[place] < tonumber(bucket.high) do
      place = place + 1
    end
    figures[place] = (figures[place] or 0) + tonumber(bucket.count)
  end
  return figures
end

---@type table<string, prometheus.Form>
return {
  sum = {
    type = "counter",
    figures = function(value) return { count = tonumber(value) } end,
  },

  summary = {
    type = "summary",
    figures = function(value) return distribute({}, value, {}) end,
  },

  hist = {
    type = "histogram",
    bounds = function(store)
      return store.scale and even_bounds(store.scale) or growing_bounds(store, 1)
    end,
    figures = function(value, bounds) return distribute(value:buckets(), value, bounds) end,
  },

  -- Not a summary, whose quantiles could not be added across hosts.
  percentiles = {
    type = "histogram",
    bounds = function(store) return growing_bounds(store, PERCENTILE_STEPS) end,
    figures = function(value, bounds)
      return distribute(percentiles.slots(value), value, bounds)
    end,
  },
}
