--- Kernel code: finds a thread's Lua states, and goes down the frames of each.
local structures = require "structures"
local walk_trace = require "traces"

local pointer_at, sp_of, place_of = structures.pointer_at, structures.sp_of, structures.place_of
local OBJECT, STATE, CFRAME = structures.OBJECT, structures.STATE, structures.CFRAME
local THREAD, ADDRESSES = structures.THREAD, structures.ADDRESSES
local UNKNOWN, IN_C = structures.UNKNOWN, structures.IN_C

-- A frame's link is its caller's pc, or the distance to that frame with one of these.
local FROM_C, CONTINUATION, VARARG = 1, 2, 3
local FFI_CALLBACK = 1 -- in place of a continuation's address
local EXITING = 2 ^ 32 - 4 -- as the global state's activity, which is else the number of a trace
local RDX, RBX = 1, 3
local LONGEST_SEARCH, LONGEST_BLIND_SEARCH = 256 * 1024, 16 * 1024

---@param thread hookperf.RuntimeThread
---@param base integer
---@param link integer a pc
---@return integer base
local function below_call(thread, base, link) return base - 16 - 8 * thread:read(link - 3, 1) end

--- The interpreter keeps its frame and its pc in registers, and changes them one after the other.
---@param thread hookperf.RuntimeThread
---@param state integer
---@return integer base
---@return integer pc
local function find_in_interpreter(thread, state)
  local base, pc = thread:register(RDX) % ADDRESSES, thread:register(RBX) % ADDRESSES
  local place, fits = place_of(thread, base, pc)
  if fits then
    return base, pc
  end
  for i = 1, 3 do
    local other = i == 1 and below_call(thread, base, pc)
      or i == 2 and thread.fp % ADDRESSES
      or pointer_at(thread, state + STATE.base)
    local _, other_fits = place_of(thread, other, pc)
    if other_fits then
      return other, pc
    end
  end
  if place == UNKNOWN and pc < 2 ^ 20 then -- results have replaced the function
    return base - pc + pc % 8, 0
  end
  return base, pc
end

--- For the simplest of its helpers, the interpreter only moves its frame to rbp. Either that and
--- rbx are still there, or the helper has pushed them.
---@param thread hookperf.RuntimeThread
---@param state integer
---@param cframe integer
---@return integer base
---@return integer pc
local function find_in_helper(thread, state, cframe)
  local low, high = pointer_at(thread, state + STATE.stack), pointer_at(thread, state + STATE.limit)
  local last, at = math.max(sp_of(thread), cframe - 56), cframe - 16
  local base, pc = thread.fp % ADDRESSES, thread:register(RBX) % ADDRESSES
  while at >= last do
    local pushed = pointer_at(thread, at)
    base = pushed > low and pushed <= high and pushed or base
    at = at - 8
  end
  while at < cframe - 8 do
    local _, fits = place_of(thread, base, pc)
    if fits then
      break
    end
    at = at + 8
    pc = pointer_at(thread, at)
  end
  return base, pc
end

--- Passes the C frames that only protect C code, and have no frame on the Lua stack.
---@param thread hookperf.RuntimeThread
---@param cframe integer
---@return integer
local function running_lua(thread, cframe)
  while cframe ~= 0 and thread:read(cframe + CFRAME.results, 4) >= 2 ^ 31 do
    local previous = pointer_at(thread, cframe + CFRAME.previous)
    cframe = previous > cframe and previous or 0
  end
  return cframe - cframe % 4
end

--- Whether the code at a return address has `mov rdx, rbp` as its first or second instruction.
---@param thread hookperf.RuntimeThread
---@param address integer
---@return boolean
local function takes_base_back(thread, address)
  return thread:read(address, 3) == 0xea8948 or thread:read(address + 4, 3) == 0xea8948
end

