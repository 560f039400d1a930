--- C types as a file keeps them: in a list, where they refer to each other by position.
local int = require "hookperf.base.int"
local schema = require "hookperf.base.schema"
local types = require "hookperf.types"

local saved = {}

---@class hookperf.TypeWriter
---@field list table[]
---@field positions table<any, integer>
---@field is_used table<any, true> the structs whose members are wanted
local Writer = {}
Writer.__index = Writer

---@return hookperf.TypeWriter
function saved.writer() return setmetatable({ list = {}, positions = {}, is_used = {} }, Writer) end

--- Has a struct written with its members. From any one of the kernel's, most others can be reached.
---@param struct hookperf.CType
function Writer:use(struct) self.is_used[struct.identity or struct] = true end

---@param enum hookperf.CType
---@return { name: string, value: hookperf.Int }[] constants each value's own name first
function saved.constants_of(enum)
  local list = {}
  for name, value in pairs(enum.constants) do
    list[#list + 1] = { name = name, value = value }
  end
  table.sort(list, function(a, b)
    local is_own, is_other_own = enum.names[a.value] == a.name, enum.names[b.value] == b.name
    return is_own and not is_other_own or is_own == is_other_own and a.name < b.name
  end)
  return list
end

---@param self hookperf.TypeWriter
---@param member hookperf.CMember
---@return table
local function write_member(self, member)
  return {
    name = member.name,
    type = self:add(member.type),
    bit_offset = member.bit_offset,
    bits = member.bits,
    within = member.within and write_member(self, member.within),
    vtable_offset = member.vtable_offset,
  }
end

---@param type hookperf.CType
---@return integer position
function Writer:add(type)
  local identity = type.identity or type
  if self.positions[identity] then
    return self.positions[identity]
  end
  local entry = { kind = type.kind, name = type.name, size = type.size }
  entry.is_signed, entry.is_char = type.is_signed or nil, type.is_char or nil
  table.insert(self.list, entry)
  self.positions[identity] = #self.list
  if type.kind == "pointer" or type.kind == "array" then
    entry.target = self:add(type.target or types.VOID)
  elseif type.kind == "enum" then
    entry.constants = saved.constants_of(type)
  elseif type.kind == "struct" and self.is_used[identity] then
    entry.members = {}
    for i, member in ipairs(type.member_list) do
      entry.members[i] = write_member(self, member)
    end
  end
  return self.positions[identity]
end

local KINDS = {}
for kind in ("void integer bool enum float pointer array struct opaque"):gmatch "%S+" do
  KINDS[kind] = true
end

saved.POSITION = schema.range(1, 2 ^ 31)
saved.CONSTANTS = schema.list(schema.record { name = schema.text, value = schema.integer })

local SIZE = schema.range(0, 2 ^ 32)
local MEMBER_EXTRAS = { bits = schema.range(1, 64), vtable_offset = schema.range(-2 ^ 31, 2 ^ 31) }
local MEMBER =
  schema.record({ name = schema.text, type = saved.POSITION, bit_offset = SIZE }, MEMBER_EXTRAS)
MEMBER_EXTRAS.within = MEMBER

saved.LIST = schema.list(schema.record({ kind = schema.among(KINDS), size = SIZE }, {
  name = schema.text,
  is_signed = schema.flag,
  is_char = schema.flag,
  target = saved.POSITION,
  constants = saved.CONSTANTS,
  members = schema.list(MEMBER),
}))

---@param entry table
---@param type_at fun(position: integer?): hookperf.CType
---@return hookperf.CMember
local function read_member(entry, type_at)
  return {
    name = entry.name,
    type = type_at(entry.type),
    bit_offset = entry.bit_offset,
    bits = entry.bits,
    within = entry.within and read_member(entry.within, type_at),
    vtable_offset = entry.vtable_offset,
  }
end

---@param list table[] that has passed `saved.LIST`
---@return fun(position: integer?): hookperf.CType type_at void for one that the list lacks
function saved.read(list)
  local all = {}
  local function type_at(position) return all[position or 0] or types.VOID end
  for i, entry in ipairs(list) do
    -- No integer is without a size, and the compiler relies on that.
    local kind = entry.size == 0 and types.is_word(entry) and "opaque" or entry.kind
    all[i] = { kind = kind, name = entry.name, size = entry.size, members = {}, member_list = {} }
    all[i].is_signed, all[i].is_char = entry.is_signed, entry.is_char
    all[i].lacks_members = kind == "struct" and not entry.members
    all[i].constants, all[i].names = {}, {}
  end
  for i, entry in ipairs(list) do
    local type = all[i]
    type.target = type_at(entry.target)
    for _, constant in ipairs(entry.constants or {}) do
      types.add_constant(type, constant.name, (assert(int.normalize(constant.value))))
    end
    for k, member in ipairs(entry.members or {}) do
      type.member_list[k] = read_member(member, type_at)
      type.members[member.name] = type.member_list[k]
    end
  end
  return type_at
end

return saved
