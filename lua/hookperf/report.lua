--- What reports share: counters, histograms, aligned tables, units and escaping.
local bit = require "bit"
local check = require "hookperf.base.check"
local int = require "hookperf.base.int"

local report = {}

---@param value any
---@param what string
local function check_number(value, what)
  if not int.is_wide(value) and (type(value) ~= "number" or value ~= value) then
    check.fail("%s must be a number, not %s", what, check.describe(value))
  end
end

--- Adds without rounding once a whole sum passes 2^53.
---@param a any
---@param b any
---@return any
local function add(a, b)
  local sum = a + b
  if type(sum) ~= "number" then
    return int.normalize(sum)
  elseif sum >= 2 ^ 53 and sum < 2 ^ 64 and a % 1 == 0 and b % 1 == 0 and a >= 0 and b >= 0 then
    return int.normalize(0ULL + a + b)
  end
  return sum
end

---@param value hookperf.Int|number
---@param units string[]
---@param steps number[] from each unit to the next
---@return string
local function scaled(value, units, steps)
  local number, unit = tonumber(value) --[[@as number]], 1
  while steps[unit] and math.abs(number) >= steps[unit] do
    number, unit = number / steps[unit], unit + 1
  end
  local size = math.abs(number)
  local decimals = (number % 1 == 0 or size >= 100) and 0 or size >= 10 and 1 or 2
  return ("%." .. decimals .. "f %s"):format(number, units[unit])
end

--- "512 B", "1.50 MiB".
---@param count hookperf.Int|number
---@return string
function report.bytes(count)
  check_number(count, "report.bytes: the count")
  local units = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" }
  return scaled(count, units, { 1024, 1024, 1024, 1024, 1024, 1024 })
end

--- "250 ns", "1.25 ms".
---@param nanoseconds hookperf.Int|number
---@return string
function report.duration(nanoseconds)
  check_number(nanoseconds, "report.duration: the time")
  return scaled(nanoseconds, { "ns", "us", "ms", "s" }, { 1000, 1000, 1000 })
end

--- The length of the valid UTF-8 sequence at `at`; nil if there is none.
---@param text string
---@param at integer
---@return integer?
local function sequence_length(text, at)
  local head = text:sub(at, at + 3)
  if head:find "^[\194-\223][\128-\191]" then
    return 2
  elseif head:find "^[\224-\239][\128-\191][\128-\191]" then
    return not (head:find "^\224[\128-\159]" or head:find "^\237[\160-\191]") and 3 or nil
  elseif head:find "^[\240-\244][\128-\191][\128-\191][\128-\191]" then
    return not (head:find "^\240[\128-\143]" or head:find "^\244[\144-\191]") and 4 or nil
  end
  return nil
end

---@param byte string
---@return string
local function hex(byte)
  return ("\\x%02x"):format(byte:byte())
end

