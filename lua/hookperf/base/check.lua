--- Argument checks for the public interface. Misuse raises. The messages carry no position,
--- because a fault report finds the script's line by itself.
local int = require "hookperf.base.int"

local check = {}

---@param format string
---@param ... any
---@return any never it raises, so it can follow an `or`
function check.fail(format, ...)
  error(format:format(...), 0)
end

--- A value as a message should show it.
---@param value any
---@return string
function check.describe(value)
  local kind = type(value)
  if kind == "string" then
    return "'" .. (#value > 60 and value:sub(1, 60) .. "..." or value) .. "'"
  elseif kind == "number" or kind == "boolean" or kind == "nil" or int.is_wide(value) then
    return int.tostring(value)
  end
  return "a " .. kind
end

--- The keys of a table, sorted, for "known are: ..." in a message.
---@param known table<string, any>
---@return string
function check.names(known)
  local names = {}
  for name in pairs(known) do
    names[#names + 1] = name
  end
  table.sort(names)
  return #names > 0 and table.concat(names, ", ") or "none"
end

--- How many letters must be added, dropped or changed to turn one word into the other.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local row = {}
  for j = 0, #b do
    row[j] = j
  end
  for i = 1, #a do
    local diagonal = row[0]
    row[0] = i
    for j = 1, #b do
      local change = diagonal + (a:byte(i) == b:byte(j) and 0 or 1)
      diagonal, row[j] = row[j], math.min(change, row[j] + 1, row[j - 1] + 1)
    end
  end
  return row[#b]
end

--- " (did you mean 'NAME'?)" if a key of the table is close to the word; else empty.
---@param word any
---@param known table<string, any>
---@return string
function check.suggest(word, known)
  local typed = tostring(word)
  local best, least = nil, math.min(#typed, 3)
  for name in pairs(known) do
    -- Length alone rules out most names, which keeps a very long word cheap.
    local steps = math.abs(#typed - #name) > least and math.huge or distance(typed, name)
    if steps < least or steps == least and best and name < best then
      best, least = name, steps
    end
  end
  return best and (" (did you mean '%s'?)"):format(best) or ""
end

---@generic T
---@param value T
---@param kind type
---@param what string such as "hp.on: the hook"
---@return T
function check.type(value, kind, what)
  if type(value) ~= kind then
    check.fail("%s must be a %s, not %s", what, kind, check.describe(value))
  end
  return value
end

---@param value any
---@param what string
function check.number(value, what)
  if not int.is_wide(value) and (type(value) ~= "number" or value ~= value) then
    check.fail("%s must be a number, not %s", what, check.describe(value))
  end
end

--- Any integer that fits 64 bits.
---@param value any
---@param what string
---@return hookperf.Int whole in the one form
function check.whole(value, what)
  return int.normalize(value)
    or check.fail("%s must be a whole number, not %s", what, check.describe(value))
end

--- A string that can be handed to C.
---@param value any
---@param what string
---@return string
function check.text(value, what)
  if check.type(value, "string", what) == "" or value:find("\0", 1, true) then
    check.fail("%s must not be empty or hold a NUL", what)
  end
  return value
end

---@param value any
---@param least integer
---@param most integer
---@param what string
---@return integer
function check.integer(value, least, most, what)
  local whole = int.normalize(value)
  if type(whole) ~= "number" or whole < least or whole > most then
    local range = int.tostring(least) .. " to " .. int.tostring(most)
    check.fail("%s must be a whole number from %s, not %s", what, range, check.describe(value))
  end
  return whole --[[@as integer]]
end

--- Refuses options that `kinds` does not list, or that have another type. Returns a copy.
---@param options any a table or nil
---@param kinds table<string, type|"any">
---@param call string such as "hp.on"
---@return table
function check.options(options, kinds, call)
  local copy = {}
  if type(options) == "nil" then
    return copy
  end
  for name, value in next, check.type(options, "table", call .. ": the options") do
    local kind = kinds[name]
    if not kind then
      local known = check.names(kinds)
      check.fail("%s: unknown option %s; the options are: %s", call, check.describe(name), known)
    elseif kind ~= "any" and type(value) ~= kind then
      check.type(value, kind --[[@as type]], ("%s: option '%s'"):format(call, name))
    end
    copy[name] = value
  end
  return copy
end

return check
