--- C types, from BTF or DWARF. Each is looked into only when something asks about it, so a type
--- must not be used after its source is closed.
local bit = require "bit"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"

local C = native.C

---@alias hookperf.CKind "void"|"integer"|"bool"|"enum"|"float"|"pointer"|"array"|"struct"|"opaque"

--- A type less its typedefs and qualifiers.
---@class hookperf.CType
---@field kind hookperf.CKind
---@field name string?
---@field size integer
---@field count integer? of an array's elements
---@field is_signed boolean?
---@field is_char boolean?
---@field is_ambiguous boolean? it is only declared, and source files define it in different ways
---@field identity number? the same under all its typedefs
---@field lacks_members boolean? it is a struct from a file whose hooks did not look into it
---@field target hookperf.CType of a pointer or an array
---@field members table<string, hookperf.CMember> by their names
---@field member_list hookperf.CMember[] the same, in order
---@field constants table<string, hookperf.Int> of an enum
---@field names table<hookperf.Int, string> the first name of each of those

---@class hookperf.CMember
---@field name string
---@field type hookperf.CType
---@field bit_offset integer
---@field bits integer? of a bit-field
---@field within hookperf.CMember? the virtual base that `bit_offset` counts from
---@field vtable_offset integer? of such a base, as src/types/surface.h explains

local types = {}

---@type table<integer, hookperf.CKind>
local KINDS = {
  [C.HP_TYPE_VOID] = "void",
  [C.HP_TYPE_FUNCTION] = "void",
  [C.HP_TYPE_INTEGER] = "integer",
  [C.HP_TYPE_BOOL] = "bool",
  [C.HP_TYPE_ENUM] = "enum",
  [C.HP_TYPE_FLOAT] = "float",
  [C.HP_TYPE_POINTER] = "pointer",
  [C.HP_TYPE_ARRAY] = "array",
  [C.HP_TYPE_STRUCT] = "struct",
}

local WHOLE_NUMBERS = { integer = true, bool = true, enum = true, pointer = true }

local KIND_TEXTS = {
  void = "void",
  float = "a floating-point number",
  array = "an array",
  pointer = "a pointer",
  opaque = "a type that C does not have",
}

---@type hookperf.CType
types.VOID = { kind = "void", size = 0 } ---@diagnostic disable-line: missing-fields

---@type hookperf.CType
types.BOOL = { kind = "bool", name = "bool", size = 1 } ---@diagnostic disable-line: missing-fields

--- A type that stands for the one that `find` gives when it is first asked about.
---@param find fun(): hookperf.CType
---@return hookperf.CType
function types.deferred(find)
  return setmetatable({}, {
    __index = function(self, key)
      local found = find()
      setmetatable(self, { __index = found })
      return found[key]
    end,
  })
end

---@param member any a `const struct hp_member *`
---@return hookperf.CMember
local function member_of(member)
  return {
    name = ffi.string(member.name),
    type = types.of(member.type),
    bit_offset = member.bit_offset,
    bits = member.bits > 0 and member.bits or nil,
    within = member.within ~= nil and member_of(member.within) or nil,
    vtable_offset = member.vtable_offset ~= 0 and member.vtable_offset or nil,
  }
end

---@param enum hookperf.CType
---@param name string
---@param value hookperf.Int
function types.add_constant(enum, name, value)
  enum.constants[name], enum.names[value] = value, enum.names[value] or name
end

--- The low bytes of an integer, as a type of that size has them.
---@param value hookperf.Int
---@param size integer zero if it is not known
---@param is_signed boolean?
---@return hookperf.Int
function types.narrow(value, size, is_signed)
  local spare = size > 0 and math.max(64 - 8 * size, 0) or 0
  local raised = bit.lshift(ffi.cast("int64_t", value) --[[@as integer]], spare)
  if is_signed then
    return int.signed(bit.arshift(raised, spare))
  end
  return int.unsigned(bit.rshift(ffi.cast("uint64_t", raised) --[[@as integer]], spare))
end

---@param handle any a `const struct hp_type *`
---@return hookperf.CType
local function read(handle)
  local info = C.hp_type_describe(handle)
  local type = {
    identity = tonumber(ffi.cast("uintptr_t", info)),
    kind = KINDS[info.kind] or "opaque",
    name = native.string(info.name),
    size = info.size,
    count = info.count,
    is_signed = info.is_signed,
    is_char = info.is_char,
    is_ambiguous = info.is_ambiguous,
    target = types.of(info.target),
    members = {},
    member_list = {},
  }
  if type.kind == "struct" then
    local members = C.hp_type_members(handle)
    for i = 1, tonumber(members.count) do
      local member = member_of(members.items + i - 1)
      type.member_list[i], type.members[member.name] = member, member
    end
  elseif type.kind == "enum" then
    local constants = C.hp_type_members(handle)
    type.constants, type.names = {}, {}
    for i = 0, tonumber(constants.count) - 1 do
      local constant = constants.items[i]
      -- DWARF may give the bits of a constant without their sign, or with one that the enum lacks.
      local value = types.narrow(constant.value, type.size, type.is_signed)
      types.add_constant(type, ffi.string(constant.name), value)
    end
  end
  return type
end

---@param handle any a `const struct hp_type *`; NULL gives an opaque type of no size
---@return hookperf.CType
function types.of(handle)
  return types.deferred(function()
    return read(handle)
  end)
end

---@param target hookperf.CType
---@return hookperf.CType
function types.pointer_to(target)
  return { kind = "pointer", size = 8, target = target } ---@diagnostic disable-line: missing-fields
end

---@param name string
---@param size integer
---@param is_signed boolean?
---@return hookperf.CType
function types.integer(name, size, is_signed)
  local is_char = name == "char"
  ---@diagnostic disable-next-line: missing-fields
  return { kind = "integer", name = name, size = size, is_signed = is_signed, is_char = is_char }
end

--- An enum of which only the name is known.
---@param name string
---@return hookperf.CType
function types.nameless_enum(name)
  ---@diagnostic disable-next-line: missing-fields
  return { kind = "enum", name = name, size = 4, constants = {}, names = {} }
end

--- Whether a word can hold it as a whole number.
---@param type hookperf.CType
---@return boolean
function types.is_word(type)
  return WHOLE_NUMBERS[type.kind] == true and type.size <= 8
end

--- Whether two are alike as far as their layouts show. Typedefs and qualifiers give a type many
--- handles.
---@param a hookperf.CType
---@param b hookperf.CType
---@return boolean
function types.are_same(a, b)
  if a == b then
    return true
  elseif a.kind ~= b.kind or a.name ~= b.name or a.size ~= b.size then
    return false
  elseif a.kind == "pointer" or a.kind == "array" then
    return types.are_same(a.target, b.target)
  end
  for i, member in ipairs(a.member_list or {}) do
    local other = b.member_list[i]
    if not other or other.name ~= member.name or other.bit_offset ~= member.bit_offset then
      return false
    end
  end
  return not a.is_signed == not b.is_signed
end

--- For messages.
---@param type hookperf.CType
---@return string
function types.describe(type)
  if type.kind == "struct" then
    return type.name and "struct " .. type.name or "this struct"
  end
  return KIND_TEXTS[type.kind] or type.name or "an integer"
end

return types
