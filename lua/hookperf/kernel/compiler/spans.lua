--- Spans: what a call's entry saves, and how its return finds that again.
local Code = require "hookperf.kernel.compiler.code"
local packing = require "hookperf.kernel.compiler.packing"
local pointers = require "hookperf.kernel.compiler.pointers"
local sample = require "hookperf.kernel.compiler.sample"
local shapes = require "hookperf.stores.shape"
local tiers = require "hookperf.kernel.compiler.tiers"
local value = require "hookperf.kernel.compiler.value"

---@class hookperf.Saved
---@field read fun(code: hookperf.Code): hookperf.Value at the entry
---@field shape hookperf.Shape
---@field pointee hookperf.CType?
---@field at integer its first word

--- The calls of one function, or of some system calls.
---@class hookperf.Span
---@field entries hookperf.KernelEvent[] one for each place where such a call may begin
---@field keeps_stack boolean?
---@field is_hidden boolean? the hook is for the return, and the entry only serves to find that
---@field has_jumps boolean? the function may end in a tail call
---@field has_trampolines boolean? and the kernel then catches the return
---@field is_one_per_task boolean?
---@field number integer tells its calls from those of the hook's other functions
---@field saved table<string|integer, hookperf.Saved> what the hook needs, in order and by name
---@field pending hookperf.Tiers the calls that are under way, of all the hook's spans
---@field in_use table? the maps of the programs that run now
---@field room integer the words in an entry of that
---@field slots hookperf.MapReference? tried before `pending`, if there is one call for each task

local spans = {}

-- An entry starts with its time. Then a system call has its identity, and a function whether it is
-- just making a tail call.
local TIME, IS_JUMPING, FIRST_SAVED = 0, 8, 2

