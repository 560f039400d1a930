--- What the compiler knows of a Lua value: the types that it may have, and the words that hold it.
--- A type is a tag, which takes a word only if there is more than one that the value may have.
--- The words of the types that it does not have just then are zero.
local bit = require "bit"
local ffi = require "ffi"
local Code = require "hookperf.kernel.compiler.code"
local int = require "hookperf.base.int"
local shapes = require "hookperf.stores.shape"

local band, allows = bit.band, shapes.allows

--- A word, which is nil where the value cannot have the type that it belongs to.
---@alias hookperf.Part any

---@class hookperf.Value
---@field tags integer
---@field tag hookperf.Word
---@field bits hookperf.Part of an integer
---@field unsigned hookperf.Part 1 if those are to be read without a sign, else 0
---@field most number? it is known to be from 0 to this
---@field form hookperf.Part what it is to `bit`: see `value.forms`
---@field forms any all the flags that its form may have
---@field fraction hookperf.Part what it has beyond `bits`, in units of 2^-62
---@field number number? a constant, as the script has it
---@field enum hookperf.CType? names an integer
---@field had_name boolean? it may be an enum or a `char *`, but has met other numbers
---@field is_bool boolean? of C's
---@field is_switch boolean? it is a setting that is true or false
---@field is_amount boolean? in a rehearsal: it is a duration or a size
---@field pointee hookperf.CType? makes an integer a pointer
---@field misread string? why a pointer must not be taken for a number
---@field settings hookperf.Capture[]? all that it depends on, if those are settings
---@field formula hookperf.Capture? that works it out from them in user space
---@field update hookperf.Update? the read of a map that it is, give or take an amount
---@field words hookperf.Word[]? of a string, with zeros after it
---@field length hookperf.Part
---@field capacity integer?
---@field is_binary boolean?
---@field text string? if the string is constant
---@field array hookperf.Value? the pointer to a string that was read from an array
---@field members table<any, hookperf.Value>? of a table
---@field owner { is_shared: boolean?, site: hookperf.Instruction? }? while it may be changed
---@field home hookperf.Home? the entry of a map that a table is a copy of,
---@field is_home hookperf.Part unless this is 0
---@field object any a function or table of the script's, known when compiling
---@field choices hookperf.Store[]? the aggregations that it may be,
---@field choice hookperf.Part and the id of the one that it is
---@field special table? one of the compiler's own objects, with `get`, `set`, `length` and `call`
---@field method hookperf.Value? what is called in its place
---@field misuse string? why the object is no value
---@field name string? how the script got at it
---@field is_global boolean? then nil is likely to be a misspelling
---@field getter (fun(): any)? gives it in user space, which spares a program in Lua the copying
---@field is_loose boolean? there is no C type for it, so it may also be a pointer to anything
---@field is_unknown boolean? only an event could tell its type

local value = {}

local T = shapes.tags
local NIL, FALSE, TRUE = T.NIL, T.FALSE, T.TRUE
local INTEGER, STRING, TABLE = T.INTEGER, T.STRING, T.TABLE
-- A null pointer is the integer 0, and false. An object exists only while compiling.
local NULL, OBJECT = 64, 128
value.tags = setmetatable({ NULL = NULL, OBJECT = OBJECT }, { __index = T })
value.tags.NUMBER, value.tags.FALSY = INTEGER + NULL, NIL + FALSE + NULL

--- Flags. As in C, a result has those of all its operands. A number without any has 32 bits for
--- `bit`, and one with all of them is a ULL, which makes the numbers beside it unsigned.
value.forms = shapes.forms
local LONG, UNSIGNED, LITERAL = shapes.forms.LONG, shapes.forms.UNSIGNED, shapes.forms.LITERAL

value.ONE = 0x4000000000000000LL

---@param tags integer
---@param tag hookperf.Word?
---@return hookperf.Value
function value.new(tags, tag)
  return { tags = tags, tag = shapes.has_tag { tags = tags } and tag or tags }
end

value.NIL = value.new(NIL)

