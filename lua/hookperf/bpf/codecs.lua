--- Builds codecs from an object's types. They hold nothing of the object, and may outlive it.
local composites = require "hookperf.bpf.composites"
local scalars = require "hookperf.bpf.scalars"
local types = require "hookperf.types"

local codecs = {}

local WORD_SIZES = { [1] = true, [2] = true, [4] = true, [8] = true }
local DEEPEST = 64 -- only a damaged file nests deeper

--- Both kinds of integer and `bool`, whole or as a bit-field.
---@param type hookperf.CType
---@param member hookperf.CMember?
---@param what string
---@return hookperf.Codec
local function integer(type, member, what)
  local is_signed = type.is_signed or false
  local codec = member and scalars.bit_field(member.bit_offset % 8, member.bits, is_signed, what)
    or scalars.integer(type.size, is_signed, what)
  return type.kind == "bool" and scalars.boolean(codec, what) or codec
end

---@type fun(type: hookperf.CType, what: string, depth: integer): hookperf.Codec
local build

---@param struct hookperf.CType
---@param size integer
---@param prefix string
---@param depth integer
---@return hookperf.Member[]
local function members_of(struct, size, prefix, depth)
  local members = {}
  for _, member in ipairs(struct.member_list) do
    local what, bits = prefix .. member.name, member.bits or member.type.size * 8
    -- Whatever a damaged file says, no codec reaches outside its parent.
    if member.bit_offset + bits <= size * 8 and (member.bits or 0) <= 64 then
      members[#members + 1] = {
        name = member.name,
        codec = member.bits and integer(member.type, member, what)
          or build(member.type, what, depth + 1),
        offset = math.floor(member.bit_offset / 8),
        first_bit = member.bit_offset,
        bits = bits,
      }
    end
  end
  return members
end

function build(type, what, depth)
  local kind, size = depth < DEEPEST and type.kind or "opaque", type.size
  if kind == "struct" then
    return composites.struct(members_of(type, size, what .. ".", depth), size, what)
  elseif kind == "array" and type.target.is_char then
    return scalars.text(size, what)
  elseif kind == "array" then
    return composites.array(build(type.target, what .. "[]", depth + 1), type.count, what)
  elseif kind == "float" and (size == 4 or size == 8) then
    return scalars.float(size, what)
  elseif types.is_word(type) and WORD_SIZES[size] then
    return integer(type, nil, what)
  end
  return scalars.bytes(size, what)
end

--- A codec of the type's own size.
---@param handle any a `const struct hp_type *`
---@param what string names the value in messages
---@return hookperf.Codec
function codecs.whole(handle, what)
  return build(types.of(handle), what, 0)
end

--- A codec of exactly `size` bytes.
---@param handle any a `const struct hp_type *`, which is NULL when there is no BTF
---@param size integer
---@param what string names the value in messages
---@return hookperf.Codec
function codecs.sized(handle, size, what)
  local codec = codecs.whole(handle, what)
  return codec.size == size and codec or scalars.bytes(size, what)
end

--- The variables in a section of `size` bytes, less the static ones inside functions.
---@param handle any a `const struct hp_type *`
---@param size integer
---@return hookperf.Member[]
function codecs.variables(handle, size)
  local variables = {}
  for _, member in ipairs(members_of(types.of(handle), size, "global ", 0)) do
    if not member.name:find(".", 1, true) then
      variables[#variables + 1] = member
    end
  end
  return variables
end

return codecs
