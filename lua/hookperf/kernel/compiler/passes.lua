--- The ways in which a saved function is compiled besides its run: to see what it reads, and as a
--- rehearsal. None of them has an effect, or leaves a trace in what the compiler knows.
local Code = require "hookperf.kernel.compiler.code"
local infer = require "hookperf.kernel.compiler.infer"
local rehearsals = require "hookperf.kernel.compiler.rehearsals"
local sample = require "hookperf.kernel.compiler.sample"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

local passes = {}

--- Besides those that the code reads, so that other code can be run on the file.
local USUAL_MEMBERS, MOST_FIELDS = { "comm", "cpu", "uid" }, 24

local STATE = {
  "known",
  "faults",
  "place",
  "could_unroll",
  "witness",
  "effects",
  "steer",
  "reach",
  "is_rehearsal",
}

--- Calls `write` under the witness, with `on_effect` in place of every effect.
---@param witness hookperf.Witness
---@param write function
---@param on_effect fun()?
---@return hookperf.Refusal? refusal
function passes.aside(witness, write, on_effect)
  local code, before = witness.code, {}
  for _, name in ipairs(STATE) do
    before[name] = code[name]
  end
  code.known, code.faults, code.witness = value.with(code.known, {}), {}, witness
  code.effects = witness:effects(function() return on_effect or function() end end)
  local ok, problem = pcall(write)
  for _, name in ipairs(STATE) do
    code[name] = before[name]
  end
  return not ok and (Code.refusal_in(problem) or error(problem, 0)) or nil
end

--- The same, but what it has written is taken back.
---@param witness hookperf.Witness
---@param write function
---@param on_effect fun()?
---@return hookperf.Refusal? refusal
local function try(witness, write, on_effect)
  local count = #witness.code.operations
  local refusal = passes.aside(witness, write, on_effect)
  witness.code:truncate(count)
  return refusal
end

---@param code hookperf.Code
---@param ... string members of `s`, each within the one before
local function read_member(code, ...)
  local found = sample.VALUE
  for _, name in ipairs { ... } do
    found = found.special.get(code, value.constant(name))
  end
end

--- What tells a replay whose event it is, and which entry it ends.
---@param witness hookperf.Witness
local function read_essentials(witness)
  local code = witness.code
  local is_end = (code.event.members or {}).duration
  for _, name in ipairs { "pid", "tid", "event", is_end and "duration" } do
    read_member(code, name)
  end
  if code.unit.is_for_everyone then
    witness:is_target(nil)
  end
  if code.event.is_muted then
    witness:observe("is_muted", function() return code.event.is_muted end)
  end
end

--- Shows the witness all that the function may read, and raises what the compiler refuses.
---@param witness hookperf.Witness
---@param fn function
---@return boolean has_effects
function passes.survey(witness, fn)
  local has_effects = false
  local refusal = try(witness, function()
    infer.hook(witness.code, fn)
    read_essentials(witness)
  end, function() has_effects = true end)
  return refusal and error(refusal, 0) or has_effects
end

--- Shows it what the function does not read, and costs little. What cannot be had is left out.
---@param witness hookperf.Witness
function passes.survey_extras(witness)
  local code = witness.code
  local names, lacked = shapes.names(code.event.fields), code.event.lacks_argument
  if #names > MOST_FIELDS then
    names = { code.event.fields.retval and "retval" }
  end
  for _, name in ipairs(USUAL_MEMBERS) do
    try(witness, function() read_member(code, name) end)
  end
  for _, name in ipairs(names) do
    if not name:find "^__" then
      try(witness, function() read_member(code, "fields", name) end)
    end
  end
  code.event.lacks_argument = lacked
end

---@param code hookperf.Code
---@param fn function
---@param route hookperf.Route
---@param met string[]
---@return hookperf.Value result
---@return hookperf.Word has_strayed
local function follow(code, fn, route, met)
  local has_strayed = code:word(0)
  code.place = nil -- a route names its thresholds by the places that lead to them
  code.reach = 1
  code.is_rehearsal, code.steer = true, rehearsals.steering(code, route, met, has_strayed)
  return infer.hook(code, fn)[1] or value.NIL, has_strayed
end

---@param witness hookperf.Witness
---@param fn function
---@return hookperf.RouteTrial[]
function passes.explore(witness, fn)
  return rehearsals.explore(function(route, met)
    local result
    witness.reads = {}
    local refusal = try(witness, function() result = follow(witness.code, fn, route, met) end)
    return not refusal and { route = route, reads = witness.reads, tags = result.tags } or nil
  end)
end

--- Writes a rehearsal, which goes on from here after a fault, and else where `finish` leads.
---@param witness hookperf.Witness
---@param fn function
---@param route hookperf.Route
---@param finish fun(result: hookperf.Value, has_strayed: hookperf.Word)
function passes.rehearse(witness, fn, route, finish)
  local code = witness.code
  local refusal = passes.aside(witness, function()
    finish(follow(code, fn, route, {}))
    code:gather_faults()
  end)
  return refusal and error(refusal, 0)
end

return passes
