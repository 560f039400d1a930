--- Tells durations and sizes from other numbers. Only a test of an amount is rehearsed, since any
--- other may choose who or what is watched, and what it keeps out must stay out of the file.
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

local amounts = {}

local LAST_WORDS = {}
for word in ("duration time latency delay elapsed runtime ns us ms"):gmatch "%S+" do
  LAST_WORDS[word] = true
end
for word in ("size len length count bytes nbytes offset"):gmatch "%S+" do
  LAST_WORDS[word] = true
end
local FIRST_WORDS = { nr = true, num = true, bytes = true }
local TRANSFERS = { "_p?read", "_p?write", "_send", "_recv" }

---@param code hookperf.Code
---@param name string of a member or a field
---@return boolean
function amounts.is_named(code, name)
  -- The result of another call may be a descriptor or a process.
  for _, pattern in ipairs((name == "retval" or name == "ret") and TRANSFERS or {}) do
    if code.event.label:find(pattern) then
      return true
    end
  end
  name = name:gsub("(%l)(%u)", "%1_%2"):lower()
  return LAST_WORDS[name:match "(%a+)_*$"] or FIRST_WORDS[name:match "^(%a+)_"] or false
end

--- Outside a rehearsal it is left as it is, since a copy hides that two values are the same.
---@param code hookperf.Code
---@param number hookperf.Value
---@return hookperf.Value
function amounts.mark(code, number)
  local is_quotient = number.special and number.special.floor
  local is_number = is_quotient or shapes.allows(number, value.tags.INTEGER) and not number.pointee
  return code.is_rehearsal and is_number and value.with(number, { is_amount = true }) or number
end

--- What is worked out from an amount is one too.
---@param code hookperf.Code
---@param result hookperf.Value
---@param ... hookperf.Value
---@return hookperf.Value
function amounts.derived(code, result, ...)
  for _, operand in ipairs { ... } do
    if operand.is_amount then
      return amounts.mark(code, result)
    end
  end
  return result
end

local KEEPS_AMOUNT = {}
for name in ("floor ceil abs min max"):gmatch "%S+" do
  KEEPS_AMOUNT[math[name]] = true
end

--- The same for the result of a builtin.
---@param code hookperf.Code
---@param fn function
---@param result hookperf.Value
---@param ... hookperf.Value
---@return hookperf.Value
function amounts.called(code, fn, result, ...)
  if fn == string.len then
    return amounts.mark(code, result)
  end
  return KEEPS_AMOUNT[fn] and amounts.derived(code, result, ...) or result
end

return amounts
