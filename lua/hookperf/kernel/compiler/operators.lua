--- The operators that mean something for several types: indexing, length, equality and order.
local bit = require "bit"
local check = require "hookperf.base.check"
local complaints = require "hookperf.kernel.common.complaints"
local numbers = require "hookperf.kernel.compiler.numbers"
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
  local is_known = type(subject.object) ~= "nil" or subject.special or subject.choices
  if not is_known or subject.words or subject.members or subject.pointee then
    code:refuse("%s", subject.misuse)
  end
  value.fault_unless(code, subject, T.OBJECT, complaint)
  return subject
end

---@param subject hookperf.Value
---@return hookperf.Store?
local function store_of(subject)
  return type(subject.object) ~= "nil" and registry.stores[subject.object] or nil
end

--- Whether a table of the script's has a map behind it, which is no constant.
---@param object table
---@return boolean
local function inherits_from_store(object)
  local is_seen = {}
  while type(object) == "table" and not (is_seen[object] or registry.stores[object]) do
    is_seen[object], object = true, rawget(debug.getmetatable(object) or {}, "__index")
  end
  return object ~= nil and registry.stores[object] ~= nil
end

---@param code hookperf.Code
---@param subject hookperf.Value
---@param key hookperf.Value
---@return hookperf.Value
local function get_from_object(code, subject, key)
  local object, store, name = subject.object, store_of(subject), value.key(key)
  if subject.special and subject.special.get then
    return subject.special.get(code, key)
  elseif store and store.kind == "map" then
    return stores.get(code, store, key)
  elseif store or subject.choices then
    return stores.method(
      code,
      store and { choices = { store }, choice = store.id } or subject,
      name
    )
  elseif type(object) ~= "table" then
    code:refuse("%s", subject.misuse)
  elseif name == "state" and rawget(object, "on") and rawget(object, "every") then
    code:refuse "kernel code cannot reach hp.state; use a local as a setting, or an hp.map"
  elseif inherits_from_store(object) then
    code:refuse "kernel code cannot follow __index to an hp.map; index the map itself"
  elseif not name then
    return tables.look_up_in_script(code, subject, key)
  end
  local label = type(name) == "string" and "." .. name or "[" .. name .. "]"
  return value.constant(code.unit:snapshot(object, name)[name], (subject.name or "table") .. label)
end

local STRING_METHODS = "in kernel code a string has :sub, :find and :byte, # and ==, and no %s; "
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
function operators.get(code, subject, key)
  if allows(subject, T.OBJECT) then
    return get_from_object(code, operators.object(code, subject, complaints.INDEX), key)
  elseif allows(subject, T.TABLE) then
    return tables.get(code, subject, key)
  elseif subject.is_loose then
    local found = pointers.index_loosely(code, subject, key)
    return value.with(found, { method = string_method(value.key(key)) })
  elseif subject.pointee or subject.array and key.tags ~= T.STRING then
    return pointers.index(code, subject.array or subject, key)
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
  if subject.members then
    subject = value.expect(code, subject, T.TABLE, complaints.INDEX)
    member = subject.home and stores.set_member(code, subject, key, member) or member
    return tables.set(code, subject, key, member)
  end
  local object = allows(subject, T.OBJECT) and operators.object(code, subject, complaints.INDEX)
  if subject.tags == T.NIL then
    value.expect(code, subject, T.TABLE, complaints.INDEX)
  end
  local store = object and store_of(object)
  if object and object.special and object.special.set then
    object.special.set(code, key, member)
  elseif store and store.kind == "map" then
    stores.set(code, store, key, member)
  else
    code:refuse(
      "kernel code cannot change %s; keep what changes in an hp.map, or add to an hp.sum",
      subject.name and "'" .. subject.name .. "'" or "this"
    )
  end
  return nil
end

--- Refuses an object of the script's that has a function of its own for an operator.
---@param code hookperf.Code
---@param subject hookperf.Value
---@param name string
local function refuse_metamethod(code, subject, name)
  if type(subject.object) == "table" and rawget(debug.getmetatable(subject.object) or {}, name) then
    code:refuse(
      "kernel code cannot call %s of '%s'; work it out before",
      name,
      subject.name or "this"
    )
  end
end

