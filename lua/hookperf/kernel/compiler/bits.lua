--- `bit`, and the builtins that take some of an integer's bits.
local numbers = require "hookperf.kernel.compiler.numbers"
local settings = require "hookperf.kernel.compiler.settings"
local value = require "hookperf.kernel.compiler.value"

local F = value.forms

---@class hookperf
---@field signed fun(x: any, bits: integer): integer in kernel code: its low bits, with a sign
---@field unsigned fun(x: any, bits: integer): integer in kernel code: its low bits, without one

---@type table<string, hookperf.Builtin>
local builtins = {}

--- A result has 32 bits and a sign, unless an operand is wider. Then it has that one's type.
---@param code hookperf.Code
---@param type { form: hookperf.Word, forms: integer }
---@param short hookperf.Word
---@param long hookperf.Word
---@return hookperf.Value
local function by_width(code, type, short, long)
  local number = { form = type.form, forms = type.forms }
  number.unsigned = numbers.has_form(code, type, F.UNSIGNED)
  return value.integer(code:choose(type.form, "==", 0, code:narrow(short, 32, true), long), number)
end

for name, how in pairs { band = "&", bor = "|", bxor = "^" } do
  builtins["bit." .. name] = function(code, first, ...)
    first = numbers.whole(code, first)
    local bits, type = first.bits, { form = first.form, forms = first.forms }
    local most = first.most or math.huge
    ---@cast bits -?
    for _, other in ipairs { ... } do
      other = numbers.whole(code, other)
      bits, most = code:compute(bits, how, other.bits), math.min(most, other.most or math.huge)
      type = numbers.form_of(code, type, other)
    end
    -- What a small mask leaves is the same in any width.
    local result = how == "&"
        and most < 2 ^ 31
        and value.integer(bits, value.with(type, { most = most }))
      or by_width(code, type, bits, bits)
    return settings.derived(result, first, ...)
  end
end

builtins["bit.tobit"] = function(code, x)
  return value.integer(code:narrow(numbers.whole(code, x).bits, 32, true))
end

builtins["bit.bnot"] = function(code, x)
  return builtins["bit.bxor"](code, x or value.NIL, value.integer(-1))
end

builtins["bit.bswap"] = function(code, x)
  x = numbers.whole(code, x)
  local swapped = code:compute(x.bits, "swap", 0)
  return by_width(code, x, code:compute(swapped, ">>", 32), swapped)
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
    x, n = numbers.whole(code, x), numbers.whole(code, n)
    local short = shift(code, x.bits, code:compute(n.bits, "&", 31), 32)
    local long = shift(code, x.bits, code:compute(n.bits, "&", 63), 64)
    return settings.derived(by_width(code, x, short, long), x, n)
  end
end

for name, is_signed in pairs { ["hp.signed"] = true, ["hp.unsigned"] = false } do
  builtins[name] = function(code, x, bits)
    local complaint = ("%s takes a number and a constant from 1 to 64, as in %s(x, 32)"):format(
      name,
      name
    )
    local width = value.fixed(code, bits or value.NIL, complaint)
    if width < 1 or width > 64 then
      code:refuse("%s", complaint)
    end
    return value.of_width(
      code:narrow(numbers.whole(code, x).bits, width, is_signed),
      width,
      is_signed
    )
  end
end

return { builtins = builtins }
