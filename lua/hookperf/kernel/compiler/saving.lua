--- What a span saves at its entry, and how its hook finds that among the members of `s`.
local Code = require "hookperf.kernel.compiler.code"
local bit = require "bit"
local infer = require "hookperf.kernel.compiler.infer"
local packing = require "hookperf.kernel.compiler.packing"
local pointers = require "hookperf.kernel.compiler.pointers"
local sample = require "hookperf.kernel.compiler.sample"
local shapes = require "hookperf.stores.shape"
local types = require "hookperf.types"
local value = require "hookperf.kernel.compiler.value"

---@class hookperf.Saved
---@field read (fun(code: hookperf.Code): hookperf.Value)? at the entry; nil for `s.entry`
---@field shape hookperf.Shape
---@field pointees table<any, hookperf.CType|false> of its members, and under WHOLE its own
---@field loose table<any, true> those of them that have no C type, as in a spec
---@field unit hookperf.Unit? whose `opts.entry` those are from

---@class hookperf.Span
---@field entries hookperf.KernelEvent[] one for each place where it may begin
---@field keeps_stack boolean?
---@field saved table<string|integer, hookperf.Saved> what the hook needs, in order and by name
---@field version integer goes up whenever its keys or entries get another layout
---@field pending hookperf.Tiers those that are under way
---@field provided integer? the version that those maps are for
---@field room integer the words in an entry of theirs
---@field in_use { pending: hookperf.Tiers, slots: hookperf.MapReference? }? by the running programs

local T = value.tags

local saving = {}

-- An entry starts with its time, and a word for its span's own use.
local FIRST_SAVED, WHOLE = 2, {}

---@param span hookperf.Span
---@param item hookperf.Saved?
---@return integer count of the words before the item, or of all
function saving.words(span, item)
  local count = FIRST_SAVED
  for _, other in ipairs(span.saved) do
    if other == item then
      break
    end
    count = count + shapes.words(other.shape)
  end
  return count
end

--- Says that the span needs other maps, and so all must be compiled again.
---@param code hookperf.Code
---@param span hookperf.Span
function saving.revise(code, span)
  span.version, code.batch.has_changed = span.version + 1, true
end

--- Where the places of entry disagree about what a pointer points to, it is only an address.
---@param item hookperf.Saved
---@param part any
---@param new hookperf.CType?
local function note_pointee(item, part, new)
  local old = item.pointees[part]
  if old == nil then
    item.pointees[part] = new
  elseif old and new and old ~= new then
    item.pointees[part] = types.are_same(old, new) and old
  end
end

---@param read (fun(code: hookperf.Code): hookperf.Value)?
---@return hookperf.Saved
function saving.item(read)
  return { read = read, shape = shapes.EMPTY, pointees = {}, loose = {} }
end

--- Makes room in the item for that value too.
---@param code hookperf.Code
---@param item hookperf.Saved
---@param found hookperf.Value
---@return boolean has_grown
function saving.admit(code, item, found)
  local shape = packing.shape_of(packing.plain(code, found))
  local has_grown = not shapes.holds(item.shape, shape)
  item.shape = shapes.join(item.shape, shape)
  for part, inner in pairs(value.with(found.members or {}, { [WHOLE] = found })) do
    note_pointee(item, part, inner.pointee)
    item.loose[part] = item.loose[part] or inner.is_loose
  end
  return has_grown
end

--- The result of `opts.entry`, where that has not passed over its call.
---@param result hookperf.Value
---@return hookperf.Value
function saving.unless_false(result)
  return result.tags == T.FALSE and value.NIL or value.narrow(result, bit.bnot(T.FALSE))
end

