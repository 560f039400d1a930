-- LuaJIT's functions and lines, in the interpreter and in traces
local hp = require "hookperf"

local floor = math.floor

-- Offsets that all builds share. `attach` finds those that vary, and checks some of these.
local OBJECT = { type = 9 }
local STATE = { global = 16, base = 32, limit = 48, stack = 56, cframe = 80 }
local FUNCTION = { code = 32 }
local STRING = { hash = 16, length = 20, text = 24 }
local TRACE = { snapshot_count = 10, ir = 32, snapshots = 48, entries = 56 }
TRACE.size, TRACE.code, TRACE.frame_size = 84, 88, 102
local SNAPSHOT = { first_entry = 0, offset = 6, entry_count = 10, size = 12 }
-- A prototype lies just before its bytecode, whose address stands for it here.
local PROTO = { type = -95, count = -92, constants = -72, chunk = -40, first_line = -32 }
PROTO.line_count, PROTO.lines, PROTO.upvalues, PROTO.locals = -28, -24, -16, -8
-- Each entry into the interpreter makes a "C frame" on the native stack.
local CFRAME = { results = 8, state = 16, pc = 24, previous = 32, fp = 64, caller = 72, size = 80 }

local THREAD, PROTOTYPE, LUA_FUNCTION = 6, 7, 8
-- A frame's link is its caller's pc, or the distance to that frame with one of these.
local FROM_C, CONTINUATION, VARARG, PCALL = 1, 2, 3, 6
local FFI_CALLBACK = 1 -- in place of a continuation's address
local IS_FRAME, IS_CONTINUATION = 1, 2 -- in a snapshot's entry
local EXITING = 2 ^ 32 - 4 -- as the global state's activity, which is else the number of a trace
local RDX, RBX = 1, 3
local ADDRESSES, GLOBAL_SIZE, LARGEST_TRACE_FRAME = 2 ^ 47, 8192, 1408

-- A frame is told by its place and its caller's. A place is one of these, or a pc with a check.
local UNKNOWN, IN_C, CHECKS = 0, 1, 256

--- Machine code of the interpreter, in hex. Each "????????" is an offset that varies.
local CODE = {
  entry = "55 53 4157 4156 4883ec28",
  call = "4c8b7510 4c8b7d50 4c897c2420 48896c2418 4981c6???????? 48896550",
  jump_to_trace = "498b8e???????? 488b04c1 488b4058 488b6c2410 498996????????",
  constants = "4d8b7f20 4d8b7fb8",
  exit = "4155 4154 4153 4152 4151 4150 57 56 55 488d6c2458",
  exit_state = "4c8975f0 418b8e????????",
  error_in_trace = "89c6 4889ef f7de e8", -- as old as the offsets in snapshots
  callback = "53 4157 4156 4883ec28 4c8db5",
}
local BEFORE_PCALL, AFTER_PCALL = 4096, 12288

---@param text string
---@param hex string
---@return integer? position from 0
---@return any ... the offsets
local function find_code(text, hex)
  local pattern = hex:gsub("%s", ""):gsub("%?+", "(....)"):gsub("%x%x", function(digits)
    return digits == "00" and "%z" or (string.char(tonumber(digits, 16)):gsub("%p", "%%%0"))
  end)
  local found = { text:find(pattern) } ---@type any[]
  for i = 3, #found do
    local a, b, c, d = found[i]:byte(1, 4)
    found[i] = bit.tobit(a + 256 * (b + 256 * (c + 256 * d)))
  end
  return found[1] and found[1] - 1, unpack(found, 3)
end

--- The interpreter has no symbols, but lua_pcall calls into the middle of it.
---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return integer?
local function find_interpreter(process, file)
  local start, size = file:symbol "lua_pcall"
  for at in (start and process:bytes(start, size or 0) or ""):gmatch "()\232" do
    local target = start + at + 4 + bit.tobit(process:read(start + at, 4) --[[@as integer]])
    if find_code(process:bytes(target, 16) or "", CODE.entry) then
      return target
    end
  end
end

