--- Prometheus's text format: names, labels and lines.
local display = require "hookperf.stores.display"
local format = require "hookperf.base.format"
local json = require "hookperf.base.json"
local keys = require "hookperf.stores.keys"

local text = {}

local LONGEST_VALUE = 1024

---@param words string
---@return string
local function identifier(words)
  return (words:lower():gsub("%W+", "_"):match "^_*(.-)_*$")
end

--- "read latency" in nanoseconds gives "hookperf_read_latency" and "_seconds".
---@param store hookperf.Aggregate
---@return string stem
---@return string suffix
function text.name_of(store)
  local name = identifier(store.metric or store.name or "")
  local stem = "hookperf_" .. (name ~= "" and name or store.kind)
  local unit = store.unit_name == "ns" and "seconds" or identifier(store.unit_name or "")
  local suffix = unit ~= "" and "_" .. unit or ""
  if store.kind == "sum" then
    stem = stem:gsub("(_.*)_total$", "%1")
  end
  stem = stem:gsub("(_.*)" .. suffix .. "$", "%1")
  return stem, store.kind == "sum" and suffix .. "_total" or suffix
end

--- A row's keys as they are printed. A stack is the names of its functions, leaf first.
---@param store hookperf.Aggregate
---@param row hookperf.Row
---@return any[]
function text.label_values(store, row)
  local values, is_stack = display.shown_keys(store, row)
  for i in pairs(is_stack) do
    local names = {}
    for depth, frame in ipairs(values[i]) do
      names[depth] = frame.symbol or keys.UNKNOWN
    end
    values[i] = table.concat(names, " < ")
  end
  return values
end

--- Prometheus takes an empty label for none, so that is left out.
---@param names string[]
---@param values any[]
---@return string labels without braces
function text.labels(names, values)
  local labels = {}
  for i, value in ipairs(values) do
    local escaped = format.escape(keys.text(value):sub(1, LONGEST_VALUE)):gsub('["\\]', "\\%0")
    if escaped ~= "" then
      labels[#labels + 1] = ('%s="%s"'):format(names[i] or ("key" .. i), escaped)
    end
  end
  return table.concat(labels, ",")
end

---@param name string
---@param type string
---@param help string
---@return string
function text.heading(name, type, help)
  local escaped = format.escape(help):gsub("\\", "\\\\")
  return ("# HELP %s %s\n# TYPE %s %s\n"):format(name, escaped, name, type)
end

---@param name string
---@param labels string
---@param value number
---@return string
function text.series(name, labels, value)
  return ("%s%s %s\n"):format(name, labels ~= "" and "{" .. labels .. "}" or "", json.encode(value))
end

---@param file hookperf.Output
---@param metric prometheus.Metric
---@param account prometheus.Account
---@return number count of all
local function write_buckets(file, metric, account)
  local name, labels, count = metric.name .. "_bucket", account.labels, 0
  local start = labels == "" and 'le="' or labels .. ',le="'
  for place = 1, #metric.bounds + 1 do
    local bound = metric.bounds[place]
    local le = bound and json.encode(bound / metric.divisor) or "+Inf"
    count = count + (account.shown[place] or 0)
    file:write(text.series(name, start .. le .. '"', count))
  end
  return count
end

---@param file hookperf.Output
---@param metric prometheus.Metric
function text.write(file, metric)
  local name, type = metric.name, metric.form.type
  if #metric.accounts > 0 then
    file:write(text.heading(name, type, metric.help))
  end
  for _, account in ipairs(metric.accounts) do
    local labels, count, total = account.labels, account.shown.count, account.shown.total
    if type == "counter" then
      file:write(text.series(name, labels, count / metric.divisor))
    else
      count = type == "histogram" and write_buckets(file, metric, account) or count
      file:write(total and text.series(name .. "_sum", labels, total / metric.divisor) or "")
      file:write(text.series(name .. "_count", labels, count))
    end
  end
end

return text
