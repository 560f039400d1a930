--- A replay under another threshold needs what the code would have read on the other side of it.
--- So a saved run starts with *rehearsals*: runs of the same code that have no effects, and whose
--- thresholds go one way whatever the event is. This file chooses those ways.
local Code = require "hookperf.kernel.compiler.code"
local shapes = require "hookperf.stores.shape"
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

--- An order between an amount and a setting or a constant, or a setting that is a switch.
---@param at hookperf.Instruction
---@param x hookperf.Value
---@param y hookperf.Value
---@return boolean
local function is_threshold(at, x, y)
  if at.how == "truth" then
    return x.is_switch == true
  end
  return at.how ~= "==" and (x.is_amount and is_limit(y) or y.is_amount and is_limit(x)) or false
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
---@class hookperf.RouteTrial
---@field route hookperf.Route
---@field reads table<string, number> the reach of each, by its position
---@field tags integer of its result

--- Tries each threshold both ways, on the first route that meets it.
---@param try fun(route: hookperf.Route, met: string[]): hookperf.RouteTrial?
---@return hookperf.RouteTrial[]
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

--- The reads that depend on a threshold, each with the widest reach that it has. Behind
--- `failed or not only_failed`, a read is on both routes, but on one it is for more events.
---@param trials hookperf.RouteTrial[]
---@return table<string, number>
local function dependent_reads(trials)
  local widest = {}
  for _, trial in ipairs(trials) do
    for read, reach in pairs(trial.reads) do
      for _, other in ipairs(trials) do
        if (other.reads[read] or -1) < reach then
          widest[read] = math.max(widest[read] or 0, reach)
        end
      end
    end
  end
  return widest
end

--- The fewest routes that make all those reads, for as many events as any route does.
---@param trials hookperf.RouteTrial[]
---@return hookperf.Route[]
function rehearsals.for_reads(trials)
  local chosen, missing = {}, dependent_reads(trials)
  while next(missing) and #chosen < MOST_KEPT do
    local best, most = nil, 0
    for _, trial in ipairs(trials) do
      local count = 0
      for read, reach in pairs(trial.reads) do
        count = count + (missing[read] == reach and 1 or 0)
      end
      if count > most then
        best, most = trial, count
      end
    end
    ---@cast best -nil
    for read, reach in pairs(best.reads) do
      missing[read] = missing[read] ~= reach and missing[read] or nil
    end
    chosen[#chosen + 1] = best.route
  end
  return chosen
end

--- A route on which `opts.entry` takes more calls than on another.
---@param trials hookperf.RouteTrial[]
---@return hookperf.Route?
function rehearsals.for_entry(trials)
  local NONE, SOME, ALL = 1, 2, 3
  local taking, FALSE = {}, value.tags.FALSE
  for _, trial in ipairs(trials) do
    local calls = trial.tags == FALSE and NONE or shapes.allows(trial, FALSE) and SOME or ALL
    taking[calls] = taking[calls] or trial.route
  end
  return (taking[NONE] or taking[SOME]) and taking[ALL] or taking[NONE] and taking[SOME]
end

return rehearsals
