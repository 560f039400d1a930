--- System calls, as the compiler sees them. All those of a hook share one program on the raw
--- tracepoint, which attaches and detaches at once, and takes the arguments from the registers.
local bit = require "bit"
local ffi = require "ffi"
local machine = require "hookperf.kernel.live.machine"
local native = require "hookperf.runtime.native"
local pointers = require "hookperf.kernel.compiler.pointers"
local sample = require "hookperf.kernel.compiler.sample"
local scalars = require "hookperf.kernel.scalars"
local tables = require "hookperf.kernel.compiler.tables"
local tracepoints = require "hookperf.kernel.live.tracepoints"
local value = require "hookperf.kernel.compiler.value"

local C, registers = native.C, machine.registers

---@class hookperf.Syscall
---@field name string of the event
---@field number integer? nil for `raw_syscalls`, which stands for all
---@field is_exit boolean
---@field arguments table<string, { index: integer, type: string }>

local syscalls = {}

local MOST_NUMBERS, FIRST_ARGUMENT = 1024, 16

--- A tracepoint has the name of the kernel's function, which is not always that of the call.
local NAMES = {
  newstat = "stat",
  newfstat = "fstat",
  newlstat = "lstat",
  newuname = "uname",
  umount = "umount2",
  sendfile64 = "sendfile",
  fadvise64_64 = "fadvise64",
  arm64_personality = "personality",
}

---@type table<string, integer>
local numbers = {}
for number = 0, MOST_NUMBERS - 1 do
  numbers[native.string(C.hp_syscall_name(native.run, number)) or false] = number
end

--- Nil if the site is no system call, or one whose number is not known.
---@param site any a `const struct hp_site *`
---@return hookperf.Syscall?
function syscalls.find(site)
  local event = ffi.string(site.name)
  local raw_side = event:match "^raw_syscalls:sys_(%a+)$"
  local side, name = event:match "^syscalls:sys_(%a+)_([%w_]+)$"
  local call = { name = event, number = numbers[NAMES[name] or name], arguments = {} }
  call.is_exit = (raw_side or side) == "exit"
  for i = 0, side == "enter" and site.field_count - 1 or -1 do
    local field = site.fields[i]
    if field.offset >= FIRST_ARGUMENT and field.place == C.HP_FIELD_INLINE then
      local index = (field.offset - FIRST_ARGUMENT) / 8
      call.arguments[ffi.string(field.name)] = { index = index, type = ffi.string(field.type) }
    end
  end
  return (raw_side or call.number) and call or nil
end

---@param code hookperf.Code
---@param offset integer
---@param size integer?
---@return hookperf.Word
local function register(code, offset, size)
  if machine.task then
    return code:load_own("registers", offset, size or 8)
  end
  local address = code:compute(code:load { base = "context" }, "+", offset)
  return (pointers.peek(code, address, size or 8))
end

---@param code hookperf.Code
---@return hookperf.Word number on entry; on exit, the result
local function second_argument(code) return code:load { base = "context", offset = 8 } end

---@param code hookperf.Code
---@param argument { index: integer, type: string }
---@return hookperf.Value
local function read_argument(code, argument)
  local word = register(code, registers.syscall_arguments[argument.index])
  return tracepoints.as_pointer(code, word, argument.type)
    or tracepoints.as_integer(code, word, scalars.of_argument(argument.type))
end

--- An argument that the calls have in different places or types, or not at all.
---@param calls hookperf.Syscall[]
---@param name string
---@param number_of fun(code: hookperf.Code): hookperf.Value
---@return fun(code: hookperf.Code): hookperf.Value
local function argument_reader(calls, name, number_of)
  local variants, by_text, by_number, count = {}, {}, {}, 0
  for _, call in ipairs(calls) do
    local argument = call.arguments[name]
    if argument then
      local text = argument.index .. argument.type
      by_text[text] = by_text[text] or #variants + 1
      variants[by_text[text]], by_number[call.number], count = argument, by_text[text], count + 1
    end
  end
  return function(code)
    if #variants == 1 and count == #calls then
      return read_argument(code, variants[1])
    end
    local which = tables.look_up(code, by_number, number_of(code)).bits --[[@as hookperf.Word]]
    local found = value.with(value.integer(0), { tags = value.tags.NIL, tag = value.tags.NIL })
    for i, variant in ipairs(variants) do
      local own = read_argument(code, variant)
      for _, part in ipairs { "tag", "bits", "form" } do
        found[part] = code:choose(which, "==", i, own[part], found[part])
      end
      found.tags = bit.bor(found.tags, own.tags)
      found.pointee = (i == 1 or found.pointee == own.pointee) and own.pointee or nil
    end
    return found
  end
