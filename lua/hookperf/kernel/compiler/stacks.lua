--- The ids of stacks. An id is a hash of the frames' files and offsets, so it is the same in every
--- process. The first time, the stack is sent too, to be named with the mappings of that moment.
local copies = require "hookperf.kernel.compiler.copies"
local fingerprints = require "hookperf.kernel.compiler.fingerprints"
local hashing = require "hookperf.kernel.compiler.hashing"
local pieces = require "hookperf.kernel.compiler.pieces"
local routines = require "hookperf.kernel.compiler.routines"
local structs = require "hookperf.kernel.compiler.structs"
local unwinder = require "hookperf.kernel.compiler.unwinder"
local user_threads = require "hookperf.kernel.compiler.user_threads"
local value = require "hookperf.kernel.compiler.value"
local walks = require "hookperf.kernel.compiler.walks"

local C = require("hookperf.runtime.native").C

--- One stack that is being taken.
---@class hookperf.Taking
---@field code hookperf.Code
---@field sender hookperf.Sender
---@field record hookperf.Cell a `struct hp_stack_record`
---@field member fun(name: string): hookperf.Variable of that
---@field hash hookperf.Variable
---@field id hookperf.Variable
---@field minds_addresses boolean?
---@field kind hookperf.Variable of the id, unless there is a copy
---@field is_urgent hookperf.Variable
---@field is_known hookperf.Operation where to go if user space has the stack
---@field is_new hookperf.Operation and where when its user frames have been sent

local stacks = {}

---@alias hookperf.Halves { kernel: boolean?, user: boolean?, of_sample: boolean? }

---@type table<string, hookperf.Halves>
stacks.MEMBERS = {
  stack_id = { kernel = true, user = true },
  kernel_stack_id = { kernel = true },
  user_stack_id = { user = true },
}

local FINAL = 2 ^ C.HP_ID_BIT
local PROVISIONAL = FINAL + 2 ^ C.HP_PROVISIONAL_BIT
local USER_STACK = 256
-- Copies that follow each other within so many nanoseconds could fill the ring.
local FLOOD = 500000

--- Has the kernel walk a stack by itself.
---@param code hookperf.Code
---@param flags integer
---@return hookperf.Cell piece
---@return hookperf.Word size negative if it has failed
local function get_stack(code, flags)
  local piece = { count = pieces.HEADER + C.HP_STACK_DEPTH }
  local frames = { address = piece, index = pieces.HEADER }
  return piece, code:call("get_stack", code.context, frames, 8 * C.HP_STACK_DEPTH, flags)
end

---@param taking hookperf.Taking
---@param piece hookperf.Cell from `get_stack`
---@param size hookperf.Word
local function mix_frames(taking, piece, size)
  local code, taken, ended = taking.code, taking.code.label(), taking.code.label()
  code:jump_if(size, ">=", 0, taken)
  code:lose(code.batch.machine.losses.untaken_stacks)
  code:jump(taking.sender.failed)
  code:add(taken)
  code:count(0, 8 * (C.HP_STACK_DEPTH - 1), 8, function(offset)
    code:point(piece, offset)
    local address = code:load { base = "entry", cell = piece, offset = 8 * pieces.HEADER }
    code:jump_if(address, "==", 0, ended)
    code:move(taking.hash, hashing.mix(code, taking.hash, address))
  end)
  code:add(ended)
end

---@param code hookperf.Code
---@param hash hookperf.Word
---@param kind hookperf.Word
---@return hookperf.Word
local function id_from(code, hash, kind)
  return code:compute(code:compute(hash, ">>", 64 - C.HP_PROVISIONAL_BIT), "|", kind)
end

--- Makes the id, and leaves if user space knows it.
---@param taking hookperf.Taking
---@param hash hookperf.Word
---@param kind hookperf.Word
local function settle(taking, hash, kind)
  local code, is_new = taking.code, taking.code.label()
  code:move(taking.id, id_from(code, hash, kind))
  code:look_up(code.batch.machine.unwinder().sent, code:gather { taking.id }, is_new)
  code:jump(taking.is_known)
  code:add(is_new)
