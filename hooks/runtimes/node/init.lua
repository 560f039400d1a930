-- JavaScript's functions and lines, in Node 20, 22 and 24
--
-- V8 keeps its frames on the native stack, chained by frame pointers. The heap is read well after
-- the sample, when a collection may have moved what a frame points to. Young closures move all the
-- time, and code and bytecode seldom do, so the names come from those. Their addresses are used
-- again in time, so what is read long after a sample is believed only if its frame bears it out.
local Heap = require "heap"
local codes = require "codes"
local hp = require "hookperf"
local layouts = require "layouts"
local positions = require "positions"
local scripts = require "scripts"

-- This code branches too much to gain from traces, and so does that of its parts.
jit.off(true, true)

local floor, SOON = math.floor, Heap.SOON

local CONTEXT, CLOSURE, BYTECODE, BYTECODE_OFFSET = 8, 16, 32, 40 -- below a frame pointer
local R9, R12 = 9, 12

--- The interpreter calls the handler of a bytecode with `call rcx; mov r12, [rbp-32]`.
---@param heap node.Heap
---@param address hookperf.Int
---@return boolean
local function returns_to_interpreter(heap, address)
  return not heap.instructions[address - 1]
    and heap.process:bytes(address - 2, 6) == "\xff\xd1\x4c\x8b\x65\xe0"
end

---@param heap node.Heap
---@param word hookperf.Int
---@return boolean
local function is_return_address(heap, word)
  local process = heap.process
  local is_object = heap:type(word) >= 0 and heap:type(heap:field(word, 0)) == heap.c.MAP
  local follows_call = process:follows_call(word, "direct")
    or process:follows_call(word, "register")
    or process:bytes(word - 6, 2) == "\xff\x95" -- call [rbp+n]
  return follows_call and not is_object
end

--- Where a function that has no frame, or none any more, will return to.
---@param thread hookperf.RuntimeThread
---@param heap node.Heap
---@param code node.Code
---@return hookperf.Int? pc
---@return hookperf.Int? sp
local function frameless_return(thread, heap, code)
  local offset, sp = thread.pc - code.start, thread.sp
  if code.offsets then -- a builtin makes the frames of baseline code, and removes them
    local top = offset <= code.prologue and thread:stack(sp)
    return top and is_return_address(heap, top) and top or nil, sp + 8
  elseif thread.is_in_call then
    return nil
  elseif offset <= code.prologue + 1 then
    sp = offset > code.prologue and sp + 8 or sp
    return thread:stack(sp), sp + 8
  end
  -- After `mov rsp, rbp; pop rbp` it returns, or first drops surplus arguments between a pop and a
  -- push of the return address.
  local since = (heap.process:bytes(thread.pc - 24, 24) or ""):match ".*\x48\x8b\xe5\x5d(.*)"
  if not since or since:find "^[\xc2\xc3]" or since:find "\x41[\x50-\x57]\xc3" then
    return nil
  end
  local pop = not since:find "\x41[\x50-\x57]$" and since:match "\xc2..\x41([\x58-\x5f])"
  return pop and thread:register(pop:byte() - 0x50) or thread:stack(sp), sp + 8
end

--- Whether the code was at its address at about the time of the sample.
---@param thread hookperf.RuntimeThread
---@param code node.Code
---@return boolean
local function is_timely(thread, code)
  local time = thread.sampled_at
  return code.fn ~= nil and time >= code.first_seen - SOON and time <= code.last_seen + SOON
end

--- Whether the frame's own words lead to the code's function too, which seldom happens by chance.
---@param thread hookperf.RuntimeThread
---@param heap node.Heap
---@param code node.Code
---@param closure hookperf.Int
---@return boolean
local function is_borne_out(thread, heap, code, closure)
  if code.closure == closure then
    return true
  end
  return heap:field(closure, heap.c.closure_shared) == code.fn.shared
    and (not code.bytecode or code.bytecode == thread:stack(thread.fp - BYTECODE))
end

--- Adds the frame at the frame pointer. Where its code and its closure disagree, something else has
--- taken the place of one, and the function is unknown.
---@param thread hookperf.RuntimeThread
---@param heap node.Heap
---@param code node.Code?
---@param offset integer?
local function add_frame(thread, heap, code, offset)
  local closure = thread:stack(thread.fp - CLOSURE) or 0
  local other = not (code and code.closure == closure) and codes.by_closure(heap, closure)
  if not code or not code.fn then
    thread:frame(other and not heap.is_late and other.id or 0)
  elseif other and (other.fn.start ~= code.fn.start or other.fn.script.id ~= code.fn.script.id) then
    thread:frame(0)
  elseif is_timely(thread, code) or is_borne_out(thread, heap, code, closure) then
    code.closure = closure
    thread:frame(code.id, offset)
  else
    thread:frame(0)
  end
end

