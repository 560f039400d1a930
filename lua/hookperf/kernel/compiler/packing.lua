--- Between a value and the words of a shape: the kernel's side of stores/codec.lua.
local bit = require "bit"
local numbers = require "hookperf.kernel.compiler.numbers"
local shapes = require "hookperf.stores.shape"
local strings = require "hookperf.kernel.compiler.strings"
local value = require "hookperf.kernel.compiler.value"

local T, allows = value.tags, shapes.allows

local packing = {}

local LONGEST_MEASURED = 64

--- A table of the script's as a value; nil if it is no flat one.
---@param code hookperf.Code
---@param subject hookperf.Value
---@return hookperf.Value?
function packing.flat(code, subject)
  local entries = subject.tags == T.OBJECT
    and type(subject.object) == "table"
    and code.unit:entries(subject.object)
  return entries and shapes.of(entries) and packing.table_of(entries) or nil
end

--- The value as data: a pointer is its address, a number is whole, and a table is flat.
---@param code hookperf.Code
---@param subject hookperf.Value
---@param is_member boolean?
---@return hookperf.Value
function packing.plain(code, subject, is_member)
  subject = not is_member and packing.flat(code, subject) or subject
  if allows(subject, T.OBJECT) or subject.misread then
    code:refuse("%s", subject.misread or subject.misuse)
  end
  local result = value.without_null(code, subject)
  if subject.bits then
    numbers.whole(code, value.integer(subject.bits, { fraction = subject.fraction }))
  end
  if subject.members then
    if is_member then
      code:refuse "a table in kernel code is flat, and cannot hold another; give it the members"
    end
    result.members = {}
    for _, name in ipairs(shapes.names(subject.members)) do
      result.members[name] = packing.plain(code, subject.members[name], true)
    end
  end
  return result
end

---@param constants table
---@return hookperf.Value
function packing.table_of(constants)
  local members = {}
  for name, member in pairs(constants) do
    -- A template of LuaJIT's may mark the keys that the code will set with the template itself.
    members[name] = not rawequal(member, constants) and value.constant(member) or nil
  end
  return value.table(members)
end

---@param plain hookperf.Value
---@return hookperf.Shape
function packing.shape_of(plain)
  local shape = { tags = plain.tags, is_binary = plain.is_binary, is_unknown = plain.is_unknown }
  shape.is_bool, shape.capacity =
    plain.is_bool, plain.capacity and math.ceil(plain.capacity / 8) * 8
  -- Measuring a long string again would take more than storing its length does.
  shape.is_binary = shape.is_binary or (shape.capacity or 0) > LONGEST_MEASURED or nil
  if plain.bits then
    shape.is_wide, shape.is_natural = plain.unsigned ~= 0 or nil, plain.most and true
    shape.enum = plain.enum
    -- A form that varies is told by the integer's size again.
    local form = type(plain.form) ~= "table" and plain.forms or 0
    shape.form = bit.band(form, value.forms.LONG + value.forms.UNSIGNED)
  end
  if plain.members then
    shape.members = {}
    for name, member in pairs(plain.members) do
      shape.members[name] = packing.shape_of(member)
    end
  end
  return shape
end

---@param code hookperf.Code
---@param plain hookperf.Value
---@param shape hookperf.Shape that holds it
---@return hookperf.Word[]
function packing.pack(code, plain, shape)
  local layout, words = shapes.layout(shape), {}
  for i = 1, shapes.words(shape) do
    words[i] = 0
  end
  if layout.tag then
    words[1] = plain.tag
  end
  if plain.bits then
    words[layout.integer + 1] = plain.bits
    if shapes.has_top(shape) then
      words[layout.integer + 2] = numbers.is_large(code, plain)
    end
  end
  if plain.words and shape.is_binary then
    words[layout.length + 1] = plain.length
  end
  for i, word in ipairs(plain.words or {}) do
    words[layout.bytes + i] = word
  end
  local a, test, b = value.is(plain, T.TABLE)
  if plain.members then
    for _, member in ipairs(layout.members or {}) do
      for i, word in
        ipairs(packing.pack(code, plain.members[member.name] or value.NIL, member.shape))
      do
        words[member.at + i] = code:choose(a, test, b, word, 0)
      end
    end
  end
  return words
end

---@param code hookperf.Code
---@param shape hookperf.Shape
---@param words hookperf.Word[]
---@param at integer? how many of the words come before it
---@return hookperf.Value
function packing.unpack(code, shape, words, at)
  at = at or 0
  local layout, result = shapes.layout(shape), value.new(shape.tags, words[at + 1])
  if allows(shape, T.INTEGER) then
    local number = { form = shape.form, enum = shape.enum }
    number.most = shape.is_natural and (shape.is_wide and 2 ^ 64 or 2 ^ 63 - 1024) or nil
    number.unsigned = shapes.has_top(shape) and words[at + layout.integer + 2] or 0
    value.with(value.widen(code, value.integer(words[at + layout.integer + 1], number)), result)
  end
  if allows(shape, T.STRING) then
    local first = at + layout.bytes + 1
    result.words = { unpack(words, first, first + shape.capacity / 8 - 1) }
    result.capacity, result.is_binary = shape.capacity, shape.is_binary
    result.length = shape.is_binary and words[first - 1] or strings.measure(code, result.words)
  end
  result.is_unknown, result.is_loose, result.is_bool =
    shape.is_unknown, shape.is_unknown, shape.is_bool
  if shape.members then
    result.members = {}
    for _, member in ipairs(layout.members) do
      result.members[member.name] = packing.unpack(code, member.shape, words, at + member.at)
    end
  end
  return result
end

return packing