---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return table?, string?
local function attach(process, file)
  local own_function = file:symbol "luaJIT_setmode"
  if not own_function or process:read(own_function) == 0 then
    return nil -- the program leaves the work to libluajit, or has already run another
  elseif hp.arch ~= "x86_64" then
    return nil, "LuaJIT is understood only on x86-64"
  end
  local start = (find_interpreter(process, file) or 0) - BEFORE_PCALL
  local text = process:bytes(start, BEFORE_PCALL + AFTER_PCALL) or ""
  for _, hex in pairs(CODE) do
    if not find_code(text, hex) then
      return nil, "this is not a LuaJIT 2.1 of 2021 or later, with its compiler, FFI and GC64"
    end
  end

  -- The code has its offsets from the dispatch table, which follows the global state.
  local _, dispatch = find_code(text, CODE.call)
  local _, traces, trace_base = find_code(text, CODE.jump_to_trace)
  local _, activity = find_code(text, CODE.exit_state)
  local c = {
    start = start,
    stack_top = file:stack_top(),
    traces = dispatch + traces,
    trace_count = dispatch + traces + 12,
    trace_base = dispatch + trace_base,
    activity = dispatch + activity,
    subroutines = start + find_code(text, CODE.exit),
    subroutines_end = start + find_code(text, CODE.callback),
  }
  -- One unwind rule covers all of the interpreter, but these have more on the stack.
  file:distrust(c.subroutines, c.subroutines_end - c.subroutines)
  return c
end

--- Without the tag that a Lua value has in its high bits.
---@param memory hookperf.Process|hookperf.RuntimeThread
---@param address hookperf.Int
---@return integer
local function pointer_at(memory, address)
  return memory:read(address, 6) % ADDRESSES --[[@as integer]]
end

---@param thread hookperf.RuntimeThread
---@return integer
local function sp_of(thread)
  return thread.sp % ADDRESSES --[[@as integer]]
end

--- An address is used again when its function has been freed, so a place also says what was there.
---@param memory hookperf.Process|hookperf.RuntimeThread
---@param code integer
---@return integer from 1
local function check_of(memory, code)
  local chunk = memory:read(pointer_at(memory, code + PROTO.chunk) + STRING.hash, 4)
  local shape = memory:read(code + PROTO.count, 4) + 7 * memory:read(code + PROTO.first_line, 4)
  return (chunk + shape) % (CHECKS - 1) + 1 --[[@as integer]]
end

--- As in the interpreter, a pc is the address after the instruction that is being run.
---@param pc integer
---@return integer
local function place_at(pc) return floor(pc % ADDRESSES / 4) * CHECKS end

---@param thread hookperf.RuntimeThread
---@param base integer of a frame on the Lua stack
---@param pc integer
---@return integer place at the start of the function, if `pc` lies elsewhere
---@return boolean fits the frame is being run with that pc
local function place_of(thread, base, pc)
  local object = pointer_at(thread, base - 16)
  local kind = thread:read(object + OBJECT.type, 2) -- a second byte numbers those in C
  local code = pointer_at(thread, object + FUNCTION.code)
  if kind == LUA_FUNCTION then
    local fits = pc > code and pc <= code + 4 * thread:read(code + PROTO.count, 4)
    return place_at(fits and pc or code + 4) + check_of(thread, code), fits
  elseif kind % 256 == LUA_FUNCTION or kind % 256 == THREAD then -- the latter only holds a place
    return IN_C, pc == code + 4 or pc == pointer_at(thread, base - 8)
  end
  return UNKNOWN, false
end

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

--- While the collector runs, the trace's number is among what that has saved on the stack.
---@param thread hookperf.RuntimeThread
---@param c table
---@param global integer
---@param cframe integer
---@return integer trace zero if it cannot be told
---@return integer offset in its machine code
local function find_trace(thread, c, global, cframe)
  local traces = pointer_at(thread, global + c.traces)
  local count = thread:read(global + c.trace_count, 4)
  local number, at = thread:read(global + c.activity, 4), math.max(sp_of(thread), cframe - 2048)
  while at < cframe do
    if number > 0 and number < count then
      local trace = pointer_at(thread, traces + 8 * number)
      local code, size = pointer_at(thread, trace + TRACE.code), thread:read(trace + TRACE.size, 4)
      local offset = thread.pc % ADDRESSES - code
      if offset < 0 or offset >= size then
        local sp = cframe - 16 - thread:read(trace + TRACE.frame_size, 2)
        offset = pointer_at(thread, sp - 8) - 1 - code
      end
      if offset >= 0 and offset < size then
        return trace, offset
      end
    end
    number, at = thread:read(at, 4), at + 4
  end
  return 0, 0