---@param thread hookperf.RuntimeThread
---@param c table
---@param state integer
---@param cframe integer its innermost
---@return integer base
---@return integer place
local function find_top(thread, c, state, cframe)
  local global, running = pointer_at(thread, state + STATE.global), running_lua(thread, cframe)
  local base = pointer_at(thread, global + c.trace_base)
  local low, high = pointer_at(thread, state + STATE.stack), pointer_at(thread, state + STATE.limit)
  local is_in_subroutine = thread.pc >= c.subroutines and thread.pc < c.subroutines_end
  if base > low and base <= high then
    return base, walk_trace(thread, c, global, running, base)
  end
  local pc
  if thread.sp == running or thread.sp == running - 8 and is_in_subroutine then
    base, pc = find_in_interpreter(thread, state)
  elseif takes_base_back(thread, pointer_at(thread, running - 8)) then
    base, pc = find_in_helper(thread, state, running)
  else
    local is_exiting = thread:read(global + c.activity, 4) == EXITING
    base = pointer_at(thread, state + STATE.base)
    pc = pointer_at(thread, (is_exiting and cframe or running) + CFRAME.pc)
  end
  return base, base >= low and base <= high + 64 and place_of(thread, base, pc) or UNKNOWN
end

--- Adds the frames of one coroutine.
---@param thread hookperf.RuntimeThread
---@param c table
---@param state integer
---@param cframe integer its innermost C frame
---@return integer cframe its outermost
local function walk_state(thread, c, state, cframe)
  local running, bottom = running_lua(thread, cframe), pointer_at(thread, state + STATE.stack) + 16
  if running == 0 then
    return cframe
  end
  local base, place = find_top(thread, c, state, cframe)
  while place ~= UNKNOWN do
    local link, pc = pointer_at(thread, base - 8), 0
    local kind, below = link % 8, base - link + link % 8
    local is_entry = kind % 4 == FROM_C
      or kind == CONTINUATION and thread:read(base - 32) == FFI_CALLBACK
    if kind % 4 == 0 then
      below, pc = below_call(thread, base, link), link
    elseif kind == CONTINUATION then
      pc = pointer_at(thread, base - 24)
    end
    if below >= base or below < bottom then
      break
    elseif is_entry then
      thread:frame(place, IN_C)
      thread:entered(running)
      cframe, running = running, running_lua(thread, pointer_at(thread, running + CFRAME.previous))
      if below == bottom or running == 0 then
        return cframe
      end
      place = place_of(thread, below, pointer_at(thread, running + CFRAME.pc))
    elseif kind ~= VARARG then
      local caller, fits = place_of(thread, below, pc)
      if kind % 4 == 0 and not fits then
        break
      end
      thread:frame(place, caller)
      place = caller
    end
    base = below
  end
  thread:frame(UNKNOWN, UNKNOWN)
  thread:entered(running)
  return running
end

--- Nothing leads from a thread to its Lua state, or from a coroutine to the one that resumed it.
--- But a state and its innermost C frame point to each other, so a search of the stack finds them.
---@param thread hookperf.RuntimeThread
---@param c table
local function walk(thread, c)
  local sp = sp_of(thread)
  local top = thread.pointer > sp and math.min(thread.pointer, c.stack_top) or c.stack_top
  local is_own_stack = top > sp and top - sp < 2 ^ 26
  local at = sp + -sp % 16
  local last = is_own_stack and math.min(top, sp + LONGEST_SEARCH) or sp + LONGEST_BLIND_SEARCH
  while at < last do
    local state = thread:read(at + CFRAME.state)
    if state > 65536 and state < ADDRESSES and state % 8 == 0 then
      local cframe = pointer_at(thread, state + STATE.cframe)
      if cframe - cframe % 4 == at and thread:read(state + OBJECT.type, 1) == THREAD then
        at = math.max(at, walk_state(thread, c, state, at))
        local distance = pointer_at(thread, state + STATE.global) - state
        if distance > 0 and distance < 160 then -- the main one, which nothing resumes
          return
        end
      end
    end
    at = at + 16
  end
end

return walk
