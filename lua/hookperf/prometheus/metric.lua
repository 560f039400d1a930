--- One metric's books. They outlast the rows and the aggregations that feed them, so that no
--- counter falls when a script drains, deletes or is reloaded.
local forms = require "hookperf.prometheus.forms"
local keys = require "hookperf.stores.keys"
local native = require "hookperf.runtime.native"
local text = require "hookperf.prometheus.text"

--- What one set of labels has counted.
---@class prometheus.Account
---@field labels string as they are written
---@field gone prometheus.Figures of rows that are no more
---@field shown prometheus.Figures with the present rows, as of the last update

---@class prometheus.Metric
---@field name string
---@field help string
---@field form prometheus.Form
---@field bounds number[]
---@field divisor number from the aggregation's unit to the metric's
---@field accounts prometheus.Account[]
---@field private limits { rows: integer? }
---@field private by_labels table<string, prometheus.Account>
---@field private by_row table<string, prometheus.Account> for the rows of the last update
---@field private said table<string, true>
local Metric = {}
Metric.__index = Metric

local USUAL_ROWS, USUAL_SERIES, OTHER = 1000, 20000, "[other]"

-- Fractions that are added in another order may come out a little lower.
local ROUNDING = 1e-9

---@param format string with a `%s` for the metric's name
---@param ... any
function Metric:say_once(format, ...)
  if not self.said[format] then
    self.said[format] = true
    native.notice(format, self.name, ...)
  end
end

---@param store hookperf.Aggregate
---@param row hookperf.Row
---@return prometheus.Account
function Metric:open_account(store, row)
  local most = self.limits.rows
    or math.min(USUAL_ROWS, math.floor(USUAL_SERIES / (#self.bounds + 3)))
  local ok, values = pcall(text.label_values, store, row)
  if not ok then
    self:say_once("%s is labelled with a bare key, since its function failed: %s", tostring(values))
    values = row.keys
  end
  local labels = text.labels(store.labels, values)
  if not self.by_labels[labels] and #self.accounts >= most then
    self:say_once("%s has %d sets of labels, so new ones count as [other]; use fewer keys", most)
    labels = text.labels(store.labels, { unpack({ OTHER, OTHER, OTHER, OTHER }, 1, #values) })
  end
  if not self.by_labels[labels] then
    self.by_labels[labels] = { labels = labels, gone = {}, shown = {} }
    table.insert(self.accounts, self.by_labels[labels])
  end
  return self.by_labels[labels]
end

--- A row stays in its account even if a key's text changes, as when its cgroup is removed.
---@param store hookperf.Aggregate
---@param row hookperf.Row
---@return prometheus.Account
---@return string identity of the row
function Metric:account_of(store, row)
  local parts = { tostring(store.id) }
  for i, key in ipairs(row.keys) do
    parts[i + 1] = ("%q"):format(keys.text(key))
  end
  local identity = table.concat(parts)
  return self.by_row[identity] or self:open_account(store, row), identity
end

---@param sums prometheus.Figures
---@param figures prometheus.Figures
---@return prometheus.Figures sums
local function add(sums, figures)
  for name, figure in pairs(figures) do
    sums[name] = (sums[name] or 0) + figure
  end
  return sums
end

--- Keeps what rows had counted when they were removed.
---@param store hookperf.Aggregate
---@param rows hookperf.Row[]
function Metric:retire(store, rows)
  for _, row in ipairs(rows) do
    add(self:account_of(store, row).gone, self.form.figures(row.value, self.bounds))
  end
end

--- Kernel code deletes rows without a word, and a sum can be given a negative amount. What is
--- missing then counts as gone, so the counter stays where it was and goes on from there.
---@param account prometheus.Account
---@param now prometheus.Figures
function Metric:show(account, now)
  local before = account.shown
  local shortfall = (before.count or 0) - (now.count or 0)
  before.count = before.count or 0
  for name, figure in pairs(before) do
    local missing = figure - (now[name] or 0)
    if missing > 0 and (name ~= "total" or shortfall > 0) then
      account.gone[name], now[name] = (account.gone[name] or 0) + missing, figure
    end
  end
  if shortfall > before.count * ROUNDING then
    self:say_once "%s cannot fall as its aggregation has; count what is taken away in another"
  end
  account.shown = now
end

---@param rows_by_store table<hookperf.Aggregate, hookperf.Row[]> all that there are now
function Metric:update(rows_by_store)
  local present, by_row = {}, {}
  for store, rows in pairs(rows_by_store) do
    for _, row in ipairs(rows) do
      local account, identity = self:account_of(store, row)
      by_row[identity] = account
      present[account] = add(present[account] or {}, self.form.figures(row.value, self.bounds))
    end
  end
  self.by_row = by_row
  for _, account in ipairs(self.accounts) do
    self:show(account, add(present[account] or {}, account.gone))
  end
end

--- Its bounds stay those of the first aggregation, whatever a reload brings.
---@param name string
---@param store hookperf.Aggregate
---@param limits { rows: integer? }
---@return prometheus.Metric
return function(name, store, limits)
  local form = forms[store.kind]
  return setmetatable({
    name = name,
    help = store.name,
    form = form,
    bounds = form.bounds and form.bounds(store) or {},
    divisor = store.unit_name == "ns" and 1e9 or 1,
    limits = limits,
    accounts = {},
    by_labels = {},
    by_row = {},
    said = {},
  }, Metric)
end
