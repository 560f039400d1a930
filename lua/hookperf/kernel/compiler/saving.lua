--- What a span saves at its entry, and how its hook finds that among the members of `s`.
local Code = require "hookperf.kernel.compiler.code"
local bit = require "bit"
local kept = require "hookperf.kernel.compiler.kept"
local packing = require "hookperf.kernel.compiler.packing"
local parts = require "hookperf.kernel.compiler.parts"
local sample = require "hookperf.kernel.compiler.sample"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

---@class hookperf.Saved: hookperf.Kept
---@field name string
---@field read (fun(code: hookperf.Code): hookperf.Value)? at the entry, unless `opts.entry` does
---@field unit hookperf.Unit? whose `opts.entry` its pointees are from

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
local FIRST_SAVED = 2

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
  span.saved[#span.saved + 1], span.saved[name], item.name = item, item, name
end

---@param code hookperf.Code
---@param span hookperf.Span
---@param passed_over hookperf.Operation
---@return table<string, hookperf.Value> given for the items that have no `read`, by their names
local function run_entry(code, span, passed_over)
  local results = parts.call(code, "entry")
  local result = results[1] or value.NIL
  local a, test, b = value.is(result, T.FALSE)
  code:jump_if(a, test, b, passed_over)
  result = saving.unless_false(result)
  if not span.saved.entry then
    add_item(span, "entry", kept.new() --[[@as hookperf.Saved]])
  end
  if span.saved.entry.unit ~= code.unit then
    span.saved.entry.unit, span.saved.entry.pointees = code.unit, {}
  end
  if kept.admit(code, span.saved.entry, result) then
    saving.revise(code, span)
  end
  if results.is_muted and not span.saved.is_muted then
    local item = kept.new() --[[@as hookperf.Saved]]
    item.shape = { tags = T.NIL + T.TRUE }
    add_item(span, "is_muted", item)
    saving.revise(code, span)
  end
  return { entry = result, is_muted = results.is_muted }
end

--- At the entry: runs `opts.entry`, and gives all that is to be saved.
---@param code hookperf.Code
---@param span hookperf.Span
---@param own hookperf.Word for the span's own use
---@param passed_over hookperf.Operation
---@return hookperf.Word[]
function saving.gather(code, span, own, passed_over)
  local words = { code.time, own }
  local given = code.unit.entry and run_entry(code, span, passed_over) or {}
  code.place = code.unit.place
  for _, item in ipairs(span.saved) do
    local found = item.read and item.read(code) or given[item.name] or value.NIL
    local plain = packing.plain(code, found)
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
  local item = value.with(kept.new(), { read = read }) --[[@as hookperf.Saved]]
  for _, entry in ipairs(span.entries) do
    local trial = Code.new { batch = code.batch, unit = code.unit, event = entry, time = 0 }
    trial.place = code.place
    local found = read(trial)
    if found.special then
      return found
    end
    kept.admit(trial, item, found)
  end
  add_item(span, name, item)
  saving.revise(code, span)
  return nil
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
  return kept.restore(code, item, found)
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
    names = not label and (first.names or { first.label }) or { label },
    is_muted = span.saved.is_muted and unpack_item(code, span, words, span.saved.is_muted),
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