--- Text that is safe on a terminal and is valid UTF-8: other bytes become `\xNN`.
--- A thread may call itself anything, and so may a file.
---@param value any
---@return string
function report.escape(value)
  local text = int.tostring(value):gsub("[%z\1-\31\127]", hex)
  return (text:gsub("[\128-\255]+", function(run)
    local pieces, at = {}, 1
    while at <= #run do
      local length = not run:find("^\194[\128-\159]", at) and sequence_length(run, at)
      pieces[#pieces + 1] = length and run:sub(at, at + length - 1) or hex(run:sub(at, at))
      at = at + (length or 1)
    end
    return table.concat(pieces)
  end))
end

---@param text string
---@return integer
local function width_of(text)
  return select(2, text:gsub("[^\128-\191]", ""))
end

--- Lines up rows of cells. A column of numbers and quantities goes to the right.
---@param rows any[][]
---@param header string[]?
---@return string text without a final newline
function report.table(rows, header)
  local lines, widths, is_text = { header }, {}, {}
  for _, row in ipairs(check.type(rows, "table", "report.table: the rows")) do
    lines[#lines + 1] = row
  end
  for i, row in ipairs(lines) do
    local cells = {}
    for column = 1, table.maxn(check.type(row, "table", "report.table: a row")) do
      local cell = type(row[column]) == "nil" and "" or report.escape(row[column])
      local is_quantity = cell == "" or cell:find "^%-?[%d.]+ ?[%a%%]?%a?%a?$"
      is_text[column] = is_text[column] or (row ~= header and not is_quantity)
      widths[column], cells[column] = math.max(widths[column] or 0, width_of(cell)), cell
    end
    lines[i] = cells
  end
  local texts = {}
  for i, cells in ipairs(lines) do
    for column, cell in ipairs(cells) do
      local padding = (" "):rep(widths[column] - width_of(cell))
      cells[column] = is_text[column] and cell .. padding or padding .. cell
    end
    texts[i] = table.concat(cells, "  "):match "^(.-) *$"
  end
  return table.concat(texts, "\n")
end

---@class hookperf.Counter
---@field total hookperf.Int|number
---@field private counts table<any, any>
local Counter = {}
Counter.__index = Counter

--- Adds up amounts by key.
---@return hookperf.Counter
function report.counter()
  return setmetatable({ counts = {}, total = 0 }, Counter)
end

---@param key any nil counts as "[unknown]"
---@param amount hookperf.Int|number? 1 by default
function Counter:add(key, amount)
  key, amount = type(key) == "nil" and "[unknown]" or key, amount or 1
  check_number(amount, "counter:add: the amount")
  self.counts[key], self.total = add(self.counts[key] or 0, amount), add(self.total, amount)
end

---@param key any
---@return hookperf.Int|number
function Counter:get(key)
  return self.counts[key] or 0
end

--- The largest counts first; equal ones in the order of their keys.
---@param limit integer?
---@return { key: any, count: any }[]
function Counter:top(limit)
  local entries = {}
  for key, count in pairs(self.counts) do
    entries[#entries + 1] = { key = key, count = count }
  end
  table.sort(entries, function(a, b)
    if not rawequal(a.count, b.count) then
      return int.less(b.count, a.count)
    elseif int.normalize(a.key) and int.normalize(b.key) then
      return int.less(a.key, b.key)
    elseif int.normalize(a.key) or int.normalize(b.key) then
      return int.normalize(a.key) ~= nil
    end
    return tostring(a.key) < tostring(b.key)
  end)
  for i = #entries, check.integer(limit or #entries, 0, 2 ^ 53, "counter:top: the limit") + 1, -1 do
    entries[i] = nil
  end
  return entries
end

---@class hookperf.Histogram
---@field count hookperf.Int|number
---@field min hookperf.Int|number?
---@field max hookperf.Int|number?
---@field private slots table<integer, any> slot n holds the values from 2^(n-1) up to 2^n
local Histogram = {}
Histogram.__index = Histogram

local BAR_WIDTH = 40

--- Counts values in buckets that double in size.
---@return hookperf.Histogram
function report.histogram()
  return setmetatable({ slots = {}, count = 0 }, Histogram)
end

---@param value any
---@return integer
local function slot_of(value)
  if value < 1 then
    return 0
  elseif type(value) == "number" then
    local power = math.floor(math.log(value, 2))
    return 2 ^ power > value and power or power + 1 -- just below a power, the logarithm rounds up
  end
  return 32 + slot_of(tonumber(bit.rshift(value, 32)))
end

---@param value hookperf.Int|number zero or more
---@param count hookperf.Int|number? 1 by default
function Histogram:add(value, count)
  count = count or 1
  check_number(value, "histogram:add: the value")
  check_number(count, "histogram:add: the count")
  value = int.is_wide(value) and int.normalize(value) or value
  if value < 0 or type(value) == "number" and value >= 2 ^ 64 then
    check.fail("histogram:add: %s is not from 0 to 2^64 - 1", check.describe(value))
  end
  local slot = slot_of(value)
  self.slots[slot], self.count = add(self.slots[slot] or 0, count), add(self.count, count)
  self.min = (not self.min or value < self.min) and value or self.min
  self.max = (not self.max or value > self.max) and value or self.max
end

--- From the lowest bucket in use to the highest. `low` and `high` are both inside.
---@return { low: hookperf.Int, high: hookperf.Int, count: any }[]
function Histogram:buckets()
  local buckets = {}
  for slot = self.min and slot_of(self.min) or 1, self.max and slot_of(self.max) or 0 do
    local low = slot > 0 and bit.lshift(1ULL, slot - 1) or 0ULL
    buckets[#buckets + 1] = {
      low = int.unsigned(low),
      high = int.unsigned(slot > 0 and low + (low - 1) or low),
      count = self.slots[slot] or 0,
    }
  end
  return buckets
end

--- A row with a bar for each bucket.
---@param unit (fun(value: hookperf.Int): string)? such as `report.duration`
---@return string
function Histogram:format(unit)
  local buckets, rows, tallest = self:buckets(), {}, 1
  for _, bucket in ipairs(buckets) do
    tallest = math.max(tallest, tonumber(bucket.count) --[[@as number]])
  end
  unit = unit or int.tostring
  for i, bucket in ipairs(buckets) do
    local bar = ("#"):rep(math.ceil(tonumber(bucket.count) / tallest * BAR_WIDTH))
    rows[i] = { unit(bucket.low), unit(bucket.high), bucket.count, bar }
  end
  return report.table(rows, { "from", "to", "count" })
end

return report
