--- Where the kernel keeps the running thread's state in user space.
local hashing = require "hookperf.kernel.compiler.hashing"
local structs = require "hookperf.kernel.compiler.structs"

local user_threads = {}

local USUAL_KERNEL_STACK = 16384

--- Before Linux 5.15 no helper tells. They are the last thing on the task's kernel stack.
---@param code hookperf.Code
---@param task hookperf.Word
---@return hookperf.Word address of a `struct pt_regs`
function user_threads.registers(code, task)
  local machine, size = code.batch.machine, USUAL_KERNEL_STACK ---@type any, hookperf.Word
  if machine.task then
    return code:own_registers()
  elseif structs.member_of(code, "task_struct", "stack_vm_area") then
    local area = structs.read(code, task, "task_struct", "stack_vm_area")
    local with_guard = structs.read(code, area, "vm_struct", "size")
    size = code:compute(with_guard, "-", machine.unwinder().layout.page_size)
  end
  local top = code:compute(structs.read(code, task, "task_struct", "stack"), "+", size)
  return code:compute(top, "-", structs.find(code, "pt_regs").size)
end

--- Its pointer to its own storage.
---@param code hookperf.Code
---@param task hookperf.Word
---@return hookperf.Word
function user_threads.pointer(code, task)
  local thread = code:compute(task, "+", structs.offset_of(code, "task_struct", "thread"))
  local name = structs.member_of(code, "thread_struct", "fsbase") and "fsbase" or "uw"
  return (structs.read(code, thread, "thread_struct", name))
end

--- As hp_process_key() has it.
---@param code hookperf.Code
---@param task hookperf.Word
---@return hookperf.Word
function user_threads.process_key(code, task)
  local memory = structs.read(code, task, "task_struct", "mm")
  return hashing.mix(code, 1, structs.read(code, memory, "mm_struct", "start_code", "start_stack"))
end

return user_threads