---@param span hookperf.Span
---@param name string
---@param item hookperf.Saved
local function add_item(span, name, item)
  span.saved[#span.saved + 1], span.saved[name] = item, item
end

---@param code hookperf.Code
---@param span hookperf.Span
---@param passed_over hookperf.Operation
---@return hookperf.Value
local function run_entry(code, span, passed_over)
  local result = infer.hook(code, code.unit.entry)[1] or value.NIL
  local a, test, b = value.is(result, T.FALSE)
  code:jump_if(a, test, b, passed_over)
  result = saving.unless_false(result)
  if not span.saved.entry then
    add_item(span, "entry", saving.item())
  end
  if span.saved.entry.unit ~= code.unit then
    span.saved.entry.unit, span.saved.entry.pointees = code.unit, {}
  end
  if saving.admit(code, span.saved.entry, result) then
    saving.revise(code, span)
  end
  return result
end

--- At the entry: runs `opts.entry`, and gives all that is to be saved.
---@param code hookperf.Code
---@param span hookperf.Span
---@param own hookperf.Word for the span's own use
---@param passed_over hookperf.Operation
---@return hookperf.Word[]
function saving.gather(code, span, own, passed_over)
  local words = { code.time, own }
  local result = code.unit.entry and run_entry(code, span, passed_over) or value.NIL
  code.place = code.unit.place
  for _, item in ipairs(span.saved) do
    local plain = packing.plain(code, item.read and item.read(code) or result)
    for _, word in ipairs(packing.pack(code, plain, item.shape)) do
      words[#words + 1] = word
    end
  end
  code.place = nil
  return words
end

--- Has the entry save one more thing.
---@param code hookperf.Code
---@param span hookperf.Span
---@param name string
---@param read fun(code: hookperf.Code): hookperf.Value
---@return hookperf.Value? struct if it is one, whose members have to be saved one by one
local function start_saving(code, span, name, read)
  local item = saving.item(read)
  for _, entry in ipairs(span.entries) do
    local trial = Code.new { batch = code.batch, unit = code.unit, event = entry, time = 0 }
    trial.place = code.place
    local found = read(trial)
    if found.special then
      return found
    end
    saving.admit(trial, item, found)
  end
  add_item(span, name, item)
  saving.revise(code, span)
  return nil
end

--- Makes pointers again of what were pointers when they were saved.
---@param code hookperf.Code
---@param item hookperf.Saved
---@param found hookperf.Value
---@param part any
---@return hookperf.Value
function saving.restore(code, item, found, part)
  for name, member in pairs(found.members or {}) do
    found.members[name] = saving.restore(code, item, member, name)
  end
  local pointee = item.pointees[part or WHOLE]
  if not pointee or bit.band(found.tags, bit.bnot(T.NIL)) ~= T.INTEGER then
    return value.with(found, { is_loose = item.loose[part or WHOLE] })
  end
  return value.if_so(code, pointers.new(code, found.bits, pointee), value.is(found, T.INTEGER))
end

---@param code hookperf.Code
---@param span hookperf.Span
---@param words hookperf.Word[]
---@param item hookperf.Saved
---@return hookperf.Value
local function unpack_item(code, span, words, item)
  -- In the round that learns of an item, the map has no room for it yet.
  for i = #words + 1, saving.words(span) do
    words[i] = code:word(0)
  end
  local found = packing.unpack(code, item.shape, words, saving.words(span, item))
  return saving.restore(code, item, found)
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
  if not struct then
    return unpack_item(code, span, words, span.saved[name])
  end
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

--- Copies the entry that has just been looked up.
---@param code hookperf.Code
---@param words hookperf.Word[]
---@param offset integer?
function saving.load(code, words, offset)
  for i, word in ipairs(words) do
    code:load({ base = "entry", offset = (offset or 0) + 8 * (i - 1) }, word)
  end
end

---@param code hookperf.Code
---@param span hookperf.Span
---@return hookperf.Word[] words for `saving.load` to fill
function saving.new_words(code, span)
  local words = {}
  for i = 1, saving.words(span) do
    words[i] = code:word()
  end
  return words
end

--- At the end: gives the event the entry's name and fields.
---@param code hookperf.Code
---@param span hookperf.Span
---@param words hookperf.Word[] that the entry saved
---@param own_fields table<string, function>? the end's own, for the names that the entry lacks
---@param label string?
function saving.present(code, span, words, own_fields, label)
  local exit, first = code.event, span.entries[1]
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
      return exit.restate and exit.restate(code, name, field, words[2], recall_own) or field
    end
  end
  local fields, has_many_names = value.with(own_fields or {}, {}), false
  fields.retval = (exit.fields or {}).retval or (exit.fields or {}).ret
  for _, entry in ipairs(span.entries) do
    has_many_names = has_many_names or entry.has_many_names or entry.label ~= first.label
    for name in pairs(entry.fields or {}) do
      -- The `retval` of a call is its result, even if a parameter has that name.
      fields[name] = name == "retval" and not label and fields.retval or saved_field(name)
    end
  end
  code.known = {}
  code.event = value.with(exit, {
    label = label or first.label,
    note = first.note or false,
    fields = exit.fields and fields, -- without a kernel they may be unknown
    name = has_many_names and saved "event" or first.name,
    members = {
      duration = function()
        return value.of_width(code:compute(code.time, "-", words[1]), 64, true)
      end,
      stack_id = span.keeps_stack and saved "stack_id" or nil,
      user_stack_id = span.keeps_stack and saved "user_stack_id" or nil,
      kernel_stack_id = span.keeps_stack and saved "kernel_stack_id" or nil,
      entry = code.unit.entry and function()
        return span.saved.entry and unpack_item(code, span, words, span.saved.entry) or value.NIL
      end,
    },
  })
end

return saving
