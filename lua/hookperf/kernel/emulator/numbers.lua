--- Kernel code's arithmetic, in Lua. Numbers below 2^53 take the short way. The rest is worked
--- out on 64 bits and a *form*, which says whether LuaJIT would have a number, an LL or a ULL.
local bit = require "bit"
local complaints = require "hookperf.kernel.common.complaints"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local pointer = require "hookperf.kernel.emulator.pointer"
local traceback = require "hookperf.runtime.traceback"

local cast, istype, floor, type = ffi.cast, ffi.istype, math.floor, type
local int64, uint64 = ffi.typeof "int64_t", ffi.typeof "uint64_t"

--- A number that a double cannot hold.
local Large = ffi.typeof "struct { int64_t bits; }"

local numbers = {}

local PLAIN, LL, ULL = 0, 1, 3
local EXACT = 2 ^ 53

---@param at hookperf.Place
---@param complaint string
---@param culprit any
function numbers.fault(at, complaint, culprit)
  local kind = type(culprit)
  local is_number = kind == "cdata" or getmetatable(culprit) == pointer.Pointer
  error(traceback.at(complaint:format(is_number and "number" or kind), { at }), 0)
end
local fault = numbers.fault

---@param at hookperf.Place
---@param x any
---@param complaint string?
---@return any bits rounded down
---@return integer form
---@return number fraction infinity has no bits, and a fraction of 1 or -1
local function split(at, x, complaint)
  if getmetatable(x) == pointer.Pointer then
    x = x.address
  end
  if type(x) == "number" then
    if x >= 2 ^ 63 and x < 2 ^ 64 then
      return cast(int64, uint64(x)), ULL, 0
    elseif x >= 2 ^ 63 or x < -2 ^ 63 then
      return 0LL, PLAIN, x > 0 and 1 or -1
    end
    return cast(int64, floor(x)), PLAIN, x - floor(x)
  elseif istype(Large, x) then
    return x.bits, PLAIN, 0
  elseif not int.is_wide(x) then
    fault(at, complaint or complaints.ARITHMETIC, x)
  end
  return cast(int64, x), istype(uint64, x) and ULL or LL, 0
end

---@param at hookperf.Place
---@param x any
---@param complaint string?
---@return any bits
---@return integer form
local function whole(at, x, complaint)
  local bits, form, fraction = split(at, x, complaint)
  if fraction ~= 0 then
    fault(at, complaints.FRACTION)
  end
  return bits, form
end

---@param bits any
---@param form integer
---@return any
local function join(bits, form)
  bits = cast(int64, bits)
  if form ~= PLAIN then
    return form == ULL and cast(uint64, bits) or bits
  end
  return bits >= -EXACT and bits <= EXACT and tonumber(bits) or Large(bits)
end

---@param x any
---@return boolean
local function is_small(x)
  return type(x) == "number" and x == floor(x) and x < EXACT and x > -EXACT
end

--- An integer in the form in which any hook gets it.
---@param at hookperf.Place
---@param x any
---@param complaint string?
---@return hookperf.Int
function numbers.plain(at, x, complaint)
  if is_small(x) then
    return x
  end
  local bits, form = whole(at, x, complaint)
  return form == ULL and int.unsigned(cast(uint64, bits)) or int.signed(bits)
end

---@param x any
---@return boolean
function numbers.is_number(x)
  return type(x) == "number"
    or type(x) == "cdata" and (int.is_wide(x) or istype(Large, x))
    or getmetatable(x) == pointer.Pointer
end

---@param a any
---@param b any
---@param form integer
---@return any quotient rounded down
---@return any remainder
local function divide(a, b, form)
  if form == ULL then
    return cast(uint64, a) / cast(uint64, b), cast(uint64, a) % cast(uint64, b)
  end
  local quotient, remainder = b == -1 and -a or a / b, b == -1 and 0LL or a % b
  if remainder ~= 0 and (remainder < 0) ~= (b < 0) then
    return quotient - 1, form == PLAIN and remainder + b or remainder
  end
  return quotient, remainder
end

---@param at hookperf.Place
---@param a any
---@param how string
---@param b any
---@return any
local function compute(at, a, how, b)
  local left, left_form = whole(at, a)
  local right, right_form = whole(at, b)
  local form = bit.bor(left_form, right_form)
  if how == "/" or how == "%" then
    if right == 0 then
      fault(at, complaints.DIVISION)
    end
    return join((select(how == "/" and 1 or 2, divide(left, right, form))), form)
  end
  return join(how == "+" and left + right or how == "-" and left - right or left * right, form)
end

