--- Reads and updates of maps and aggregations.
local complaints = require "hookperf.kernel.common.complaints"
local numbers = require "hookperf.kernel.compiler.numbers"
local packing = require "hookperf.kernel.compiler.packing"
local percentiles = require "hookperf.stores.percentiles"
local sending = require "hookperf.kernel.compiler.sending"
local shapes = require "hookperf.stores.shape"
local tables = require "hookperf.kernel.compiler.tables"
local tiers = require "hookperf.kernel.compiler.tiers"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

local stores = {}

local MOST_KEYS = 4
local SIGN = -0x7fffffffffffffffLL - 1

---@param code hookperf.Code
---@param map hookperf.Store
---@return hookperf.Tiers
local function tiers_of(code, map)
  local use = code.batch:use(map)
  local grows = code.batch.machine.allocates and not map.size
  return { first = use.main, second = grows and use.spare or nil, has_grown = map.has_grown }
end

--- Makes room for a value among a store's keys or values.
---@param code hookperf.Code
---@param store hookperf.Store
---@param part "key"|"value"
---@param plain hookperf.Value
---@return hookperf.Shape
local function widen(code, store, part, plain)
  local use, shape = code.batch:use(store), packing.shape_of(plain)
  if not shapes.holds(use[part], shape) then
    if use.is_settled then
      code:refuse(
        "%s is in the kernel already, where each %s is %s, and this is %s; use another "
          .. "map, or another name",
        store.label,
        part,
        shapes.describe(use[part]),
        shapes.describe(shape)
      )
    end
    use[part], code.batch.has_changed = shapes.join(use[part], shape), true
  end
  return use[part]
end

---@param code hookperf.Code
---@param map hookperf.Store
---@param key hookperf.Value not nil
---@return hookperf.Cell
---@return hookperf.Word[]
local function map_key(code, map, key)
  key = packing.plain(code, key)
  for name in pairs(key.members or {}) do
    if type(name) ~= "number" or name < 1 or name > MOST_KEYS then
      code:refuse(
        "a map's key is an integer or a string, or a list of up to %d of those",
        MOST_KEYS
      )
    end
  end
  return tables.key(code, key, widen(code, map, "key", key))
end

---@param code hookperf.Code
---@param map hookperf.Store
---@param key hookperf.Value
---@return hookperf.Value
function stores.get(code, map, key)
  if key.tags == T.NIL then
    return value.NIL
  end
  local use, absent = code.batch:use(map), code.label()
  local cell, words = map_key(code, map, value.narrow(key, -1 - T.NIL))
  local result = tables.fetch(code, tiers_of(code, map), cell, use.value, absent, function()
    local a, test, b = value.is(key, T.NIL)
    code:jump_if(a, test, b, absent)
  end)
  -- The same token is still here at a later store if no other has come between.
  code.known[map] = code.known[map] or {}
  result.update = { token = code.known[map], key = words, old = value.with(result, {}) }
  return result
end

--- Adds what the new value differs by from the one that was read, so that no other CPU's update is
--- lost. Jumps to `plainly` unless this is the key that was read, and holds a number or nothing.
---@param code hookperf.Code
---@param map hookperf.Store
---@param key hookperf.Cell
---@param key_words hookperf.Word[]
---@param new hookperf.Value
---@param plainly hookperf.Operation
local function add_difference(code, map, key, key_words, new, plainly)
  local use, old = code.batch:use(map), new.update.old
  local layout = shapes.layout(use.value)
  local obstacle = code:compute(old.tag, "&", -1 - T.NIL - T.INTEGER)
  for i, word in ipairs(key_words) do
    obstacle = code:compute(obstacle, "|", code:compute(word, "^", new.update.key[i] or 0))
  end
  for _, number in ipairs { old.bits and old or new, new } do
    obstacle = code:compute(
      obstacle,
      "|",
      code:choose(number.form, "==", value.ULL, code:compute(number.bits, ">>", 63), 0)
    )
  end
  code:jump_if(obstacle, "~=", 0, plainly)

  local amount = code:compute(new.bits, "-", old.bits or 0)
  local absent, found, full, done = code.label(), code.label(), code.label(), code.label()
  local maps = tiers_of(code, map)
  tiers.look_up(code, maps, key, absent)
  code:jump(found)
  code:add(absent)
  local first = code:gather(packing.pack(code, value.integer(amount), use.value))
  local failure = tiers.put(code, maps, key, first, tiers.ONLY_IF_NEW)
  code:jump_if(failure, "==", 0, done)
  tiers.look_up(code, maps, key, full)
  code:add(found)
  code:add_atomically({ base = "entry", offset = layout.integer * 8 }, amount)
  code:jump(done)
  code:add(full)
  tiers.count_failure(code, failure, map.refusals)
  code:add(done)
end

