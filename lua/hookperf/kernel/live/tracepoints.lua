--- Tracepoints and sampling events, as the compiler sees them.
local ffi = require "ffi"
local fields = require "hookperf.kernel.compiler.fields"
local machine = require "hookperf.kernel.live.machine"
local native = require "hookperf.runtime.native"
local pointers = require "hookperf.kernel.compiler.pointers"
local strings = require "hookperf.kernel.compiler.strings"
local value = require "hookperf.kernel.compiler.value"

local C = native.C

local tracepoints = {}

---@param code hookperf.Code
---@param offset hookperf.Word
---@return hookperf.Word
local function address_at(code, offset)
  return code:compute(code:address(), "+", offset)
end

---@param code hookperf.Code
---@param offset integer
---@param size integer
---@return hookperf.Word
local function word_at(code, offset, size)
  return offset % size == 0 and code:load { base = "context", offset = offset, size = size }
    or (pointers.peek(code, address_at(code, offset), size))
end

--- Where the bytes of a string or an array are.
---@param code hookperf.Code
---@param field any a `struct hp_field`
---@return hookperf.Word address
---@return hookperf.Word? size nil if it is not known
local function locate(code, field)
  if field.place == C.HP_FIELD_INLINE or field.place == C.HP_FIELD_TRAILING then
    return address_at(code, field.offset), field.size > 0 and field.size or nil
  end
  local locator = word_at(code, field.offset, 4)
  local base = field.place == C.HP_FIELD_RELATIVE and field.offset + 4 or 0
  return address_at(code, code:compute(code:narrow(locator, 16), "+", base)),
    code:compute(locator, ">>", 16)
end

---@param code hookperf.Code
---@param field any
---@return hookperf.Value
local function read_list(code, field)
  local is_inline, items = field.place == C.HP_FIELD_INLINE, {}
  local address, size = locate(code, field)
  for i = 1, fields.capacity(field) do
    local at = (i - 1) * field.width
    local word = is_inline and word_at(code, field.offset + at, field.width)
      or pointers.peek(code, code:compute(address, "+", at), field.width)
    word = code:choose(at, "<", size or 0, word, 0)
    local item = pointers.scalar(code, word, { size = field.width, is_signed = field.is_signed })
    items[i] = value.if_so(code, item, at, "<", size or 0)
  end
  return value.table(items)
end

---@param code hookperf.Code
---@param field any
---@param is_argument boolean? of a system call
---@return hookperf.Value
local function read_field(code, field, is_argument)
  if field.kind == C.HP_FIELD_INTEGER then
    return fields.typed(code, word_at(code, field.offset, field.width), field, is_argument)
  elseif field.kind == C.HP_FIELD_LIST then
    return read_list(code, field)
  end
  local address, size = locate(code, field)
  local capacity = fields.capacity(field)
  if field.kind == C.HP_FIELD_STRING then
    return value.narrow(strings.read_text(code, address, capacity), value.tags.STRING)
  end
  size = code:choose(size or 0, "<", capacity, size or 0, capacity)
  return value.narrow(strings.read_bytes(code, address, size, capacity), value.tags.STRING)
end

--- What every kind of event has.
---@param site any a `const struct hp_site *`
---@param members table
---@return hookperf.KernelEvent
function tracepoints.event(site, members)
  local name = ffi.string(site.name)
  return value.with({
    label = name,
    name = function() return value.constant(name) end,
    find_type = machine.find_type,
    ip = function(code) return code:load { base = "context", offset = machine.registers.ip } end,
    fields = {},
  }, members)
end

---@param site any
---@return hookperf.KernelEvent
function tracepoints.describe(site)
  local readers, is_syscall = {}, ffi.string(site.name):find "^syscalls:" ~= nil
  for i = 0, site.field_count - 1 do
    local field = site.fields[i]
    local name = ffi.string(field.name)
    -- A program finds a pointer to the registers in place of the common fields.
    if not name:find "^common_" and not (is_syscall and field.place ~= C.HP_FIELD_INLINE) then
      readers[name] = function(code) return read_field(code, field, is_syscall) end
    end
  end
  return tracepoints.event(site, {
    fields = readers,
    -- Any other result would hide the event from all who record it.
    verdict = 1,
    lacks_kernel_stack = is_syscall,
    ip = function(code)
      local registers = pointers.peek(code, address_at(code, 0), 8)
      return (pointers.peek(code, code:compute(registers, "+", machine.registers.ip), 8))
    end,
  })
end

return tracepoints
