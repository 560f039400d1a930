--- The functions of `hp` that tell what a number stands for: a call, an address or a stack.
local check = require "hookperf.base.check"
local frames = require "hookperf.runtime.frames"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"
local notes = require "hookperf.runtime.notes"
local schema = require "hookperf.base.schema"
local stack_ids = require "hookperf.runtime.stack_ids"

local C, run, info = native.C, native.run, native.info

local lookups = {}

local INT32_MAX = 2 ^ 31 - 1

---@param value any
---@param what string
---@return any whole as a uint64_t
local function unsigned(value, what) return int.to_uint64(check.whole(value, what)) end

---@param value any
---@param what string
---@return integer? number nil if it is too large to have a name
local function small(value, what)
  local whole = check.whole(value, what)
  return type(whole) == "number" and math.abs(whole) <= INT32_MAX and whole or nil
end

---@param number integer
---@return string?
function lookups.syscall_name(number)
  local known = small(number, "hp.syscall_name: the number")
  return known and native.string(C.hp_syscall_name(run, known))
end

--- "ENOENT" for 2, and for the -2 that a system call returns.
---@param number integer
---@return string?
function lookups.errno_name(number)
  return native.string(C.hp_errno_name(math.abs(small(number, "hp.errno_name: the number") or 0)))
end

--- The path of a sample's `cgroup`, such as "/system.slice/cron.service"; nil if it is not known.
---@param id hookperf.Int
---@return string?
function lookups.cgroup_path(id)
  return native.string(C.hp_cgroup_path(run, unsigned(id, "hp.cgroup_path: the id")))
end

local PID = schema.range(0, INT32_MAX)

---@return integer
local function own_target() return info.target_pid end

--- A replay has no target, but the run that saved its file had.
---@return integer
local function usual_pid() return notes.answer("target", own_target, PID) end

--- The frame of any address. `pid` is the target's by default, and is ignored for the kernel.
---@param addr hookperf.Int
---@param pid integer?
---@param opts hookperf.StackOptions?
---@return hookperf.Frame
---@return hookperf.Frame[]? frames with `source`: those of the inlined calls there, and then it
function lookups.symbolize(addr, pid, opts)
  local address = unsigned(addr, "hp.symbolize: the address")
  pid = check.integer(pid or usual_pid(), -1, INT32_MAX, "hp.symbolize: the pid")
  local kernel = C.hp_is_kernel_address(run, address)
  if not frames.wants_source(opts, "hp.symbolize") then
    return frames.one(C.hp_locate(run, address, pid, kernel, C.HP_NAMES).items)
  end
  local list = assert(frames.list(C.hp_locate(run, address, pid, kernel, C.HP_SOURCE), nil, true))
  return list[#list], list
end

--- The variable of a program or a library at that address, as "name" or "name+0x8".
---@param addr hookperf.Int
---@param pid integer? by default the target's
---@return string? name nil unless a symbol covers it, as on the heap
function lookups.variable_name(addr, pid)
  local address = unsigned(addr, "hp.variable_name: the address")
  pid = check.integer(pid or usual_pid(), -1, INT32_MAX, "hp.variable_name: the pid")
  local function look_up() return native.string(C.hp_variable_name(run, address, pid)) end
  return notes.answer(("hp.variable_name %x in %d"):format(address, pid), look_up, schema.text)
end

local STACK_OPTIONS =
  { source = "boolean", lines = "boolean", inlined = "boolean", shared = "boolean" }

--- The frames of a sample's `stack_id`; nil for a number that is none.
---@param id integer
---@param list hookperf.Frame[]? an earlier result, to be filled again instead of a new one
---@param opts hookperf.KeptStackOptions?
---@return hookperf.Frame[]?
function lookups.stack(id, list, opts)
  frames.check_list(list, "hp.stack")
  opts = check.options(opts, STACK_OPTIONS, "hp.stack")
  local fill = opts.shared and list and frames.shared or frames.list
  local detail = not opts.source and C.HP_NAMES or opts.lines ~= false and C.HP_SOURCE
    or opts.inlined and C.HP_CALLS or C.HP_FUNCTIONS
  if stack_ids.is_of_hook(id) then
    local found = native.reenter(C.hp_hook_stack, run, unsigned(id, "hp.stack: the id"), detail)
    return fill(found, list, opts.source)
  end
  local whole, is_kernel = stack_ids.whole_of(id)
  id = math.max(small(whole or id, "hp.stack: the id") or 0, 0)
  local found = fill(C.hp_stack(run, nil, id, detail), list, opts.source)
  return whole and found and frames.keep_half(found, is_kernel) or found
end

frames.of_id = lookups.stack

return lookups
