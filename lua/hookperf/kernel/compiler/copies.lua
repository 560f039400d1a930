--- What user space needs to unwind a stack for which the kernel has lacked a rule.
local areas = require "hookperf.kernel.compiler.areas"
local pieces = require "hookperf.kernel.compiler.pieces"
local structs = require "hookperf.kernel.compiler.structs"
local unwinder = require "hookperf.kernel.compiler.unwinder"

local C = require("hookperf.runtime.native").C

local copies = {}

-- Only the first frame has all its registers, so a copy starts there if that is this near.
local NEAR = 16384
-- A longer area is a heap, with the stack of a fiber or a goroutine somewhere in it.
local LARGEST_STACK, OF_A_HEAP, OF_A_ROOT = 512 * 1024, 32768, 256
local LARGEST_SIGNAL_FRAME, MOST_FOLLOWED_CALLS = 16384, 64

--- How many bytes to copy. It also says in the flags whether there may be more.
---@param walk hookperf.Walk
---@param sp hookperf.Word
---@param flags hookperf.Variable
---@return hookperf.Variable
local function extent_of(walk, sp, flags)
  local code, size, done = walk.code, walk.code:word(0), walk.code.label()
  local area = areas.find(code, walk.thread.memory, sp, done)
  local to_end = code:compute(area.finish, "-", sp)
  -- Above this, the main thread's stack has only its arguments and its environment.
  local start = structs.read(code, walk.thread.memory, "mm_struct", "start_stack")
  local to_start = code:compute(start, "-", sp)
  code:move(size, code:choose(to_start, "below", to_end, to_start, to_end))
  code:jump_if(size, "<=", LARGEST_STACK, done)
  code:move(size, OF_A_HEAP)
  code:move(flags, code:compute(flags, "|", C.HP_STACK_IS_CUT))
  code:add(done)
  return size
end

--- No piece crosses a page, so a page that the thread has never touched costs only itself.
---@param walk hookperf.Walk
---@param part integer
---@param sp hookperf.Word
---@param size hookperf.Word
local function send_memory(walk, part, sp, size)
  local code, offset = walk.code, walk.code:word(0)
  local done, unread = code.label(), code.label()
  local head = code:begin_loop { offset, walk.sender.count }
  code:jump_if(offset, ">=", size, done)
  local address, left = code:compute(sp, "+", offset), code:compute(size, "-", offset)
  local room = code:compute(C.HP_PIECE_SIZE, "-", code:compute(address, "&", C.HP_PIECE_SIZE - 1))
  local length = code:compute(code:choose(left, "<", room, left, room), "&", -8)
  local to = { address = walk.piece, index = pieces.HEADER }
  local failure =
    code:call("probe_read_user", to, { word = length, at_most = C.HP_PIECE_SIZE }, address)
  code:jump_if(failure, "~=", 0, unread)
  walk.sender:piece(walk.piece, part, length, offset)
  code:add(unread)
  code:move(offset, code:compute(offset, "+", room))
  code:again(head)
  code:add(done)
end

--- In a handler that has a stack of its own, where the signal has left the usual one; else zero.
--- The signal's frame is near the top, and has the start and the size of that stack in it.
---@param walk hookperf.Walk
---@param sp hookperf.Word
---@return hookperf.Word
local function interrupted_sp(walk, sp)
  local code, found, done, is_other =
    walk.code, walk.code:word(0), walk.code.label(), walk.code.label()
  local start, size =
    structs.read(code, walk.thread.task, "task_struct", "sas_ss_sp", "sas_ss_size")
  code:jump_if(code:compute(sp, "-", start), "not below", size, done)
  local top = code:compute(code:compute(start, "+", size), "&", -8)
  local at, cell, words = code:word(top), code:cell(3)
  local head = code:begin_loop { at }
  code:move(at, code:compute(at, "-", 8))
  code:jump_if(code:compute(top, "-", at), ">", LARGEST_SIGNAL_FRAME, done)
  code:ask("probe_read_user", cell, { address = cell }, 3 * 8, at)
  code:jump_if(words[1], "~=", start, is_other)
  code:jump_if(words[3], "~=", size, is_other)
  code:move(found, (unwinder.read(code, code:compute(at, "+", walk.unwinder.layout.signal_sp))))
  code:jump(done)
  code:add(is_other)
  code:again(head)
  code:add(done)
  return found
