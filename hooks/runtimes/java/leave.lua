--- The ways from a frame to its caller. Each gives what a step returns.
local code_cache = require "code_cache"
local follows_call = require("instructions").follows_call
local vm = require "vm"

local IS_X86 = vm.IS_X86

local leave = {}

local LARGEST_STUB_FRAME, MOST_PUSHED = 8192, 32

--- The caller of a frame that ends at `top` with a frame pointer and a return address.
---@param thread hookperf.RuntimeThread
---@param top hookperf.Int
---@return hookperf.Int|false pc, hookperf.Int? sp, hookperf.Int? fp
function leave.at(thread, top)
  return thread:stack(top - 8) or false, top, thread:stack(top - 16)
end

--- The caller of code that has not saved its frame pointer, and has taken so many bytes of stack.
---@param thread hookperf.RuntimeThread
---@param taken integer
---@return hookperf.Int|false pc, hookperf.Int sp, hookperf.Int fp
function leave.early(thread, taken)
  local sp = thread.sp + taken
  if IS_X86 then
    return thread:stack(sp) or false, sp + 8, thread.fp
  end
  return thread.link or false, sp, thread.fp
end

--- The caller of a frame of that size, which may have pushed a few more words for a while.
---@param thread hookperf.RuntimeThread
---@param size integer
---@return hookperf.Int|false pc, hookperf.Int? sp, hookperf.Int? fp
function leave.by_size(thread, size)
  for top = thread.sp + size, thread.sp + size + MOST_PUSHED, 8 do
    if follows_call(thread.process, thread:stack(top - 8)) then
      return leave.at(thread, top)
    end
  end
  return false
end

--- The caller of a stub that has a frame pointer, if that is Java's code.
---@param thread hookperf.RuntimeThread
---@return hookperf.Int|false pc, hookperf.Int? sp, hookperf.Int? fp
function leave.by_frame_pointer(thread)
  local fp = thread.fp
  if fp < thread.sp or fp > thread.sp + LARGEST_STUB_FRAME then
    return false
  end
  -- The barrier at a method's entry pushes a mark first.
  local top = fp + (thread:stack(fp + 8) == -1ULL and 24 or 16)
  local pc = thread:stack(top - 8)
  return follows_call(thread.process, pc) and pc or false, top, thread:stack(fp)
end

--- An adapter moves the arguments, and with them the return address and the stack pointer.
---@param thread hookperf.RuntimeThread
---@param c table
function leave.adapter(thread, c)
  local process, pc, sp, fp = thread.process, leave.early(thread, 0)
  pc = follows_call(process, pc) and pc or thread:register(0)
  local caller = follows_call(process, pc) and code_cache.blob_at(process, c, pc --[[@as integer]])
  if not caller or not caller.id then
    return caller and pc or false, sp, fp
  end
  for _, start in ipairs { thread:register(c.caller_sp_register), sp, thread.sp } do
    local is_near = start >= thread.sp and start < thread.sp + LARGEST_STUB_FRAME
    if is_near and follows_call(process, thread:stack(start + caller.size - 8)) then
      return pc, start, fp
    end
  end
  return false
end

--- For the stubs that push a few words, and have no frame pointer.
---@param thread hookperf.RuntimeThread
---@return hookperf.Int|false pc, hookperf.Int? sp, hookperf.Int? fp
function leave.unframed(thread)
  for sp = thread.sp, thread.sp + 3 * MOST_PUSHED, 8 do
    if follows_call(thread.process, thread:stack(sp)) then
      return thread:stack(sp) or false, sp + 8, thread.fp
    end
  end
  return false
end

return leave
