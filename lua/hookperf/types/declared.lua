--- The types that scripts declare with `ffi.cdef`, read from LuaJIT's own table of C types.
---
--- That table also holds what LuaJIT and hookperf declare, which must not hide a kernel's or a
--- program's type of the same name. So each `ffi.cdef` of a script notes the ids that it adds.
local bit = require "bit"
local ffi = require "ffi"
local types = require "hookperf.types"

local band, rshift = bit.band, bit.rshift

local declared = {}

-- As in LuaJIT's lj_ctype.h.
local NUMBER, STRUCT, POINTER, ARRAY, VOID, ENUM, FUNCTION = 0, 1, 2, 3, 4, 5, 6
local TYPEDEF, ATTRIBUTE, FIELD, BIT_FIELD = 7, 8, 9, 10
local IS_BOOL, IS_FLOAT, IS_UNSIGNED, IS_UNION = 0x8000000, 0x4000000, 0x800000, 0x800000

--- LuaJIT does not tell plain char from the 8-bit integer of the same sign.
local CHAR_IS_SIGNED = tonumber(ffi.cast("char", -1)) < 0

---@class hookperf.FfiEntry
---@field info integer its class, its flags, and the id of the type that it refers to
---@field class integer
---@field child integer
---@field size integer? also a member's offset and a constant's value; nil where all bits are set
---@field sib integer? the id of the first member, or of the next
---@field name string?

---@alias hookperf.TypeFinder fun(text: string): hookperf.CType?

---@type table<integer, true>
local is_scripts = {}

---@param id integer?
---@return hookperf.FfiEntry?
local function entry_at(id)
  local entry = id and (ffi --[[@as any]]).typeinfo(id)
  if entry then
    entry.class, entry.child = rshift(entry.info, 28), band(entry.info, 0xffff)
  end
  return entry
end

local last_id = 0

---@type table<string, integer[]>
local ids_by_name = {}

---@return integer
local function find_last_id()
  for entry in function() return entry_at(last_id + 1) end do
    last_id = last_id + 1
    if entry.name then
      ids_by_name[entry.name] = ids_by_name[entry.name] or {}
      table.insert(ids_by_name[entry.name], last_id)
    end
  end
  return last_id
end

--- What a script has as `ffi.cdef`.
---@param ... any
function declared.cdef(...)
  local before = find_last_id()
  local ok, problem = pcall(ffi.cdef, ...)
  for id = before + 1, find_last_id() do
    is_scripts[id] = true
  end
  if not ok then
    error(problem, 2)
  end
end

--- A tag gets its id when it is first mentioned, so it belongs to whoever gave it its members.
---@param entry hookperf.FfiEntry
---@return boolean
local function has_scripts_members(entry) return is_scripts[entry.sib] == true end

---@param entry hookperf.FfiEntry of a struct, a union or an enum
---@return string
local function keyword_of(entry)
  return entry.class == ENUM and "enum" or band(entry.info, IS_UNION) ~= 0 and "union" or "struct"
end

---@param info integer
---@param size integer
---@return hookperf.CType
local function number_type(info, size)
  local is_signed = band(info, IS_UNSIGNED) == 0
  local name = ("%sint%d_t"):format(is_signed and "" or "u", size * 8)
  if band(info, IS_BOOL) ~= 0 then
    return { kind = "bool", name = "bool", size = size } ---@diagnostic disable-line: missing-fields
  elseif band(info, IS_FLOAT) ~= 0 then
    return { kind = "float", size = size } ---@diagnostic disable-line: missing-fields
  end
  local is_char = size == 1 and is_signed == CHAR_IS_SIGNED
  return types.integer(is_char and "char" or name, size, is_signed)
end

---@param entry hookperf.FfiEntry
---@return hookperf.CType
local function enum_type(entry)
  local type = number_type(assert(entry_at(entry.child)).info, entry.size or 4)
  type.kind, type.name, type.constants, type.names = "enum", entry.name, {}, {}
  local constant = entry_at(entry.sib)
  while constant do
    local name, value = constant.name or "", constant.size or -1
    types.add_constant(type, name, type.is_signed and value or value % 2 ^ 32)
    constant = entry_at(constant.sib)
  end
  return type
