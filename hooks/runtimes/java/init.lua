-- HotSpot's interpreted, compiled and inlined methods, and their lines
local code_cache = require "code_cache"
local hp = require "hookperf"
local instructions = require "instructions"
local interpreter = require "interpreter"
local leave = require "leave"
local methods = require "methods"
local vm = require "vm"

local follows_call, words_of = instructions.follows_call, methods.words_of
local read, IS_X86 = vm.read, vm.IS_X86

local LONGEST_POLL = 4

--- For a method that was interrupted, perhaps with only a part of its frame.
---@param thread hookperf.RuntimeThread
---@param c table
---@param blob java.Blob
local function step_compiled_leaf(thread, c, blob)
  local process, address = thread.process, blob.address
  local pc = thread.pc --[[@as integer]]
  local entry = c.version < 25 and read(process, address + c.entry)
    or blob.code + read(process, address + c.entry, 2)
  local complete = blob.code + read(process, address + c.complete, 2)
  local osr_entry = read(process, address + c.osr_entry)
  if osr_entry > complete and pc >= osr_entry and pc < osr_entry + 32 then
    local taken = instructions.taken_between(process, osr_entry, pc)
    entry, complete = osr_entry, taken + (IS_X86 and 8 or 0) < blob.size and pc + 1 or 0
  end
  if blob.size == 0 or pc < complete then
    local reached = math.min(pc, entry + 256)
    local taken = blob.size > 0 and instructions.taken_between(process, entry, reached) or 0
    local caller, sp, fp = leave.early(thread, taken)
    thread:frame(words_of(process, c, blob, blob.code))
    -- Under -XX:+PreserveFramePointer and in the wrapper of a native method, it is its own by now.
    return caller, sp, fp == sp - 16 and thread:stack(fp) or fp
  end
  thread:frame(words_of(process, c, blob, pc + 1))
  local left = instructions.left_in_epilogue(process, pc)
  if left == 0 then
    return leave.early(thread, 0)
  end
  return leave.by_size(thread, left or blob.size)
end

--- Stubs are written by hand. Most have a frame pointer, or no frame at all.
---@param thread hookperf.RuntimeThread
---@param c table
---@param blob java.Blob
local function step_stub_leaf(thread, c, blob)
  local process, pc, sp, fp = thread.process, leave.early(thread, 0)
  thread:frame(words_of(process, c, blob))
  if blob.name:find "I2C" then
    return leave.adapter(thread, c)
  elseif blob.is_unframed then
    return leave.unframed(thread)
  end
  local has_saved_link = not IS_X86 and fp >= sp and fp < sp + 1024 and thread:stack(fp + 8) == pc
  if blob.name:find "^flush_icache" or follows_call(process, pc) and not has_saved_link then
    return pc, sp, fp
  elseif thread:stack(thread.sp) == fp and follows_call(process, thread:stack(thread.sp + 8)) then
    return leave.at(thread, thread.sp + 16)
  end
  local caller, top, saved = leave.by_frame_pointer(thread)
  if caller or blob.size == 0 then
    return caller, top, saved
  end
  return leave.by_size(thread, blob.size)
end

--- What holds for each frame that returns to an address.
---@param process hookperf.Process
---@param c table
---@param pc integer
---@return { blob: java.Blob, a: integer, b: integer, original_pc: integer? }?
local function read_call(process, c, pc)
  local blob = code_cache.blob_at(process, c, pc)
  if not blob then
    return nil
  end
  local call, address = { blob = blob }, blob.address
  local is_entering = pc <= blob.code + read(process, address + c.complete, 2)
  call.a, call.b = words_of(process, c, blob, is_entering and blob.code or pc)
  -- A virtual thread that resumes gets its outer frames back only as it returns to them.
  if not blob.id and blob.name:find "continuation" and not follows_call(process, pc) then
    call.a = methods.IN_THE_HEAP
  end
  -- A frame whose code has become invalid is made to return to a handler.
  local function is_at(handler) return pc == code_cache.part_of(process, c, address, handler) end
  if blob.id and (is_at(c.deopt) or is_at(c.deopt_of_handle)) then
    call.original_pc = read(process, address + c.original_pc, 4)
  elseif blob.name == "nmethod" and not follows_call(process, pc) then
    -- Unless it is a safepoint, which a signal may have stepped over, the code has been replaced.
    local _, described = methods.scope_at(process, c, address, pc - blob.code - LONGEST_POLL)
    return described <= pc - blob.code and call or nil
  end
  return call
end

---@param thread hookperf.RuntimeThread
---@param c table
---@param state table
local function step_call(thread, c, state)
  local process, pc = thread.process, thread.pc
  local call = state.calls[pc] or read_call(process, c, pc --[[@as integer]])
  if not call then
    return false
  end
  local blob = call.blob
  state.calls[pc] = call
  if call.original_pc then
    thread:frame(words_of(process, c, blob, thread:stack(thread.sp + call.original_pc)))
  else
    thread:frame(call.a, call.b)
  end
  if blob.size > 0 then
    local caller, sp, fp = leave.at(thread, thread.sp + blob.size)
    if vm.is_generated(state, caller) then
      return caller, sp, fp
    end
  end
  if blob.name == "nmethod" then
    return leave.by_size(thread, blob.size)
  elseif blob.name:find "^[Uu]pcall" then -- which only native code calls
    return leave.at(thread, thread.fp + 16)
  end
  return (blob.is_unframed and leave.unframed or leave.by_frame_pointer)(thread)
end

---@param thread hookperf.RuntimeThread
---@param c table
---@return hookperf.Int|false|nil pc, hookperf.Int? sp, hookperf.Int? fp
local function step(thread, c)
  local process, pc = thread.process, thread.pc
  local state = vm.state_of(process, c)
  if not vm.is_generated(state, pc) then
    return nil
  elseif pc == state.call_stub then -- native code has called Java
    return leave.at(thread, thread.fp + 16)
  elseif pc >= state.interpreter and pc < state.interpreter_end then
    return interpreter.step(thread, c)
  elseif thread.is_in_call then
    return step_call(thread, c, state)
  end
  local blob = code_cache.blob_at(process, c, pc --[[@as integer]])
  if not blob then
    return false
  end
  return (blob.id and step_compiled_leaf or step_stub_leaf)(thread, c, blob)
end

hp.runtime {
  name = "java",
  files = { "libjvm.so" },
  attach = vm.attach,
  step = step,
  describe = methods.describe,
}