end

---@param calls hookperf.Syscall[]
---@param number_of fun(code: hookperf.Code): hookperf.Value
---@return table<string, fun(code: hookperf.Code): hookperf.Value>
local function fields_of(calls, number_of)
  local fields = { [calls[1].number and "__syscall_nr" or "id"] = number_of }
  if calls[1].is_exit then
    function fields.ret(code) return value.of_bits(code, second_argument(code), 64, true) end
  elseif not calls[1].number then
    function fields.args(code)
      local items = {}
      for i = 1, 6 do
        items[i] = value.of_bits(code, register(code, registers.syscall_arguments[i - 1]), 64)
      end
      return value.table(items)
    end
  end
  for _, call in ipairs(calls) do
    for name in pairs(call.arguments) do
      fields[name] = fields[name] or argument_reader(calls, name, number_of)
    end
  end
  return fields
end

--- Skips the calls that are not among these. A 32-bit program numbers its calls differently.
---@param names table<integer, string>
---@param only integer? the number, if there is just one
---@param number_of fun(code: hookperf.Code): hookperf.Value
---@return fun(code: hookperf.Code, skip: hookperf.Operation)
local function acceptor(names, only, number_of)
  local wanted = {}
  for number in pairs(names) do
    wanted[number] = true
  end
  return function(code, skip)
    if only then
      code:jump_if(number_of(code).bits, "~=", only, skip)
    else
      code:jump_if(tables.look_up(code, wanted, number_of(code)).tag, "~=", value.tags.TRUE, skip)
    end
  end
end

---@param code hookperf.Code
---@param skip hookperf.Operation
local function skip_32_bit(code, skip)
  local mode = code:compute(register(code, registers.mode, 2), "&", registers.compat_mask)
  code:jump_if(mode, "==", registers.compat_bits, skip)
end

--- One event for calls that are all entries or all exits.
---@param calls hookperf.Syscall[]
---@param label string
---@return hookperf.KernelEvent
function syscalls.describe(calls, label)
  local first, names = calls[1], {}
  for _, call in ipairs(first.number and calls or {}) do
    names[call.number] = call.name
  end
  local function number_of(code)
    return sample.once(code, number_of, function()
      local word = first.is_exit and register(code, registers.syscall_number, 4)
        or second_argument(code)
      return value.integer(code:narrow(word, 32, true))
    end)
  end
  return {
    label = #calls == 1 and first.name or label,
    raw_name = first.is_exit and "sys_exit" or "sys_enter",
    fields = fields_of(calls, number_of),
    has_many_names = #calls > 1,
    name = function(code)
      return #calls == 1 and value.constant(first.name)
        or value.narrow(tables.look_up(code, names, number_of(code)), value.tags.STRING)
    end,
    ip = function(code) return register(code, registers.ip) end,
    accept = first.number and acceptor(names, #calls == 1 and first.number or nil, number_of),
    confirm = first.number and skip_32_bit,
    find_type = machine.find_type,
    lacks_kernel_stack = true,
    verdict = 0,
  }
end

--- The exit that belongs to those entries. It needs no test, since it finds what its entry saved;
--- but a number is quicker to test than a task is to look up.
---@param calls hookperf.Syscall[]
---@param label string
---@return hookperf.KernelEvent
function syscalls.describe_exit(calls, label)
  local exit = { name = label, number = #calls == 1 and calls[1].number or nil, is_exit = true }
  exit.arguments = {}
  -- A return from a signal handler has lost its number.
  exit.number = exit.number ~= numbers.rt_sigreturn and exit.number or nil
  return value.with(syscalls.describe({ exit }, label), { confirm = false })
end

--- Keeps a span's entry from saving what no exit would take.
---@param entry hookperf.KernelEvent
function syscalls.skip_endless(entry)
  local confirm = entry.confirm
  function entry.confirm(code, skip)
    for _, name in ipairs { "exit", "exit_group" } do
      code:jump_if(second_argument(code), "==", numbers[name], skip)
    end
    if confirm then
      confirm(code, skip)
    end
  end
end

return syscalls
