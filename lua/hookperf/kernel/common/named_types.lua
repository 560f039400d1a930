--- From a type as C writes it to the type. C's own integers need no BTF or DWARF.
local native = require "hookperf.runtime.native"
local scalars = require "hookperf.kernel.common.scalars"
local types = require "hookperf.types"

local named_types = {}

---@param text string
---@param look_up (fun(text: string): any)? gives a `const struct hp_type *`, or NULL
---@return hookperf.CType? type
---@return string? problem
function named_types.find(text, look_up)
  local pointee = scalars.pointee(text)
  if pointee then
    local target, problem = named_types.find(pointee, look_up)
    return target and types.pointer_to(target), problem
  end
  local size, is_signed, name = scalars.find(text)
  if name == "bool" or name == "_Bool" then
    return types.BOOL
  elseif size then
    return types.integer(name, size, is_signed)
  elseif name == "void" then
    return types.VOID
  elseif not look_up then
    return nil
  end
  local handle = look_up(name)
  if handle == nil then
    return nil, native.failure()
  end
  return (types.of(handle))
end

return named_types
