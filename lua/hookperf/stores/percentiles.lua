--- A row of `hp.percentiles`. Each value is counted under a *stand-in* that is within 3% of it.
---
--- A whole number below EXACT stands for itself. Each doubling above is cut into STEPS slots. Those
--- grow with their values, along a parabola, since the kernel has no logarithm; even ones would
--- make a row a third larger.
local bit = require "bit"
local check = require "hookperf.base.check"
local format = require "hookperf.base.format"
local int = require "hookperf.base.int"
local json = require "hookperf.base.json"

local percentiles = {}

local EXACT_BITS, STEPS, FRACTION_BITS = 6, 13, 16
local EXACT, ONE = 2 ^ EXACT_BITS, 2 ^ FRACTION_BITS
local LAST_SLOT = EXACT + (64 - EXACT_BITS) * STEPS - 1

--- In the kernel a row starts with four words: the greatest and the inverted least of the values
--- from zero up, and then of the negative ones. The counts follow, from slot -LAST_SLOT up.
percentiles.layout = {
  EXACT_BITS = EXACT_BITS,
  STEPS = STEPS,
  FRACTION_BITS = FRACTION_BITS,
  MIDDLE = 4 + LAST_SLOT,
  WORDS = 4 + 2 * LAST_SLOT + 1,
}

--- What is printed of a row, between its count and its maximum.
local PRINTED = { 50, 90, 99, 99.9 }

percentiles.COLUMNS = { "count", "p50", "p90", "p99", "p99.9", "max" }

--- Where each step begins, from 1 to 2.
local STARTS = {}
for step = 0, STEPS do
  STARTS[step] = 3 - math.sqrt(4 - 3 * step / STEPS)
end

--- The number that is off by the same share from both ends of a step.
---@param length integer the bits before the point
---@param step integer
---@param is_whole boolean it stands only for whole numbers, and is one
---@return number
local function centre_of(length, step, is_whole)
  local low, high = math.ldexp(STARTS[step], length - 1), math.ldexp(STARTS[step + 1], length - 1)
  if is_whole then
    return math.floor(2 / (1 / math.ceil(low) + 1 / (math.ceil(high) - 1)) + 0.5)
  end
  return 2 / (1 / low + 1 / high)
end

---@param slot integer
---@return number
local function stand_in_at(slot)
  local beyond = math.abs(slot) - EXACT
  if beyond < 0 then
    return slot
  end
  local centre = centre_of(EXACT_BITS + 1 + math.floor(beyond / STEPS), beyond % STEPS, true)
  return slot < 0 and -centre or centre
end

---@param value any in the one form of an integer, or a fraction
---@return number
local function stand_in_for(value)
  local magnitude = value < 0 and -value or value
  if type(magnitude) ~= "number" then
    -- Rounding to a Lua number could carry it into the next slot.
    magnitude = tonumber(bit.band(0ULL + magnitude, -2048LL)) --[[@as number]]
  elseif magnitude < EXACT and magnitude % 1 == 0 then
    return value
  end
  local mantissa, length = math.frexp(magnitude)
  local fraction = math.floor(mantissa * 2 * ONE) - ONE
  local step = math.floor(fraction * (4 * ONE - fraction) * STEPS / (3 * ONE * ONE))
  return (value < 0 and -1 or 1) * centre_of(length, step, magnitude % 1 == 0)
end

---@param state table counts by stand-in, and `min` and `max`
---@param min any
---@param max any
local function stretch(state, min, max)
  state.min = (not state.min or int.less(min, state.min)) and min or state.min
  state.max = (not state.max or int.less(state.max, max)) and max or state.max
end

---@param state table
---@param value any
function percentiles.add(state, value)
  local stand_in = stand_in_for(value)
  state[stand_in] = (state[stand_in] or 0) + 1
  stretch(state, value, value)
end