end

--- The last snapshot before that code says how the interpreter would go on from there.
---@param thread hookperf.RuntimeThread
---@param trace integer
---@param offset integer
---@return integer first of its entries
---@return integer end after those, where it has its pc
local function find_snapshot(thread, trace, offset)
  local snapshots = pointer_at(thread, trace + TRACE.snapshots)
  local low, high = 0, thread:read(trace + TRACE.snapshot_count, 2)
  while high - low > 1 do
    local middle = floor((low + high) / 2)
    if thread:read(snapshots + SNAPSHOT.size * middle + SNAPSHOT.offset, 2) > offset then
      high = middle
    else
      low = middle
    end
  end
  local snapshot = snapshots + SNAPSHOT.size * low
  local index = thread:read(snapshot + SNAPSHOT.first_entry, 4)
  local first = pointer_at(thread, trace + TRACE.entries) + 4 * index
  return first, first + 4 * thread:read(snapshot + SNAPSHOT.entry_count, 1)
end

--- It has no check, but a trace keeps its functions alive.
---@param pc integer zero in a builtin
---@return integer
local function inlined_place(pc) return pc == 0 and IN_C or place_at(pc) end

--- A trace does not put the frames of its calls on the Lua stack, but a snapshot has their links.
---@param thread hookperf.RuntimeThread
---@param trace integer
---@param first integer
---@param entry integer
---@param pc integer
---@param adds_frames boolean
---@return integer pc of the frame that is on the stack
---@return boolean is_replaced by a tail call
local function pass_inlined(thread, trace, first, entry, pc, adds_frames)
  local ir, is_replaced = pointer_at(thread, trace + TRACE.ir), false
  while entry > first do
    entry = entry - 4
    local word = thread:read(entry, 4)
    local kind = floor(word / 2 ^ 16) % 4
    if kind == IS_FRAME and word < 2 * 2 ^ 24 then
      is_replaced = true
    elseif kind == IS_FRAME or kind == IS_CONTINUATION then
      local link = pointer_at(thread, ir + 8 * (word % 2 ^ 16 + 1))
      if link % 4 == 0 or link % 8 >= PCALL then
        link = link % 4 == 0 and link or 0
        if adds_frames then
          thread:frame(inlined_place(pc), inlined_place(link))
        end
        pc = link
      end
    end
  end
  return pc, is_replaced
end

--- Adds the frames that a trace has inlined.
---@param thread hookperf.RuntimeThread
---@param c table
---@param global integer
---@param cframe integer
---@param base integer
---@return integer place of the frame at `base`
local function walk_trace(thread, c, global, cframe, base)
  local trace, offset = find_trace(thread, c, global, cframe)
  local first, last = find_snapshot(thread, trace, offset)
  local pc = pointer_at(thread, last + 1) + 4
  pc = (trace == 0 or pc > global and pc < global + GLOBAL_SIZE) and 0 or pc -- as for a builtin
  local outer, is_replaced = pass_inlined(thread, trace, first, last, pc, false)
  local place, fits = place_of(thread, base, outer)
  if not fits and not is_replaced then -- at its end or at a return, it has just moved the base
    return (place_of(thread, base, pc))
  end
  pass_inlined(thread, trace, first, last, pc, true)
  return fits and place or inlined_place(outer)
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

local LONGEST_SEARCH, LONGEST_BLIND_SEARCH = 256 * 1024, 16 * 1024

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

---@param process hookperf.Process
---@param address hookperf.Int
---@return boolean
local function follows_call(process, address)
  for size = 2, 7 do
    local word = process:read(address - size, 2)
    if word % 256 == 0xff and floor(word / 2048) % 8 == 2 or size == 5 and word % 256 == 0xe8 then
      return true
    end
  end
  return false
end

--- By now its state may have been freed, so this goes by the look of the frame.
---@param thread hookperf.RuntimeThread
---@param at integer
---@return boolean
local function is_cframe(thread, at)
  local caller = thread:stack(at + CFRAME.caller)
  local state, previous = thread:stack(at + CFRAME.state), thread:stack(at + CFRAME.previous)
  return caller ~= nil
    and (previous == 0 or previous > at and previous < at + 2 ^ 24)
    and state > 65536 and state < ADDRESSES and state % 8 == 0
    and thread:stack(at + CFRAME.results) % 2 ^ 32 < 256
    and follows_call(thread.process --[[@as hookperf.Process]], caller)
