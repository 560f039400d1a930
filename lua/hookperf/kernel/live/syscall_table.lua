--- Which system calls a hook is for, and where each has its arguments. A 32-bit program has numbers
--- and registers of its own, and some calls that no tracepoint is named after.
local ffi = require "ffi"
local machine = require "hookperf.kernel.live.machine"
local native = require "hookperf.runtime.native"
local scalars = require "hookperf.kernel.common.scalars"

local C = native.C

---@class hookperf.SyscallArgument
---@field index integer from 0
---@field type string
---@field index_32 integer? nil if a 32-bit call has no such argument
---@field is_pair boolean? there it takes that register and the next

---@class hookperf.Syscall
---@field name string of the event
---@field is_raw boolean? it is of `raw_syscalls`, and so stands for all
---@field number integer?
---@field number_32 integer?
---@field is_exit boolean
---@field arguments table<string, hookperf.SyscallArgument>

local syscall_table = {}

local FIRST_ARGUMENT, MOST_ARGUMENTS = 16, 6

---@type table<string, integer>, table<string, integer>
local numbers, numbers_32 = {}, {}
for first, by_name in pairs { [0] = numbers, [C.HP_SYSCALL_32] = numbers_32 } do
  for number = 0, C.HP_MOST_SYSCALLS - 1 do
    local name = native.string(C.hp_syscall_name(native.run, first + number))
    if name then
      by_name[name] = number
    end
  end
end

--- A *key* tells the calls of both kinds apart: it is twice the number, and one more for 32 bits.
---@param call { number: integer?, number_32: integer? }
---@return integer[]
function syscall_table.keys_of(call)
  local keys = {}
  if call.number then
    table.insert(keys, 2 * call.number)
  end
  if call.number_32 then
    table.insert(keys, 2 * call.number_32 + 1)
  end
  return keys
end

---@param ... string such as "execve"
---@return integer[]
function syscall_table.keys_named(...)
  local keys = {}
  for _, name in ipairs { ... } do
    local call = { number = numbers[name], number_32 = numbers_32[name] }
    for _, key in ipairs(syscall_table.keys_of(call)) do
      table.insert(keys, key)
    end
  end
  return keys
end

--- The 32-bit calls of these names share only so many arguments with the others.
local SHARED_ARGUMENTS = { mmap = 0, select = 0, clone = 3 }

local PAIRED_TYPES = { loff_t = true, u64 = true, __u64 = true }

--- The members of any other struct might be read from the wrong place.
local SAME_IN_32_BITS = {
  void = true,
  ["struct linux_dirent64"] = true,
  ["struct open_how"] = true,
  ["struct pollfd"] = true,
  ["struct sockaddr"] = true,
  ["struct statx"] = true,
}

---@param type string
---@return boolean
local function means_same_in_32_bits(type)
  local pointee = scalars.pointee(type)
  return not pointee or SAME_IN_32_BITS[pointee] or (scalars.find(pointee) or 8) < 8
end

---@param arguments hookperf.SyscallArgument[] in order
---@param shared integer how many the 32-bit call has too
local function place_in_32_bits(arguments, shared)
  local index, alignment = 0, machine.registers.pair_alignment
  for i = 1, math.min(#arguments, shared) do
    local argument = arguments[i]
    argument.is_pair = PAIRED_TYPES[select(3, scalars.find(argument.type))]
    if argument.is_pair then
      index = math.ceil(index / alignment) * alignment
    end
    local next_index = index + (argument.is_pair and 2 or 1)
    if next_index <= MOST_ARGUMENTS and means_same_in_32_bits(argument.type) then
      argument.index_32 = index
    end
    index = next_index
  end
end

--- Nil if the site is no system call, or one whose number is not known.
---@param sites any a `struct hp_sites *`
---@param index integer
---@return hookperf.Syscall?
function syscall_table.find(sites, index)
  local site = sites.items[index]
  local event, number = ffi.string(site.name), C.hp_site_syscall(sites, index)
  local call = { name = event, is_exit = event:find ":sys_exit" ~= nil, arguments = {} }
  if event:find "^raw_syscalls:sys_%a+$" then
    call.is_raw = true
    return call
  elseif number < 0 or not event:find "^syscalls:[%w_]+$" then
    return nil
  end
  local name, in_order = native.string(C.hp_syscall_name(native.run, number)), {}
  call.number, call.number_32 = number, numbers_32[name]
  for i = 0, call.is_exit and -1 or site.field_count - 1 do
    local field = site.fields[i]
    if field.offset >= FIRST_ARGUMENT and field.place == C.HP_FIELD_INLINE then
      table.insert(in_order, { index = #in_order, type = ffi.string(field.type) })
      call.arguments[ffi.string(field.name)] = in_order[#in_order]
    end
  end
  place_in_32_bits(in_order, SHARED_ARGUMENTS[name] or MOST_ARGUMENTS)
  return call
end

--- Adds those that only 32-bit programs have, such as mmap2, if a glob of the spec matches them.
---@param calls hookperf.Syscall[] all entries or all exits
---@param spec string
function syscall_table.add_32_bit_only(calls, spec)
  local is_exit, is_listed = calls[1].is_exit, {}
  local prefix = is_exit and "syscalls:sys_exit_" or "syscalls:sys_enter_"
  for _, call in ipairs(calls) do
    is_listed[call.number_32 or -1] = true
  end
  for glob in native.string(C.hp_event_names(native.run, spec)):gmatch "[^\n]*[*?[][^\n]*" do
    for name, number in pairs(numbers_32) do
      local event = prefix .. name
      if not is_listed[number] and not numbers[name] and C.hp_glob_matches(glob, event) then
        is_listed[number] = true
        table.insert(calls, { name = event, number_32 = number, is_exit = is_exit, arguments = {} })
      end
    end
  end
end

return syscall_table
