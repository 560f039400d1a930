--- What a sample weighs: its period, or one of its fields.
local hp = require "hookperf"
local report = require "hookperf.report"

local weights = {}

---@param s hookperf.Sample
---@return number
function weights.period_of(s)
  return tonumber(s.period) or 1
end

-- The kernel gives a system call's arguments no sign, so this is how -1 and its like arrive.
local NEGATIVE = 2 ^ 63

--- A sample whose field is missing or no amount has no weight, and a notice counts those.
---@param field string
---@return fun(s: hookperf.Sample): number? weight_of
function weights.by_field(field)
  local left_out = {}
  local reasons = report.memo(function(reason)
    left_out[#left_out + 1] = { reason = reason, count = 0 }
    return left_out[#left_out]
  end)

  ---@param s hookperf.Sample
  ---@return string
  local function explain(s)
    if type(s.fields[field]) ~= "nil" then
      return ("their %s is negative or no number"):format(field)
    end
    local names = {}
    for name in pairs(s.fields) do
      names[#names + 1] = name
    end
    table.sort(names)
    local remedy = #names > 0 and "choose among: " .. table.concat(names, ", ")
      or "choose a tracepoint or a probe with -e"
    return ("%s has no field %s; %s"):format(s.event, field, remedy)
  end

  hp.on("record_end", function()
    for _, kind in ipairs(left_out) do
      hp.notice("%d samples are left out: %s", kind.count, report.escape(kind.reason))
    end
  end)

  return function(s)
    local value = s.fields[field]
    local amount = (type(value) == "number" or type(value) == "cdata") and tonumber(value)
    if amount and amount >= 0 and amount < NEGATIVE then
      return amount * weights.period_of(s)
    end
    local kind = reasons[explain(s)]
    kind.count = kind.count + 1
    return nil
  end
end

return weights
