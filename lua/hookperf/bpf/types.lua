--- Builds codecs from an object's BTF. They hold nothing of the object, and may outlive it.
local composites = require "hookperf.bpf.composites"
local ffi = require "ffi"
local native = require "hookperf.runtime.native"
local scalars = require "hookperf.bpf.scalars"

local C = native.C

local types = {}

local WORD_SIZES = { [1] = true, [2] = true, [4] = true, [8] = true }

---@param btf any a `const struct btf *`
---@param id integer
---@return any
local function describe(btf, id)
  local described = ffi.new "struct hp_type"
  C.hp_btf_type(btf, id, described)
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

---@type fun(btf: any, id: integer, what: string): hookperf.Codec
local build

--- Appends the members of a struct that starts at `base`. Those of an anonymous one count as its.
---@param members hookperf.Member[]
---@param btf any
---@param id integer
---@param base integer
---@param prefix string
---@return hookperf.Member[]
local function add_members(members, btf, id, base, prefix)
  local parent = describe(btf, id)
  for index = 0, parent.count - 1 do
    ---@type any
    local member = ffi.new "struct hp_member"
    C.hp_btf_member(btf, id, index, member)
    local name, type = ffi.string(member.name), describe(btf, member.type)
    local is_bit_field = member.bits > 0
    local bits = is_bit_field and member.bits or type.size * 8
    local first_bit = member.offset * 8 + member.shift

    -- Whatever a damaged file says, no codec reaches outside its parent.
    if first_bit + bits <= parent.size * 8 and member.bits <= 64 then
      if name == "" and type.kind == C.HP_TYPE_STRUCT and not is_bit_field then
        add_members(members, btf, member.type, base + member.offset, prefix)
      elseif name ~= "" then
        members[#members + 1] = {
          name = name,
          codec = is_bit_field and integer(type, member, prefix .. name)
            or build(btf, member.type, prefix .. name),
          offset = base + member.offset,
          first_bit = base * 8 + first_bit,
          bits = bits,
        }
      end
    end
  end
  return members
end

function build(btf, id, what)
  local type = describe(btf, id)
  local kind, size = type.kind, type.size
  if kind == C.HP_TYPE_STRUCT then
    return composites.struct(add_members({}, btf, id, 0, what .. "."), size, what)
  elseif kind == C.HP_TYPE_ARRAY and describe(btf, type.element).kind == C.HP_TYPE_CHAR then
    return scalars.text(size, what)
  elseif kind == C.HP_TYPE_ARRAY then
    return composites.array(build(btf, type.element, what .. "[]"), type.count, what)
  elseif kind == C.HP_TYPE_FLOAT and (size == 4 or size == 8) then
    return scalars.float(size, what)
  elseif kind ~= C.HP_TYPE_FLOAT and kind ~= C.HP_TYPE_OPAQUE and WORD_SIZES[size] then
    return integer(type, nil, what)
  end
  return scalars.bytes(size, what)
end

--- A codec of the type's own size.
---@param btf any a `const struct btf *`
---@param id integer
---@param what string names the value in messages
---@return hookperf.Codec
function types.whole(btf, id, what)
  return build(btf, id, what)
end

--- A codec of exactly `size` bytes.
---@param btf any a `const struct btf *`
---@param id integer zero when there is no BTF
---@param size integer
---@param what string names the value in messages
---@return hookperf.Codec
function types.codec(btf, id, size, what)
  local codec = build(btf, id, what)
  return codec.size == size and codec or scalars.bytes(size, what)
end

--- The variables in a section of `size` bytes, less the static ones inside functions.
---@param btf any a `const struct btf *`
---@param id integer
---@param size integer
---@return hookperf.Member[]
function types.variables(btf, id, size)
  local variables = {}
  for _, member in ipairs(add_members({}, btf, id, 0, "global ")) do
    if not member.name:find(".", 1, true) and member.offset + member.codec.size <= size then
      variables[#variables + 1] = member
    end
  end
  return variables
end

return types
