--- The fields of tracepoints, with the sizes and the C types that their formats name.
local ffi = require "ffi"
local pointers = require "hookperf.kernel.compiler.pointers"
local scalars = require "hookperf.kernel.common.scalars"
local shapes = require "hookperf.stores.shape"
local types = require "hookperf.types"
local value = require "hookperf.kernel.compiler.value"

local C = require("hookperf.runtime.native").C

local fields = {}

--- Where the event does not tell a size.
fields.LONGEST_TEXT = 256
local LONGEST_LIST = 64

--- How many bytes of a string, or items of a list, kernel code gets.
---@param field any a `struct hp_field`
---@return integer
function fields.capacity(field)
  local is_inline = field.place == C.HP_FIELD_INLINE
  if field.kind == C.HP_FIELD_LIST then
    return is_inline and field.size / field.width or LONGEST_LIST
  end
  return is_inline and math.min(field.size, shapes.LONGEST_STRING) or fields.LONGEST_TEXT
end

---@param code hookperf.Code
---@param word hookperf.Word
---@param text string of the type
---@param size integer
---@param is_signed boolean?
---@return hookperf.Value
function fields.of_text(code, word, text, size, is_signed)
  local machine, pointee, name =
    code.batch.machine, scalars.pointee(text), select(3, scalars.find(text))
  if pointee and machine.index then
    return pointers.new(code, word, (machine.find_type(pointee)))
  elseif pointee then
    -- Most pointers are never followed, and the kernel's types take time to read.
    return pointers.new(
      code,
      word,
      types.deferred(function() return machine.find_type(pointee) or types.VOID end)
    )
  end
  local is_enum = name:find "^enum " ~= nil
  local ctype = (is_enum or name == "bool" or name == "_Bool") and machine.find_type(name)
  local found = pointers.scalar(code, word, ctype or { is_signed = is_signed }, 8 * size)
  return is_enum and not ctype and value.with(found, { enum = types.nameless_enum(name) }) or found
end

---@param code hookperf.Code
---@param word hookperf.Word
---@param field any a `struct hp_field`
---@param is_argument boolean? of a system call, which its tracepoint stores as an unsigned long
---@return hookperf.Value
function fields.typed(code, word, field, is_argument)
  local text = field.type ~= nil and ffi.string(field.type) or ""
  if is_argument then
    return fields.of_text(code, word, text, scalars.of_argument(text))
  end
  return fields.of_text(code, word, text, field.width, field.is_signed)
end

return fields
