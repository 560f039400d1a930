--- Lua's arithmetic and order, and `math`, from instructions that have no sign. A result is the
--- true one wherever a signed 64-bit integer can hold it, or with an unsigned operand either kind.
local Code = require "hookperf.kernel.compiler.code"
local bit = require "bit"
local complaints = require "hookperf.kernel.common.complaints"
local int = require "hookperf.base.int"
local settings = require "hookperf.kernel.compiler.settings"
local value = require "hookperf.kernel.compiler.value"

local T, F = value.tags, value.forms

local numbers = {}

local SIGN = int.SIGN
local ULL = F.LITERAL + F.UNSIGNED + F.LONG

numbers.BOOL_IS_NO_NUMBER = "a C bool is true or false, and no number; test it with if, or write "
  .. "x and 1 or 0"

--- Faults unless it is a number.
---@param code hookperf.Code
---@param subject hookperf.Value?
---@param complaint string? with a %s for another type
---@return hookperf.Value
function numbers.any(code, subject, complaint)
  subject = subject and (subject.is_loose and subject.array or subject) or value.NIL
  if subject.is_bool or subject.misread then
    code:refuse("%s", subject.misread or numbers.BOOL_IS_NO_NUMBER)
  end
  return value.expect(code, subject, T.NUMBER, complaint or complaints.ARITHMETIC)
end

--- Faults unless it is an integer.
---@param code hookperf.Code
---@param subject hookperf.Value?
---@param complaint string?
---@return hookperf.Value
function numbers.whole(code, subject, complaint)
  subject = numbers.any(code, subject, complaint)
  if Code.is_constant(subject.fraction) and subject.fraction ~= 0 then
    code:refuse(
      "kernel code has only integers, and can only compare with a fraction or "
        .. "math.huge; for x * 0.25, write math.floor(x / 4)"
    )
  end
  code:fault_if(subject.fraction, "~=", 0, complaints.FRACTION)
  return subject
end

---@param code hookperf.Code
---@param x hookperf.Value
---@return hookperf.Word sign -1 if it is negative, else 0
function numbers.sign(code, x)
  return x.most and 0 or code:choose(x.unsigned, "==", 0, code:compute(x.bits, "signed >>", 63), 0)
end

---@param code hookperf.Code
---@param x hookperf.Value
---@return hookperf.Word is_large 1 if it is 2^63 or more, else 0
function numbers.is_large(code, x)
  return code:compute(code:compute(x.bits, ">>", 63), "&", x.unsigned)
end

---@param code hookperf.Code
---@param word hookperf.Word
---@param sign hookperf.Word 0, or -1 to negate it
---@return hookperf.Word
function numbers.with_sign(code, word, sign)
  return code:compute(code:compute(word, "^", sign), "-", sign)
end

---@param code hookperf.Code
---@param x hookperf.Value
---@return hookperf.Word magnitude
---@return hookperf.Word sign 0 or -1
function numbers.magnitude(code, x)
  local sign = numbers.sign(code, x)
  return numbers.with_sign(code, x.bits, sign), sign
end

--- The form that a result has from its operands.
---@param code hookperf.Code
---@param a hookperf.Value
---@param b hookperf.Value
---@return { form: hookperf.Word, forms: integer }
function numbers.form_of(code, a, b)
  local forms = bit.bor(a.forms, b.forms)
  local form = (a.form == forms or b.form == forms) and forms or code:compute(a.form, "|", b.form)
  return { form = form, forms = forms }
end

---@param code hookperf.Code
---@param type { form: hookperf.Word, forms: integer }
---@param flags integer
---@return hookperf.Word has_all 1 or 0
function numbers.has_form(code, type, flags)
  return bit.band(type.forms, flags) == flags
      and code:choose(code:compute(type.form, "&", flags), "==", flags, 1, 0)
    or 0
end

--- An operand as it is for a result of that form. Beside a ULL, it has no sign.
---@param code hookperf.Code
---@param x hookperf.Value
---@param type { form: hookperf.Word, forms: integer }
---@return hookperf.Value
local function convert(code, x, type)
  local is_forced = numbers.has_form(code, type, ULL)
  if x.most or is_forced == 0 then
    return x
  end
  return value.integer(
    x.bits,
    {
      unsigned = is_forced == 1 and 1 or code:compute(x.unsigned, "|", is_forced),
      fraction = x.fraction,
    }
  )