--- As in C, `+` and `-` on a pointer count elements.
---@param at hookperf.Place|{ is_lenient: boolean? }
---@param a any
---@param how string
---@param b any
---@return any
local function arithmetic(at, a, how, b)
  if at.is_lenient and rawequal(b, math.huge) and rawequal(a, 0) and how == "-" then
    return -math.huge
  end
  a = at.is_lenient and type(a) == "string" and pointer.new(a) or a
  b = at.is_lenient and type(b) == "string" and pointer.new(b) or b
  local a_points, b_points = getmetatable(a) == pointer.Pointer, getmetatable(b) == pointer.Pointer
  if how == "+" and b_points and not a_points then
    return arithmetic(at, b, how, a)
  elseif not a_points or (how ~= "+" and how ~= "-") then
    return compute(at, a, how, b)
  elseif b_points then
    return a.target and a.target == b.target and a.position - b.position
      or compute(at, join(whole(at, compute(at, a, how, b)), PLAIN), "/", a.stride or 1)
  end
  return pointer.advance(a, tonumber((whole(at, b))) * (how == "+" and 1 or -1))
end

--- By the operator. A quotient is rounded down, since it has to stand in `math.floor`.
---@type table<string, fun(at: hookperf.Place, a: any, b: any): any>
numbers.operators = {
  ["+"] = function(at, a, b)
    return is_small(a) and is_small(b) and is_small(a + b) and a + b or arithmetic(at, a, "+", b)
  end,
  ["-"] = function(at, a, b)
    return is_small(a) and is_small(b) and is_small(a - b) and a - b or arithmetic(at, a, "-", b)
  end,
  -- Adding 0 turns -0 into 0.
  ["*"] = function(at, a, b)
    return is_small(a) and is_small(b) and is_small(a * b) and a * b + 0 or compute(at, a, "*", b)
  end,
  ["/"] = function(at, a, b) return compute(at, a, "/", b) end,
  ["%"] = function(at, a, b) return compute(at, a, "%", b) end,
}

--- Below zero if a < b, and zero if they are equal.
---@param at hookperf.Place
---@param a any
---@param b any
---@return number
function numbers.compare(at, a, b)
  if type(a) == "number" and type(b) == "number" then
    return a < b and -1 or a > b and 1 or 0
  end
  local left, left_form, left_fraction = split(at, a, complaints.LEFT_OF_ORDER)
  local right, right_form, right_fraction = split(at, b, complaints.RIGHT_OF_ORDER)
  if bit.bor(left_form, right_form) == ULL then
    left, right = cast(uint64, left), cast(uint64, right)
  end
  if left == right or math.abs(left_fraction) == 1 or math.abs(right_fraction) == 1 then
    return left_fraction - right_fraction
  end
  return left < right and -1 or 1
end

--- By the name of the standard function.
---@type table<string, fun(at: hookperf.Place, ...: any): any>
local builtins = {}
numbers.builtins = builtins

builtins["math.floor"] = function(at, x)
  return type(x) == "number" and floor(x) or join(whole(at, x))
end

builtins["math.abs"] = function(at, x)
  local bits, form = whole(at, x)
  return join(form ~= ULL and bits < 0 and -bits or bits, form)
end

for name, sign in pairs { ["math.min"] = 1, ["math.max"] = -1 } do
  builtins[name] = function(at, best, ...)
    split(at, best)
    for i = 1, select("#", ...) do
      local other = select(i, ...)
      split(at, other)
      best = sign * numbers.compare(at, other, best) < 0 and other or best
    end
    return getmetatable(best) == pointer.Pointer and best.address or best
  end
end

--- A result of `bit` has 32 bits, unless an operand was an LL or a ULL.
---@param bits any
---@param form integer
---@return any
local function by_width(bits, form) return form == PLAIN and bit.tobit(bits) or join(bits, form) end

for _, name in ipairs { "band", "bor", "bxor" } do
  builtins["bit." .. name] = function(at, first, ...)
    local bits, form = whole(at, first)
    for i = 1, select("#", ...) do
      local other, other_form = whole(at, (select(i, ...)))
      bits, form = bit[name](bits, other), bit.bor(form, other_form)
    end
    return by_width(bits, form)
  end
end

builtins["bit.tobit"] = function(at, x) return bit.tobit((whole(at, x))) end

for _, name in ipairs { "bnot", "bswap", "lshift", "rshift", "arshift", "rol", "ror" } do
  builtins["bit." .. name] = function(at, x, n)
    local bits, form = whole(at, x)
    local count = name ~= "bnot" and name ~= "bswap" and bit.tobit((whole(at, n))) or 0
    return by_width(bit[name](form == PLAIN and bit.tobit(bits) or bits, count), form)
  end
end

return numbers
