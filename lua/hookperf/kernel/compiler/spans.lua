--- Spans over calls: how a return finds what the call's entry has saved.
local hashing = require "hookperf.kernel.compiler.hashing"
local pointers = require "hookperf.kernel.compiler.pointers"
local sample = require "hookperf.kernel.compiler.sample"
local saving = require "hookperf.kernel.compiler.saving"
local tiers = require "hookperf.kernel.compiler.tiers"

--- The calls of one function, or of some system calls. A hook's functions share their maps.
---@class hookperf.CallSpan: hookperf.Span
---@field is_hidden boolean? the hook is for the return, and the entry only serves to find that
---@field has_jumps boolean? the function may end in a tail call
---@field has_trampolines boolean? and the kernel then catches the return
---@field is_one_per_task boolean?
---@field number integer tells its calls from those of the hook's other functions
---@field slots hookperf.MapReference? tried before `pending`, if there is one call for each task

local spans = {}

-- After its time, a system call's entry has its identity, and a function's whether it is just
-- making a tail call.
local IS_JUMPING = 8

-- Adding to a hash map and deleting from it is half the cost of a span. So a task first tries the
-- slot of an array that its address chooses, and claims that as a run claims a frame.
local SLOT_BITS, SLOT_HEADER = 10, 16
local CLAIMS, OWNER = { base = "entry", offset = 0 }, { base = "entry", offset = 8 }

spans.SLOTS = 2 ^ SLOT_BITS

---@param span hookperf.CallSpan
---@return integer size whole cache lines
function spans.slot_size(span)
  return math.ceil((SLOT_HEADER + 8 * saving.words(span)) / 64) * 64
end

---@param code hookperf.Code
---@param span hookperf.CallSpan
---@param otherwise hookperf.Operation
---@return hookperf.Word task
local function look_up_slot(code, span, otherwise)
  local task = code:ask "get_current_task"
  local index = code:compute(code:compute(task, "*", hashing.GOLDEN_RATIO), ">>", 64 - SLOT_BITS)
  code:look_up(span.slots, code:gather { index }, otherwise)
  return task
end

---@param code hookperf.Code
---@param span hookperf.CallSpan
---@param words hookperf.Word[]
---@param saved hookperf.Operation where to go if there was room
local function save_in_slot(code, span, words, saved)
  local owned, taken = code.label(), code.label()
  local task = look_up_slot(code, span, taken)
  code:jump_if(code:load(OWNER), "==", task, owned)
  code:add_atomically(CLAIMS, 1)
  code:jump_if(code:load(CLAIMS), "==", 1, owned)
  code:add_atomically(CLAIMS, -1)
  code:jump(taken)
  code:add(owned)
  code:store(OWNER, task)
  for i, word in ipairs(words) do
    code:store({ base = "entry", offset = SLOT_HEADER + 8 * (i - 1) }, word)
  end
  code:jump(saved)
  code:add(taken)
end

---@param code hookperf.Code
---@param span hookperf.CallSpan
---@param words hookperf.Word[] to fill
---@param found hookperf.Operation where to go if they were there
local function take_from_slot(code, span, words, found)
  local elsewhere = code.label()
  local task = look_up_slot(code, span, elsewhere)
  code:jump_if(code:load(OWNER), "~=", task, elsewhere)
  saving.load(code, words, SLOT_HEADER)
  code:store(OWNER, 0)
  code:add_atomically(CLAIMS, -1)
  code:jump(found)
  code:add(elsewhere)
end

---@param span hookperf.CallSpan
---@return integer
function spans.key_size(span) return span.is_one_per_task and 8 or 32 end

--- A call is known by its owner, and by its depth there. An exec leaves a task's address as it is.
---@param code hookperf.Code
---@param span hookperf.CallSpan
---@return hookperf.Cell
local function key_of(code, span)
  local event = code.event
  local owner = event.owner and event.owner(code) or code:ask "get_current_task"
  if span.is_one_per_task then
    return (code:gather { owner })
  end
  local call = event.pairing(code)
  return (code:gather { owner, span.number, call[1], call[2] or 0 })
end

local MOST_TRAMPOLINES = 64