end

--- Traces and the interpreter's subroutines only add to the interpreter's C frame.
---@param thread hookperf.RuntimeThread
---@param c table
---@return hookperf.Int?, hookperf.Int?, hookperf.Int?
local function step(thread, c)
  local sp = tonumber(sp_of(thread))
  for at = sp + -sp % 16, sp + LARGEST_TRACE_FRAME, 16 do
    if is_cframe(thread, at) then
      local caller = thread:stack(at - 8) or 0
      local is_called = caller > c.start and caller < c.subroutines
      if is_called and (thread.pc < c.subroutines or thread.pc > c.subroutines_end) then
        return nil -- this is C without unwind tables
      end
      return thread:stack(at + CFRAME.caller), at + CFRAME.size, thread:stack(at + CFRAME.fp)
    end
  end
end

local MOV, KNIL, UGET, GGET, TGETS, ITERC, ITERN, FIRST_HEADER = 18, 44, 45, 54, 57, 69, 70, 89
local MOST_INSTRUCTIONS, MOST_VARIABLES, LONGEST_NAME = 65536, 4096, 1024

---@param ranges table<string, string> the opcodes for each value, such as "1 4-6"
---@return table<integer, string>
local function by_opcode(ranges)
  local values = {}
  for value, list in pairs(ranges) do
    for first, last in list:gmatch "(%d+)%-?(%d*)" do
      for op = tonumber(first), tonumber(last) or tonumber(first) do
        values[op] = value
      end
    end
  end
  return values
end

-- What an instruction does to its slot A. Where 89 to 95 are no headers, they are bit operators.
local EFFECTS = by_opcode {
  sets = "12-13 18-43 45 51-54 56-59 89-95",
  clobbers = "44 63 65-73 77-84",
}
local METAMETHODS = by_opcode {
  __lt = "0-1", __le = "2-3", __eq = "4-11", __unm = "20", __len = "21", __pow = "37",
  __add = "22 27 32", __sub = "23 28 33", __mul = "24 29 34", __div = "25 30 35",
  __mod = "26 31 36", __concat = "38", __index = "54 56-59", __newindex = "55 60-64",
  __call = "65-70",
}

---@param process hookperf.Process
---@param code integer
---@return boolean
local function is_prototype(process, code)
  local constants = pointer_at(process, code + PROTO.constants) - code
  return process:read(code + PROTO.type, 1) == PROTOTYPE
    and constants >= 4 * process:read(code + PROTO.count, 4)
    and constants < 2 ^ 29
end

--- Only a function's first instruction is a header.
---@param process hookperf.Process
---@param place hookperf.Int
---@return integer? code
---@return integer index of the instruction
local function locate(process, place)
  local check, at = place % CHECKS, floor(place / CHECKS) * 4 - 4
  local function covers(code)
    return at >= code and at < code + 4 * process:read(code + PROTO.count, 4)
  end
  local code = process.state.long_code or 0 -- saves going through a huge chunk for each place
  if not (covers(code) and is_prototype(process, code)) then
    code = at
    while process:read(code, 1) < FIRST_HEADER or not is_prototype(process, code) do
      if process:read(code, 4) == 0 or at - code > 4 * MOST_INSTRUCTIONS then
        return nil, 0
      end
      code = code - 4
    end
    process.state.long_code = at - code > 4096 and code or process.state.long_code
  end
  local is_same = covers(code) and (check == 0 or check == check_of(process, code))
  return is_same and code or nil, (at - code) / 4
end

---@param process hookperf.Process
---@param object integer
---@return string?
local function text_of(process, object)
  local length = process:read(object + STRING.length, 4)
  return process:bytes(object + STRING.text, length < LONGEST_NAME and length or LONGEST_NAME)
end

---@param process hookperf.Process
---@param at integer
---@return integer number
---@return integer after it
local function read_uleb128(process, at)
  local number = 0
  for i = 0, 4 do
    local byte = process:read(at + i, 1)
    number = number + byte % 128 * 128 ^ i
    if byte < 128 then
      return number, at + i + 1
    end
  end
  return number, at + 5
end

