--- C types from BTF or DWARF. Each is looked into only when kernel code follows a pointer to it.
local ffi = require "ffi"
local native = require "hookperf.runtime.native"
local scalars = require "hookperf.kernel.scalars"

local C = native.C

---@class hookperf.CType
---@field kind "void"|"integer"|"float"|"pointer"|"array"|"struct"
---@field name string?
---@field size integer
---@field is_signed boolean?
---@field is_char boolean?
---@field target hookperf.CType of a pointer or an array
---@field members table<string, { type: hookperf.CType, bit_offset: integer, bits: integer? }>
---@field describe fun(self: hookperf.CType): string

local ctypes = {}

local KIND_TEXTS = { void = "void", float = "a floating-point number", array = "an array" }

---@param self hookperf.CType
---@return string
local function describe(self)
  if self.kind == "pointer" then
    return "a pointer"
  elseif self.kind == "struct" then
    return self.name and "struct " .. self.name or "this struct"
  end
  return KIND_TEXTS[self.kind] or self.name or "an integer"
end

--- A type whose members come from `resolve` when the first of them is read.
---@param resolve fun(): table
---@return hookperf.CType
local function lazily(resolve)
  return setmetatable({ describe = describe }, {
    __index = function(self, key)
      local resolved = resolve()
      setmetatable(self, { __index = resolved })
      return resolved[key]
    end,
  })
end

---@param machine any the `struct hp_machine *`
---@param reference any a `struct hp_type_ref`, which is copied
---@return hookperf.CType
function ctypes.of(machine, reference)
  local own = ffi.new("struct hp_type_ref", reference)
  return lazily(function()
    local found, members = C.hp_type_describe(machine, own), {}
    for i = 0, found.member_count - 1 do
      local member = found.members[i]
      members[ffi.string(member.name)] = {
        type = ctypes.of(machine, member.type),
        bit_offset = member.bit_offset,
        bits = member.bits > 0 and member.bits or nil,
      }
    end
    return {
      kind = ffi.string(found.kind),
      name = native.string(found.name),
      size = found.size,
      is_signed = found.is_signed,
      is_char = found.is_char,
      target = ctypes.of(machine, found.target),
      members = members,
    }
  end)
end

---@param target hookperf.CType
---@return hookperf.CType
function ctypes.pointer_to(target)
  return { kind = "pointer", size = 8, target = target, describe = describe }
end

local VOID = { kind = "void", size = 0, describe = describe }

--- The type that C writes as `text`.
---@param machine any
---@param text string
---@param look_up fun(text: string): any gives a `const struct hp_type_ref *`, or NULL
---@return hookperf.CType? type
---@return string? problem
function ctypes.find(machine, text, look_up)
  local pointee = scalars.pointee(text)
  if pointee then
    local target, problem = ctypes.find(machine, pointee, look_up)
    return target and ctypes.pointer_to(target), problem
  end
  local size, is_signed, name = scalars.find(text)
  if size or name == "void" then
    local is_char = name == "char"
    return size
        and {
          kind = "integer",
          name = name,
          size = size,
          is_signed = is_signed,
          is_char = is_char,
          describe = describe,
        }
      or VOID
  end
  local reference = look_up(name)
  if reference == nil then
    return nil, native.failure()
  end
  return (ctypes.of(machine, reference[0]))
end

--- The same for what a field points to, which is looked up later. What is unknown is void.
---@param text string
---@param find fun(text: string): hookperf.CType?
---@return hookperf.CType
function ctypes.deferred(text, find)
  return lazily(function() return find(text) or VOID end)
end

return ctypes
