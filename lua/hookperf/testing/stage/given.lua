--- Checks on what a spec gives, so that a script is shown nothing that a recording could not hold.
local check = require "hookperf.base.check"
local int = require "hookperf.base.int"

---@alias hookperf.Checker fun(value: any, what: string): any

local given = {}

given.text = check.text

---@type hookperf.Checker
function given.boolean(value, what)
  return check.type(value, "boolean", what)
end

---@type hookperf.Checker
function given.table(value, what)
  return check.type(value, "table", what)
end

--- A pid, a CPU, a status.
---@type hookperf.Checker
function given.id(value, what)
  return check.integer(value, 0, 2 ^ 31 - 1, what)
end

---@type hookperf.Checker
function given.unsigned(value, what)
  local whole = int.normalize(value)
  if not whole or whole < 0 then
    check.fail("%s must be a whole number, 0 or more, not %s", what, check.describe(value))
  end
  return whole
end

--- Nanoseconds, which arithmetic on seconds may have left with a fraction.
---@type hookperf.Checker
function given.time(value, what)
  local whole = type(value) == "number" and math.floor(value + 0.5) or value
  return check.integer(whole, 0, 2 ^ 53, what)
end

--- A copy of the table with each member checked.
---@param value any a table, or nil for an empty one
---@param checkers table<string, hookperf.Checker>
---@param noun string such as "sample"
---@return table
function given.members(value, checkers, noun)
  local copy = {}
  for name, member in pairs(value == nil and {} or given.table(value, "the " .. noun)) do
    if not checkers[name] then
      local known = check.names(checkers)
      check.fail("the %s has no member %s; it has: %s", noun, check.describe(name), known)
    end
    copy[name] = checkers[name](member, ("the %s's %s"):format(noun, name))
  end
  return copy
end

return given
