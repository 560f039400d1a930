--- Lua's arithmetic and order, `math` and `bit`, from instructions that have no sign.
local Code = require "hookperf.kernel.compiler.code"
local complaints = require "hookperf.kernel.common.complaints"
local value = require "hookperf.kernel.compiler.value"

local T, PLAIN, ULL = value.tags, value.PLAIN, value.ULL

local numbers = {}

local SIGN = -0x7fffffffffffffffLL - 1

--- Faults unless it is an integer.
---@param code hookperf.Code
---@param subject hookperf.Value
---@param complaint string? with a %s for another type
---@return hookperf.Value
function numbers.whole(code, subject, complaint)
  subject = value.expect(code, subject, T.NUMBER, complaint or complaints.ARITHMETIC)
  if Code.is_constant(subject.fraction) and subject.fraction ~= 0 then
    code:refuse(
      "kernel code has only integers, and can only compare with a fraction or "
        .. "math.huge; for x * 0.25, write math.floor(x / 4)"
    )
  end
  code:fault_if(subject.fraction, "~=", 0, complaints.FRACTION)
  return subject
end

--- Notes that a result depends only on settings and constants, if its operands do.
---@param result hookperf.Value
---@param ... hookperf.Value
---@return hookperf.Value result
function numbers.derived(result, ...)
  local settings = {}
  for _, operand in ipairs { ... } do
    if not operand.settings and not Code.is_constant(operand.bits) then
      return result
    end
    for _, capture in ipairs(operand.settings or {}) do
      settings[#settings + 1] = capture
    end
  end
  result.settings = #settings > 0 and settings or nil
  return result
end

---@param code hookperf.Code
---@param word hookperf.Word
---@param sign hookperf.Word 0, or -1 to negate it
---@return hookperf.Word
local function with_sign(code, word, sign)
  return code:compute(code:compute(word, "^", sign), "-", sign)
end

---@param code hookperf.Code
---@param bits hookperf.Word
---@param form hookperf.Word
---@return hookperf.Word magnitude
---@return hookperf.Word sign 0 or -1
function numbers.magnitude(code, bits, form)
  local sign = code:choose(form, "==", ULL, 0, code:compute(bits, "signed >>", 63))
  return with_sign(code, bits, sign), sign
end

---@param code hookperf.Code
---@param a hookperf.Value
---@param b hookperf.Value
---@return hookperf.Value quotient rounded down
---@return hookperf.Value remainder with the sign of `b`; for an LL, as in C, with that of `a`
local function divide(code, a, b)
  code:fault_if(b.bits, "==", 0, complaints.DIVISION)
  local form = code:compute(a.form, "|", b.form)
  local dividend, dividend_sign = numbers.magnitude(code, a.bits, form)
  local divisor, divisor_sign = numbers.magnitude(code, b.bits, form)
  local sign = code:compute(dividend_sign, "^", divisor_sign)
  local times = code:compute(dividend, "/", divisor)
  local rest = code:compute(dividend, "-", code:compute(times, "*", divisor))
  local rounding = code:choose(rest, "~=", 0, sign, 0)

  local quotient = code:compute(with_sign(code, times, sign), "+", rounding)
  local turn = code:choose(form, "==", PLAIN, code:compute(b.bits, "&", rounding), 0)
  local remainder = code:compute(with_sign(code, rest, dividend_sign), "+", turn)
  return value.integer(quotient, form), value.integer(remainder, form)
end

local BARE_DIVISION = "kernel code has only integers, so a / b must stand in math.floor(a / b)"

---@param code hookperf.Code
---@param a hookperf.Value
---@param how string
---@param b hookperf.Value
---@return hookperf.Value
function numbers.arithmetic(code, a, how, b)
  a, b = numbers.whole(code, a), numbers.whole(code, b)
  if how == "/" then
    return value.special({ floor = numbers.derived(divide(code, a, b), a, b) }, BARE_DIVISION)
  elseif how == "%" then
    return numbers.derived(select(2, divide(code, a, b)), a, b)
  end
  local result = value.integer(code:compute(a.bits, how, b.bits), code:compute(a.form, "|", b.form))
  result.update = how ~= "*" and a.update or how == "+" and b.update or nil
  return numbers.derived(result, a, b)
end

--- The test of a < b or a <= b.
---@param code hookperf.Code
---@param a hookperf.Value
---@param how "<"|"<="
---@param b hookperf.Value
---@return hookperf.Word
---@return hookperf.Test
---@return hookperf.Word
function numbers.order(code, a, how, b)
  if a.tags == T.STRING and b.tags == T.STRING then
    code:refuse "kernel code cannot order strings; compare them with ==, or use :sub or :find"
  end
  a = value.expect(code, a, T.NUMBER, complaints.LEFT_OF_ORDER)
  b = value.expect(code, b, T.NUMBER, complaints.RIGHT_OF_ORDER)
  -- Beside a ULL both have no sign, and with the top bits flipped a signed test orders them.
  local flip = code:choose(code:compute(a.form, "|", b.form), "==", ULL, SIGN, 0)
  local left, right = code:compute(a.bits, "^", flip), code:compute(b.bits, "^", flip)
  if a.fraction == 0 and b.fraction == 0 then
    return left, how, right
  end
  local infinities = code:compute(code:compute(a.fraction, "|", b.fraction), ">>", 62)
  local by_bits = code:choose(infinities, "==", 0, code:compute(left, "^", right), 0)
  return code:choose(by_bits, "~=", 0, left, a.fraction),
    how,
    code:choose(by_bits, "~=", 0, right, b.fraction)
end

---@alias hookperf.Builtin fun(code: hookperf.Code, ...: hookperf.Value): ...: hookperf.Value?

--- By the name of the standard function.
---@type table<string, hookperf.Builtin>
local builtins = {}
numbers.builtins = builtins

builtins["math.floor"] = function(code, x)
  if x and x.tags == T.OBJECT and x.special and x.special.floor then
    return x.special.floor
  end
  x = value.expect(code, x or value.NIL, T.NUMBER, complaints.ARITHMETIC)
  local infinity = code:compute(x.fraction, "&", -value.ONE)
  return numbers.derived(value.integer(x.bits, x.form, infinity), x)
end

builtins["math.abs"] = function(code, x)
  x = numbers.whole(code, x or value.NIL)
  return numbers.derived(value.integer(numbers.magnitude(code, x.bits, x.form), x.form), x)
end

for name, wants_least in pairs { ["math.min"] = true, ["math.max"] = false } do
  builtins[name] = function(code, best, ...)
    best = value.expect(code, best or value.NIL, T.NUMBER, complaints.ARITHMETIC)
    for _, other in ipairs { ... } do
      other = value.expect(code, other, T.NUMBER, complaints.ARITHMETIC)
      local a, test, b =
        numbers.order(code, wants_least and other or best, "<", wants_least and best or other)
      local function part(key) return code:choose(a, test, b, other[key], best[key]) end
      best = numbers.derived(value.integer(part "bits", part "form", part "fraction"), best, other)
    end
    return best
  end
end

--- A result of `bit` has 32 bits, unless an operand was an LL or a ULL.
---@param code hookperf.Code
---@param form hookperf.Word
---@param short hookperf.Word
---@param long hookperf.Word
---@return hookperf.Value
local function by_width(code, form, short, long)
  return value.integer(code:choose(form, "==", PLAIN, code:narrow(short, 32, true), long), form)
end

for name, how in pairs { band = "&", bor = "|", bxor = "^" } do
  builtins["bit." .. name] = function(code, first, ...)
    first = numbers.whole(code, first or value.NIL)
    local bits, form = first.bits, first.form
    ---@cast bits -?
    ---@cast form -?
    for _, other in ipairs { ... } do
      other = numbers.whole(code, other)
      bits, form = code:compute(bits, how, other.bits), code:compute(form, "|", other.form)
    end
    return numbers.derived(by_width(code, form, bits, bits), first, ...)
  end
end

builtins["bit.tobit"] = function(code, x)
  return value.integer(code:narrow(numbers.whole(code, x or value.NIL).bits, 32, true))
end

builtins["bit.bnot"] = function(code, x)
  return builtins["bit.bxor"](code, x or value.NIL, value.integer(-1))
end

builtins["bit.bswap"] = function(code, x)
  x = numbers.whole(code, x or value.NIL)
  local swapped = code:compute(x.bits, "swap", 0)
  return by_width(code, x.form, code:compute(swapped, ">>", 32), swapped)
end

---@param towards string
---@param away string
---@return fun(code: hookperf.Code, bits: any, count: any, width: integer): hookperf.Word
local function rotation(towards, away)
  return function(code, bits, count, width)
    local word = code:narrow(bits, width)
    local rest = code:compute(code:compute(0, "-", count), "&", width - 1)
    return code:compute(code:compute(word, towards, count), "|", code:compute(word, away, rest))
  end
end

for name, shift in pairs {
  lshift = function(code, bits, count) return code:compute(bits, "<<", count) end,
  rshift = function(code, bits, count, width)
    return code:compute(code:narrow(bits, width), ">>", count)
  end,
  arshift = function(code, bits, count, width)
    return code:compute(code:narrow(bits, width, true), "signed >>", count)
  end,
  rol = rotation("<<", ">>"),
  ror = rotation(">>", "<<"),
} do
  builtins["bit." .. name] = function(code, x, n)
    x, n = numbers.whole(code, x or value.NIL), numbers.whole(code, n or value.NIL)
    local short = shift(code, x.bits, code:compute(n.bits, "&", 31), 32)
    local long = shift(code, x.bits, code:compute(n.bits, "&", 63), 64)
    return numbers.derived(by_width(code, x.form, short, long), x, n)
  end
end

return numbers