---@param code hookperf.Code
---@param map hookperf.Store
---@param key hookperf.Value
---@param new hookperf.Value
function stores.set(code, map, key, new)
  local maps, delete, done = tiers_of(code, map), code.label(), code.label()
  if shapes.allows(key, T.NIL) then
    key = value.expect(code, key, key.tags == T.NIL and T.INTEGER or -1 - T.NIL, complaints.KEY)
  end
  local cell, words = map_key(code, map, key)
  local a, test, b = value.is(new, T.NIL)
  code:jump_if(a, test, b, delete)
  if new.tags ~= T.NIL then
    new = packing.plain(code, value.narrow(new, -1 - T.NIL))
    local shape = widen(code, map, "value", new)
    if new.tags == T.INTEGER and new.update and new.update.token == code.known[map] then
      local plainly = code.label()
      add_difference(code, map, cell, words, new, plainly)
      code:jump(done)
      code:add(plainly)
    end
    local entry = code:gather(packing.pack(code, new, shape), math.max(shapes.words(shape), 1))
    tiers.count_failure(code, tiers.put(code, maps, cell, entry, tiers.ANY), map.refusals)
    code:jump(done)
  end
  code:add(delete)
  tiers.delete(code, maps, cell)
  code:add(done)
  code.known[map] = nil
end

---@param code hookperf.Code
---@param aggregation hookperf.Store
---@param keys hookperf.Value[]
---@return hookperf.Cell
---@return hookperf.Word[]
local function row_key(code, aggregation, keys)
  local use, members = code.batch:use(aggregation), {}
  if #keys > MOST_KEYS then
    code:refuse("an aggregation takes up to %d keys, not %d", MOST_KEYS, #keys)
  end
  for i, key in ipairs(keys) do
    members[i] = packing.plain(code, key)
  end
  -- Only then does a key have to say how many parts it has.
  if use.arity ~= #keys and use.arity ~= "any" then
    use.arity, code.batch.has_changed = use.arity and "any" or #keys, true
  end
  members.n = use.arity == "any" and value.integer(#keys) or nil
  local key = value.table(members)
  return tables.key(code, key, widen(code, aggregation, "key", key))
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
    local unsigned = code:choose(amount.form, "==", value.ULL, amount.bits, 0)
    index = code:choose(unsigned, "<", 0, store.words - 1, index)
  else
    local magnitude, sign = numbers.magnitude(code, amount.bits, amount.form)
    local slot = code:compute(code:compute(bit_length(code, magnitude), "^", sign), "-", sign)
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
  local magnitude, sign = numbers.magnitude(code, amount.bits, amount.form)
  local length = bit_length(code, code:compute(magnitude, "|", exact))
  local after_first_bit = code:compute(magnitude, "<<", code:compute(65, "-", length))
  local fraction = code:compute(after_first_bit, ">>", 64 - layout.FRACTION_BITS)
  local curve = code:compute(fraction, "*", code:compute(4 * one, "-", fraction))
  local step = code:compute(code:compute(curve, "*", layout.STEPS), "/", 3 * one * one)
  local doublings = code:compute(length, "-", layout.EXACT_BITS + 1)
  local slot = code:compute(code:compute(doublings, "*", layout.STEPS), "+", step)
  slot = code:choose(magnitude, "below", exact, magnitude, code:compute(slot, "+", exact))
  slot = code:compute(code:compute(slot, "^", sign), "-", sign)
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
---@param amount hookperf.Value?
local function add(code, aggregation, keys, amount)
  if not amount and aggregation.kind ~= "sum" then
    code:refuse(":add of %s needs a value", aggregation.label)
  end
  amount = numbers.whole(code, amount or value.integer(1), complaints.AMOUNT)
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
  code:jump(done)
  code:add(full)
  if spills(aggregation, use) then
    code:store({ global = aggregation.has_grown }, 1)
    sending.spill(code, aggregation, key_words, amount)
  else
    code:lose(aggregation.refusals)
  end
  code:add(done)
end

local NO_VALUE = "a method of an aggregation, or the result of :by, is no value in kernel code; "
  .. "call it at once, as in a:by(key):add(1)"

--- A method, which checks that it was called with a colon.
---@param name string
---@param perform fun(code: hookperf.Code, ...: hookperf.Value): hookperf.Value?
---@return hookperf.Value
local function method(name, perform)
  return value.special({
    call = function(code, self, ...)
      if not (self and self.tags == T.OBJECT) then
        code:refuse("%s is a method: call it with a colon, as in a:%s(...)", name, name)
      end
      return unpack { perform(code, ...) }
    end,
  }, NO_VALUE)
end

--- A member of an aggregation, or with `keys` of one of its rows.
---@param code hookperf.Code
---@param aggregation hookperf.Store
---@param name any
---@param keys hookperf.Value[]?
---@return hookperf.Value
function stores.method(code, aggregation, name, keys)
  if name == "add" then
    return method(name, function(_, amount) add(code, aggregation, keys or {}, amount) end)
  elseif name == "by" and not keys then
    return method(name, function(_, ...)
      local chosen = { ... }
      return value.special({
        get = function(_, key) return stores.method(code, aggregation, value.key(key), chosen) end,
      }, NO_VALUE)
    end)
  elseif name == "delete" and not keys then
    return method(name, function(_, ...)
      local use, key, key_words = code.batch:use(aggregation), row_key(code, aggregation, { ... })
      code:call("map_delete_elem", { map = use.main }, { address = key })
      code:call("map_delete_elem", { map = use.spare }, { address = key })
      if spills(aggregation, use) then
        local done = code.label()
        code:jump_if(code:load { global = aggregation.has_grown }, "==", 0, done)
        sending.spill(code, aggregation, key_words, nil)
        code:add(done)
      end
    end)
  end
  return code:refuse(
    "in kernel code %s has :add, :by(...):add and :delete, and no '%s'; read it "
      .. "in user space, or keep what the kernel must read in an hp.map",
    aggregation.label,
    name
  )
end

return stores