--- The frame has the offset of the last call. A handler has the present one in a register.
---@param thread hookperf.RuntimeThread
---@param heap node.Heap
local function add_interpreted(thread, heap)
  local bytecode = thread:stack(thread.fp - BYTECODE) or 0
  local saved = floor(tonumber(thread:stack(thread.fp - BYTECODE_OFFSET) or 0) / 2 ^ 32)
  local offset, present = saved - heap.c.bytecodes + 1, thread:register(R9) - heap.c.bytecodes + 1
  if not thread.is_in_call and thread:register(R12) == bytecode then
    offset = present >= 0 and present < heap:size(bytecode) and present or offset
  end
  local closure = thread:stack(thread.fp - CLOSURE) or 0
  add_frame(thread, heap, codes.interpreted(heap, bytecode, closure), offset)
end

--- In a builtin, above a frame with a closure. That is its own, unless it has made none, and one
--- that calls has made one. The interpreter's entry is the exception, as it checks for interrupts.
---@param thread hookperf.RuntimeThread
---@param heap node.Heap
---@param closure hookperf.Int
---@return hookperf.Int? pc where it returns to, if it has none and that is compiled code
local function pass_builtin(thread, heap, closure)
  local c = heap.c
  local shared = heap:field(closure, c.closure_shared)
  local bytecode = heap:type(shared) == c.SHARED and scripts.bytecode_of(heap, shared)
  local top = not thread.is_in_call and thread:stack(thread.sp)
  local saved = thread:stack(thread.fp - BYTECODE_OFFSET) or 1
  if saved == (c.bytecodes - 2) * 2 ^ 32 then -- the offset before the first bytecode
    add_interpreted(thread, heap)
  elseif bytecode == nil and not thread.is_generated then
    return nil -- the closure is that of a builtin
  elseif top and returns_to_interpreter(heap, top) then
    add_interpreted(thread, heap)
  elseif top and is_return_address(heap, top) and codes.compiled(heap, top - 1, closure) then
    return top
  elseif saved % 2 == 0 and bytecode == thread:stack(thread.fp - BYTECODE) then
    add_interpreted(thread, heap)
  elseif thread.is_generated or not thread.is_in_call then -- generated code may have been freed
    add_frame(thread, heap)
  end
  return nil
end

---@param thread hookperf.RuntimeThread
---@param c table
---@return hookperf.Int?, hookperf.Int?, hookperf.Int?
local function step(thread, c)
  local heap = Heap.for_step(thread, c)
  local pc, sp, fp = thread.pc, thread.sp, thread.fp
  local closure, address = thread:stack(fp - CLOSURE), thread.is_in_call and pc - 1 or pc
  local is_interpreted = thread.is_in_call and returns_to_interpreter(heap, pc)
  local code = not is_interpreted and codes.compiled(heap, address, closure or 0)
  if is_interpreted then
    add_interpreted(thread, heap)
  elseif code then
    local caller, caller_sp = frameless_return(thread, heap, code)
    if caller then
      thread:frame(is_timely(thread, code) and code.id or 0, address - code.start)
      return caller, caller_sp, fp
    end
    add_frame(thread, heap, code, address - code.start)
  elseif not thread.is_in_call and heap.process:read(pc - 1, 4) == 0xe5894855 then
    return thread:stack(sp + 8), sp + 16, fp -- between `push rbp` and `mov rbp, rsp`
  elseif not closure or closure % 8 ~= 1 or (thread:stack(fp - CONTEXT) or 0) % 8 ~= 1 then
    return nil -- the frame is a stub's, which has its type there, or not V8's at all
  elseif thread.is_generated and not thread.is_in_call then
    thread:frame(0) -- its code has gone, and only that could tell whether the frame is its own
  else
    local caller = pass_builtin(thread, heap, closure)
    if caller then
      return caller, sp + 8, fp
    end
  end
  return fp >= sp and thread:stack(fp + 8) or nil, fp + 16, thread:stack(fp)
end

---@param process hookperf.Process
---@param _ table
---@param id hookperf.Int
---@param offset integer
---@return hookperf.RuntimeFrame[]?
local function describe(process, _, id, offset)
  local code = process.state.heap.codes[id] --[[@as node.Code?]]
  if not code then
    return nil
  elseif code.offsets then
    local bytecode_offset = -1
    for i = 1, #code.offsets, 2 do
      bytecode_offset = code.offsets[i] <= offset and code.offsets[i + 1] or bytecode_offset
    end
    offset = bytecode_offset
  end
  local frames, position, index = {}, positions.at(code.positions, offset)
  if code.marks then
    position, index = positions.by_marks(code, offset)
  end
  repeat
    local inlining = code.inlinings and code.inlinings[index]
    local fn = (inlining or code).fn
    if not fn then
      return nil
    end
    local line = scripts.line_at(fn.script, position)
    frames[#frames + 1] = { symbol = fn.name, file = fn.script.file, line = line }
    if inlining then
      position, index = inlining.position, inlining.caller
    end
  until not inlining
  return frames
end

hp.runtime {
  name = "node",
  files = { "node*", "libnode*" },
  attach = layouts.attach,
  step = step,
  describe = describe,
}
