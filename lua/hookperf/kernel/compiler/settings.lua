--- Settings: the script's numbers and booleans, which a program reads as it runs. Arithmetic among
--- them and constants is left to user space, where it has fractions, and gives another setting.
local Code = require "hookperf.kernel.compiler.code"
local Unit = require "hookperf.kernel.common.unit"
local complaints = require "hookperf.kernel.common.complaints"
local value = require "hookperf.kernel.compiler.value"

local settings = {}

--- No number has this fraction.
local NOT_A_NUMBER = -1

--- What a setting is in the kernel.
---@param setting number|boolean
---@return any bits
---@return any fraction
function settings.encode(setting)
  if setting ~= setting then
    return 0, NOT_A_NUMBER
  end
  return value.split(tonumber(setting) or setting and 1 or 0)
end

---@param code hookperf.Code
---@param capture hookperf.Capture
---@return hookperf.Value
function settings.read(code, capture)
  if not code.known[capture] then
    local bits, fraction = code.effects.setting(code, capture)
    if type(capture.value) == "boolean" then
      code.known[capture] = value.with(value.boolean(code, bits, "~=", 0), { is_switch = true })
    else
      local number =
        { fraction = fraction, settings = capture.sources or { capture }, formula = capture }
      code.known[capture] = value.widen(code, value.integer(bits, number))
    end
  end
  return code.known[capture]
end

--- The settings that some operands are made of; nil unless they have only those and constants.
---@param ... hookperf.Value
---@return hookperf.Capture[]?
function settings.sources(...)
  local sources = {}
  for _, operand in ipairs { ... } do
    if not operand.settings and not Code.is_constant(operand.bits) then
      return nil
    end
    for _, capture in ipairs(operand.settings or {}) do
      sources[#sources + 1] = capture
    end
  end
  return sources[1] and sources or nil
end

--- Notes those for a result.
---@param result hookperf.Value
---@param ... hookperf.Value
---@return hookperf.Value result
function settings.derived(result, ...)
  result.settings = settings.sources(...)
  return result
end

--- A text that tells an operand from others, and a function that gives it in user space.
---@param operand hookperf.Value
---@return string? text nil if only the kernel knows it
---@return (fun(): number)?
local function in_user_space(operand)
  local formula = operand.formula
  local number = operand.tags == value.tags.INTEGER
    and (operand.number or tonumber(value.key(operand)))
  if formula then
    return tostring(formula), function() return Unit.current(formula) end
  elseif number and operand.forms < value.forms.LITERAL then
    return ("%a"):format(number), function() return number end
  end
  return nil
end

---@param code hookperf.Code
---@param name string
---@param fn fun(a: number, b: number?): number
---@param a hookperf.Value
---@param b hookperf.Value
---@return hookperf.Value? result nil if only the kernel knows an operand
local function work_out(code, name, fn, a, b)
  local left_text, left = in_user_space(a)
  local right_text, right = in_user_space(b)
  if not (left and right) then
    return nil
  elseif not (a.formula or b.formula) then
    return value.constant(fn(left(), right()))
  end
  local capture = code.unit:formula(
    ("%s(%s, %s)"):format(name, left_text, right_text),
    function() return fn(left(), right()) end
  )
  capture.sources = settings.sources(a, b)
  local result = settings.read(code, capture)
  code:fault_if(result.fraction, "==", NOT_A_NUMBER, complaints.NOT_A_NUMBER)
  return result
end

---@type table<string, fun(a: number, b: number): number>
local OPERATORS = {
  ["+"] = function(a, b) return a + b end,
  ["-"] = function(a, b) return a - b end,
  ["*"] = function(a, b) return a * b end,
  ["/"] = function(a, b) return a / b end,
  ["%"] = function(a, b) return a % b end,
  ["^"] = function(a, b) return a ^ b end,
}

---@param code hookperf.Code
---@param a hookperf.Value
---@param how string
---@param b hookperf.Value
---@return hookperf.Value? result nil if the kernel has to work it out
function settings.arithmetic(code, a, how, b)
  -- Whole constants, such as the variable of an unrolled loop, go by the rules of all integers.
  local are_whole = a.fraction == 0 and b.fraction == 0 and how ~= "^" and how ~= "/"
  if are_whole or not (in_user_space(a) and in_user_space(b)) then
    return nil
  elseif how == "/" or how == "%" then
    code:fault_if(code:compute(b.bits, "|", b.fraction), "==", 0, complaints.DIVISION)
    if b.bits == 0 and b.fraction == 0 then
      error(value.DEAD_END)
    end
  end
  return work_out(code, how, OPERATORS[how], a, b)
end

--- The same for a function of `math`.
---@param code hookperf.Code
---@param name string
---@param a hookperf.Value
---@param b hookperf.Value?
---@return hookperf.Value?
function settings.call(code, name, a, b)
  b = b or a
  return (a.fraction ~= 0 or b.fraction ~= 0) and work_out(code, name, math[name], a, b) or nil
end

return settings
