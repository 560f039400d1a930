--- `hp.map` and the script's constant tables, in the kernel's maps.
local numbers = require "hookperf.kernel.compiler.numbers"
local packing = require "hookperf.kernel.compiler.packing"
local shapes = require "hookperf.stores.shape"
local stores = require "hookperf.kernel.compiler.stores"
local tiers = require "hookperf.kernel.compiler.tiers"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

--- A read of a map. Storing a number that comes from it adds the difference, so that no other CPU's
--- update is lost.
---@class hookperf.Update
---@field token table `code.known[map]`, for as long as nothing else has been stored there
---@field read table is in `code.known` where every path has made it
---@field member_token table? the same for one member of its tables
---@field key hookperf.Word[]
---@field old hookperf.Value

local maps = {}

local LONGEST_KEY = 512 -- bytes, up to Linux 5.10
local LONGEST_ARRAY = 1024

---@param code hookperf.Code
---@param plain hookperf.Value
---@param shape hookperf.Shape
---@return hookperf.Cell
---@return hookperf.Word[]
function maps.key(code, plain, shape)
  local words = packing.pack(code, plain, shape)
  if #words * 8 > LONGEST_KEY then
    code:refuse(
      "this key takes %d bytes, and the limit is %d; give hp.str a smaller max",
      #words * 8,
      LONGEST_KEY
    )
  end
  return code:gather(words, math.max(#words, 1))
end

---@param code hookperf.Code
---@param map hookperf.Store
---@param key hookperf.Value
---@return hookperf.Cell
---@return hookperf.Word[]
local function key_in(code, map, key)
  key = value.narrow(key, -1 - T.NIL)
  return maps.key(code, key, stores.widen(code, map, "key", packing.shape_of(key)))
end

---@param code hookperf.Code
---@param map hookperf.Store
---@return hookperf.Tiers
local function tiers_of(code, map)
  local use = code.batch:use(map)
  local grows = code.batch.machine.allocates and not map.size
  return { first = use.main, second = grows and use.spare or nil, has_grown = map.has_grown }
end

--- The value that a map has for a key, or nil.
---@param code hookperf.Code
---@param map hookperf.Tiers
---@param key hookperf.Cell
---@param shape hookperf.Shape
---@param ... any a test, where that holds there is none
---@return hookperf.Value
local function fetch(code, map, key, shape, ...)
  local words, tag, absent = {}, code:word(T.NIL), code.label()
  for i = 1, shapes.words(shape) do
    words[i] = code:word(0)
  end
  if ... then
    local a, test, b = ...
    code:jump_if(a, test, b, absent)
  end
  tiers.look_up(code, map, key, absent)
  for i, word in ipairs(words) do
    code:load({ base = "entry", offset = (i - 1) * 8 }, word)
  end
  code:move(tag, shapes.has_tag(shape) and words[1] or shape.tags)
  code:add(absent)
  local present = packing.unpack(code, shape, words)
  return value.with(present, value.new(shapes.join(shape, { tags = T.NIL }).tags, tag))
end

--- The constants become a map.
---@param code hookperf.Code
---@param constants table
---@param key hookperf.Value
---@param shape hookperf.Shape of the values
---@return hookperf.Value
function maps.look_up(code, constants, key, shape)
  local key_shape, last, machine = packing.shape_of(key), 0, code.batch.machine
  for name in pairs(constants) do
    key_shape = shapes.join(key_shape, shapes.of(name, true) or shapes.EMPTY)
    local is_index = type(name) == "number" and name >= 0 and name % 1 == 0
    last = math.max(last, is_index and name or math.huge)
  end
  if last >= LONGEST_ARRAY or key.tags ~= T.INTEGER then
    local map = machine.constants(code.unit, constants, key_shape, shape)
    return fetch(code, { first = map }, maps.key(code, key, key_shape), shape)
  end
  local map = machine.constants(code.unit, constants, last + 1, shape)
  return fetch(code, { first = map }, code:gather { key.bits }, shape, key.bits, "above", last)
end

--- The name under which `code.known` has a member's token.
---@param map hookperf.Store
---@param name any
---@return string
local function member_key(map, name) return ("%p %s"):format(map, name) end

---@param code hookperf.Code
---@param map hookperf.Store
---@param key hookperf.Value
---@return hookperf.Value
function maps.get(code, map, key)
  local cell, words = key_in(code, map, key)
  local result =
    fetch(code, tiers_of(code, map), cell, code.batch:use(map).value, value.is(key, T.NIL))
  local function update_of(old)
    return { token = code.known[map], read = cell, key = words, old = value.with(old, {}) }
  end
  code.known[cell] = true
  result.update = update_of(result)
  for name, member in pairs(result.members or {}) do
    code.known[member_key(map, name)] = code.known[member_key(map, name)] or {}
    member.update = update_of(member)
    member.update.member_token = code.known[member_key(map, name)]
  end
  return result
end

--- Jumps unless this is the key that was read, and that held a number or one of `others`.
---@param code hookperf.Code
---@param key hookperf.Word[]
---@param new hookperf.Value
---@param others integer
---@param otherwise hookperf.Operation
---@return hookperf.Word difference
local function difference_of(code, key, new, others, otherwise)
  local old = new.update.old
  local obstacle = code:compute(old.tag, "&", -1 - T.INTEGER - others)
  for i, word in ipairs(key) do
    obstacle = code:compute(obstacle, "|", code:compute(word, "^", new.update.key[i] or 0))
  end
  for _, number in ipairs { old.bits and old or new, new } do
    obstacle = code:compute(obstacle, "|", numbers.is_large(code, number))
  end
  code:jump_if(obstacle, "~=", 0, otherwise)
  return code:compute(new.bits, "-", old.bits or 0)
end

---@param code hookperf.Code
---@param map hookperf.Store
---@param key hookperf.Cell
---@param amount hookperf.Word
local function add(code, map, key, amount)
  local shape, both = code.batch:use(map).value, tiers_of(code, map)
  local absent, found, full, done = code.label(), code.label(), code.label(), code.label()
  tiers.look_up(code, both, key, absent)
  code:jump(found)
  code:add(absent)
  local first = code:gather(packing.pack(code, value.integer(amount), shape))
  local failure = tiers.put(code, both, key, first, tiers.ONLY_IF_NEW)
  code:jump_if(failure, "==", 0, done)
  tiers.look_up(code, both, key, full)
  code:add(found)
  code:add_atomically({ base = "entry", offset = shapes.layout(shape).integer * 8 }, amount)
  code:jump(done)
  code:add(full)
  tiers.count_failure(code, failure, map.refusals)
  code:add(done)
end

---@param code hookperf.Code
---@param map hookperf.Store
---@param new hookperf.Value
---@param member_token table?
---@return boolean
local function is_update(code, map, new, member_token)
  local update = new.tags == T.INTEGER and new.update or {}
  return code.known[update.read]
      and update.token == code.known[map]
      and update.member_token == member_token
    or false
end

---@param code hookperf.Code
---@param map hookperf.Store
---@param key hookperf.Value
---@param new hookperf.Value
function maps.set(code, map, key, new)
  local both, shape, delete, done =
    tiers_of(code, map), code.batch:use(map).value, code.label(), code.label()
  local cell, words = key_in(code, map, key)
  local a, test, b = value.is(new, T.NIL)
  code:jump_if(a, test, b, delete)
  if new.tags ~= T.NIL then
    new = value.narrow(new, -1 - T.NIL)
    if is_update(code, map, new, nil) then
      local plainly = code.label()
      add(code, map, cell, difference_of(code, words, new, T.NIL, plainly))
      code:jump(done)
      code:add(plainly)
    end
    local entry = code:gather(packing.pack(code, new, shape), math.max(shapes.words(shape), 1))
    tiers.count_failure(code, tiers.put(code, both, cell, entry, tiers.ANY), map.refusals)
    code:jump(done)
  end
  code:add(delete)
  tiers.delete(code, both, cell)
  code:add(done)
end

---@param code hookperf.Code
---@param map hookperf.Store
---@param key hookperf.Value
---@param name any
---@param new hookperf.Value
function maps.set_member(code, map, key, name, new)
  local shape, member, done = code.batch:use(map).value, nil, code.label()
  for _, other in ipairs(shapes.layout(shape).members) do
    member = other.name == name and other or member
  end
  local cell, words = key_in(code, map, key)
  tiers.look_up(code, tiers_of(code, map), cell, done)
  if shapes.has_tag(shape) then
    code:jump_if(code:load { base = "entry" }, "~=", T.TABLE, done)
  end
  if is_update(code, map, new, code.known[member_key(map, name)] or {}) then
    local plainly, offset = code.label(), 8 * (member.at + shapes.layout(member.shape).integer)
    code:add_atomically(
      { base = "entry", offset = offset },
      difference_of(code, words, new, 0, plainly)
    )
    code:jump(done)
    code:add(plainly)
  end
  for i, word in ipairs(packing.pack(code, new, member.shape)) do
    code:store({ base = "entry", offset = 8 * (member.at + i - 1) }, word)
  end
  code:add(done)
  code.known[member_key(map, name)] = nil
end

return maps