---@param span hookperf.Span
---@return integer count of the words that an entry saves
function spans.words(span)
  local last = span.saved[#span.saved]
  return last and last.at + shapes.words(last.shape) or FIRST_SAVED
end

-- Adding to a hash map and deleting from it is half the cost of a span. So a task first tries the
-- slot of an array that its address chooses, and claims that as a run claims a frame.
local SLOT_BITS, SLOT_HEADER, GOLDEN_RATIO = 10, 16, -0x61c8864680b583ebLL
local CLAIMS, OWNER = { base = "entry", offset = 0 }, { base = "entry", offset = 8 }

spans.SLOTS = 2 ^ SLOT_BITS

---@param span hookperf.Span
---@return integer size whole cache lines
function spans.slot_size(span) return math.ceil((SLOT_HEADER + 8 * spans.words(span)) / 64) * 64 end

---@param code hookperf.Code
---@param span hookperf.Span
---@param otherwise hookperf.Operation
---@return hookperf.Word task
local function look_up_slot(code, span, otherwise)
  local task = code:ask "get_current_task"
  local index = code:compute(code:compute(task, "*", GOLDEN_RATIO), ">>", 64 - SLOT_BITS)
  code:look_up(span.slots, code:gather { index }, otherwise)
  return task
end

---@param code hookperf.Code
---@param span hookperf.Span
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
---@param span hookperf.Span
---@param words hookperf.Word[] to fill
---@param found hookperf.Operation where to go if they were there
local function take_from_slot(code, span, words, found)
  local elsewhere = code.label()
  local task = look_up_slot(code, span, elsewhere)
  code:jump_if(code:load(OWNER), "~=", task, elsewhere)
  for i, word in ipairs(words) do
    code:load({ base = "entry", offset = SLOT_HEADER + 8 * (i - 1) }, word)
  end
  code:store(OWNER, 0)
  code:add_atomically(CLAIMS, -1)
  code:jump(found)
  code:add(elsewhere)
end

---@param span hookperf.Span
---@return integer
function spans.key_size(span) return span.is_one_per_task and 8 or 32 end

--- A call is known by its owner, and by its depth there. An exec leaves a task's address as it is.
---@param code hookperf.Code
---@param span hookperf.Span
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
---@param span hookperf.Span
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
---@param span hookperf.Span
---@param is_jumping boolean?
function spans.save(code, span, is_jumping)
  local losses, saved = code.batch.machine.losses, code.label()
  local words = { code.time, is_jumping and 1 or 0 } ---@type hookperf.Word[]
  if code.event.identity then
    words[2] = code.event.identity(code)
  end
  code.place = code.unit.place
  for _, item in ipairs(span.saved) do
    for _, word in ipairs(packing.pack(code, packing.plain(code, item.read(code)), item.shape)) do
      words[#words + 1] = word
    end
  end
  code.place = nil
  if is_jumping then
    count_if_too_deep(code, span)
  end
  if span.slots then
    save_in_slot(code, span, words, saved)
  end
  local key = key_of(code, span)
  if span.has_jumps then
    local is_first = code.label()
    tiers.look_up(code, span.pending, key, is_first)
    code:jump_if(code:load { base = "entry", offset = IS_JUMPING }, "==", 0, is_first)
    code:lose(losses.chained_spans)
    code:add(is_first)
  end
  local entry = code:gather(words, math.max(#words, span.room))
  local failure = tiers.put(code, span.pending, key, entry, tiers.ANY)
  tiers.count_failure(code, failure, losses.unsaved_spans)
  code:add(saved)
end

--- A function that a tail call leads to has callers of its own. If it starts at the depth of a
--- call that was not jumping, that call is long over: an exception has ended it.
---@param code hookperf.Code
---@param span hookperf.Span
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

--- Has the entry save one more thing, so that all must be compiled again.
---@param code hookperf.Code
---@param span hookperf.Span
---@param name string
---@param read fun(code: hookperf.Code): hookperf.Value
---@return hookperf.Value? struct if it is one, whose members have to be saved one by one
local function start_saving(code, span, name, read)
  local item = { read = read, shape = shapes.EMPTY, at = spans.words(span) }
  for _, entry in ipairs(span.entries) do
    local trial = Code.new { batch = code.batch, unit = code.unit, event = entry, time = 0 }
    trial.place = code.place
    local found = read(trial)
    if found.special then
      return found
    end
    item.shape = shapes.join(item.shape, packing.shape_of(packing.plain(trial, found)))
    item.pointee = found.pointee
  end
  span.saved[#span.saved + 1], span.saved[name], code.batch.has_changed = item, item, true
  return nil
end

--- What the entry has saved under a name.
---@param code hookperf.Code
---@param span hookperf.Span
---@param words hookperf.Word[]
---@param name string
---@param read fun(code: hookperf.Code): hookperf.Value
---@return hookperf.Value
local function recall(code, span, words, name, read)
  local struct = not span.saved[name] and start_saving(code, span, name, read)
  if struct then
    return value.special({
      get = function(_, key)
        return recall(
          code,
          span,
          words,
          ("%s.%s"):format(name, value.key(key)),
          function(at_entry) return read(at_entry).special.get(at_entry, key) end
        )
      end,
    }, struct.misuse)
  end
  local item = span.saved[name]
  -- In the round that learns of an item, the map has no room for it yet.
  for i = #words + 1, spans.words(span) do
    words[i] = code:word(0)
  end
  local found = packing.unpack(code, item.shape, words, item.at)
  if not item.pointee then
    return found
  end
  local pointer = pointers.new(code, found.bits, item.pointee)
  return value.if_so(code, pointer, value.is(found, value.tags.INTEGER))
end

--- At a return: takes what the entry saved, and makes that the event's name and fields.
---@param code hookperf.Code
---@param span hookperf.Span
---@param otherwise hookperf.Operation for a call whose entry was not seen
---@return true
function spans.take(code, span, otherwise)
  local exit, entry, found = code.event, span.entries[1], code.label()
  local words = {}
  for i = 1, spans.words(span) do
    words[i] = code:word()
  end
  if span.slots then
    take_from_slot(code, span, words, found)
  end
  local key = key_of(code, span)
  tiers.look_up(code, span.pending, key, otherwise)
  for i, word in ipairs(words) do
    code:load({ base = "entry", offset = 8 * (i - 1) }, word)
  end
  tiers.delete(code, span.pending, key)
  code:add(found)
  code.known = {}
  local identity = words[2]
  if exit.confirm_entry then
    exit.confirm_entry(code, identity, otherwise)
  end

  local function recall_own(name, read) return recall(code, span, words, name, read) end
  local function saved(name)
    return function()
      return recall_own(name, function(at_entry) return sample.member(at_entry, name) end)
    end
  end
  local function saved_field(name)
    return function()
      local function read(at_entry) return sample.field(at_entry, name) end
      local field = recall_own("." .. name, read)
      return exit.restate and exit.restate(code, name, field, identity, recall_own) or field
    end
  end
  local fields = { retval = exit.fields.retval or exit.fields.ret }
  for name in pairs(entry.fields) do
    fields[name] = fields[name] or saved_field(name)
  end
  code.event = span.is_hidden and exit
    or value.with(exit, {
      label = entry.label,
      note = entry.note or false,
      fields = fields,
      name = entry.has_many_names and saved "event" or entry.name,
      members = {
        duration = function()
          return value.of_width(code:compute(code.time, "-", words[TIME + 1]), 64, true)
        end,
        stack_id = span.keeps_stack and saved "stack_id" or nil,
      },
    })
  return true
end

return spans
