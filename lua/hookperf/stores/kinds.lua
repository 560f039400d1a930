--- What a row of each kind of aggregation holds. compiler/rows.lua is the same for the kernel.
local bit = require "bit"
local ffi = require "ffi"
local histogram = require "hookperf.base.histogram"
local int = require "hookperf.base.int"
local percentiles = require "hookperf.stores.percentiles"

---@class hookperf.AggregationKind
---@field words fun(scale: hookperf.Scale?): integer how many a row has in the kernel
---@field empty fun(): any the state of a new row
---@field add fun(state: any, amount: any, store: hookperf.Store): any gives the new state
---@field add_words fun(state: any, words: any, store: hookperf.Store): any a row of the kernel's
---@field value fun(state: any, store: hookperf.Aggregate): any as scripts get it
---@field rank fun(value: any): any rows with the largest come first
---@field figures (fun(value: any): table)? what a table shows of a value, if not its own members
---@field columns string[]? those of the figures that a table shows
---@field is_large boolean? a row is too large to have a copy for each CPU

local int64 = ffi.typeof "int64_t"

local SIGN = int.SIGN
local MIDDLE_SLOT = 64

--- Whole numbers wrap at 64 bits, as in the kernel.
---@param total any
---@param amount any
---@return any
local function sum(total, amount)
  local result = total + amount
  if type(result) == "number" and result > -2 ^ 53 and result < 2 ^ 53 then
    return result
  elseif not (int.normalize(total) and int.normalize(amount)) then
    return tonumber(total) + tonumber(amount)
  end
  return int.signed(ffi.cast(int64, int.normalize(total)) + ffi.cast(int64, int.normalize(amount)))
end

---@param state table
---@param count integer
---@param total any
---@param min any
---@param max any
---@return table state
local function summarize(state, count, total, min, max)
  state.count, state.total = (state.count or 0) + count, sum(state.total or 0, total)
  state.min = (not state.min or int.less(min, state.min)) and min or state.min
  state.max = (not state.max or int.less(state.max, max)) and max or state.max
  return state
end

local function new_table() return {} end

--- Lets a kind that only counts its values add them up too, in a store that has `total_at`.
---@param kind hookperf.AggregationKind
---@return hookperf.AggregationKind
local function with_total(kind)
  local add, add_words, value = kind.add, kind.add_words, kind.value
  function kind.add(state, amount, store)
    add(state, amount, store)
    if store.total_at then
      state.total = sum(state.total or 0, amount)
    end
    return state
  end
  function kind.add_words(state, words, store)
    add_words(state, words, store)
    if store.total_at then
      state.total = sum(state.total or 0, int.signed(words[store.total_at]))
    end
    return state
  end
  function kind.value(state, store)
    local total = state.total
    state.total = nil
    local result = value(state, store)
    result.total = total
    return result
  end
  return kind
end

---@type table<string, hookperf.AggregationKind>
return {
  sum = {
    words = function() return 1 end,
    empty = function() return 0 end,
    add = sum,
    add_words = function(total, words) return sum(total, int.signed(words[0])) end,
    value = function(total) return total end,
    rank = function(value) return value end,
  },

  hist = with_total {
    words = function(scale)
      return scale and histogram.last_slot(scale) + 1 or 2 * MIDDLE_SLOT + 1
    end,
    empty = new_table,
    add = function(state, amount, store)
      local slot = histogram.slot_of(amount, store.scale)
      state[slot] = (state[slot] or 0) + 1
    end,
    add_words = function(state, words, store)
      for index = 0, store.words - 1 do
        local slot, count = store.scale and index or index - MIDDLE_SLOT, tonumber(words[index])
        state[slot] = count > 0 and (state[slot] or 0) + count or state[slot]
      end
    end,
    value = function(state, store) return histogram.new(store.scale, state, store.unit) end,
    rank = function(value) return value.count end,
    is_large = true,
  },

  summary = {
    words = function() return 4 end,
    empty = new_table,
    add = function(state, amount) return summarize(state, 1, amount, amount, amount) end,
    add_words = function(state, words)
      local min, max = bit.bxor(bit.bnot(words[2]), SIGN), bit.bxor(words[3], SIGN)
      -- The least and the greatest are written last, and may not be there yet.
      if words[0] > 0 and min <= max then
        summarize(
          state,
          tonumber(words[0]) --[[@as integer]],
          int.signed(words[1]),
          int.signed(min),
          int.signed(max)
        )
      end
      return state
    end,
    value = function(state)
      state.count, state.total = state.count or 0, state.total or 0
      state.mean = state.count > 0 and tonumber(state.total) / state.count or nil
      return state
    end,
    rank = function(value) return value.total end,
    columns = { "count", "total", "min", "mean", "max" },
  },

  percentiles = with_total {
    words = function() return percentiles.layout.WORDS end,
    empty = new_table,
    add = percentiles.add,
    add_words = percentiles.add_words,
    value = function(state, store) return percentiles.new(state, store.unit) end,
    rank = function(value) return value.count end,
    figures = percentiles.figures,
    columns = percentiles.COLUMNS,
    is_large = true,
  },
}
