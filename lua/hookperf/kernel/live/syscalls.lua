--- System calls, as the compiler sees them. All those of a hook share one program on the tracepoint
--- that every call passes, which takes the arguments from the registers.
local execs = require "hookperf.kernel.live.execs"
local machine = require "hookperf.kernel.live.machine"
local merge = require "hookperf.kernel.compiler.merge"
local native = require "hookperf.runtime.native"
local pointers = require "hookperf.kernel.compiler.pointers"
local sample = require "hookperf.kernel.compiler.sample"
local scalars = require "hookperf.kernel.common.scalars"
local syscall_table = require "hookperf.kernel.live.syscall_table"
local tables = require "hookperf.kernel.compiler.tables"
local typed_fields = require "hookperf.kernel.compiler.fields"
local value = require "hookperf.kernel.compiler.value"

local C, registers = native.C, machine.registers
local keys_of, keys_named = syscall_table.keys_of, syscall_table.keys_named

local syscalls = {}

--- The raw form attaches and detaches at once, and costs less for each call. But where its programs
--- can be preempted, the kernel skips most of their runs on a busy CPU.
syscalls.are_raw = not (machine.preempts_syscalls and machine.task)

-- In the context of either form. A return from a signal handler has lost its number.
local NUMBER, RESULT, NO_NUMBER = 8, syscalls.are_raw and 8 or 16, -1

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

--- The kernel goes by how the call was made, so a 64-bit program can make a 32-bit one too.
---@param code hookperf.Code
---@return hookperf.Word one or zero
local function is_32_bit(code)
  return sample.once(code, is_32_bit, function()
    local offset = machine.compat_offset
    local flags = machine.task and code:load_own("task", offset, 4)
      or pointers.peek(code, code:compute(code:ask "get_current_task", "+", offset), 4)
    return code:choose(flags, "any", machine.compat_flag, 1, 0)
  end)
end

---@param code hookperf.Code
---@return hookperf.Word
local function number_of(code)
  return sample.once(code, number_of, function()
    local word = code.event.is_exit and register(code, registers.syscall_number, 4)
      or code:load { base = "context", offset = NUMBER }
    return code:narrow(word, 32, true)
  end)
end

--- See syscall_table.keys_of.
---@param code hookperf.Code
---@return hookperf.Word
local function key_of(code)
  return code:compute(code:compute(number_of(code), "*", 2), "+", is_32_bit(code))
end

---@param code hookperf.Code
---@param argument hookperf.SyscallArgument
---@param is_signed boolean?
---@return hookperf.Word zero if a 32-bit call has no such argument
local function word_of(code, argument, is_signed)
  local word, is_narrow, done = code:word(0), code.label(), code.label()
  code:jump_if(is_32_bit(code), "~=", 0, is_narrow)
  code:move(word, register(code, registers.syscall_arguments[argument.index]))
  code:jump(done)
  code:add(is_narrow)
  if argument.index_32 then
    local low = register(code, registers.compat_arguments[argument.index_32], 4)
    if argument.is_pair then
      local high = register(code, registers.compat_arguments[argument.index_32 + 1], 4)
      code:move(word, code:compute(code:compute(high, "<<", 32), "|", low))
    else
      code:move(word, code:narrow(low, 32, is_signed))
    end
  end
  code:add(done)
  return word
end

---@param code hookperf.Code
---@param argument hookperf.SyscallArgument
---@return hookperf.Value
local function read_argument(code, argument)
  local word = word_of(code, argument, (select(2, scalars.of_argument(argument.type))))
  local found = typed_fields.of_text(code, word, argument.type, scalars.of_argument(argument.type))
  return argument.index_32 and found or value.if_so(code, found, is_32_bit(code), "==", 0)
end

