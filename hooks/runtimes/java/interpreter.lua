--- Steps over the frames of interpreted methods.
local follows_call = require("instructions").follows_call
local leave = require "leave"
local methods = require "methods"
local vm = require "vm"

local read, IS_X86 = vm.read, vm.IS_X86

local interpreter = {}

-- Below the frame pointer of an interpreted frame.
local CALLER_SP, METHOD, BYTECODE = 8, 24, IS_X86 and 64 or 72
-- The interpreter's registers, by their DWARF numbers.
local METHOD_REGISTER, BYTECODE_REGISTER = IS_X86 and 3 or 12, IS_X86 and 13 or 22

--- Where the interpreter's entries to methods begin, and where each has set its frame pointer.
---@param process hookperf.Process
---@param c table
---@return { start: integer, framed: integer }[]
local function find_entries(process, c)
  local state, entries = process.state, {}
  local enter = IS_X86 and "\x55\x48\x8b\xec" or "\xfd[\x03\x43\x83\xc3][\x01\x02]\x91"
  local at = state.interpreter
  for _ = 1, 1024 do
    local size = read(process, at + c.codelet_size, 4)
    if at >= state.interpreter_end or size == 0 then
      break
    elseif (process:string(read(process, at + c.codelet_name)) or ""):find "^method entry" then
      local _, last = (process:bytes(at, size) or ""):find(enter)
      entries[#entries + 1] = { start = at, framed = at + (last or size) }
    end
    at = at + size
  end
  return entries
end

--- An interpreted method extends its caller's frame for its locals, and remembers how that was.
---@param thread hookperf.RuntimeThread
---@param c table
---@param bytecode hookperf.Int?
local function step_interpreted(thread, c, bytecode)
  local fp = thread.fp
  local sp = methods.add_interpreted(thread, c, thread:stack(fp - METHOD), bytecode)
    and thread:stack(fp - CALLER_SP)
  return sp and thread:stack(fp + 8) or false, sp or nil, thread:stack(fp)
end

---@param thread hookperf.RuntimeThread
---@param c table
local function step_interpreted_leaf(thread, c)
  local process, pc, fp = thread.process, thread.pc, thread.fp
  local state = process.state
  state.entries = state.entries or find_entries(process, c)
  for _, entry in ipairs(state.entries) do
    local is_framed = pc >= entry.framed
    local is_unfinished = not is_framed or fp - thread.sp < BYTECODE + 8
    if pc >= entry.start and pc < entry.framed + 256 and is_unfinished then
      local caller = is_framed and thread:stack(fp + 8) or leave.early(thread, 0)
      if IS_X86 and not follows_call(process, caller) then
        caller = thread:register(0) -- while it makes room for the locals
      end
      local sp = is_framed and fp > thread.sp and IS_X86 and thread:stack(fp - CALLER_SP)
        or thread:register(c.caller_sp_register)
      return methods.add_interpreted(thread, c, thread:register(METHOD_REGISTER)) and caller,
        sp,
        is_framed and thread:stack(fp) or fp
    end
  end
  -- The frame is told where the method is only before a call.
  local method = methods.at(process, c, thread:stack(fp - METHOD))
  local bytecode = thread:register(BYTECODE_REGISTER)
  local is_current = method
    and bytecode >= method.bytecode
    and bytecode < method.bytecode + method.size
  return step_interpreted(thread, c, is_current and bytecode or thread:stack(fp - BYTECODE))
end

---@param thread hookperf.RuntimeThread
---@param c table
function interpreter.step(thread, c)
  if thread.is_in_call then
    return step_interpreted(thread, c, thread:stack(thread.fp - BYTECODE))
  end
  return step_interpreted_leaf(thread, c)
end

return interpreter