--- The list has each variable's name, or a number below 7 for those of a `for`, and where it lives.
---@param process hookperf.Process
---@param code integer
---@param index integer
---@param slot integer
---@return string?
local function local_name(process, code, index, slot)
  local at, start = pointer_at(process, code + PROTO.locals), 0
  for _ = 1, MOST_VARIABLES do
    local first = process:read(at, 1)
    local name = first >= 7 and process:string(at) or ""
    local distance, after = read_uleb128(process, at + #name + 1)
    local length
    length, at = read_uleb128(process, after)
    start = start + distance
    if first == 0 or start > index then
      return nil
    elseif index < start + length and slot == 0 then
      return first >= 7 and name or "(for generator)"
    elseif index < start + length then
      slot = slot - 1
    end
  end
end

---@param process hookperf.Process
---@param code integer
---@param number integer
---@return string?
local function upvalue_name(process, code, number)
  local at = pointer_at(process, code + PROTO.upvalues)
  for _ = 1, math.min(number, 255) do
    at = at + #(process:string(at) or "") + 1
  end
  return process:string(at)
end

---@param process hookperf.Process
---@param code integer
---@param index integer
---@return integer op
---@return integer a
---@return integer d whose low byte is C
local function instruction_of(process, code, index)
  local word = process:read(code + 4 * index, 4)
  return word % 256, floor(word / 256) % 256, floor(word / 65536)
end

--- What that instruction calls, by where the value has come from, as debug.getinfo has it.
---@param process hookperf.Process
---@param code integer
---@param index integer
---@return string?
local function callee_name(process, code, index)
  local call, slot = instruction_of(process, code, index)
  if METAMETHODS[call] ~= "__call" then
    return METAMETHODS[call]
  elseif call == ITERC or call == ITERN then
    slot = slot - 3
  end
  local name = local_name(process, code, index, slot)
  for earlier = index - 1, name and index or math.max(1, index - MOST_VARIABLES), -1 do
    local op, a, d = instruction_of(process, code, earlier)
    if EFFECTS[op] == "clobbers" and slot >= a and (op ~= KNIL or slot <= d) then
      return nil
    elseif EFFECTS[op] == "sets" and slot == a then
      if op == GGET or op == TGETS then
        local constants = pointer_at(process, code + PROTO.constants)
        local number = op == GGET and d or d % 256
        return text_of(process, pointer_at(process, constants - 8 * (number + 1)))
      end
      return op == MOV and local_name(process, code, earlier, d)
        or op == UGET and upvalue_name(process, code, d)
        or nil
    end
  end
  return name
end

---@param process hookperf.Process
---@param code integer
---@param index integer
---@return integer? nil if the bytecode was stripped
local function line_of(process, code, index)
  local lines = pointer_at(process, code + PROTO.lines)
  local count = process:read(code + PROTO.line_count, 4)
  local width = count < 2 ^ 8 and 1 or count < 2 ^ 16 and 2 or 4
  local distance = index > 0 and process:read(lines + (index - 1) * width, width) or 0
  return lines ~= 0 and process:read(code + PROTO.first_line, 4) + distance or nil
end

---@param process hookperf.Process
---@param code integer
---@return string
local function file_of(process, code)
  local chunk = text_of(process, pointer_at(process, code + PROTO.chunk)) or "?"
  return chunk:match "^[@=](.*)" or ('[string "%s"]'):format(chunk:match("^%C*"):sub(1, 40))
end

---@param process hookperf.Process
---@param _ table
---@param place hookperf.Int
---@param caller hookperf.Int
---@return string|table|nil, string?, integer?
local function describe(process, _, place, caller)
  local name
  if caller > IN_C then
    local code, index = locate(process, caller)
    name = code and callee_name(process, code, index)
    name = name ~= "" and name or nil
  end
  if place <= IN_C then
    return place == IN_C and (name or {}) or nil, "[C]"
  end
  local code, index = locate(process, place)
  if not code then
    return nil
  end
  local file, first_line = file_of(process, code), process:read(code + PROTO.first_line, 4)
  local is_chunk = first_line == 0 and pointer_at(process, code + PROTO.lines) ~= 0
  name = is_chunk and "main chunk" or name or ("%s:%d"):format(file:match "[^/]*$", first_line)
  return name, file, line_of(process, code, index)
end

hp.runtime {
  name = "luajit",
  files = { "luajit*", "libluajit*", "hookperf" },
  attach = attach,
  walk = walk,
  step = step,
  describe = describe,
}