--- A copy with some members changed.
---@generic T: table
---@param original T
---@param changes table
---@return T
function value.with(original, changes)
  for name, member in pairs(original) do
    if type(changes[name]) == "nil" then
      changes[name] = member
    end
  end
  return changes
end

--- By default it has a sign, and is no wider to `bit` than a Lua number.
---@param bits hookperf.Word
---@param number table? some of `most`, `unsigned`, `form`, `forms` and `fraction`
---@return hookperf.Value
function value.integer(bits, number)
  number = number or { most = Code.is_constant(bits) and bits >= 0 and tonumber(bits) or nil }
  number.tags, number.tag, number.bits = INTEGER, INTEGER, bits
  number.form, number.fraction = number.form or 0, number.fraction or 0
  number.forms = Code.is_constant(number.form) and tonumber(number.form) or number.forms
  if number.most or number.unsigned == 1 then
    number.most = math.min(number.most or math.huge, 2 ^ 64)
    number.unsigned = number.most >= 2 ^ 63 and 1 or 0
  end
  number.unsigned = number.unsigned or 0
  return number
end

--- An integer of C's.
---@param bits hookperf.Word
---@param width integer how many of the bits are in use
---@param is_signed boolean?
---@return hookperf.Value
function value.of_width(bits, width, is_signed)
  local form = width <= 32 and 0 or is_signed and LONG or LONG + UNSIGNED
  return value.integer(bits, { form = form, most = not is_signed and 2 ^ width - 1 or nil })
end

--- Makes an integer from user space at least as wide as a constant of its size.
---@param code hookperf.Code
---@param number hookperf.Value
---@return hookperf.Value number
function value.widen(code, number)
  local bits, form = number.bits --[[@as hookperf.Word]], number.form
  if form == 0 then
    form = code:choose(code:compute(bits, "+", 2 ^ 31), "below", 3 * 2 ^ 31, 0, LONG)
  end
  local is_large = code:compute(code:compute(bits, ">>", 63), "&", number.unsigned)
  number.form = code:choose(is_large, "==", 0, form, LONG + UNSIGNED)
  number.forms = bit.bor(number.forms, number.unsigned == 0 and LONG or LONG + UNSIGNED)
  return number
end

--- Any number but NaN, as the words `bits` and `fraction`. Infinity is a fraction of one.
---@param number number
---@return any bits
---@return any fraction
function value.split(number)
  if number >= 2 ^ 63 or number < -2 ^ 63 then
    return 0, number > 0 and value.ONE or -value.ONE
  end
  local whole = math.floor(number)
  local fraction = math.min(math.ceil((number - whole) * 2 ^ 62), 2 ^ 62 - 2 ^ 9)
  return ffi.cast("int64_t", whole), ffi.cast("int64_t", fraction)
end

---@param words hookperf.Word[]
---@param length hookperf.Word
---@param capacity integer
---@param is_binary boolean?
---@return hookperf.Value
function value.string(words, length, capacity, is_binary)
  local string = value.new(STRING)
  string.words = { unpack(words, 1, math.ceil(capacity / 8)) }
  string.length, string.capacity, string.is_binary = length, capacity, is_binary or nil
  return string
end

---@param members table<any, hookperf.Value>
---@return hookperf.Value
function value.table(members) return { tags = TABLE, tag = TABLE, members = members } end

---@param special table
---@param misuse string
---@return hookperf.Value
function value.special(special, misuse)
  return { tags = OBJECT, tag = OBJECT, special = special, misuse = misuse }
end

---@param number any not NaN
---@return hookperf.Value
local function of_number(number)
  if ffi.istype("int64_t", number) then
    return value.integer(number, { form = LITERAL + LONG })
  elseif type(number) == "cdata" or number >= 2 ^ 63 and number < 2 ^ 64 then
    local form = LONG + UNSIGNED + (type(number) == "cdata" and LITERAL or 0)
    local bits = ffi.cast("int64_t", ffi.cast("uint64_t", number))
    return value.integer(bits, { form = form, most = tonumber(number) })
  end
  local bits, fraction = value.split(number)
  local form = (bits < -2 ^ 31 or bits >= 2 ^ 32) and LONG or 0
  local most = number >= 0 and tonumber(bits) or nil
  return value.integer(bits, { form = form, fraction = fraction, most = most, number = number })