end

---@param taking hookperf.Taking
---@param hash hookperf.Word of the frames
---@param outcome hookperf.Word
local function conclude(taking, hash, outcome)
  settle(taking, hashing.mix(taking.code, hash, outcome), taking.kind)
end

---@param code hookperf.Code
---@return integer
local function register_bytes(code)
  return math.min(8 * C.HP_REGISTER_WORDS, structs.find(code, "pt_regs").size)
end

--- Reads the registers into the record.
---@param taking hookperf.Taking
---@return hookperf.UserThread
local function user_thread(taking)
  local code, record, first = taking.code, taking.record, taking.member("registers").index
  local task = code:ask "get_current_task"
  local to = { address = record, index = first }
  code:call("probe_read", to, register_bytes(code), user_threads.registers(code, task))
  local execs = structs.read(code, task, "task_struct", "self_exec_id")
  code:move(taking.member "process", hashing.mix(code, 1, taking.member "pid", execs))
  return {
    task = task,
    memory = structs.read(code, task, "task_struct", "mm"),
    process = taking.member "process",
    register = function(offset) return { cell = record, index = first + offset / 8 } end,
  }
end

--- For code that is not unwound.
---@param taking hookperf.Taking
---@param thread hookperf.UserThread
local function follow_frame_pointers(taking, thread)
  local code = taking.code
  local piece, size = get_stack(code, USER_STACK)
  mix_frames(taking, piece, size)
  conclude(taking, taking.hash, thread.process)
  taking.sender:piece(piece, C.HP_PART_WALKED, size)
  code:move(taking.member "flags", code:compute(taking.member "flags", "|", C.HP_STACK_ONLY_WALKED))
  code:jump(taking.is_new)
end

--- Makes an id that equal copies share, and leaves if user space has such a copy.
---@param taking hookperf.Taking
---@param walk hookperf.Walk
---@param stretches hookperf.Stretch[]
---@param otherwise hookperf.Operation
local function share_copy(taking, walk, stretches, otherwise)
  local code = taking.code
  -- A module's `step` goes by words that a fingerprint leaves out.
  local is_plain, process = code.label(), user_threads.process_key(code, walk.thread.task)
  code:jump_if(walk.is_stepped, "~=", 0, otherwise)
  code:look_up(walk.unwinder.files, code:gather { process }, is_plain)
  code:jump(otherwise)
  code:add(is_plain)
  code:jump_if(taking.member "interrupted_sp", "~=", 0, otherwise)
  code:jump_if(unwinder.followed_calls(code, walk.thread) or 0, "~=", 0, otherwise)
  -- A rule may be evicted, so each second the question is asked afresh.
  local second =
    code:choose(taking.member "file_key", "==", 0, 0, code:compute(code.time, ">>", 30))
  local hash = hashing.mix(code, walk.hash, second)
  settle(taking, fingerprints.take(code, walk.thread, hash, stretches, otherwise), PROVISIONAL)
end

---@param taking hookperf.Taking
---@param walk hookperf.Walk that has lacked a rule, or has given an id to stepped frames
local function send_copy(taking, walk)
  local code, last_copy = taking.code, { global = walk.unwinder.last_copy }
  -- Frame pointers may lead on where the copy ends, as from C back to a goroutine.
  local piece, size = get_stack(code, USER_STACK)
  local stack, is_new = copies.plan(walk, taking.member), code.label()
  code:jump_if(walk.outcome, "<", unwinder.LACKS_RULE, is_new)
  local pause = code:compute(code.time, "-", code:load(last_copy))
  code:store(last_copy, code.time)
  code:move(taking.id, id_from(code, taking.sender.token, PROVISIONAL))
  -- Where no rule will ever come, an id for each event would fill the script's tables.
  local is_passing = taking.minds_addresses and 1 or taking.member "file_key"
  code:jump_if(code:choose(is_passing, "==", 0, 0, pause), ">", FLOOD, is_new)

  code:move(taking.is_urgent, taking.member "file_key")
  local function within(cell, index, bytes)
    return { address = code:compute(code:address(cell), "+", 8 * index), size = bytes }
  end
  local registers = within(taking.record, taking.member("registers").index, register_bytes(code))
  share_copy(taking, walk, { stack, registers, within(piece, pieces.HEADER, size) }, is_new)
  code:add(is_new)
  taking.sender:piece(piece, C.HP_PART_WALKED, size)
  copies.send(walk, taking.member, stack)
