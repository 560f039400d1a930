--- Unwinds the running thread's user stack, by the rules that the kernel has been taught so far.
--- It takes the same steps as src/symbols/unwind.c. See src/stream/hook_stacks.h.
local areas = require "hookperf.kernel.compiler.areas"
local ffi = require "ffi"
local hashing = require "hookperf.kernel.compiler.hashing"
local pieces = require "hookperf.kernel.compiler.pieces"
local structs = require "hookperf.kernel.compiler.structs"

local C = require("hookperf.runtime.native").C

---@class hookperf.Unwinder
---@field layout any a `struct hp_unwinder`
---@field files hookperf.MapReference
---@field rules hookperf.MapReference
---@field sent hookperf.MapReference has the ids that user space knows
---@field last_copy hookperf.Global its time

--- The running thread, as it was when it last entered the kernel.
---@class hookperf.UserThread
---@field task hookperf.Word
---@field memory hookperf.Word its `struct mm_struct *`
---@field process hookperf.Word
---@field register fun(offset: integer): hookperf.Variable

--- One walk. When it has ended, its words say how and where.
---@class hookperf.Walk
---@field code hookperf.Code
---@field unwinder hookperf.Unwinder
---@field thread hookperf.UserThread
---@field sender hookperf.Sender
---@field is_sending hookperf.Word
---@field piece hookperf.Cell
---@field filled hookperf.Variable words of that
---@field hash hookperf.Variable
---@field wants_positions hookperf.Word not zero if each frame is to be sent with its stack pointer
---@field minds_addresses boolean? it matters to the hash where each file is mapped
---@field pc hookperf.Variable
---@field sp hookperf.Variable
---@field fp hookperf.Variable
---@field link hookperf.Variable
---@field in_call hookperf.Variable 1 if `pc` is a return address
---@field depth hookperf.Variable
---@field is_stepped hookperf.Variable not zero once it has met a frame that only a module can name
---@field outcome hookperf.Variable an `enum chain_end`, or one of the two below
---@field file_key hookperf.Variable these are of `pc`, if the outcome is LACKS_RULE
---@field file_offset hookperf.Variable
---@field ended hookperf.Operation

local unwinder = {}

local WHOLE, TOO_DEEP, NO_CALLER = 0, 2, 3
unwinder.NO_CALLER, unwinder.LACKS_RULE, unwinder.ASKS = NO_CALLER, 4, 5

-- A frame takes a turn, and a few more when it is in another file. There are two walks.
local MOST_FRAMES, MOST_TURNS = 4096, 16000
local CONTEXT_USER, FIRST_POSITION, SMALLEST_PAGE = -512, 0x7e00000000000000LL, 4096

---@param walk hookperf.Walk
---@param outcome hookperf.Word
---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
local function end_if(walk, outcome, a, test, b)
  walk.code:move(walk.outcome, outcome)
  walk.code:jump_if(a, test, b, walk.ended)
end

--- What a walk remembers of an area of code. The place of an address is `(pc & mask) + bias`.
---@class hookperf.KnownArea
---@field [integer] hookperf.Variable

local START, SIZE, MASK, BIAS, KEY, OFFSET = 1, 2, 3, 4, 5, 6

---@param code hookperf.Code
---@return hookperf.KnownArea
local function no_area(code) return (select(2, code:gather({}, OFFSET))) end

--- Asks the kernel what `pc` lies in, and the map what is known of that.
---@param walk hookperf.Walk
---@param known hookperf.KnownArea
local function learn_area(walk, known)
  local code, is_unmapped, is_code = walk.code, walk.code.label(), walk.code.label()
  local area = areas.find(code, walk.thread.memory, walk.pc, is_unmapped)
  code:jump_if(area.flags, "any", areas.EXECUTABLE, is_code)
  code:add(is_unmapped)
  -- In the middle of an exec, only user space knows the program that the registers are of.
  code:move(walk.outcome, code:choose(walk.depth, "==", 0, unwinder.ASKS, NO_CALLER))
  code:jump(walk.ended)

  code:add(is_code)
  local first = code:compute(area.page, "*", walk.unwinder.layout.page_size)
  code:move(known[START], area.start)
  code:move(known[SIZE], code:compute(area.finish, "-", area.start))
  code:move(known[OFFSET], code:compute(first, "-", area.start))
  code:move(known[KEY], areas.key(code, area, walk.thread.process))
  code:move(walk.outcome, unwinder.LACKS_RULE)
  code:look_up(walk.unwinder.files, code:gather { known[KEY] }, walk.ended)
  local number =
    code:load { base = "entry", offset = ffi.offsetof("struct hp_unwind_file", "number") }
  local kind = code:load { base = "entry", offset = ffi.offsetof("struct hp_unwind_file", "kind") }
  end_if(walk, unwinder.ASKS, kind, "==", C.HP_CODE_ASKS)
  code:move(known[MASK], code:choose(kind, "==", C.HP_CODE_GENERATED, 0, -1))
  local offset = code:choose(kind, "==", C.HP_CODE_IN_FILE, known[OFFSET], 0)
  code:move(known[BIAS], code:compute(code:compute(number, "<<", C.HP_FILE_SHIFT), "+", offset))
