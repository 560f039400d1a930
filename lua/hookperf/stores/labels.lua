--- The names of an aggregation's keys. They keep to what Prometheus allows of a label.
local check = require "hookperf.base.check"

local labels = {}

---@param name any
---@param taken table<string, true>
---@return boolean
local function is_free(name, taken)
  return type(name) == "string"
    and name:find "^_?%a[%w_]*$" ~= nil
    and not (taken[name] or name == "le" or name == "quantile" or name:find "^key%d$")
end

--- Checks the option `labels`.
---@param given string|string[]|nil
---@param call string
---@return string[]
function labels.read(given, call)
  local names, taken = {}, {}
  for i, name in pairs(type(given) == "table" and given or { given }) do
    if type(i) ~= "number" or not (is_free(name, taken) or name == "key" .. i) then
      check.fail(
        "%s: %s cannot be a label; list different names of letters, digits and _, other than le, "
          .. 'quantile and keyN, as in { "comm", "call" }',
        call,
        check.describe(name)
      )
    end
    names[i], taken[name] = name, true
  end
  return names
end

--- Labels for keys that were written as these expressions: `str(filename)` gives `str_filename`.
---@param expressions string[]
---@return string[]
function labels.after(expressions)
  local names, taken = {}, {}
  for i, expression in ipairs(expressions) do
    local name = expression:gsub("%W+", "_"):match "^_*(.-)_*$"
    names[i] = is_free(name, taken) and name or "key" .. i
    taken[name] = true
  end
  return names
end

return labels
