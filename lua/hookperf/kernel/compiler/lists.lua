--- Lists: the tables that kernel code fills at positions that vary. Such a table lies in the frame,
--- so every name for it sees each change.
local complaints = require "hookperf.kernel.common.complaints"
local numbers = require "hookperf.kernel.compiler.numbers"
local packing = require "hookperf.kernel.compiler.packing"
local pointers = require "hookperf.kernel.compiler.pointers"
local shapes = require "hookperf.stores.shape"
local types = require "hookperf.types"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

--- What all the lists that one instruction makes have in them.
---@class hookperf.ListType
---@field item hookperf.Shape
---@field pointee hookperf.CType|false|nil if all are pointers to that
---@field is_loose boolean? some have no C type,
---@field has_null boolean? and some of those may be null pointers

---@class hookperf.List
---@field type hookperf.ListType
---@field cell hookperf.Cell its length, and then its items
---@field length hookperf.Variable

local lists = {}

local MOST_WORDS = 1024

local NO_VALUE =
  "a list can be indexed, passed and sent, but not stored or compared; store its items"
local NO_NAMES = "a table that kernel code fills at positions that vary is a list, and has no "
  .. "named members; keep those in an hp.map"
local GAP = "a list is filled from 1 on, and can have no gap"

---@param list hookperf.List
---@return integer words of an item
---@return integer room for so many
local function measure(list)
  local words = math.max(shapes.words(list.type.item), 1)
  return words, math.floor(MOST_WORDS / words)
end

--- Makes an item the entry.
---@param code hookperf.Code
---@param list hookperf.List
---@param index hookperf.Word from 0
---@return hookperf.Memory[] words
local function reach(code, list, index)
  local size, room = measure(list)
  local words = {}
  code:point(list.cell, code:compute(index, "*", 8 * size), 8 * size * (room - 1))
  for i = 1, shapes.words(list.type.item) do
    words[i] = { base = "entry", cell = list.cell, offset = 8 * i }
  end
  return words
end

---@param code hookperf.Code
---@param list hookperf.List
---@param key hookperf.Value
---@return hookperf.Value
local function get(code, list, key)
  local item = list.type.item
  if item.tags == 0 or not shapes.allows(key, T.NUMBER) then
    return value.NIL
  end
  key = packing.plain(code, key)
  local index, length, words = code:compute(key.bits, "-", 1), code:word(list.length), {}
  for i, memory in ipairs(reach(code, list, index)) do
    words[i] = code:choose(index, "below", length, code:load(memory), 0)
  end
  local found = packing.unpack(code, item, words)
  if list.type.pointee or list.type.has_null and item.tags == T.INTEGER then
    found = pointers.new(code, found.bits, list.type.pointee or nil)
  end
  found.is_loose = found.is_loose or list.type.is_loose
  return value.if_so(code, found, index, "below", length)
end

--- Makes room for an item among the list's types.
---@param code hookperf.Code
---@param list hookperf.List
---@param item hookperf.Value not nil
---@return hookperf.Word[] words
local function admit(code, list, item)
  local plain, type = packing.plain(code, item), list.type
  if item.owner then
    item.owner.is_shared = true
  end
  local shape, pointee =
    packing.shape_of(plain), shapes.allows(item, -1 - T.NUMBER) == false and item.pointee
  if
    type.pointee ~= nil and not (type.pointee and pointee and types.are_same(type.pointee, pointee))
  then
    pointee = false
  end
  if not shapes.holds(type.item, shape) or not type.pointee ~= not pointee then
    type.item, type.pointee = shapes.join(type.item, shape), pointee or false
    code.batch.has_changed = true
  end
  local has_null = item.is_loose and shapes.allows(item, T.NULL)
  if item.is_loose and not type.is_loose or has_null and not type.has_null then
    type.is_loose, type.has_null, code.batch.has_changed = true, type.has_null or has_null, true
  end
  if shapes.words(type.item) > MOST_WORDS then
    code:refuse(
      "an item of a list takes at most %d bytes; give hp.str a smaller max",
      8 * MOST_WORDS
    )
  end
  return packing.pack(code, plain, type.item)
end

---@param code hookperf.Code
---@param list hookperf.List
---@param index hookperf.Word from 0
---@param words hookperf.Word[]
local function write(code, list, index, words)
  for i, memory in ipairs(reach(code, list, index)) do
    code:store(memory, words[i])
  end
end

---@param code hookperf.Code
---@param list hookperf.List
---@param key hookperf.Value
---@param item hookperf.Value
local function set(code, list, key, item)
  if key.tags == T.STRING then
    code:refuse(NO_NAMES)
  end
  local position = numbers.whole(code, key, complaints.POSITION).bits --[[@as hookperf.Word]]
  local index, removes, done = code:compute(position, "-", 1), code.label(), code.label()
  local a, test, b = value.is(item, T.NIL)
  code:jump_if(a, test, b, removes)
  if item.tags ~= T.NIL then
    local words, room = admit(code, list, value.narrow(item, -1 - T.NIL)), select(2, measure(list))
    code:fault_if(index, "above", list.length, GAP)
    code:fault_if(index, "not below", room, ("this list is full at %d items"):format(room))
    write(code, list, index, words)
    code:jump_if(index, "~=", list.length, done)
    code:move(list.length, position)
    code:jump(done)
  end
  code:add(removes)
  code:jump_if(index, "not below", list.length, done)
  code:fault_if(position, "~=", list.length, GAP)
  code:move(list.length, index)
  code:add(done)
end

--- Has the instruction that made the table make a list, and starts over.
---@param code hookperf.Code
---@param table hookperf.Value
---@return any never
function lists.convert(code, table)
  for name in pairs(table.members) do
    if type(name) ~= "number" then
      code:refuse(NO_NAMES)
    end
  end
  code.batch.lists[table.owner.site] = { item = shapes.EMPTY }
  return code:restart()
end

--- The list that a new table has turned out to be; else nil.
---@param code hookperf.Code
---@param table hookperf.Value
---@return hookperf.Value?
function lists.instead_of(code, table)
  local list = { type = code.batch.lists[table.owner.site], cell = { count = 1 + MOST_WORDS } }
  if not list.type then
    return nil
  end
  local positions = shapes.names(table.members)
  list.length = code:move({ cell = list.cell, index = 0 }, positions[#positions] or 0)
  for _, position in ipairs(positions) do
    if position < 1 then
      code:refuse(GAP)
    end
    write(code, list, position - 1, admit(code, list, table.members[position]))
  end
  return value.special({
    list = list,
    get = function(_, key) return get(code, list, key) end,
    set = function(_, key, item) set(code, list, key, item) end,
    length = function() return value.integer(code:word(list.length), { most = MOST_WORDS }) end,
  }, NO_VALUE)
end

--- How a list is sent.
---@param code hookperf.Code
---@param list hookperf.List
---@return hookperf.Shape shape
---@return hookperf.Word size of what it has now, in bytes
function lists.describe(code, list)
  local stride, room = shapes.words(list.type.item), select(2, measure(list))
  local size = code:compute(code:compute(list.length, "*", 8 * stride), "+", 8)
  return { tags = T.TABLE, item = list.type.item, room = room }, size
end

return lists