end

--- Makes `known` the area of `pc`. Most stacks go to and fro between two.
---@param walk hookperf.Walk
---@param known hookperf.KnownArea
---@param previous hookperf.KnownArea
local function enter_area(walk, known, previous)
  local code, entered = walk.code, walk.code.label()
  local function try()
    code:jump_if(code:compute(walk.pc, "-", known[START]), "below", known[SIZE], entered)
  end
  try()
  for i, word in ipairs(known) do
    local other = code:word(previous[i])
    code:move(previous[i], word)
    code:move(word, other)
  end
  try()
  learn_area(walk, known)
  code:add(entered)
end

---@param walk hookperf.Walk
---@param place hookperf.Word
---@return table<string|integer, hookperf.Word> rule with its slots as items
local function find_rule(walk, place)
  local code, rule = walk.code, {}
  local key = code:compute(code:compute(place, "<<", 1), "|", walk.in_call)
  if code.event.is_frameless then
    key = code:choose(walk.depth, "==", 0, 0, key)
  end
  code:move(walk.outcome, unwinder.LACKS_RULE)
  local lacks_own, has_rule = code.label(), code.label()
  code:look_up(walk.unwinder.rules, code:gather { key }, lacks_own)
  code:jump(has_rule)
  code:add(lacks_own)
  code:jump_if(walk.in_call, "~=", 0, walk.ended)
  local block = code:compute(0, "-", code:compute(place, ">>", C.HP_BLOCK_SHIFT))
  code:look_up(walk.unwinder.rules, code:gather { block }, walk.ended)
  code:add(has_rule)
  local names = "flags sp_offset sp_addend pc_offset fp_offset link_offset slot_count"
  for name in names:gmatch "%S+" do
    rule[name] = code:load { base = "entry", offset = ffi.offsetof("struct hp_unwind_rule", name) }
  end
  for i = 1, C.HP_MOST_SLOTS do
    local offset = ffi.offsetof("struct hp_unwind_rule", "slots") + 8 * (i - 1)
    rule[i] = code:load { base = "entry", offset = offset }
  end
  local is_stepped = code:compute(rule.flags, "&", C.HP_RULE_IS_STEPPED)
  code:move(walk.is_stepped, code:compute(walk.is_stepped, "|", is_stepped))
  -- A call overwrites the link register.
  local unfit = code:choose(walk.in_call, "==", 0, 0, C.HP_RULE_PC_IN_LINK)
  end_if(walk, unwinder.ASKS, rule.flags, "any", code:compute(unfit, "|", C.HP_RULE_ASKS))
  return rule
end

---@param walk hookperf.Walk
local function flush(walk) walk.sender:flush(walk.piece, C.HP_PART_USER, walk.filled) end

--- Adds `pc` to the chain that is being sent, if one is.
---@param walk hookperf.Walk
---@param flags hookperf.Word of its rule
local function send_frame(walk, flags)
  local code, room = walk.code, walk.piece.count - pieces.HEADER
  local done, is_marked, is_plain, is_added = code.label(), code.label(), code.label(), code.label()
  local function append(word)
    code:store(
      { cell = walk.piece, offset = 8 * pieces.HEADER, index = walk.filled, at_most = room - 1 },
      word
    )
    code:move(walk.filled, code:compute(walk.filled, "+", 1))
  end
  code:jump_if(walk.is_sending, "==", 0, done)
  code:jump_if(walk.in_call, "==", 0, is_marked)
  code:jump_if(flags, "none", C.HP_RULE_IS_EXACT, is_plain)
  code:add(is_marked)
  append(CONTEXT_USER)
  code:add(is_plain)
  append(walk.pc)
  code:jump_if(walk.wants_positions, "==", 0, is_added)
  append(code:compute(walk.sp, "|", FIRST_POSITION))
  code:add(is_added)
  code:jump_if(walk.filled, "<", room - 2, done)
  flush(walk)
  code:add(done)