--- At a tail call: the kernel is about to set a trampoline, unless the thread has too many.
---@param code hookperf.Code
---@param span hookperf.CallSpan
local function count_if_too_deep(code, span)
  if span.has_trampolines then
    local has_room = code.label()
    local probes = pointers.member(code, sample.member(code, "task"), "utask")
    code:jump_if(pointers.member(code, probes, "depth").bits, "<", MOST_TRAMPOLINES, has_room)
    code:lose(code.batch.machine.losses.unset_trampolines)
    code:add(has_room)
  end
end

---@param code hookperf.Code
---@param span hookperf.CallSpan
---@param key hookperf.Cell
local function count_if_chained(code, span, key)
  if span.has_jumps then
    local is_first = code.label()
    tiers.look_up(code, span.pending, key, is_first)
    code:jump_if(code:load { base = "entry", offset = IS_JUMPING }, "==", 0, is_first)
    code:lose(code.batch.machine.losses.chained_spans)
    code:add(is_first)
  end
end

--- The return of a call that is passed over must not find the entry of one that was abandoned.
---@param code hookperf.Code
---@param span hookperf.CallSpan
---@param done hookperf.Operation
local function pass_over(code, span, done)
  if span.slots then
    take_from_slot(code, span, {}, done)
  end
  local key = key_of(code, span)
  count_if_chained(code, span, key)
  tiers.look_up(code, span.pending, key, done)
  tiers.delete(code, span.pending, key)
  code:jump(done)
end

---@param code hookperf.Code
---@param span hookperf.CallSpan
---@param is_jumping boolean?
---@param done hookperf.Operation for a call that is passed over
function spans.save(code, span, is_jumping, done)
  local saved, passed_over = code.label(), code.label()
  local own = code.event.identity and code.event.identity(code) or is_jumping and 1 or 0
  local words = span.is_hidden and { code.time, own } or saving.gather(code, span, own, passed_over)
  if is_jumping then
    count_if_too_deep(code, span)
  end
  if span.slots then
    save_in_slot(code, span, words, saved)
  end
  local key = key_of(code, span)
  count_if_chained(code, span, key)
  local entry = code:gather(words, math.max(#words, span.room))
  local failure = tiers.put(code, span.pending, key, entry, tiers.ANY)
  tiers.count_failure(code, failure, code.batch.machine.losses.unsaved_spans)
  if code.unit.entry and not span.is_hidden then
    code:jump(saved)
    code:add(passed_over)
    code.known = {}
    pass_over(code, span, done)
  end
  code:add(saved)
  code.known = {}
end

--- A function that a tail call leads to has callers of its own. If it starts at the depth of a
--- call that was not jumping, that call is long over: an exception has ended it.
---@param code hookperf.Code
---@param span hookperf.CallSpan
---@param roles table<string, boolean>
---@param otherwise hookperf.Operation
function spans.follow_jumps(code, span, roles, otherwise)
  local key, flag = key_of(code, span), { base = "entry", offset = IS_JUMPING }
  tiers.look_up(code, span.pending, key, otherwise)
  if roles.arrives then
    local has_jumped = code.label()
    code:jump_if(code:load(flag), "~=", 0, has_jumped)
    tiers.delete(code, span.pending, key)
    code:jump(otherwise)
    code:add(has_jumped)
  end
  code:store(flag, roles.jumps and 1 or 0)
  if roles.jumps then
    count_if_too_deep(code, span)
  end
end

--- At a return: takes what the entry saved, and makes that the event's name and fields.
---@param code hookperf.Code
---@param span hookperf.CallSpan
---@param otherwise hookperf.Operation for a call whose entry was not seen
function spans.take(code, span, otherwise)
  local words, found = saving.new_words(code, span), code.label()
  if span.slots then
    take_from_slot(code, span, words, found)
  end
  local key = key_of(code, span)
  tiers.look_up(code, span.pending, key, otherwise)
  saving.load(code, words)
  tiers.delete(code, span.pending, key)
  code:add(found)
  code.known = {}
  if code.event.confirm_entry then
    code.event.confirm_entry(code, words[2], otherwise)
  end
  if not span.is_hidden then
    saving.present(code, span, words, {})
  end
end

return spans