--- An argument that the calls have in different places or types, or not at all.
---@param calls hookperf.Syscall[]
---@param name string
---@return fun(code: hookperf.Code): hookperf.Value
local function argument_reader(calls, name)
  return function(code)
    local variants, by_text, by_key, count = {}, {}, {}, 0
    for _, call in ipairs(calls) do
      local argument = call.arguments[name]
      if argument then
        local text = ("%d %s %s"):format(argument.index, argument.index_32, argument.type)
        by_text[text] = by_text[text] or #variants + 1
        variants[by_text[text]], count = argument, count + 1
        for _, key in ipairs(keys_of(call)) do
          by_key[key] = by_text[text]
        end
      end
    end
    if #variants == 1 and count == #calls then
      return read_argument(code, variants[1])
    end
    local which = tables.look_up(code, by_key, value.integer(key_of(code))).bits
    local values = {}
    for i, variant in ipairs(variants) do
      values[i] = read_argument(code, variant)
    end
    values[#values + 1] = value.NIL
    return merge.values(code, function(sources)
      local word = sources[#sources]
      for i = 1, #variants do
        word = code:choose(which --[[@as hookperf.Word]], "==", i, sources[i], word)
      end
      return word
    end, values)
  end
end

---@param code hookperf.Code
---@return hookperf.Value
local function read_all_arguments(code)
  local items = {}
  for index = 0, 5 do
    local word = word_of(code, { index = index, index_32 = index, type = "unsigned long" })
    items[index + 1] = value.of_width(word, 64)
  end
  return value.table(items)
end

---@param code hookperf.Code
---@return hookperf.Value
local function read_result(code)
  return value.of_width(code:load { base = "context", offset = RESULT }, 64, true)
end

--- The number as hp.syscall_name takes it.
---@param code hookperf.Code
---@return hookperf.Value
local function read_syscall(code)
  local first = code:compute(is_32_bit(code), "*", C.HP_SYSCALL_32)
  local number = number_of(code)
  return value.integer(code:choose(number, "<", 0, number, code:compute(number, "+", first)))
end

---@param calls hookperf.Syscall[]
---@return table<string, fun(code: hookperf.Code): hookperf.Value>
local function fields_of(calls)
  local first, fields = calls[1], {}
  fields[first.is_raw and "id" or "__syscall_nr"] = function(code)
    return value.integer(number_of(code))
  end
  if first.is_raw then
    fields.syscall = read_syscall
  end
  if first.is_exit then
    fields.ret = read_result
  elseif first.is_raw then
    fields.args = read_all_arguments
  end
  for _, call in ipairs(calls) do
    for name in pairs(call.arguments) do
      fields[name] = fields[name] or argument_reader(calls, name)
    end
  end
  return fields
end

---@param code hookperf.Code
---@param word hookperf.Word
---@param choices integer[]
---@param skip hookperf.Operation
local function unless_among(code, word, choices, skip)
  local found = code.label()
  for _, choice in ipairs(choices) do
    code:jump_if(word, "==", choice, found)
  end
  code:jump(skip)
  code:add(found)
end

--- Has the event skip the calls that are not among these.
---@param event hookperf.KernelEvent
---@param calls hookperf.Syscall[]
local function choose_calls(event, calls)
  if #calls == 1 then
    -- Every call on the machine passes the first test, so that needs only the number.
    local numbers = { calls[1].number, calls[1].number_32 }
    function event.accept(code, skip) unless_among(code, number_of(code), numbers, skip) end
    function event.confirm(code, skip) unless_among(code, key_of(code), keys_of(calls[1]), skip) end
    return
  end
  local wanted = {}
  for _, call in ipairs(calls) do
    for _, key in ipairs(keys_of(call)) do
      wanted[key] = true
    end
  end
  function event.accept(code, skip)
    local is_wanted = tables.look_up(code, wanted, value.integer(key_of(code)))
    code:jump_if(is_wanted.tag, "~=", value.tags.TRUE, skip)
  end
end

--- One event for calls that are all entries or all exits.
---@param calls hookperf.Syscall[]
---@param label string
---@return hookperf.KernelEvent
function syscalls.describe(calls, label)
  local first, names, list = calls[1], {}, {}
  for i, call in ipairs(calls) do
    list[i] = call.name
    for _, key in ipairs(keys_of(call)) do
      names[key] = call.name
    end
  end
  local event = {
    label = #calls == 1 and first.name or label,
    is_exit = first.is_exit,
    fields = fields_of(calls),
    has_many_names = #calls > 1,
    names = list,
    name = function(code)
      if #calls == 1 then
        return value.constant(first.name)
      end
      local name = tables.look_up(code, names, value.integer(key_of(code)))
      return value.narrow(name, value.tags.STRING)
    end,
    ip = function(code) return register(code, registers.ip) end,
    find_type = machine.find_type,
    lacks_kernel_stack = true,
    -- In the classic form, any other result would hide the event from all who record it.
    verdict = 1,
  }
  if not first.is_raw then
    choose_calls(event, calls)
  end
  return event
end

---@param calls hookperf.Syscall[]
---@param keys integer[]
---@return boolean
local function has_any(calls, keys)
  for _, call in ipairs(calls) do
    for _, key in ipairs(keys) do
      if call.is_raw or keys_of(call)[1] == key then
        return true
      end
    end
  end
  return false
end

local ENDLESS, EXECS = keys_named("exit", "exit_group"), keys_named("execve", "execveat")
local SIGNAL_RETURNS = keys_named("rt_sigreturn", "sigreturn")

--- Were an exit ever skipped, its entry must not be taken for that of a later call. An exec returns
--- as execve, whichever call it was, and as that of the new program's kind.
---@param code hookperf.Code
---@param entry_key hookperf.Word
---@param otherwise hookperf.Operation
local function confirm_entry(code, entry_key, otherwise)
  local is_own = code.label()
  code:jump_if(key_of(code), "==", entry_key, is_own)
  code:jump_if(number_of(code), "==", NO_NUMBER, is_own)
  unless_among(code, entry_key, EXECS, otherwise)
  code:add(is_own)
end

--- The two events of a span over these entries.
---@param calls hookperf.Syscall[]
---@param label string
---@return hookperf.KernelEvent entry
---@return hookperf.KernelEvent exit
function syscalls.describe_span(calls, label)
  local entry, only = syscalls.describe(calls, label), calls[1]
  local confirm = entry.confirm
  entry.identity = key_of
  function entry.confirm(code, skip)
    for _, key in ipairs(ENDLESS) do
      code:jump_if(key_of(code), "==", key, skip)
    end
    if confirm then
      confirm(code, skip)
    end
  end

  -- An exit needs no test, since it finds what its entry saved; but a number is quicker to test.
  local has_execs = has_any(calls, EXECS)
  local is_simple = #calls == 1 and not has_execs and not has_any(calls, SIGNAL_RETURNS)
  local returned = value.with(only, { is_exit = true, is_raw = not is_simple, arguments = {} })
  local exit = syscalls.describe({ returned }, label)
  exit.label, exit.confirm, exit.confirm_entry = label, nil, confirm_entry
  if has_execs then
    execs.restate_arguments(entry, exit, is_32_bit)
  end
  return entry, exit
end

return syscalls
