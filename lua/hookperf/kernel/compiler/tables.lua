--- Tables: the flat ones that kernel code makes, and the script's own, which are constants.
local complaints = require "hookperf.kernel.common.complaints"
local packing = require "hookperf.kernel.compiler.packing"
local shapes = require "hookperf.stores.shape"
local tiers = require "hookperf.kernel.compiler.tiers"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

local tables = {}

local LONGEST_KEY = 512 -- bytes, up to Linux 5.10
local LONGEST_ARRAY = 1024
local ONLY_NIL = { tags = T.NIL } ---@type hookperf.Shape

---@param code hookperf.Code
---@param plain hookperf.Value
---@param shape hookperf.Shape
---@return hookperf.Cell
---@return hookperf.Word[]
function tables.key(code, plain, shape)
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

--- The value that a map has for a key, or nil.
---@param code hookperf.Code
---@param map hookperf.Tiers
---@param key hookperf.Cell
---@param shape hookperf.Shape
---@param absent hookperf.Operation a label that nothing has jumped to yet
---@param skip fun()? may jump there
---@return hookperf.Value
function tables.fetch(code, map, key, shape, absent, skip)
  local words, tag = {}, code:word(T.NIL)
  for i = 1, shapes.words(shape) do
    words[i] = code:word(0)
  end
  if skip then
    skip()
  end
  tiers.look_up(code, map, key, absent)
  for i, word in ipairs(words) do
    code:load({ base = "entry", offset = (i - 1) * 8 }, word)
  end
  code:move(tag, shapes.has_tag(shape) and words[1] or shape.tags)
  code:add(absent)
  local present = packing.unpack(code, shape, words)
  return value.with(present, value.new(shapes.join(shape, ONLY_NIL).tags, tag))
end

--- Looks in a table of the script's by a key that is not constant: the table becomes a map.
---@param code hookperf.Code
---@param constants table
---@param key hookperf.Value
---@param name string?
---@return hookperf.Value
function tables.look_up(code, constants, key, name)
  key = packing.plain(code, key)
  local key_shape, shape, last = packing.shape_of(key), ONLY_NIL, -1
  for entry_key, entry in pairs(constants) do
    local own = shapes.of(entry_key, true)
    if own and not shapes.of(entry) then
      value.fixed(
        code,
        key,
        (
          "kernel code can look in %s by a key that varies only if its values "
          .. "are integers, strings, booleans or flat tables of those; choose with an if"
        ):format(name and "'" .. name .. "'" or "a table")
      )
    elseif own then
      key_shape = shapes.join(key_shape, own)
      shape = shapes.join(shape, shapes.of(entry) --[[@as hookperf.Shape]])
      last =
        math.max(last, type(entry_key) == "number" and entry_key >= 0 and entry_key or math.huge)
    end
  end
  if last < 0 then
    return value.NIL
  end

  local absent, machine = code.label(), code.batch.machine
  if last >= LONGEST_ARRAY or key.tags ~= T.INTEGER then
    local map = machine.constants(code.unit, constants, key_shape, shape)
    return tables.fetch(code, { first = map }, tables.key(code, key, key_shape), shape, absent)
  end
  local map = machine.constants(code.unit, constants, last + 1, shape)
  return tables.fetch(
    code,
    { first = map },
    code:gather { key.bits },
    shape,
    absent,
    function() code:jump_if(last, "below", key.bits, absent) end
  )
end

--- The item of a list at a position that is not constant.
---@param code hookperf.Code
---@param list hookperf.Value
---@param key hookperf.Value
---@return hookperf.Value
local function item_at(code, list, key)
  local items, shape = {}, ONLY_NIL
  for position, member in pairs(list.members) do
    if type(position) == "string" and shapes.allows(key, T.STRING) and not key.is_unknown then
      code:refuse "the name of a table's member must be constant in kernel code; use an hp.map"
    end
    items[position] = type(position) == "number" and packing.plain(code, member, true) or nil
    shape = items[position] and shapes.join(shape, packing.shape_of(items[position])) or shape
  end
  local words = packing.pack(code, value.NIL, shape)
  key = packing.plain(code, key)
  local index = key.bits and code:choose(key.tag, "==", T.INTEGER, key.bits, -1) or -1
  for _, position in ipairs(shapes.names(items)) do
    for i, word in ipairs(packing.pack(code, items[position], shape)) do
      words[i] = code:choose(index, "==", position, word, words[i])
    end
  end
  return packing.unpack(code, shape, words)
end

---@param code hookperf.Code
---@param subject hookperf.Value
---@param key hookperf.Value
---@return hookperf.Value
function tables.get(code, subject, key)
  subject = value.expect(code, subject, T.TABLE, complaints.INDEX)
  local name = value.key(key)
  if not name then
    return item_at(code, subject, key)
  end
  return subject.members[name] or value.with(value.NIL, { name = tostring(name) })
end

--- The table with one member set.
---@param code hookperf.Code
---@param subject hookperf.Value
---@param key hookperf.Value
---@param member hookperf.Value
---@return hookperf.Value
function tables.set(code, subject, key, member)
  if not subject.owner or subject.owner.is_shared or subject.tags ~= T.TABLE then
    code:refuse "this table is a read-only copy in kernel code; make a new one with { ... }"
  end
  local name = value.key(key)
    or code:refuse "kernel code can set only constant keys of a table; use an hp.map"
  if member.members and not member.is_unknown then
    packing.plain(code, member, true)
  end
  return value.with(subject, { members = value.with(subject.members, { [name] = member }) })
end

---@param code hookperf.Code
---@param list hookperf.Value
---@return hookperf.Word
function tables.length(code, list)
  local length = #list.members ---@type hookperf.Word
  for position = #list.members, 1, -1 do
    local a, test, b = value.is(list.members[position] or value.NIL, T.NIL)
    length = code:choose(a, test, b, position - 1, length)
  end
  return length
end

return tables