end

---@type fun(id: integer, find_elsewhere: hookperf.TypeFinder?): hookperf.CType
local type_at

--- Adds the members of `outer`, which lies at `bit_offset` in the struct.
---@param struct hookperf.CType
---@param outer hookperf.FfiEntry
---@param bit_offset integer
---@param find_elsewhere hookperf.TypeFinder?
local function add_members(struct, outer, bit_offset, find_elsewhere)
  while outer.class == ATTRIBUTE do
    outer = assert(entry_at(outer.child))
  end
  local entry = entry_at(outer.sib)
  while entry do
    local member = { name = entry.name, bit_offset = bit_offset + 8 * (entry.size or 0) }
    if entry.class == ATTRIBUTE then -- an anonymous struct or union
      add_members(struct, assert(entry_at(entry.child)), member.bit_offset, find_elsewhere)
    elseif entry.class == FIELD then
      member.type = type_at(entry.child, find_elsewhere)
    elseif entry.class == BIT_FIELD then
      member.type = number_type(entry.info, band(rshift(entry.info, 16), 127))
      member.bit_offset = member.bit_offset + band(entry.info, 127)
      member.bits = band(rshift(entry.info, 8), 127)
    end
    if member.name and member.type then
      struct.member_list[#struct.member_list + 1], struct.members[member.name] = member, member
    end
    entry = entry_at(entry.sib)
  end
end

---@param entry hookperf.FfiEntry
---@param find_elsewhere hookperf.TypeFinder?
---@return hookperf.CType
local function struct_type(entry, find_elsewhere)
  if find_elsewhere and entry.name and not entry.sib then
    local found = find_elsewhere(keyword_of(entry) .. " " .. entry.name)
    if found then
      return found
    end
  end
  ---@type hookperf.CType
  ---@diagnostic disable-next-line: missing-fields
  local struct = { kind = "struct", name = entry.name, size = entry.size or 0 }
  struct.members, struct.member_list = {}, {}
  add_members(struct, entry, 0, find_elsewhere)
  return struct
end

function type_at(id, find_elsewhere)
  local entry = assert(entry_at(id))
  if entry.class == NUMBER then
    return number_type(entry.info, entry.size --[[@as integer]])
  elseif entry.class == ENUM then
    return enum_type(entry)
  elseif entry.class == STRUCT then
    return struct_type(entry, find_elsewhere)
  elseif entry.class == POINTER then
    local target = types.deferred(function() return type_at(entry.child, find_elsewhere) end)
    return types.pointer_to(target)
  elseif entry.class == ARRAY then
    local target, size = type_at(entry.child, find_elsewhere), entry.size or 0
    local count = size > 0 and size / target.size or 0
    ---@diagnostic disable-next-line: missing-fields
    return { kind = "array", size = size, count = count, target = target }
  elseif entry.class == VOID or entry.class == FUNCTION then
    return types.VOID
  end
  return type_at(entry.child, find_elsewhere) -- a typedef or a qualifier
end

--- The struct, union, enum or typedef that a script has declared under this name.
---@param text string such as "struct order". Without the keyword, a typedef comes before a tag
---@param find_elsewhere hookperf.TypeFinder? gives the structs that no script defines
---@return hookperf.CType?
function declared.find(text, find_elsewhere)
  if not next(is_scripts) then
    return nil
  end
  local keyword, name = text:match "^%s*(%a+)%s+([%w_]+)%s*$"
  name = name or text:match "^%s*([%w_]+)%s*$"
  local tag
  for _, id in ipairs(ids_by_name[name] or {}) do
    local entry = assert(entry_at(id))
    if entry.class == TYPEDEF and is_scripts[id] and not keyword then
      return type_at(id, find_elsewhere)
    elseif (entry.class == STRUCT or entry.class == ENUM) and has_scripts_members(entry) then
      tag = (not keyword or keyword == keyword_of(entry)) and id or nil
    end
  end
  return tag and type_at(tag, find_elsewhere)
end

return declared
