--- Builds codecs from an object's BTF. They hold nothing of the object, and may outlive it.
local composites = require "hookperf.bpf.composites"
local ffi = require "ffi"
local native = require "hookperf.native"
local scalars = require "hookperf.bpf.scalars"

local C = native.C

local types = {}

local WORD_SIZES = { [1] = true, [2] = true, [4] = true, [8] = true }

---@param object any a `struct hp_object *`
---@param id integer
---@return any
local function describe(object, id)
  local described = ffi.new "struct hp_type"
  C.hp_object_type(object, id, described)
  return described
end

--- Both kinds of integer and `bool`, whole or as a bit-field.
---@param type any
---@param member any
---@param what string
---@return hookperf.Codec
local function integer(type, member, what)
  local codec = member and scalars.bit_field(member.shift, member.bits, type.is_signed, what)
    or scalars.integer(type.size, type.is_signed, what)
  return type.kind == C.HP_TYPE_BOOL and scalars.boolean(codec, what) or codec
end

---@type fun(object: any, id: integer, what: string): hookperf.Codec
local build

--- Appends the members of a struct that starts at `base`. Those of an anonymous one count as its.
---@param members hookperf.Member[]
---@param object any
---@param id integer
---@param base integer
---@param prefix string
---@return hookperf.Member[]
local function add_members(members, object, id, base, prefix)
  local parent = describe(object, id)
  for index = 0, parent.count - 1 do
    ---@type any
    local member = ffi.new "struct hp_member"
    C.hp_object_member(object, id, index, member)
    local name, type = ffi.string(member.name), describe(object, member.type)
    local is_bit_field = member.bits > 0
    local bits = is_bit_field and member.bits or type.size * 8
    local first_bit = member.offset * 8 + member.shift

    -- Whatever a damaged file says, no codec reaches outside its parent.
    if first_bit + bits <= parent.size * 8 and member.bits <= 64 then
      if name == "" and type.kind == C.HP_TYPE_STRUCT and not is_bit_field then
        add_members(members, object, member.type, base + member.offset, prefix)
      elseif name ~= "" then
        members[#members + 1] = {
          name = name,
          codec = is_bit_field and integer(type, member, prefix .. name)
            or build(object, member.type, prefix .. name),
          offset = base + member.offset,
          first_bit = base * 8 + first_bit,
          bits = bits,
        }
      end
    end
  end
  return members
end

function build(object, id, what)
  local type = describe(object, id)
  local kind, size = type.kind, type.size
  if kind == C.HP_TYPE_STRUCT then
    return composites.struct(add_members({}, object, id, 0, what .. "."), size, what)
  elseif kind == C.HP_TYPE_ARRAY and describe(object, type.element).kind == C.HP_TYPE_CHAR then
    return scalars.text(size, what)
  elseif kind == C.HP_TYPE_ARRAY then
    return composites.array(build(object, type.element, what .. "[]"), type.count, what)
  elseif kind == C.HP_TYPE_FLOAT and (size == 4 or size == 8) then
    return scalars.float(size, what)
  elseif kind ~= C.HP_TYPE_FLOAT and kind ~= C.HP_TYPE_OPAQUE and WORD_SIZES[size] then
    return integer(type, nil, what)
  end
  return scalars.bytes(size, what)
end

--- A codec of exactly `size` bytes.
---@param object any a `struct hp_object *`
---@param id integer zero when there is no BTF
---@param size integer
---@param what string names the value in messages
---@return hookperf.Codec
function types.codec(object, id, size, what)
  local codec = build(object, id, what)
  return codec.size == size and codec or scalars.bytes(size, what)
end

--- The variables in a section of `size` bytes, less the static ones inside functions.
---@param object any a `struct hp_object *`
---@param id integer
---@param size integer
---@return hookperf.Member[]
function types.variables(object, id, size)
  local variables = {}
  for _, member in ipairs(add_members({}, object, id, 0, "global ")) do
    if not member.name:find(".", 1, true) and member.offset + member.codec.size <= size then
      variables[#variables + 1] = member
    end
  end
  return variables
end

return types
