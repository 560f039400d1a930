--- The rows of aggregations, in the kernel's maps. stores/kinds.lua reads them.
local int = require "hookperf.base.int"
local maps = require "hookperf.kernel.compiler.maps"
local numbers = require "hookperf.kernel.compiler.numbers"
local packing = require "hookperf.kernel.compiler.packing"
local percentiles = require "hookperf.stores.percentiles"
local ring = require "hookperf.kernel.compiler.ring"
local stores = require "hookperf.kernel.compiler.stores"
local tiers = require "hookperf.kernel.compiler.tiers"
local value = require "hookperf.kernel.compiler.value"

local rows = {}

local SIGN = int.SIGN

---@param code hookperf.Code
---@param aggregation hookperf.Store
---@param keys hookperf.Value[]
---@return hookperf.Cell
---@return hookperf.Word[]
local function row_key(code, aggregation, keys)
  local use, members = code.batch:use(aggregation), { unpack(keys) }
  -- Only then does a key have to say how many parts it has.
  if use.arity ~= #keys and use.arity ~= "any" then
    use.arity, code.batch.has_changed = use.arity and "any" or #keys, true
  end
  members.n = use.arity == "any" and value.integer(#keys) or nil
  local key = value.table(members)
  return maps.key(code, key, stores.widen(code, aggregation, "key", packing.shape_of(key)))
end

--- Whether rows that the kernel has no room for are kept in user space.
---@param aggregation hookperf.Store
---@param use hookperf.Use
---@return boolean
local function spills(aggregation, use) return not aggregation.size and use.arity ~= 0 end

--- How many bits a number without a sign takes.
---@param code hookperf.Code
---@param word hookperf.Word
---@return hookperf.Word
local function bit_length(code, word)
  local length = 0 ---@type hookperf.Word
  for _, width in ipairs { 32, 16, 8, 4, 2, 1 } do
    local shift = code:choose(code:compute(word, ">>", width), "~=", 0, width, 0)
    word, length = code:compute(word, ">>", shift), code:compute(length, "+", shift)
  end
  return code:compute(length, "+", word)
end

--- Where in a row each kind of aggregation puts an amount. Each gives what then updates the row.
---@type table<string, fun(code: hookperf.Code, store: hookperf.Store, amount: any): fun()>
local UPDATES = {}

function UPDATES.sum(code, _, amount)
  return function() code:add_atomically({ base = "entry" }, amount.bits) end
end

function UPDATES.hist(code, store, amount)
  local scale = store.scale
  local index ---@type hookperf.Word
  if scale then
    local steps = code:compute(code:compute(amount.bits, "-", scale.min), "/", scale.step)
    index = code:choose(amount.bits, ">=", scale.max, store.words - 1, code:compute(steps, "+", 1))
    index = code:choose(amount.bits, "<", scale.min, 0, index)
    index = code:choose(numbers.is_large(code, amount), "~=", 0, store.words - 1, index)
  else
    local magnitude, sign = numbers.magnitude(code, amount)
    local slot = numbers.with_sign(code, bit_length(code, magnitude), sign)
    index = code:compute(slot, "+", 64)
  end
  return function()
    code:add_atomically({ base = "entry", index = index, at_most = store.words - 1 }, 1)
  end
end

--- The least and the greatest are kept in such a form that a new row's zeros lose to any value.
function UPDATES.summary(code, _, amount)
  local greatest = code:compute(amount.bits, "^", SIGN)
  return function()
    code:add_atomically({ base = "entry" }, 1)
    code:add_atomically({ base = "entry", offset = 8 }, amount.bits)
    for i, rank in ipairs { code:compute(greatest, "^", -1), greatest } do
      code:raise({ base = "entry", offset = 8 + 8 * i }, rank)
    end
  end
end

--- stores/percentiles.lua explains the slots and the row.
function UPDATES.percentiles(code, store, amount)
  local layout = percentiles.layout
  local exact, one = 2 ^ layout.EXACT_BITS, 2 ^ layout.FRACTION_BITS
  local magnitude, sign = numbers.magnitude(code, amount)
  local length = bit_length(code, code:compute(magnitude, "|", exact))
  local after_first_bit = code:compute(magnitude, "<<", code:compute(65, "-", length))
  local fraction = code:compute(after_first_bit, ">>", 64 - layout.FRACTION_BITS)
  local curve = code:compute(fraction, "*", code:compute(4 * one, "-", fraction))
  local step = code:compute(code:compute(curve, "*", layout.STEPS), "/", 3 * one * one)
  local doublings = code:compute(length, "-", layout.EXACT_BITS + 1)
  local slot = code:compute(code:compute(doublings, "*", layout.STEPS), "+", step)
  slot = code:choose(magnitude, "below", exact, magnitude, code:compute(slot, "+", exact))
  slot = numbers.with_sign(code, slot, sign)
  local index, inverted = code:compute(slot, "+", layout.MIDDLE), code:compute(amount.bits, "^", -1)
  return function()
    for half, mask in ipairs { code:compute(sign, "^", -1), sign } do
      code:raise({ base = "entry", offset = 16 * half - 16 }, code:compute(amount.bits, "&", mask))
      code:raise({ base = "entry", offset = 16 * half - 8 }, code:compute(inverted, "&", mask))
    end
    code:add_atomically({ base = "entry", index = index, at_most = store.words - 1 }, 1)
  end
end

---@param code hookperf.Code
---@param aggregation hookperf.Store
---@param keys hookperf.Value[]
---@param amount hookperf.Value
function rows.add(code, aggregation, keys, amount)
  local use, key, key_words = code.batch:use(aggregation), row_key(code, aggregation, keys)
  local update = UPDATES[aggregation.kind](code, aggregation, amount)
  local spare, found, full, done = code.label(), code.label(), code.label(), code.label()

  -- `:drain` sends updates to the other of two maps while it empties one.
  code:jump_if(code:load { global = aggregation.turn }, "~=", 0, spare)
  for _, map in ipairs { use.main, use.spare } do
    local absent = code.label()
    code:look_up(map, key, absent)
    code:jump(found)
    code:add(absent)
    code:call(
      "map_update_elem",
      { map = map },
      { address = key },
      { global = code.batch.machine.zeros },
      tiers.ONLY_IF_NEW
    )
    code:look_up(map, key, full)
    code:jump(found)
    code:add(map == use.main and spare or found)
  end
  update()
  if aggregation.total_at then
    code:add_atomically({ base = "entry", offset = 8 * aggregation.total_at }, amount.bits)
  end
  code:jump(done)
  code:add(full)
  if spills(aggregation, use) then
    code:store({ global = aggregation.has_grown }, 1)
    ring.spill(code, aggregation, key_words, amount)
  else
    code:lose(aggregation.refusals)
  end
  code:add(done)
end

---@param code hookperf.Code
---@param aggregation hookperf.Store
---@param keys hookperf.Value[]
function rows.delete(code, aggregation, keys)
  local use, key, key_words = code.batch:use(aggregation), row_key(code, aggregation, keys)
  code:call("map_delete_elem", { map = use.main }, { address = key })
  code:call("map_delete_elem", { map = use.spare }, { address = key })
  if spills(aggregation, use) then
    local done = code.label()
    code:jump_if(code:load { global = aggregation.has_grown }, "==", 0, done)
    ring.spill(code, aggregation, key_words, nil)
    code:add(done)
  end
end

return rows
