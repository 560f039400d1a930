--- A table of the callers of one function.
local hp = require "hookperf"
local profile = require "hookperf.profile"
local report = require "hookperf.report"

local callers = {}

local DEPTH_SHOWN, MOST_SUGGESTED = 3, 5

---@param wanted string
---@param names table<string, true>
---@return string
local function explain_absence(wanted, names)
  local alike = {}
  for name in pairs(names) do
    if name:lower():find(wanted:lower(), 1, true) then
      alike[#alike + 1] = name
    end
  end
  table.sort(alike, function(a, b) return #a < #b or #a == #b and a < b end)
  local remedy = #alike == 0 and "leave out --callers to see the names"
    or "did you mean: " .. table.concat(alike, ", ", 1, math.min(#alike, MOST_SUGGESTED))
  return ("no sample has %s in its stack; %s"):format(wanted, remedy)
end

---@param frames hookperf.Frame[]
---@param first integer
---@param function_of fun(frame: hookperf.Frame): profile.Function
---@return string
local function chain_from(frames, first, function_of)
  local names = {}
  for i = first, math.min(#frames, first + DEPTH_SHOWN - 1) do
    names[#names + 1] = function_of(frames[i]).name
  end
  return table.concat(names, " < ")
end

--- A stack counts once, for the caller of the innermost call that the function did not make itself.
---@param one profile.Profile
---@param wanted string a name, with or without its parameters
---@param describe fun(frame: hookperf.Frame, callee: profile.Function): string
---@param most integer rows
---@return string
function callers.format(one, wanted, describe, most)
  local function_of, names = profile.functions(), {}
  local weights, whole = report.counter(), 0
  local details = report.memo(function() return { samples = 0, chains = report.counter() } end)
  local function is_wanted(frame)
    local found = frame and function_of(frame)
    return found and (found.plain == wanted or found.signature == wanted)
  end

  for _, entry in ipairs(one.entries) do -- finds the overloads
    for _, frame in ipairs(profile.frames_of(entry)) do
      names[function_of(frame).plain] = true
    end
  end
  for _, entry in ipairs(one.entries) do
    local frames = profile.frames_of(entry)
    whole = whole + entry.weight
    for i = 1, #frames do
      if is_wanted(frames[i]) and not is_wanted(frames[i + 1]) then
        local above = frames[i + 1]
        local caller = above and describe(above, function_of(above)) or "[none]"
        weights:add(caller, entry.weight)
        details[caller].samples = details[caller].samples + entry.samples
        details[caller].chains:add(chain_from(frames, i + 2, function_of), entry.weight)
        break
      end
    end
  end
  if not next(details) and hp.prints_json then
    hp.notice("%s", explain_absence(wanted, names))
    return ""
  elseif not next(details) then
    return report.escape(explain_absence(wanted, names))
  end

  local lines, total = {}, tonumber(weights.total) --[[@as number]]
  for i, row in ipairs(weights:top(most)) do
    local weight, samples = tonumber(row.count) or 0, details[row.key].samples
    local chain = details[row.key].chains:top(1)[1].key
    lines[i] = hp.prints_json and report.json {
      event = one.name, ["function"] = wanted, caller = row.key, mostly_from = chain,
      samples = samples, weight = weight, total = total, whole = whole,
    } or { profile.share(weight, total), samples, profile.share(weight, whole), row.key, chain }
  end
  if hp.prints_json then
    return table.concat(lines, "\n")
  end
  local heading = ("%s is in %s of %s\n"):format(
    report.escape(wanted), profile.share(total, whole), report.escape(one.name))
  return heading .. report.table(lines, { "of it", "samples", "of all", "caller", "mostly from" })
end

return callers
