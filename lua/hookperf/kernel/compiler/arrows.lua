--- Spans from one event to another: "A -> B". Their ends are paired by the thread, or by a key.
local bit = require "bit"
local maps = require "hookperf.kernel.compiler.maps"
local packing = require "hookperf.kernel.compiler.packing"
local parts = require "hookperf.kernel.compiler.parts"
local sample = require "hookperf.kernel.compiler.sample"
local saving = require "hookperf.kernel.compiler.saving"
local shapes = require "hookperf.stores.shape"
local tiers = require "hookperf.kernel.compiler.tiers"
local value = require "hookperf.kernel.compiler.value"

---@class hookperf.Arrow: hookperf.Span
---@field label string
---@field all_fields table<string, any> those of both ends
---@field key hookperf.Shape? with `opts.key`

local arrows = {}

local THREAD_KEY_WORDS, EXISTS = 2, -17

---@param request { spec: string, keeps_stack: boolean?, has_key: boolean? }
---@return hookperf.Arrow
function arrows.new(request)
  local arrow = { label = request.spec, entries = {}, saved = {}, version = 0, all_fields = {} }
  arrow.keeps_stack, arrow.key = request.keeps_stack, request.has_key and shapes.EMPTY or nil
  return arrow
end

---@param arrow hookperf.Arrow
---@return integer
function arrows.key_size(arrow)
  return 8 * (arrow.key and math.max(shapes.words(arrow.key), 1) or THREAD_KEY_WORDS)
end

--- One function serves both ends, so a field of the other end is nil in it.
---@param code hookperf.Code
---@param arrow hookperf.Arrow
---@return hookperf.Value
local function run_key(code, arrow)
  local event = code.event
  code.event = value.with(event, { all_fields = arrow.all_fields })
  local results = parts.call(code, "key")
  code.event = event
  if #results > 1 then
    code:refuse "a span has one key; for several values, return a list such as { dev, sector }"
  end
  return results[1] or value.NIL
end

---@param code hookperf.Code
---@param arrow hookperf.Arrow
---@param otherwise hookperf.Operation for an event that has no key
---@return hookperf.Cell
local function key_of(code, arrow, otherwise)
  if not arrow.key then
    -- The id is for live/pending.lua to ask after. Those of the idle tasks are all 0.
    return (code:gather { sample.member(code, "tid").bits, code:ask "get_current_task" })
  end
  local key = run_key(code, arrow)
  if not shapes.allows(key, bit.bnot(value.tags.FALSY)) then
    code:refuse(
      "the key is nil for every %s, so nothing would be paired; give it from a field that this "
        .. "event has, as in s.fields.next_pid or s.fields.pid",
      code.event.label
    )
  end
  local a, test, b = value.is(key, value.tags.FALSY)
  code:jump_if(a, test, b, otherwise)
  key = packing.plain(code, value.narrow(key, bit.bnot(value.tags.FALSY)))
  if not shapes.holds(arrow.key, packing.shape_of(key)) then
    arrow.key = shapes.join(arrow.key, packing.shape_of(key))
    saving.revise(code, arrow)
  end
  local cell = maps.key(code, key, arrow.key)
  code.place = nil
  return cell
end

--- Whoever deletes an entry accounts for it, so CPUs that have one key at once count each once.
---@param code hookperf.Code
---@param arrow hookperf.Arrow
---@param key hookperf.Cell
local function give_up_earlier(code, arrow, key)
  local done = code.label()
  tiers.look_up(code, arrow.pending, key, done)
  code:jump_if(tiers.delete(code, arrow.pending, key), "~=", 0, done)
  code:lose(code.batch.machine.losses.restarted_spans)
  code:add(done)
end

--- At A. It takes the place of an earlier one, whose end could not be told from its own. So does
--- one that is passed over.
---@param code hookperf.Code
---@param arrow hookperf.Arrow
---@param done hookperf.Operation
function arrows.begin(code, arrow, done)
  local losses, is_alone = code.batch.machine.losses, code.label()
  local key = key_of(code, arrow, done)
  give_up_earlier(code, arrow, key)
  local words = saving.gather(code, arrow, 0, done)
  local entry = code:gather(words, math.max(#words, arrow.room))
  local failure = tiers.put(code, arrow.pending, key, entry, tiers.ONLY_IF_NEW)
  code:jump_if(failure, "~=", EXISTS, is_alone)
  code:lose(losses.restarted_spans)
  code:jump(done)
  code:add(is_alone)
  tiers.count_failure(code, failure, losses.unsaved_arrows)
end

--- At B.
---@param code hookperf.Code
---@param arrow hookperf.Arrow
---@param otherwise hookperf.Operation for an end whose entry was not seen
function arrows.take(code, arrow, otherwise)
  local key, words = key_of(code, arrow, otherwise), saving.new_words(code, arrow)
  tiers.look_up(code, arrow.pending, key, otherwise)
  saving.load(code, words)
  code:jump_if(tiers.delete(code, arrow.pending, key), "~=", 0, otherwise)
  code.event = value.with(code.event, { all_fields = arrow.all_fields })
  saving.present(code, arrow, words, code.event.fields, arrow.label)
end

return arrows
