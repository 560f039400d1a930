--- Writes a call of one of a saved hook's functions, which also sends a record of all that it has
--- read. A replay makes the call again on that.
local Code = require "hookperf.kernel.compiler.code"
local Tape = require "hookperf.kernel.compiler.tape"
local Witness = require "hookperf.kernel.compiler.witness"
local infer = require "hookperf.kernel.compiler.infer"
local merge = require "hookperf.kernel.compiler.merge"
local passes = require "hookperf.kernel.compiler.passes"
local rehearsals = require "hookperf.kernel.compiler.rehearsals"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

---@param witness hookperf.Witness
---@param part string
---@return integer number
local function add_site(witness, part)
  local event, unit = witness.code.event, witness.code.unit
  local note = { hook = unit.identity, part = part, label = event.label }
  note.events, note.is_for_everyone = event.names or { event.label }, unit.is_for_everyone
  note.fields = shapes.names(value.with(event.fields, value.with(event.all_fields or {}, {})))
  return unit:number_site(function(number)
    note.site = number
    witness:describe(note)
    return note
  end)
end

--- Where the event takes the same route, the run itself will read the same, so this keeps nothing.
---@param witness hookperf.Witness
---@param tape hookperf.Tape
---@param fn function
---@param route hookperf.Route
local function rehearse(witness, tape, fn, route)
  local code, ended = witness.code, Code.label()
  local start = code:word(tape.used)
  passes.rehearse(witness, fn, route, function(_, has_strayed)
    code:move(tape.used, code:choose(has_strayed, "==", 0, start, tape.used))
    code:jump(ended)
  end)
  code:add(ended)
  code:move(code.turns, Code.MOST_TURNS)
end

--- Writes something that the end of a muted call is not to do.
---@param code hookperf.Code
---@param write function
---@param ... any
local function unless_muted(code, write, ...)
  local a, test, b = value.is(code.event.is_muted or value.NIL, T.TRUE)
  local skipped = code.label()
  code:jump_if(a, test, b, skipped)
  write(code, ...)
  code:add(skipped)
end

--- The run itself. One that faults is saved too, so that a replay shows the fault.
---@param witness hookperf.Witness
---@param tape hookperf.Tape
---@param fn function
---@param site integer
---@return hookperf.Value[] results
local function perform(witness, tape, fn, site)
  local code, ended = witness.code, Code.label()
  local faults, effects = code.faults, code.effects
  code.witness, code.faults = witness, {}
  code.effects = witness:effects(function(effect)
    return function(_, ...) unless_muted(code, effect, ...) end
  end)
  local results = infer.hook(code, fn)
  tape:send(site)
  code:jump(ended)
  unless_muted(code, Code.store, { global = code.unit.state }, code:gather_faults())
  tape:send(site)
  code:jump(code.done)
  code:add(ended)
  code.witness, code.effects, code.faults = nil, effects, faults
  return results
end

--- A call that `opts.entry` passes over for a threshold is followed all the same, as if it had been
--- taken. Its end is *muted*: it is saved, but has no effect.
---@param witness hookperf.Witness
---@param fn function
---@param route hookperf.Route
---@param result hookperf.Value
---@return hookperf.Results
local function take_anyway(witness, fn, route, result)
  local code, edges = witness.code, {}
  local known = code.known
  local function edge(...)
    edges[#edges + 1] = { label = code.label(), slots = { ... }, known = known }
    return edges[#edges].label
  end
  local a, test, b = value.is(result, -1 - T.FALSE)
  code:jump_if(a, test, b, edge(result, value.NIL))
  passes.rehearse(witness, fn, route, function(rehearsed)
    code:jump(edge(rehearsed, value.constant(true)))
  end)
  code:jump(edge(value.constant(false), value.NIL))
  local merged = merge.edges(code, edges)
  return { merged[1], is_muted = merged[2] }
end

---@param code hookperf.Code
---@param part "fn"|"entry"|"key"
---@return hookperf.Results
return function(code, part)
  local unit, witness = code.unit, Witness.new(code)
  local fn, is_generous = unit[part], unit.saving == "all"
  if unit.saving == "nothing" then
    code:lose(code.batch.machine.losses.oversized_hooks)
    return infer.hook(code, fn)
  elseif not passes.survey(witness, fn) and (part == "key" or unit.is_filter) then
    return infer.hook(code, fn) -- all that these decide shows in the file as it is
  end
  -- Calls end, but the spans of an arrow may not, and would take the room of those that count.
  local may_mute = part == "entry" and not code.event.begins
  local needs_trials = may_mute or next(witness.reads) and not code.batch.has_changed
  local trials = is_generous and needs_trials and passes.explore(witness, fn) or {}
  if is_generous then
    passes.survey_extras(witness)
  end

  local tape = Tape.new(code, witness:lay_out(Tape.HEADER))
  witness:start(tape)
  for _, route in ipairs(rehearsals.for_reads(trials)) do
    rehearse(witness, tape, fn, route)
  end
  local results = perform(witness, tape, fn, add_site(witness, part))
  local route = may_mute and rehearsals.for_entry(trials)
  return route and take_anyway(witness, fn, route, results[1] or value.NIL) or results
end
