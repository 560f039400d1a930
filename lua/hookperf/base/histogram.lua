--- Counts by bucket, for `report.histogram` and `hp.hist`.
local bit = require "bit"
local check = require "hookperf.base.check"
local format = require "hookperf.base.format"
local int = require "hookperf.base.int"
local json = require "hookperf.base.json"

local add = int.add

--- Even buckets. Slot 0 is for what lies below `min`, and the last for `max` and above.
---@class hookperf.Scale
---@field min integer
---@field max integer
---@field step integer

---@class hookperf.Histogram
---@field count hookperf.Int|number
---@field min hookperf.Int|number? absent if only the buckets are known
---@field max hookperf.Int|number? likewise
---@field package slots table<integer, any>
---@field package scale hookperf.Scale?
---@field package unit (fun(value: any): string)?
local Histogram = {}
Histogram.__index = Histogram

local BAR_WIDTH = 40

---@param scale hookperf.Scale? by default, the buckets double
---@param slots table<integer, any>? the counts so far
---@param unit (fun(value: any): string)? for printing it
---@return hookperf.Histogram
local function new(scale, slots, unit)
  local count = 0
  for _, more in pairs(slots or {}) do
    count = add(count, more)
  end
  return setmetatable({ slots = slots or {}, count = count, scale = scale, unit = unit }, Histogram)
end

--- How many bits a number takes.
---@param value any zero or more
---@return integer
local function bit_length(value)
  if value < 1 then
    return 0
  elseif type(value) == "number" then
    local power = math.floor(math.log(value, 2))
    return 2 ^ power > value and power or power + 1 -- just below a power, the logarithm rounds up
  end
  return 32 + bit_length(tonumber(bit.rshift(0ULL + value, 32)))
end

---@param scale hookperf.Scale
---@return integer
local function last_slot(scale) return math.ceil((scale.max - scale.min) / scale.step) + 1 end

--- Without a scale, slot n holds the values from 2^(n-1) up to 2^n, and slot -n their negatives.
---@param value any in the one form of an integer, or a fraction
---@param scale hookperf.Scale?
---@return integer
local function slot_of(value, scale)
  if not scale then
    return value <= -1
        and value < 0
        and -bit_length(type(value) == "number" and -value or 0ULL - value)
      or bit_length(value)
  end
  value = tonumber(value) --[[@as number]]
  if value < scale.min or value >= scale.max then
    return value < scale.min and 0 or last_slot(scale)
  end
  return math.floor((value - scale.min) / scale.step) + 1
end

---@param value hookperf.Int|number
---@param count hookperf.Int|number? 1 by default
function Histogram:add(value, count)
  count = count or 1
  check.number(value, "histogram:add: the value")
  check.number(count, "histogram:add: the count")
  value = int.is_wide(value) and int.normalize(value) or value
  if type(value) == "number" and (value >= 2 ^ 64 or value < -2 ^ 63) then
    check.fail("histogram:add: %s does not fit 64 bits", check.describe(value))
  end
  local slot = slot_of(value, self.scale)
  self.slots[slot], self.count = add(self.slots[slot] or 0, count), add(self.count, count)
  self.min = (not self.min or int.less(value, self.min)) and value or self.min
  self.max = (not self.max or int.less(self.max, value)) and value or self.max
end

---@param slot integer
---@param scale hookperf.Scale?
---@return any low
---@return any high
local function bounds_of(slot, scale)
  if scale and (slot == 0 or slot == last_slot(scale)) then
    return slot == 0 and -math.huge or scale.max, slot == 0 and scale.min - 1 or math.huge
  elseif scale then
    local low = scale.min + (slot - 1) * scale.step
    return low, math.min(low + scale.step, scale.max) - 1
  elseif slot < 0 then
    local high = bit.lshift(-1LL, -slot - 1) --[[@as any]]
    return int.signed(slot > -64 and high + (high + 1) or high), int.signed(high)
  end
  local low = slot > 0 and bit.lshift(1ULL, slot - 1) or 0ULL
  return int.unsigned(low), int.unsigned(slot > 0 and low + (low - 1) or low)
end

--- From the lowest bucket in use to the highest. `low` and `high` are both inside.
---@return { low: hookperf.Int, high: hookperf.Int, count: any }[]
function Histogram:buckets()
  local buckets, first, last = {}, math.huge, -math.huge
  for slot in pairs(self.slots) do
    first, last = math.min(first, slot), math.max(last, slot)
  end
  for slot = first, last do
    local low, high = bounds_of(slot, self.scale)
    buckets[#buckets + 1] = { low = low, high = high, count = self.slots[slot] or 0 }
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
  local function text(bound)
    local is_open = type(bound) == "number" and math.abs(bound) == math.huge
    return is_open and "..." or (unit or self.unit or int.tostring)(bound)
  end
  for i, bucket in ipairs(buckets) do
    local bar = ("#"):rep(math.ceil(tonumber(bucket.count) / tallest * BAR_WIDTH))
    rows[i] = { text(bucket.low), text(bucket.high), bucket.count, bar }
  end
  return format.table(rows, { "from", "to", "count" })
end

---@return string
function Histogram:__tostring() return self:format() end

json.figures[Histogram] = function(value)
  return { count = value.count, buckets = value:buckets() }
end

return { new = new, slot_of = slot_of, last_slot = last_slot }
