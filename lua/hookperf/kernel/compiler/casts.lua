--- The builtins that take a C type by its name.
local declared = require "hookperf.types.declared"
local pointers = require "hookperf.kernel.compiler.pointers"
local scalars = require "hookperf.kernel.common.scalars"
local strings = require "hookperf.kernel.compiler.strings"
local types = require "hookperf.types"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

---@class hookperf
---@field cast fun(type: string, pointer: any): any in kernel code: a pointer to that type
---@field container_of fun(pointer: any, type: string, member: string): any and to what is around it
---@field has_member fun(type: string, member: string): boolean a constant in kernel code

---@type table<string, hookperf.Builtin>
local builtins = {}

--- One that the script declares comes first. Without a kernel, there may be neither result.
---@param code hookperf.Code
---@param text string
---@return hookperf.CType? type
---@return string? problem
local function find_type(code, text)
  local function elsewhere(name) return code:find_type(name) end
  local pointee = scalars.pointee(text)
  if pointee then
    local target, problem = find_type(code, pointee)
    return not problem and types.pointer_to(target --[[@as any]]) or nil, problem
  end
  local own = declared.find(text, elsewhere)
  if own then
    return own
  end
  return elsewhere(text)
end

---@param code hookperf.Code
---@param name hookperf.Value?
---@param usage string
---@return string
local function text_of(code, name, usage)
  return value.text(name) or code:refuse("%s", usage)
end

---@param code hookperf.Code
---@param source hookperf.Value? a pointer, or else nil
---@param address hookperf.Word
---@param pointee hookperf.CType?
---@return hookperf.Value
local function pointer_like(code, source, address, pointee)
  source = source and source.array or source or value.NIL
  local pointer =
    value.if_so(code, pointers.new(code, address, pointee), value.is(source, T.NUMBER))
  return source.tags == T.NIL and value.with(pointer, { is_loose = true }) or pointer
end

local MISREAD = 'hp.cast("%s", x) is a pointer to one, which [0] reads; for the low bits of x, '
  .. "write hp.%s(x, %d)"

builtins["hp.cast"] = function(code, name, source)
  local usage = 'hp.cast takes a constant type and an address, as in hp.cast("struct sock", p)'
  local text = text_of(code, name, usage)
  local pointee, problem = find_type(code, scalars.pointee(text) or text)
  if problem then
    code:refuse("hp.cast: %s", problem)
  end
  local pointer = pointer_like(code, source, strings.address_of(code, source), pointee)
  if pointer.bits and pointee and pointee.kind ~= "pointer" and types.is_word(pointee) then
    local remedy = pointee.is_signed and "signed" or "unsigned"
    pointer.misread = not scalars.pointee(text) and MISREAD:format(text, remedy, 8 * pointee.size)
      or nil
  end
  return pointer
end

builtins["hp.container_of"] = function(code, source, name, path)
  local usage = "hp.container_of takes a pointer, a constant type and its member, as in "
    .. 'hp.container_of(p, "struct task_struct", "tasks")'
  local struct, problem = find_type(code, text_of(code, name, usage))
  if problem then
    code:refuse("hp.container_of: %s", problem)
  end
  local offset, within = 0, struct
  for part in text_of(code, path, usage):gmatch "[^.]+" do
    local member = within and pointers.find_member(code, within, part)
    if member and (member.within or member.bits) then
      code:refuse("hp.container_of: '%s' has no fixed address in its struct", part)
    end
    offset, within = offset + (member and member.bit_offset / 8 or 0), member and member.type
  end
  local address = pointers.displace(code, strings.address_of(code, source), -offset)
  return pointer_like(code, source, address, struct)
end

builtins["hp.has_member"] = function(code, name, member_name)
  local usage =
    'hp.has_member takes two constants, as in hp.has_member("struct request", "rq_disk")'
  local struct, problem = find_type(code, text_of(code, name, usage))
  local member = text_of(code, member_name, usage)
  if struct or problem then
    return value.constant(struct and struct.members and struct.members[member] ~= nil or false)
  end
  local was_fed = code.batch.machine.was_fed
  return was_fed and value.constant(was_fed(member)) or value.boolean(code, code:word(0), "~=", 0)
end

return { builtins = builtins }