end

---@param walk hookperf.Walk
local function send_followed_calls(walk)
  local code, done = walk.code, walk.code.label()
  local first = unwinder.followed_calls(code, walk.thread)
  if not first then
    return
  end
  local call, count = code:word(first), code:word(0)
  local head = code:begin_loop { call, count }
  code:jump_if(call, "==", 0, done)
  code:jump_if(count, ">=", 2 * MOST_FOLLOWED_CALLS, done)
  local words = { structs.read(code, call, "return_instance", "stack", "orig_ret_vaddr", "next") }
  for i = 1, 2 do
    local offset = 8 * (pieces.HEADER + i - 1)
    code:store(
      { cell = walk.piece, offset = offset, index = count, at_most = 2 * MOST_FOLLOWED_CALLS },
      words[i]
    )
  end
  code:move(call, words[3])
  code:move(count, code:compute(count, "+", 2))
  code:again(head)
  code:add(done)
  walk.sender:piece(walk.piece, C.HP_PART_RETURNS, code:compute(count, "<<", 3))
end

--- Whether the copy will start at the thread's own registers, so that no frames need be sent.
---@param walk hookperf.Walk that has ended
---@param if_so hookperf.Operation
function copies.jump_if_near(walk, if_so)
  local first = walk.thread.register(walk.unwinder.layout.sp)
  walk.code:jump_if(walk.is_stepped, "~=", 0, if_so)
  walk.code:jump_if(walk.code:compute(walk.sp, "-", first), "below", NEAR, if_so)
end

--- Says what is to be copied, and fills in what the stack's record has to say of that.
---@param walk hookperf.Walk that has ended
---@param member fun(name: string): hookperf.Variable of that record
---@return hookperf.Stretch
function copies.plan(walk, member)
  local code, layout, flags = walk.code, walk.unwinder.layout, member "flags"
  local register, is_near = walk.thread.register, walk.code.label()
  local at_entry = code.event.is_frameless and C.HP_STACK_AT_ENTRY or 0
  code:move(flags, code:compute(flags, "|", C.HP_STACK_HAS_COPY + at_entry))
  code:move(member "address", walk.pc)
  local file_key = code:choose(walk.outcome, "==", unwinder.LACKS_RULE, walk.file_key, 0)
  code:move(member "file_key", file_key)
  code:move(member "file_offset", walk.file_offset)

  copies.jump_if_near(walk, is_near)
  local in_call = code:compute(walk.in_call, "*", C.HP_STACK_IN_CALL)
  code:move(flags, code:compute(flags, "|", code:compute(in_call, "|", C.HP_STACK_RESUMES)))
  for _, name in ipairs(unwinder.registers(walk)) do
    code:move(register(layout[name]), walk[name])
  end
  code:add(is_near)

  local sp = code:word(register(layout.sp))
  code:move(member "interrupted_sp", interrupted_sp(walk, sp))
  local size, is_sized = extent_of(walk, sp, flags), code.label()
  -- A walk through stepped frames has shown how much is needed at least, or in all.
  local walked = code:compute(walk.sp, "-", sp)
  code:jump_if(walk.is_stepped, "==", 0, is_sized)
  code:jump_if(walked, "above", LARGEST_STACK, is_sized)
  local beyond = code:choose(walk.outcome, "<", unwinder.NO_CALLER, OF_A_ROOT, OF_A_HEAP)
  local wanted = code:compute(walked, "+", beyond)
  local is_cut = code:compute(flags, "&", C.HP_STACK_IS_CUT)
  local least = code:choose(wanted, "<", size, wanted, size)
  code:move(size, code:choose(is_cut, "~=", 0, wanted, least))
  code:add(is_sized)
  return { address = sp, size = size }
end

---@param walk hookperf.Walk
---@param member fun(name: string): hookperf.Variable
---@param stack hookperf.Stretch
function copies.send(walk, member, stack)
  local other = member "interrupted_sp"
  send_memory(walk, C.HP_PART_COPY, stack.address, stack.size)
  send_memory(walk, C.HP_PART_INTERRUPTED, other, extent_of(walk, other, member "flags"))
  send_followed_calls(walk)
end

return copies
