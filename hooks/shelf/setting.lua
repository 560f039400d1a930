--- Options that take only some values. Each returns nil and the reason for `assert`, so that the
--- error points at the hook's own line.
local hp = require "hookperf"

local setting = {}

---@param name string
---@param default number
---@param help string
---@return number? value
---@return string? problem
function setting.positive(name, default, help)
  local value = tonumber(hp.option(name, default, help)) --[[@as number]]
  if value >= 1e-4 and value <= 1e9 then
    return value
  end
  return nil, ("--set %s: %s is out of range; give a number from 0.0001 to 1e9"):format(name, value)
end

---@param name string
---@param choices string[] the default first
---@param help string
---@return string? value
---@return string? problem
function setting.choice(name, choices, help)
  local listed = table.concat(choices, ", ")
  local value = hp.option(name, choices[1], help .. ": " .. listed)
  for _, choice in ipairs(choices) do
    if value == choice then
      return value
    end
  end
  return nil, ("--set %s: '%s' is unknown; choose among: %s"):format(name, value, listed)
end

return setting
