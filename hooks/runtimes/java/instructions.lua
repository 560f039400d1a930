--- What the JVM's machine code tells of a frame, on x86-64 and aarch64.
local vm = require "vm"

local floor, read, IS_X86 = math.floor, vm.read, vm.IS_X86

local instructions = {}

--- Whether Java's code may have left that return address. The interpreter makes up its own.
---@param process hookperf.Process
---@param pc any
---@return boolean
function instructions.follows_call(process, pc)
  local state = process.state
  if not vm.is_generated(state, pc) then
    return false
  elseif pc >= state.interpreter and pc < state.interpreter_end or pc == state.call_stub then
    return true
  end
  return process:follows_call(pc, "direct") or process:follows_call(pc, "register")
end

--- How many bytes of stack the instructions of a prologue have taken.
---@param process hookperf.Process
---@param start integer
---@param pc integer
---@return integer
function instructions.taken_between(process, start, pc)
  local taken = 0
  while start < pc do
    local word, length = read(process, start, 4), 4
    if not IS_X86 then
      if floor(word / 2 ^ 23) == 0x1a2 and word % 1024 == 0x3ff then -- sub sp, sp, #n
        taken = taken + floor(word / 1024) % 4096 * 4096 ^ (floor(word / 2 ^ 22) % 2)
      elseif word == 0xa9bf7bfd then -- stp fp, lr, [sp, #-16]!
        taken = taken + 16
      end
    elseif word % 2 ^ 24 == 0xec8348 then -- sub $n, %rsp
      return taken + floor(word / 2 ^ 24)
    elseif word % 2 ^ 24 == 0xec8148 then
      return taken + read(process, start + 3, 4)
    elseif word % 2 ^ 24 == 0x248489 then -- mov %eax, -n(%rsp), which probes the stack
      length = 7
    else
      taken, length = taken + (word % 256 == 0x55 and 8 or 0), 1 -- push %rbp
    end
    start = start + length
  end
  return taken
end

-- What may follow `pop %rbp`: the poll for a safepoint, as it is now or was in 11, and `ret`.
local X86_RETURNS = {
  "^\xc3", "^\x49\x3b\xa7....\x0f\x87....\xc3", "^\x49\x3b\x67.\x0f\x87....\xc3",
  "^\x0f\x87....\xc3", "^\x4d\x8b\x97....\x41\x85\x02\xc3", "^\x4d\x8b\x57.\x41\x85\x02\xc3",
  "^\x41\x85\x02\xc3",
}

--- How many bytes are left of a frame whose method is about to return; nil if it is not.
---@param process hookperf.Process
---@param pc integer
---@return integer?
function instructions.left_in_epilogue(process, pc)
  if IS_X86 then
    local code = process:bytes(pc, 16) or ""
    for _, pattern in ipairs(X86_RETURNS) do
      if code:find(pattern) then
        return 0
      end
    end
    return code:byte() == 0x5d and 16 or nil -- pop %rbp
  elseif read(process, pc, 4) == 0xa8c17bfd then -- ldp fp, lr, [sp], #16
    return 16
  end
  for at = pc, pc + 12, 4 do
    local word = read(process, at, 4)
    if word == 0xd65f03c0 then -- ret
      return 0
    elseif word % 1024 == 0x3ff and floor(word / 2 ^ 24) == 0x91 then -- add sp, sp, #n
      return nil
    elseif word == 0xa8c17bfd or floor(word / 2 ^ 26) % 32 == 5 then -- that ldp, b or bl
      return nil
    end
  end
end

return instructions