end

---@param code hookperf.Code
---@param bits hookperf.Word
---@param type { form: hookperf.Word, forms: integer }
---@param sign hookperf.Word negative if the true result is
---@param most number? what that is at most, if it cannot be negative
---@return hookperf.Value
local function result_of(code, bits, type, sign, most)
  local is_natural = code:compute(code:compute(most and 0 or sign, ">>", 63), "^", 1)
  local unsigned = code:compute(is_natural, "&", numbers.has_form(code, type, F.UNSIGNED))
  local is_forced = numbers.has_form(code, type, ULL)
  unsigned = is_forced == 1 and 1 or code:compute(unsigned, "|", is_forced)
  most = most and (most < 2 ^ 63 or unsigned == 1) and most or nil
  return value.integer(
    bits,
    { form = type.form, forms = type.forms, unsigned = unsigned, most = most }
  )
end

---@param code hookperf.Code
---@param a hookperf.Value
---@param how "+"|"-"|"*"
---@param b hookperf.Value
---@return hookperf.Value
local function add_or_multiply(code, a, how, b)
  local type, bits = numbers.form_of(code, a, b), code:compute(a.bits, how, b.bits)
  local a_sign, b_sign = numbers.sign(code, a), numbers.sign(code, b)
  if how == "*" then
    return result_of(
      code,
      bits,
      type,
      code:compute(a_sign, "^", b_sign),
      a.most and b.most and a.most * b.most
    )
  end
  -- The word above the 64 bits, with their carry.
  local carry = how == "+" and code:choose(bits, "below", a.bits, 1, 0)
    or code:choose(a.bits, "below", b.bits, 1, 0)
  local high = code:compute(code:compute(a_sign, how, b_sign), how, carry)
  return result_of(
    code,
    bits,
    type,
    high,
    how == "+" and a.most and b.most and a.most + b.most or nil
  )
end

---@param code hookperf.Code
---@param a hookperf.Value
---@param b hookperf.Value
---@return hookperf.Value quotient rounded down
---@return hookperf.Value remainder with the sign of `b`; for an LL, as in C, with that of `a`
local function divide(code, a, b)
  code:fault_if(b.bits, "==", 0, complaints.DIVISION)
  local type = numbers.form_of(code, a, b)
  a, b = convert(code, a, type), convert(code, b, type)
  local dividend, dividend_sign = numbers.magnitude(code, a)
  local divisor, divisor_sign = numbers.magnitude(code, b)
  local sign = code:compute(dividend_sign, "^", divisor_sign)
  local times = code:compute(dividend, "/", divisor)
  local rest = code:compute(dividend, "-", code:compute(times, "*", divisor))
  local rounding = code:choose(rest, "~=", 0, sign, 0)
  local quotient = code:compute(numbers.with_sign(code, times, sign), "+", rounding)

  local is_as_in_c = numbers.has_form(code, type, F.LITERAL)
  local turn = code:choose(is_as_in_c, "==", 0, code:compute(b.bits, "&", rounding), 0)
  local remainder = code:compute(numbers.with_sign(code, rest, dividend_sign), "+", turn)
  local rest_sign = code:choose(is_as_in_c, "==", 0, divisor_sign, dividend_sign)
  return result_of(code, quotient, type, sign, sign == 0 and a.most or nil),
    result_of(code, remainder, type, rest_sign, rest_sign == 0 and b.most or nil)
end

local BARE_DIVISION = "kernel code has only integers, so a / b must stand in math.floor(a / b)"