---@param code hookperf.Code
---@param subject hookperf.Value
---@return hookperf.Value
function operators.length(code, subject)
  if subject.special and subject.special.length then
    return operators.object(code, subject, complaints.LENGTH).special.length(code)
  elseif subject.tags == T.OBJECT and type(subject.object) == "table" then
    refuse_metamethod(code, subject, "__len")
    return value.integer(#code.unit:snapshot(subject.object))
  end
  subject = value.expect(code, subject, T.STRING + T.TABLE, complaints.LENGTH)
  local items = subject.members and tables.length(code, subject) or 0
  local length = code:choose(subject.tag, "==", T.TABLE, items, subject.length or 0)
  return value.integer(
    length,
    { most = math.max(subject.capacity or 0, table.maxn(subject.members or {})) }
  )
end

---@param subject hookperf.Value
---@param tags integer
---@return boolean
local function is_only(subject, tags)
  return allows(subject, tags) and not allows(subject, -1 - tags - T.NIL)
end

--- A number as it compares with a string: an enum has a name, and a pointer to char its text.
---@param code hookperf.Code
---@param number hookperf.Value
---@param text hookperf.Value
---@return hookperf.Value number
---@return hookperf.Value text
local function beside_text(code, number, text)
  if number.had_name then
    code:refuse("%s", value.NAME_IS_LOST)
  elseif number.enum then
    local constants, name = number.enum.constants, value.text(text)
    if not name then
      code:refuse "an enum can be compared only with a constant name; look it up in hp.enum's table"
    elseif not next(constants) then
      code:refuse(
        "the names of %s are not known here; compare it with a number from hp.enum",
        number.enum.name
      )
    elseif not constants[name] then
      local hint = check.suggest(name, constants)
      code:refuse("this enum has no '%s'%s; it has: %s", name, hint, check.names(constants))
    end
    return number, value.constant(constants[name])
  elseif number.is_loose or number.pointee and number.pointee.is_char then
    local address = strings.address_of(code, number)
    local read = strings.read_text(code, address, text.capacity + 1)
    -- What cannot be read is no string, but it is no nil either.
    local tag = code:choose(read.tag, "==", T.STRING, T.STRING, T.FALSE)
    tag = code:choose(number.tag, "any", T.NIL, T.NIL, tag)
    return value.with(read, { tags = T.NIL + T.FALSE + T.STRING, tag = tag }), text
  elseif number.pointee or number.forms == value.forms.LONG + value.forms.UNSIGNED then
    code:refuse "this is an address, which never equals a string; read that with hp.str(p)"
  end
  return number, text
end

--- Refuses a comparison that C's types make false whatever the values are.
---@param code hookperf.Code
---@param one hookperf.Value
---@param other hookperf.Value
local function check_comparable(code, one, other)
  if allows(one, T.OBJECT) and (one.tags ~= T.OBJECT or type(one.object) == "nil") then
    code:refuse("%s", one.misuse)
  elseif one.is_bool and is_only(other, T.NUMBER) and not other.is_loose then
    code:refuse("%s", numbers.BOOL_IS_NO_NUMBER)
  elseif one.misread and is_only(other, T.NUMBER) and not (other.pointee or other.is_loose) then
    code:refuse("%s", one.misread)
  end
  refuse_metamethod(code, one, "__eq")
end

--- The test of a == b, where `a` may be a string or else a number that has a name.
---@param code hookperf.Code
---@param a hookperf.Value
---@param b hookperf.Value a string
---@return hookperf.Word
---@return hookperf.Test
---@return hookperf.Word
local function equality_either_way(code, a, b)
  local function holds(tags)
    local left, test, right = operators.equality(code, value.narrow(a, tags), b)
    return code:choose(left, test, right, 1, 0)
  end
  local is_no_name = a.enum and b.text and next(a.enum.constants) and not a.enum.constants[b.text]
  local as_number, as_other = is_no_name and 0 or holds(T.NUMBER), holds(-1 - T.NUMBER)
  return code:choose(a.tag, "any", T.NUMBER, as_number, as_other), "~=", 0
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
  check_comparable(code, a, b)
  check_comparable(code, b, a)
  if is_only(a, T.STRING) and is_only(b, T.NUMBER) then
    b, a = beside_text(code, b, a)
  elseif is_only(b, T.STRING) and is_only(a, T.NUMBER) then
    a, b = beside_text(code, a, b)
  elseif value.has_name(a) and is_only(b, T.STRING) then
    return equality_either_way(code, a, b)
  elseif value.has_name(b) and is_only(a, T.STRING) then
    return equality_either_way(code, b, a)
  end
  a, b = value.without_null(code, a), value.without_null(code, b)
  local common = { tags = bit.band(a.tags, b.tags) }
  if common.tags == 0 or common.tags == T.OBJECT then
    return common.tags ~= 0 and rawequal(a.object, b.object) and 0 or 1, "==", 0
  elseif allows(common, T.TABLE) then
    code:refuse "kernel code cannot compare tables; compare their members"
  end
  local difference = code:compute(a.tag, "^", b.tag)
  for _, part in ipairs(allows(common, T.INTEGER) and { "bits", "fraction" } or {}) do
    difference = code:compute(difference, "|", code:compute(a[part], "^", b[part]))
  end
  if allows(common, T.STRING) then
    difference = code:compute(difference, "|", strings.difference(code, a, b))
  end
  return difference, "==", 0
end

--- The test of a < b or a <= b.
---@param code hookperf.Code
---@param a hookperf.Value
---@param how "<"|"<="
---@param b hookperf.Value
---@return hookperf.Word
---@return hookperf.Test
---@return hookperf.Word
function operators.order(code, a, how, b)
  if
    not (
      is_only(a, T.STRING) and allows(b, T.STRING) or is_only(b, T.STRING) and allows(a, T.STRING)
    )
  then
    return numbers.order(code, a, how, b)
  end
  a = value.expect(code, a, T.STRING, complaints.LEFT_OF_TEXT)
  return strings.order(code, a, how, value.expect(code, b, T.STRING, complaints.RIGHT_OF_TEXT))
end

return operators