--- The least or the greatest value. If an update of it is under way, its slot's stand-in serves.
---@param words any
---@param stand_in number
---@param is_least boolean
---@return any
local function extreme(words, stand_in, is_least)
  local word = words[(stand_in < 0 and 2 or 0) + (is_least and 1 or 0)]
  word = is_least and bit.bnot(word) or word
  local value = stand_in < 0 and int.signed(word) or int.unsigned(0ULL + word)
  return stand_in_for(value) == stand_in and value or stand_in
end

---@param state table
---@param words any a row of the kernel's
function percentiles.add_words(state, words)
  local counts, lowest, highest = words + percentiles.layout.MIDDLE, nil, nil
  for slot = -LAST_SLOT, LAST_SLOT do
    if counts[slot] ~= 0 then
      highest = stand_in_at(slot)
      lowest, state[highest] = lowest or highest, (state[highest] or 0) + tonumber(counts[slot])
    end
  end
  if lowest and highest then
    stretch(state, extreme(words, lowest, true), extreme(words, highest, false))
  end
end

---@class hookperf.Percentiles
---@field count integer
---@field min hookperf.Int|number? absent while there is no value
---@field max hookperf.Int|number? likewise
---@field package counts table<number, integer>
---@field package stand_ins number[] in order
---@field package unit fun(value: any): string
local Percentiles = {}
Percentiles.__index = Percentiles

---@param state table
---@param unit fun(value: any): string
---@return hookperf.Percentiles
function percentiles.new(state, unit)
  local count, stand_ins = 0, {}
  for stand_in, times in pairs(state) do
    if type(stand_in) == "number" then
      count, stand_ins[#stand_ins + 1] = count + times, stand_in
    end
  end
  table.sort(stand_ins)
  local self = { count = count, min = state.min, max = state.max, unit = unit }
  self.counts, self.stand_ins = state, stand_ins
  return setmetatable(self, Percentiles)
end

--- The least value that so many percent of all do not exceed, within 3%; nil if there are none.
---@param percent number from 0 to 100
---@return hookperf.Int|number?
function Percentiles:at(percent)
  if getmetatable(self) ~= Percentiles then
    check.fail "at is a method: call it with a colon, as in value:at(99)"
  elseif type(percent) ~= "number" or not (percent >= 0 and percent <= 100) then
    check.fail("at: the percent must be a number from 0 to 100, not %s", check.describe(percent))
  end
  -- 99.9 is a little more than it says, which would make it the last of 1,000 values.
  local rank = math.ceil(percent / 100 * self.count * (1 - 2 ^ -50))
  if rank <= 1 or rank >= self.count then
    return rank <= 1 and self.min or self.max
  end
  local index = 0
  while rank > 0 do
    index = index + 1
    rank = rank - self.counts[self.stand_ins[index]]
  end
  local value = int.normalize(self.stand_ins[index]) or self.stand_ins[index]
  return int.less(value, self.min) and self.min or int.less(self.max, value) and self.max or value
end

--- The stand-ins in order, with how often each was counted.
---@param value hookperf.Percentiles
---@return { high: number, count: integer }[]
function percentiles.slots(value)
  local slots = {}
  for i, stand_in in ipairs(value.stand_ins) do
    slots[i] = { high = stand_in, count = value.counts[stand_in] }
  end
  return slots
end

--- What is printed of a row, by the names of COLUMNS.
---@param value hookperf.Percentiles
---@return table<string, any>
function percentiles.figures(value)
  local figures = { count = value.count, max = value.max }
  for _, percent in ipairs(PRINTED) do
    figures["p" .. percent] = value:at(percent)
  end
  return figures
end

json.figures[Percentiles] = percentiles.figures

---@return string
function Percentiles:__tostring()
  local figures, cells = percentiles.figures(self), {}
  for i, name in ipairs(percentiles.COLUMNS) do
    cells[i] = name == "count" and self.count or figures[name] and self.unit(figures[name])
  end
  return format.table({ cells }, percentiles.COLUMNS)
end

return percentiles
