--- `hp.threads`: what the target's threads are doing now.
local frames = require "hookperf.runtime.frames"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"

local C, run = native.C, native.run

---@class hookperf.Mutex
---@field address hookperf.Int
---@field name string? of the variable that it is, or is a part of
---@field holder integer? a thread's id, where that is certain
---@field holder_pid integer?
---@field abandoned true? its owner is no thread of the process

---@class hookperf.Thread
---@field pid integer
---@field tid integer
---@field comm string
---@field state "running"|"sleeping"|"uninterruptible"|"stopped"|"traced"|"idle"|"zombie"
---@field syscall string? the one that it is blocked in
---@field wchan string? where it waits in the kernel, for a user who may not see kernel frames
---@field stack hookperf.Frame[]? threads with equal stacks share the list
---@field stack_id integer?
---@field partial true? its user stack stops short of its root
---@field mutex hookperf.Mutex? that it waits for
---@field cycle integer[]? the threads that wait for each other's mutexes, from this one on

local threads = {}

local STATES = {
  R = "running", S = "sleeping", D = "uninterruptible", T = "stopped", t = "traced",
  I = "idle", P = "idle", Z = "zombie", X = "zombie",
}

---@param item any a `struct hp_thread`
---@return hookperf.Mutex
local function mutex_of(item)
  return {
    address = int.unsigned(item.mutex),
    name = native.string(item.mutex_name),
    holder = item.holder_tid > 0 and item.holder_tid or nil,
    holder_pid = item.holder_pid > 0 and item.holder_pid or nil,
    abandoned = item.is_abandoned or nil,
  }
end

---@param item any a `struct hp_thread`
---@return hookperf.Thread
local function thread_of(item)
  local syscall = native.id(item.syscall)
  local name = syscall and native.string(C.hp_syscall_name(run, syscall))
  return {
    pid = item.pid,
    tid = item.tid,
    comm = native.string(item.comm),
    state = STATES[string.char(item.state)] or "sleeping",
    syscall = name or syscall and ("syscall_%d"):format(syscall),
    wchan = native.string(item.wchan),
    stack_id = item.stack_id > 0 and item.stack_id or nil,
    partial = item.is_partial or nil,
    mutex = item.mutex > 0 and mutex_of(item) or nil,
  }
end

---@param first integer
---@param holders table<integer, integer> by the id of the thread that waits
---@return integer[]?
local function cycle_from(first, holders)
  local cycle, is_met, tid = {}, {}, first
  while tid and not is_met[tid] do
    cycle[#cycle + 1], is_met[tid], tid = tid, true, holders[tid]
  end
  return tid == first and cycle or nil
end

---@return hookperf.Thread[]
function threads.list()
  local found, list, holders, stacks = native.reenter(C.hp_threads, run, false), {}, {}, {}
  for i = 1, found.count do
    local thread = thread_of(found.items[i - 1])
    list[i], holders[thread.tid] = thread, thread.mutex and thread.mutex.holder
  end
  for _, thread in ipairs(list) do
    local id = thread.stack_id
    if id then
      stacks[id] = stacks[id] or frames.list(C.hp_stack(run, nil, id, C.HP_NAMES))
    end
    thread.stack, thread.cycle = stacks[id], cycle_from(thread.tid, holders)
  end
  return list
end

return threads