end

--- Only user space can tell which of a runtime's frames are equal, so they make the id provisional.
---@param taking hookperf.Taking
---@param thread hookperf.UserThread
local function add_runtimes(taking, thread)
  local code, none = taking.code, taking.code.label()
  local hash = walks.call(code, 0)
  code:jump_if(hash, "==", 0, none)
  code:move(taking.hash, hashing.mix(code, taking.hash, hash, thread.process))
  code:move(taking.kind, PROVISIONAL)
  code:add(none)
end

---@param taking hookperf.Taking
local function send_runtimes(taking)
  local code, sender, none = taking.code, taking.sender, taking.code.label()
  code:jump_if(taking.kind, "==", FINAL, none)
  local count = walks.call(code, sender.token)
  code:jump_if(count, "<", 0, sender.failed)
  code:move(sender.count, code:compute(sender.count, "+", count))
  code:add(none)
end

--- Walks once for the id. Only a stack that is new is walked again, to send it.
---@param taking hookperf.Taking
---@param thread hookperf.UserThread
local function unwind(taking, thread)
  local code = taking.code
  local walk = unwinder.new_walk(code, thread, taking.sender)
  walk.minds_addresses, walk.wants_positions =
    taking.minds_addresses, code:compute(taking.kind, "-", FINAL)
  local lacks_rule, is_to_be_sent, walked = code.label(), code.label(), code.label()
  local head = code:begin_loop { walk.is_sending, walk.filled, taking.sender.count }
  code:move(walk.hash, taking.hash)
  unwinder.walk(walk)
  -- The rules of stepped frames grow stale, and then they lead nowhere.
  local is_stale = code:choose(walk.outcome, "==", unwinder.NO_CALLER, walk.is_stepped, 0)
  code:move(walk.outcome, code:choose(is_stale, "==", 0, walk.outcome, unwinder.LACKS_RULE))
  code:move(walk.pc, code:choose(is_stale, "==", 0, walk.pc, 0))
  code:jump_if(walk.outcome, ">=", unwinder.LACKS_RULE, lacks_rule)
  local owner = code:choose(walk.is_stepped, "==", 0, 0, code:compute(thread.process, "<<", 3))
  settle(
    taking,
    hashing.mix(code, walk.hash, code:compute(walk.outcome, "+", owner)),
    code:choose(walk.is_stepped, "==", 0, taking.kind, PROVISIONAL)
  )
  code:jump_if(walk.is_stepped, "==", 0, is_to_be_sent)
  code:add(lacks_rule)
  copies.jump_if_near(walk, walked)
  code:add(is_to_be_sent)
  code:jump_if(walk.is_sending, "~=", 0, walked)
  code:move(walk.is_sending, 1)
  code:again(head)

  code:add(walked)
  code:move(taking.member "end", walk.outcome)
  local outcome = code:choose(walk.is_stepped, "==", 0, walk.outcome, unwinder.LACKS_RULE)
  code:jump_if(outcome, "<", unwinder.LACKS_RULE, taking.is_new)
  send_copy(taking, walk)
  code:jump(taking.is_new)
end

