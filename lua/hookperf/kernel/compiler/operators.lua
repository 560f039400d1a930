--- The operators that mean something for several types: indexing, length and equality.
local bit = require "bit"
local check = require "hookperf.base.check"
local complaints = require "hookperf.kernel.common.complaints"
local pointers = require "hookperf.kernel.compiler.pointers"
local registry = require "hookperf.kernel.common.registry"
local shapes = require "hookperf.stores.shape"
local stores = require "hookperf.kernel.compiler.stores"
local strings = require "hookperf.kernel.compiler.strings"
local tables = require "hookperf.kernel.compiler.tables"
local value = require "hookperf.kernel.compiler.value"

local T, allows = value.tags, shapes.allows

local operators = {}

--- The one object that a value stands for, where it may also be nil or false.
---@param code hookperf.Code
---@param subject hookperf.Value
---@param complaint string
---@return hookperf.Value
function operators.object(code, subject, complaint)
  if type(subject.object) == "nil" and not subject.special then
    code:refuse("%s", subject.misuse)
  end
  value.fault_unless(code, subject, T.OBJECT, complaint)
  return subject
end

---@param code hookperf.Code
---@param subject hookperf.Value
---@param key hookperf.Value
---@return hookperf.Value
local function get_from_object(code, subject, key)
  local object, name = subject.object, value.key(key)
  local store = type(object) ~= "nil" and registry.stores[object]
  if subject.special and subject.special.get then
    return subject.special.get(code, key)
  elseif store then
    return store.kind == "map" and stores.get(code, store, key) or stores.method(code, store, name)
  elseif type(object) ~= "table" then
    code:refuse("%s", subject.misuse)
  elseif name == "state" and rawget(object, "on") and rawget(object, "every") then
    code:refuse "kernel code cannot reach hp.state; use a local as a setting, or an hp.map"
  end
  local constants = code.unit:snapshot(object, name)
  if not name then
    return tables.look_up(code, constants, key, subject.name)
  end
  local label = type(name) == "string" and "." .. name or "[" .. name .. "]"
  return value.constant(constants[name], (subject.name or "table") .. label)
end

local STRING_METHODS = "in kernel code a string has :sub and :find, # and ==, and no %s; "
  .. "send it to a function from hp.user for the rest"

---@param name any
---@return hookperf.Value
local function string_method(name)
  local builtin = strings.builtins["string." .. tostring(name)]
  return value.special({ call = builtin }, STRING_METHODS:format(check.describe(name)))
end

---@param code hookperf.Code
---@param subject hookperf.Value
---@param key hookperf.Value
---@return hookperf.Value
---@return boolean? is_lenient whether nil has members here, which are nil
function operators.get(code, subject, key)
  if allows(subject, T.OBJECT) then
    return get_from_object(code, operators.object(code, subject, complaints.INDEX), key)
  elseif subject.is_unknown then
    return value.with(value.unknown(code), { method = string_method(value.key(key)) }), true
  elseif subject.pointee or subject.array and key.tags ~= T.STRING then
    return pointers.index(code, subject.array or subject, key), true
  elseif allows(subject, T.TABLE) then
    return tables.get(code, subject, key)
  elseif allows(subject, T.STRING) then
    value.expect(code, subject, T.STRING, complaints.INDEX)
    return string_method(value.key(key))
  elseif allows(subject, T.NUMBER) then
    code:refuse(
      "this is a number, and has no members; if it is an address, give it a type, as in "
        .. 'hp.cast("struct sock", p)'
    )
  end
  return value.expect(code, subject, T.TABLE, complaints.INDEX)
end

--- Assigns to a member. Returns the table anew if it is one of the function's own.
---@param code hookperf.Code
---@param subject hookperf.Value
---@param key hookperf.Value
---@param member hookperf.Value
---@return hookperf.Value?
function operators.set(code, subject, key, member)
  if subject.members and not subject.is_unknown then
    return tables.set(code, subject, key, member)
  end
  local object = allows(subject, T.OBJECT)
    and operators.object(code, subject, complaints.INDEX).object
  local store = object and registry.stores[object]
  if not store or store.kind ~= "map" then
    code:refuse(
      "kernel code cannot change %s; keep what changes in an hp.map, or add to an hp.sum",
      subject.name and "'" .. subject.name .. "'" or "this"
    )
  end
  stores.set(code, store --[[@as hookperf.Store]], key, member)
  return nil
end

---@param code hookperf.Code
---@param subject hookperf.Value
---@return hookperf.Value
function operators.length(code, subject)
  if subject.tags == T.OBJECT and type(subject.object) == "table" then
    return value.integer(#code.unit:snapshot(subject.object))
  end
  subject = value.expect(code, subject, T.STRING + T.TABLE, complaints.LENGTH)
  local items = subject.members and tables.length(code, subject) or 0
  return value.integer(code:choose(subject.tag, "==", T.TABLE, items, subject.length or 0))
end

---@param code hookperf.Code
---@param subject hookperf.Value
---@return hookperf.Value subject with a null pointer as the integer that it also is
local function without_null(code, subject)
  if not allows(subject, T.NULL) then
    return subject
  end
  local tag = code:choose(subject.tag, "==", T.NULL, T.INTEGER, subject.tag)
  return value.with(subject, value.new(bit.bor(subject.tags - T.NULL, T.INTEGER), tag))
end

--- The test of a == b.
---@param code hookperf.Code
---@param a hookperf.Value
---@param b hookperf.Value
---@return hookperf.Word
---@return hookperf.Test
---@return hookperf.Word
function operators.equality(code, a, b)
  if a.tags == T.NIL or b.tags == T.NIL then
    return value.is(a.tags == T.NIL and b or a, T.NIL + T.NULL)
  end
  for _, side in ipairs { a, b } do
    if allows(side, T.OBJECT) and (side.tags ~= T.OBJECT or type(side.object) == "nil") then
      code:refuse("%s", side.misuse)
    end
  end
  a, b = without_null(code, a), without_null(code, b)
  local common = { tags = bit.band(a.tags, b.tags) }
  if common.tags == 0 or common.tags == T.OBJECT then
    return common.tags ~= 0 and rawequal(a.object, b.object) and 0 or 1, "==", 0
  elseif allows(common, T.TABLE) and not (a.is_unknown or b.is_unknown) then
    code:refuse "kernel code cannot compare tables; compare their members"
  end
  local difference = code:compute(a.tag, "^", b.tag)
  if allows(common, T.INTEGER) then
    for _, part in ipairs({ "bits", "fraction" }) do
      difference = code:compute(difference, "|", code:compute(a[part], "^", b[part]))
    end
  end
  if allows(common, T.STRING) then
    difference = code:compute(difference, "|", strings.difference(code, a, b))
  end
  return difference, "==", 0
end

return operators