end

--- A word of the thread's memory.
---@param code hookperf.Code
---@param address hookperf.Word
---@return hookperf.Word word
---@return hookperf.Word failure
function unwinder.read(code, address)
  local cell, words = code:cell(1)
  return words[1], code:ask("probe_read_user", cell, { address = cell }, 8, address)
end

--- The calls of the thread that a return probe follows: a `struct return_instance *`, innermost
--- first. Nil where the kernel has no such probes.
---@param code hookperf.Code
---@param thread hookperf.UserThread
---@return hookperf.Word?
function unwinder.followed_calls(code, thread)
  if not structs.member_of(code, "task_struct", "utask") then
    return nil
  end
  local own = structs.read(code, thread.task, "task_struct", "utask")
  return (structs.read(code, own, "uprobe_task", "return_instances"))
end

--- A return probe replaces a return address with that of a trampoline, which starts a page.
---@param walk hookperf.Walk
local function hide_trampoline(walk)
  local code, done, is_found = walk.code, walk.code.label(), walk.code.label()
  code:jump_if(walk.pc, "any", SMALLEST_PAGE - 1, done)
  local first = unwinder.followed_calls(code, walk.thread)
  if first then
    local page = structs.read(code, walk.thread.memory, "mm_struct", "uprobes_state")
    code:jump_if(walk.pc, "~=", structs.read(code, page, "xol_area", "vaddr"), done)
    local call = code:word(first)
    local head = code:begin_loop { call }
    code:jump_if(call, "==", 0, done)
    local position, caller, outer =
      structs.read(code, call, "return_instance", "stack", "orig_ret_vaddr", "next")
    code:jump_if(code:compute(position, "+", 8), "not below", walk.sp, is_found)
    code:move(call, outer)
    code:again(head)
    code:add(is_found)
    code:move(walk.pc, code:compute(caller, "&", walk.unwinder.layout.code_mask))
  end
  code:add(done)
end

--- Frames at one address of an interpreter differ in the words that say what it is running.
---@param walk hookperf.Walk
---@param rule table<string|integer, hookperf.Word>
local function mix_slots(walk, rule)
  local code, done = walk.code, walk.code.label()
  code:jump_if(rule.slot_count, "==", 0, done)
  local base = code:choose(rule.flags, "any", C.HP_RULE_FROM_FP, walk.fp, walk.sp)
  for i, offset in ipairs(rule) do
    code:jump_if(rule.slot_count, "<", i, done)
    local word = unwinder.read(code, code:compute(base, "+", offset))
    code:move(walk.hash, hashing.mix(code, walk.hash, word))
  end
  code:add(done)
end

--- Turns the registers into the caller's.
---@param walk hookperf.Walk
---@param rule table<string|integer, hookperf.Word>
local function step(walk, rule)
  local code, flags, layout = walk.code, rule.flags, walk.unwinder.layout
  local base = code:choose(flags, "any", C.HP_RULE_FROM_FP, walk.fp, walk.sp)
  local top, pc = code:word(code:compute(base, "+", rule.sp_offset)), code:word(walk.link)
  local function unless(flag, write)
    local after = code.label()
    code:jump_if(flags, flag > 0 and "any" or "none", math.abs(flag), after)
    write()
    code:add(after)
  end
  local function load(word, address)
    local found, failure = unwinder.read(code, address)
    end_if(walk, NO_CALLER, failure, "~=", 0)
    code:move(word, found)
  end
  local function slot(via_load, offset)
    return code:compute(code:choose(flags, "any", via_load, top, base), "+", offset)
  end

  unless(-C.HP_RULE_LOADS, function() load(top, top) end)
  if layout.link >= 0 then
    unless(
      -C.HP_RULE_INTERRUPTS,
      function() load(walk.link, code:compute(base, "+", rule.link_offset)) end
    )
  end
  unless(C.HP_RULE_PC_IN_LINK, function() load(pc, slot(C.HP_RULE_PC_VIA_LOAD, rule.pc_offset)) end)
  local keeps_fp, stub = code.label(), code:choose(walk.fp, "==", walk.sp, 0, C.HP_RULE_IS_STUB)
  code:jump_if(flags, "any", code:compute(stub, "|", C.HP_RULE_KEEPS_FP), keeps_fp)
  load(walk.fp, slot(C.HP_RULE_FP_VIA_LOAD, rule.fp_offset))
  code:add(keeps_fp)

  -- Only a signal or a frame pointer can lead to another stack, and only a leaf can have no frame.
  local sp = code:compute(top, "+", rule.sp_addend)
  unless(C.HP_RULE_PC_IN_LINK, function() end_if(walk, NO_CALLER, sp, "==", walk.sp) end)
  unless(
    C.HP_RULE_INTERRUPTS + C.HP_RULE_IS_GUESSED,
    function() end_if(walk, NO_CALLER, sp, "below", walk.sp) end
  )
  code:move(walk.sp, sp)
  code:move(walk.pc, code:compute(pc, "&", layout.code_mask))
  code:move(walk.in_call, code:choose(flags, "any", C.HP_RULE_INTERRUPTS, 0, 1))