--- Falls through if the task has no user stack.
---@param taking hookperf.Taking
---@param can_unwind boolean
local function take_user_half(taking, can_unwind)
  local code, machine, thread = taking.code, taking.code.batch.machine, user_thread(taking)
  local layout, is_32_bit, has_none = machine.unwinder().layout, code.label(), code.label()
  code:jump_if(thread.memory, "==", 0, has_none)
  if can_unwind then
    local mode = code:compute(thread.register(layout.mode), "&", layout.mode_mask)
    code:jump_if(mode, "==", layout.mode_of_32_bits, is_32_bit)
    add_runtimes(taking, thread)
    unwind(taking, thread)
  end
  code:add(is_32_bit)
  follow_frame_pointers(taking, thread)
  code:add(has_none)
end

---@param code hookperf.Code
---@param halves hookperf.Halves
---@param pid hookperf.Word
---@param can_unwind boolean
---@return hookperf.Word id zero if the stack could not be taken or sent
local function take(code, halves, pid, can_unwind)
  local failed, done = code.label(), code.label()
  local record, member = pieces.struct(code, "struct hp_stack_record")
  local taking =
    { code = code, record = record, member = member, is_known = done, is_new = code.label() }
  taking.kind = code:word(FINAL)
  taking.hash, taking.id, taking.is_urgent = code:word(1), code:word(0), code:word(0)
  local losses = not halves.of_sample and code.batch.machine.losses.unsent_stacks or nil
  taking.sender = pieces.sender(code, losses, failed)
  code:move(member "pid", pid)
  code:move(member "flags", halves.of_sample and C.HP_STACK_OF_SAMPLE or 0)
  code:move(member "end", 0)
  code:move(member "file_key", 0)
  if halves.of_sample then
    -- Its chain is kept only for a while, and with the addresses that it has in this process.
    code:move(
      taking.hash,
      hashing.mix(code, 1, pid, code:compute(code.time, ">>", C.HP_RIDE_EPOCH_BIT))
    )
    taking.minds_addresses = true
  end

  local kernel_frames, kernel_size
  if halves.kernel and not code.event.lacks_kernel_stack then
    kernel_frames, kernel_size = get_stack(code, 0)
    mix_frames(taking, kernel_frames, kernel_size)
  end
  if halves.user then
    take_user_half(taking, can_unwind)
  end
  conclude(taking, taking.hash, 0)

  code:add(taking.is_new)
  if kernel_frames then
    taking.sender:piece(kernel_frames, C.HP_PART_KERNEL, kernel_size)
  end
  if halves.user and can_unwind then
    send_runtimes(taking)
  end
  code:move(member "id", taking.id)
  code:move(member "pieces", taking.sender.count)
  taking.sender:send(C.HP_RECORD_STACK, record, 8 * record.count, taking.is_urgent)
  local key = { address = (code:gather { taking.id }) }
  code:call("map_update_elem", { map = code.batch.machine.unwinder().sent }, key, key, 0)
  code:jump(done)

  code:add(failed)
  code:move(taking.id, 0)
  code:add(done)
  return taking.id
end

--- The id of the present stack, or nil.
---@param code hookperf.Code
---@param member string a key of `stacks.MEMBERS`
---@param pid_of fun(code: hookperf.Code): hookperf.Word
---@return hookperf.Value
function stacks.id(code, member, pid_of)
  local machine, halves = code.batch.machine, stacks.MEMBERS[member]
  local id
  if not machine.unwinder then
    id = pid_of(code) -- without a kernel a program is only measured, and any number will do
  elseif code.event.successor and not machine.mixes_calls then
    id = take(code, halves, pid_of(code), false) -- it could not both loop and pass the event on
  else
    id = routines.call(code, {
      name = member,
      traits = { "is_frameless", "lacks_kernel_stack" },
      write = function(own) return take(own, halves, pid_of(own), true) end,
    })
  end
  return value.if_so(code, value.integer(id), id, "~=", 0)
end

--- The id of the user stack for a sample, or zero, which the caller counts as a loss.
---@param code hookperf.Code
---@param pid hookperf.Word
---@return hookperf.Word
function stacks.of_sample(code, pid)
  return take(code, { user = true, of_sample = true }, pid, true)
end

return stacks
