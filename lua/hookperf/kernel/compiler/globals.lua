--- `hp.global`: a pointer to a variable of the kernel, a program or a library.
local ffi = require "ffi"
local mappings = require "hookperf.kernel.compiler.mappings"
local native = require "hookperf.runtime.native"
local pointers = require "hookperf.kernel.compiler.pointers"
local sample = require "hookperf.kernel.compiler.sample"
local types = require "hookperf.types"
local value = require "hookperf.kernel.compiler.value"

---@class hookperf
---@field global fun(name: string, binary: string?): any in kernel code: a pointer to that variable

--- A search takes long, and a hook is compiled several times.
---@param code hookperf.Code
---@param name string
---@param binary string?
---@return any global a `struct hp_global`
local function find(code, name, binary)
  local unit, key = code.unit, name .. "\0" .. (binary or "")
  unit.globals = unit.globals or {}
  if not unit.globals[key] then
    local global = ffi.new "struct hp_global"
    if native.C.hp_find_global(native.run, name, binary, global) < 0 then
      code:refuse("hp.global: %s", native.failure())
    end
    unit.globals[key] = global
  end
  return unit.globals[key]
end

---@param code hookperf.Code
---@param global any
---@return hookperf.Word
local function address_in_kernel(code, global)
  if global.cpu_offsets == 0 then
    return global.address
  end
  local within = code:compute(sample.member(code, "cpu").bits, "*", 8)
  local offset = pointers.peek(code, code:compute(within, "+", global.cpu_offsets), 8)
  return code:compute(offset, "+", global.address)
end

---@param code hookperf.Code
---@param global any
---@return hookperf.Word address zero where the process does not have the file
local function address_in_process(code, global)
  local start = mappings.code_start(code, global)
  local address = pointers.displace(code, start, global.address - global.code_address)
  return global.is_indirect and (pointers.peek(code, address, 8)) or address
end

---@param code hookperf.Code
---@param text string
---@param file string?
---@return hookperf.Value
local function pointer_to(code, text, file)
  local global = find(code, text, file)
  local address = (file and address_in_process or address_in_kernel)(code, global)
  local ctype = global.type ~= nil and types.of(global.type) or types.VOID
  -- As in C, an array stands for a pointer to its first element.
  local pointer = pointers.new(code, address, ctype.kind == "array" and ctype.target or ctype)
  return value.if_so(code, value.narrow(pointer, value.tags.INTEGER), address, "~=", 0)
end

---@type table<string, hookperf.Builtin>
local builtins = {}

builtins["hp.global"] = function(code, name, binary)
  local text, file = value.text(name), value.text(binary)
  if not text or not file and binary and binary.tags ~= value.tags.NIL then
    return code:refuse 'hp.global takes constant names, as in hp.global("environ", "libc")'
  end
  local fact = ("global %s in %s"):format(text, file or "the kernel")
  if code.event.global then
    return code.event.global(code, fact)
  elseif code.batch.machine.index then
    -- Without a kernel, it is what a spec has fed.
    local fed = code.event.members and code.event.members.globals
    return pointers.index_loosely(code, fed and fed(code) or value.NIL, value.constant(text))
  end
  return code:observe(fact, function() return pointer_to(code, text, file) end)
end

return { builtins = builtins }