end

--- The names of those that a walk follows.
---@param walk hookperf.Walk
---@return string[]
function unwinder.registers(walk)
  return { "pc", "sp", "fp", walk.unwinder.layout.link >= 0 and "link" or nil }
end

--- Walks from the thread's registers, and mixes each frame into the hash. While `is_sending` is not
--- zero, it sends them too.
---@param walk hookperf.Walk whose `hash` has been set
function unwinder.walk(walk)
  local code, layout = walk.code, walk.unwinder.layout
  local known, previous = no_area(code), no_area(code)
  local last_turn = code:compute(code.turns, "-", MOST_TURNS)
  walk.ended = code.label()
  for _, name in ipairs(unwinder.registers(walk)) do
    code:move(walk[name], walk.thread.register(layout[name]))
  end
  code:move(walk.in_call, 0)
  code:move(walk.depth, 0)
  code:move(walk.is_stepped, 0)

  local head = code:begin_loop {
    walk.pc, walk.sp, walk.fp, walk.in_call, walk.depth, walk.is_stepped, walk.hash, walk.filled,
  }
  end_if(walk, WHOLE, walk.pc, "==", 0)
  end_if(walk, TOO_DEEP, walk.depth, ">=", MOST_FRAMES)
  end_if(walk, TOO_DEEP, code.turns, "<", last_turn)
  hide_trampoline(walk)
  enter_area(walk, known, previous)
  local place = code:compute(code:compute(walk.pc, "&", known[MASK]), "+", known[BIAS])
  local rule = find_rule(walk, place)
  send_frame(walk, rule.flags)
  local generated = code:compute(walk.pc, "+", walk.thread.process)
  local word = code:choose(known[MASK], "==", 0, generated, place)
  code:move(walk.hash, hashing.mix(code, walk.hash, word, walk.minds_addresses and walk.pc or nil))
  mix_slots(walk, rule)
  end_if(walk, WHOLE, rule.flags, "any", C.HP_RULE_IS_ROOT)
  local fp = code:choose(rule.flags, "any", C.HP_RULE_IS_GUESSED, walk.fp, 1)
  end_if(walk, code:choose(rule.flags, "any", C.HP_RULE_MAY_BE_ROOT, WHOLE, NO_CALLER), fp, "==", 0)
  step(walk, rule)
  code:move(walk.depth, code:compute(walk.depth, "+", 1))
  code:again(head)

  code:add(walk.ended)
  code:move(walk.file_key, known[KEY])
  code:move(walk.file_offset, code:compute(walk.pc, "+", known[OFFSET]))
  flush(walk)
end

--- The words of a walk, which outlive it.
---@param code hookperf.Code
---@param thread hookperf.UserThread
---@param sender hookperf.Sender
---@return hookperf.Walk
function unwinder.new_walk(code, thread, sender)
  local walk = {}
  local names = "is_sending filled hash pc sp fp link in_call depth is_stepped outcome "
    .. "file_key file_offset"
  for name in names:gmatch "%S+" do
    walk[name] = code:word(0)
  end
  walk.code, walk.thread, walk.sender = code, thread, sender
  walk.unwinder = code.batch.machine.unwinder()
  walk.piece = pieces.new(code, C.HP_PIECE_SIZE / 8)
  return walk
end

return unwinder
