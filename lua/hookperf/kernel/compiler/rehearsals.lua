--- A replay under another threshold needs what the code would have read on the other side of it.
--- So a saved run starts with *rehearsals*: runs of the same code that have no effects, and whose
--- thresholds go one way whatever the event is. This file chooses those ways.
local Code = require "hookperf.kernel.compiler.code"
local value = require "hookperf.kernel.compiler.value"

--- Whether each threshold holds, by its place in the code.
---@alias hookperf.Route table<string, boolean>

--- Decides a test in place of the event. It may leave it as it is.
---@alias hookperf.Steering fun(at: hookperf.Instruction, x: any, y: any, ...: any): ...

local rehearsals = {}

local MOST_TRIED, MOST_KEPT = 24, 4

--- Tells the instruction that is being compiled from the same one in other calls of its function.
---@param code hookperf.Code
---@return string
function rehearsals.position(code)
  local parts, place = { ("%p"):format(code.instruction) }, code.place
  while place do
    parts[#parts + 1], place = tostring(place.line), place.caller
  end
  return table.concat(parts, " ")
end

--- Zero is none, since comparing with that tells a failure from a success.
---@param number hookperf.Value
---@return boolean
local function is_limit(number)
  local is_constant = number.bits and Code.is_constant(number.bits) and value.key(number) ~= 0
  return number.settings ~= nil or is_constant or false
end

--- An order against a setting or a constant, or a setting that is a switch.
---@param at hookperf.Instruction
---@param x hookperf.Value
---@param y hookperf.Value
---@return boolean
local function is_threshold(at, x, y)
  if at.how == "truth" then
    return x.is_switch == true
  end
  return at.how ~= "==" and (is_limit(x) or is_limit(y))
end

--- Follows a route. Any threshold that it does not have is added to it, and to `met`.
---@param code hookperf.Code
---@param route hookperf.Route
---@param met string[]
---@param has_strayed hookperf.Variable is set where the event would have gone the other way
---@return hookperf.Steering
function rehearsals.steering(code, route, met, has_strayed)
  return function(at, x, y, a, test, b)
    if Code.decide(a, test, b) ~= nil or not is_threshold(at, x, y) then
      return a, test, b
    end
    local position = rehearsals.position(code)
    if route[position] == nil then
      route[position], met[#met + 1] = not at.holds, position
    end
    local holds = route[position]
    local strays = code:choose(a, test, b, holds and 0 or 1, holds and 1 or 0)
    code:move(has_strayed, code:compute(has_strayed, "|", strays))
    return holds and 1 or 0, "~=", 0
  end
end

--- What compiling a function on one route has shown.
---@class hookperf.Trial
---@field route hookperf.Route
---@field reads table<string, true> their positions
---@field is_false boolean it returns nothing else

--- Tries each threshold both ways, on the first route that meets it.
---@param try fun(route: hookperf.Route, met: string[]): hookperf.Trial?
---@return hookperf.Trial[]
function rehearsals.explore(try)
  local routes, trials, is_turned = { {} }, {}, {}
  for i = 1, MOST_TRIED do
    local route, met = routes[i], {}
    local before = route and value.with(route, {})
    trials[#trials + 1] = route and try(route, met)
    for _, position in ipairs(met) do
      if not is_turned[position] then
        is_turned[position] = true
        routes[#routes + 1] = value.with(before, { [position] = not route[position] })
      end
      before[position] = route[position]
    end
  end
  return trials
end

--- The fewest routes that make all the reads which depend on a threshold.
---@param trials hookperf.Trial[]
---@return hookperf.Route[]
function rehearsals.for_reads(trials)
  local chosen, missing = {}, {}
  for _, trial in ipairs(trials) do
    for read in pairs(trial.reads) do
      for _, other in ipairs(trials) do
        missing[read] = missing[read] or not other.reads[read] or nil
      end
    end
  end
  while next(missing) and #chosen < MOST_KEPT do
    local best, most = nil, 0
    for _, trial in ipairs(trials) do
      local count = 0
      for read in pairs(trial.reads) do
        count = count + (missing[read] and 1 or 0)
      end
      if count > most then
        best, most = trial, count
      end
    end
    ---@cast best -nil
    for read in pairs(best.reads) do
      missing[read] = nil
    end
    chosen[#chosen + 1] = best.route
  end
  return chosen
end

--- A route on which `opts.entry` takes a call, if on another it passes over them all.
---@param trials hookperf.Trial[]
---@return hookperf.Route?
function rehearsals.for_entry(trials)
  local taking, passes_over = nil, false
  for _, trial in ipairs(trials) do
    if trial.is_false then
      passes_over = true
    else
      taking = taking or trial.route
    end
  end
  return passes_over and taking or nil
end

return rehearsals