end

---@param constant any
---@param name string?
---@return hookperf.Value
function value.constant(constant, name)
  local kind = type(constant)
  local result ---@type hookperf.Value
  if kind == "nil" or kind == "boolean" then
    result = value.new(shapes.of(constant).tags)
  elseif int.is_wide(constant) or kind == "number" and constant == constant then
    result = of_number(constant)
  elseif kind == "string" and #constant <= shapes.LONGEST_STRING then
    local padded, words = ffi.new("int64_t[?]", #constant / 8 + 2), {} ---@type any, any[]
    ffi.copy(padded, constant)
    for i = 1, math.ceil(#constant / 8) do
      words[i] = padded[i - 1]
    end
    result = value.string(words, #constant, #constant, shapes.of(constant).is_binary)
    result.text = constant
  else
    local what = kind == "number" and "NaN" or kind == "string" and "so long a string"
    result = { tags = OBJECT, tag = OBJECT, object = constant }
    result.misuse = (
      "kernel code cannot use %s as a value; it has integers, strings, booleans "
      .. "and flat tables of those"
    ):format(what or (name and "'" .. name .. "'" or "a " .. kind))
  end
  result.name = name
  return result
end

--- Without a kernel, a field can be anything.
---@param code hookperf.Code
---@return hookperf.Value
function value.unknown(code)
  local word = code:word(0)
  local unknown = value.with(value.integer(word), value.string({ word }, word, 8))
  unknown.tags, unknown.tag = NIL + FALSE + TRUE + INTEGER + STRING, word
  unknown.is_loose, unknown.is_unknown = true, true
  return unknown
end

--- What each result of `narrow` was made from, so that paths which split over it can rejoin.
---@type table<hookperf.Value, hookperf.Value>
value.wider = setmetatable({}, { __mode = "k" })

--- The value on a path where it is known to have one of these types.
---@param original hookperf.Value
---@param tags integer
---@return hookperf.Value
function value.narrow(original, tags)
  tags = band(original.tags, tags)
  if tags == original.tags then
    return original
  end
  local result = value.with(original, value.new(tags, original.tag))
  if not allows(result, INTEGER + NULL) then
    result.bits, result.form, result.fraction, result.unsigned = nil, nil, nil, nil
    result.most, result.forms, result.pointee, result.misread = nil, nil, nil, nil
  end
  if not allows(result, STRING) then
    result.words, result.length, result.capacity, result.is_binary = nil, nil, nil, nil
  end
  result.members = allows(result, TABLE) and result.members or nil
  result.is_unknown = allows(result, INTEGER + STRING) and result.is_unknown or nil
  value.wider[result] = value.wider[original] or original
  return result
end

--- The value if the test holds, and else nil. The caller sees to it that its words are zero then.
---@param code hookperf.Code
---@param present hookperf.Value
---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
---@return hookperf.Value
function value.if_so(code, present, a, test, b)
  local holds = Code.decide(a, test, b)
  if holds ~= nil then
    return holds and present or value.NIL
  end
  local tag = code:choose(a, test, b, present.tag, NIL)
  return value.with(present, { tags = bit.bor(present.tags, NIL), tag = tag })
end

--- The value with a null pointer as the integer that it also is, and no pointer any more.
---@param code hookperf.Code
---@param subject hookperf.Value
---@return hookperf.Value copy
function value.without_null(code, subject)
  local copy = value.with(subject, {})
  if allows(subject, NULL) then
    local tag = code:choose(subject.tag, "==", NULL, INTEGER, subject.tag)
    copy = value.with(subject, value.new(bit.bor(subject.tags - NULL, INTEGER), tag))
  end
  copy.pointee = nil
  return copy
end

--- The test of whether it has one of these types.
---@param subject hookperf.Value
---@param tags integer
---@return hookperf.Word a
---@return hookperf.Test test
---@return hookperf.Word b
function value.is(subject, tags)
  local common = band(subject.tags, tags)
  if common == 0 or common == subject.tags then
    return common, "~=", 0
  elseif subject.pointee and band(subject.tags, -1 - NULL - NIL) == INTEGER then
    -- Only a true pointer has an address, so its tag is seldom needed.
    if common == INTEGER or common == subject.tags - INTEGER then
      return subject.bits, common == INTEGER and "~=" or "==", 0
    end
  end
  return subject.tag, "any", common
end

---@param code hookperf.Code
---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
---@return hookperf.Value
function value.boolean(code, a, test, b)
  local holds = Code.decide(a, test, b)
  if holds ~= nil then
    return value.constant(holds)
  end
  return value.new(TRUE + FALSE, code:choose(a, test, b, TRUE, FALSE))
end

local TYPE_NAMES = {
  { NIL, "nil" },
  { TRUE + FALSE, "boolean" },
  { INTEGER + NULL, "number" },
  { STRING, "string" },
  { TABLE, "table" },
}

--- Faults unless it has one of these types. What can never be right is refused, except for nil
--- and booleans, which a correct function may have on a path that it never takes.
---@param code hookperf.Code
---@param subject hookperf.Value
---@param tags integer
---@param complaint string with a %s for the name of the type
function value.fault_unless(code, subject, tags, complaint)
  for _, entry in ipairs(TYPE_NAMES) do
    local wrong = band(entry[1], subject.tags, bit.bnot(tags))
    if wrong >= INTEGER and not (allows(subject, tags) or subject.is_loose) then
      code:refuse(complaint, entry[2])
    elseif wrong ~= 0 then
      local a, test, b = value.is(subject, wrong)
      code:fault_if(a, test, b, complaint:format(entry[2]))
    end
  end
end

--- Thrown where a path always faults, so that nothing after that is compiled.
value.DEAD_END = {}

--- The value from here on, where it has one of these types.
---@param code hookperf.Code
---@param subject hookperf.Value
---@param tags integer
---@param complaint string
---@return hookperf.Value
function value.expect(code, subject, tags, complaint)
  if allows(subject, OBJECT) then
    code:refuse("%s", subject.misuse)
  elseif subject.tags == NIL and subject.is_global and not allows(subject, tags) then
    code:refuse("'%s' is nil, which would be a fault: %s", subject.name, complaint:format "nil")
  end
  value.fault_unless(code, subject, tags, complaint)
  return allows(subject, tags) and value.narrow(subject, tags) or error(value.DEAD_END)
end

--- A string that is known when compiling; else nil.
---@param subject hookperf.Value?
---@return string?
function value.text(subject) return subject and subject.tags == STRING and subject.text or nil end

--- The same for a string or a number.
---@param subject hookperf.Value
---@return string|integer?
function value.key(subject)
  if subject.tags == INTEGER and Code.is_constant(subject.bits) and subject.fraction == 0 then
    local key = tonumber(subject.bits) --[[@as integer]]
    local is_exact = math.abs(key) <= 2 ^ 53 and key == subject.bits
    return is_exact and (key >= 0 or subject.unsigned == 0) and key or nil
  end
  return value.text(subject)
end

--- Whether its number stands for a string too, as an enum and a pointer to char do.
---@param subject hookperf.Value
---@return boolean
function value.has_name(subject)
  local has = subject.enum or subject.had_name or subject.pointee and subject.pointee.is_char
  return allows(subject, INTEGER) and has and true or false
end

value.NAME_IS_LOST = "this may be an enum or a pointer to char, or another number, so it has no "
  .. "name or text; test it for nil with an if, and read text with hp.str(p)"

--- A limit or a size. Settings that it is made of stop being settings, and compiling starts over.
---@param code hookperf.Code
---@param subject hookperf.Value
---@param complaint string
---@return any integer
function value.fixed(code, subject, complaint)
  local key = value.key(subject)
  if type(key) == "number" then
    return key
  end
  return subject.settings and code:fix(subject.settings) or code:refuse("%s", complaint)
end

return value