---@param code hookperf.Code
---@param a hookperf.Value
---@param how string
---@param b hookperf.Value
---@return hookperf.Value
function numbers.arithmetic(code, a, how, b)
  local worked_out = settings.arithmetic(code, a, how, b)
  if worked_out then
    return worked_out
  elseif how == "^" then
    code:refuse "kernel code cannot raise to a power with ^; multiply, or use bit.lshift"
  end
  a, b = numbers.whole(code, a), numbers.whole(code, b)
  if how == "/" then
    return value.special({ floor = settings.derived(divide(code, a, b), a, b) }, BARE_DIVISION)
  elseif how == "%" then
    return settings.derived(select(2, divide(code, a, b)), a, b)
  end
  local result = add_or_multiply(code, a, how, b)
  result.update = how ~= "*" and a.update or how == "+" and b.update or nil
  result.is_loose = how ~= "*" and (a.is_loose or b.is_loose) or nil
  result.is_unknown = result.is_loose and (a.is_unknown or b.is_unknown)
  return settings.derived(result, a, b)
end

local WITHOUT_SIGN = { ["<"] = "below", ["<="] = "not above" }

--- The test of a < b or a <= b.
---@param code hookperf.Code
---@param a hookperf.Value
---@param how "<"|"<="
---@param b hookperf.Value
---@return hookperf.Word
---@return hookperf.Test
---@return hookperf.Word
function numbers.order(code, a, how, b)
  a = numbers.any(code, a, complaints.LEFT_OF_ORDER)
  b = numbers.any(code, b, complaints.RIGHT_OF_ORDER)
  local type = numbers.form_of(code, a, b)
  a, b = convert(code, a, type), convert(code, b, type)
  local left, right, are_whole = a.bits, b.bits, a.fraction == 0 and b.fraction == 0
  if a.unsigned ~= 0 or b.unsigned ~= 0 then
    if a.most and b.most and are_whole then
      return left, WITHOUT_SIGN[how], right
    end
    -- Under equal signs the bits decide, and with the top one flipped a signed test orders them.
    local left_sign, right_sign = numbers.sign(code, a), numbers.sign(code, b)
    left = code:choose(left_sign, "==", right_sign, code:compute(left, "^", SIGN), left_sign)
    right = code:choose(left_sign, "==", right_sign, code:compute(right, "^", SIGN), right_sign)
  end
  if are_whole then
    return left, how, right
  end
  local infinities = code:compute(code:compute(a.fraction, "|", b.fraction), ">>", 62)
  local by_bits = code:choose(infinities, "==", 0, code:compute(left, "^", right), 0)
  return code:choose(by_bits, "~=", 0, left, a.fraction),
    how,
    code:choose(by_bits, "~=", 0, right, b.fraction)
end

---@type table<string, hookperf.Builtin>
local builtins = {}
numbers.builtins = builtins

builtins["math.floor"] = function(code, x)
  if x and x.tags == T.OBJECT and x.special and x.special.floor then
    return x.special.floor
  end
  x = numbers.any(code, x)
  local number = { form = x.form, forms = x.forms, unsigned = x.unsigned, most = x.most }
  number.fraction = code:compute(x.fraction, "&", -value.ONE) -- infinity stays
  return settings.call(code, "floor", x) or settings.derived(value.integer(x.bits, number), x)
end

builtins["math.abs"] = function(code, x)
  local worked_out = x and settings.call(code, "abs", x)
  if worked_out then
    return worked_out
  end
  x = numbers.whole(code, x)
  return settings.derived(result_of(code, (numbers.magnitude(code, x)), x, 0, x.most), x)
end

---@param code hookperf.Code
---@param best hookperf.Value
---@param other hookperf.Value
---@param wants_least boolean
---@return hookperf.Value
local function better_of(code, best, other, wants_least)
  local a, test, b =
    numbers.order(code, wants_least and other or best, "<", wants_least and best or other)
  local number = {} ---@type table<string, any>
  for _, part in ipairs { "bits", "unsigned", "form", "fraction" } do
    number[part] = code:choose(a, test, b, other[part], best[part])
  end
  number.forms = bit.bor(best.forms, other.forms)
  number.most = best.most and other.most and math.max(best.most, other.most)
  return settings.derived(value.integer(number.bits, number), best, other)
end

for name, wants_least in pairs { min = true, max = false } do
  builtins["math." .. name] = function(code, best, ...)
    best = numbers.any(code, best)
    for _, other in ipairs { ... } do
      other = numbers.any(code, other)
      best = settings.call(code, name, best, other) or better_of(code, best, other, wants_least)
    end
    return best
  end
end

return numbers
