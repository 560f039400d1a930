-- Makes up the expressions of kernel hooks. Under a tame seed each integer stays within ±2^53, and
-- nothing is divided by zero.
local Random = require "spec.kernel.differential.random"
local inputs = require "spec.kernel.differential.inputs"

local Generator = setmetatable({}, Random)
Generator.__index = Generator

local SMALL, WIDE, TEXTS = inputs.SMALL, inputs.WIDE, inputs.TEXTS
local TAME_BITS, VARIABLE_BITS = 48, 33

-- Each kind of integer expression gives its text and how many bits it may take.
local INTEGERS = {}

function Generator:integer(depth, most_bits)
  local text, bits
  if depth > 0 then
    text, bits = self:pick(INTEGERS)(self, depth - 1)
  elseif self:one_in(3) then
    text, bits = "(" .. self:pick(not self.is_tame and self:one_in(3) and WIDE or SMALL) .. ")", 32
  else
    text, bits = self:pick(self.integers), VARIABLE_BITS
  end
  if self.is_tame and bits > (most_bits or TAME_BITS) then
    return ("(%s %% 65521 - 30000)"):format(text), 16
  end
  return text, bits
end

function Generator:divisor(depth)
  local text = self:integer(depth)
  if self.is_tame or not self:one_in(12) then
    return self:pick { "(%s %% 9 + 10)", "(%s %% 1000 - 1000)", "(%s %% 2 * 2 - 1)" }:format(text)
  end
  return text
end

-- A tame one has 32 bits for `bit`, though it may be larger.
function Generator:bits(depth)
  local text = self:integer(depth)
  if self.is_tame then
    return self:one_in(4) and "(7 - c * 65536)" or ("bit.tobit(%s)"):format(text)
  end
  return text
end

local BIT_OPERATIONS = { "band", "bor", "bxor", "lshift", "rshift", "arshift", "rol", "ror" }

-- What LuaJIT's FFI has as a 64-bit integer of that sign.
function Generator:wide(depth, is_signed)
  local kind, node = depth > 0 and self:random(5) or 0, self.nodes[1] and self:pick(self.nodes)
  local leaf = node and self:one_in(2) and node .. (is_signed and ".big" or ".wide")
    or is_signed and "pos"
    or "count"
  if kind == 1 then
    local other = self:one_in(2) and self:wide(depth - 1, is_signed)
      or ("hp.%s(%s, 32)"):format(is_signed and "signed" or "unsigned", (self:integer(depth - 1)))
    local name = BIT_OPERATIONS[self:random(3)]
    return ("bit.%s(%s, %s)"):format(name, self:wide(depth - 1, is_signed), other)
  elseif kind == 2 then
    local name = BIT_OPERATIONS[3 + self:random(5)]
    return ("bit.%s(%s, %s)"):format(name, self:wide(depth - 1, is_signed), self:bits(0))
  elseif kind == 3 then
    return self:pick { "bit.bnot(%s)", "bit.bswap(%s)" }:format(self:wide(depth - 1, is_signed))
  elseif kind == 4 then
    local how = self:pick(is_signed and { "+", "-", "*" } or { "+", "*" })
    return ("(%s %s %s)"):format(leaf, how, self:wide(depth - 1, is_signed))
  end
  return leaf
end

-- What may be nil mostly gets a default, and now and then faults.
function Generator:or_default(text, default)
  return self:one_in(25) and text or ("(%s or %s)"):format(text, default)
end

for _, make in ipairs {
  function(self) return self:integer(0) end,
  function(self, depth)
    local a, a_bits = self:integer(depth)
    local b, b_bits = self:integer(depth)
    return ("(%s %s %s)"):format(a, self:pick { "+", "-" }, b), math.max(a_bits, b_bits) + 1
  end,
  function(self, depth)
    local a, b = self:integer(depth, 33), self:integer(depth, 16)
    -- LuaJIT itself multiplies two literals, to a number that may be no integer of 64 bits.
    local product = ("(%s * %s)"):format(a, b)
    local is_safe = self.is_tame or product:find "%a"
    return is_safe and product or product:gsub("%d%d%d%d%d%d%d%d%d%d+", "%0LL"), 49
  end,
  function(self, depth)
    local a, bits = self:integer(depth)
    return self:pick { "(%s %% %s)", "floor(%s / %s)" }:format(a, self:divisor(depth)), bits
  end,
  function(self, depth)
    local a, bits = self:integer(depth)
    return self:pick { "(- %s)", "math.abs(%s)", "bit.tobit(%s)" }:format(a), math.max(bits, 32)
  end,
  function(self, depth)
    return self:pick { "bit.bnot(%s)", "bit.bswap(%s)" }:format(self:bits(depth)), 32
  end,
  function(self, depth)
    local wide, name = self:wide(depth, self:one_in(2)), self:pick { "signed", "unsigned" }
    if not self.is_tame and self:one_in(2) then
      return wide, 64
    end
    return ("hp.%s(%s, %d)"):format(name, wide, self:random(self.is_tame and 32 or 64)), 32
  end,
  function(self, depth)
    if not self.nodes[1] then
      return self:or_default(("(%s:byte(%s))"):format(self:text(depth), self:key(0)), "0"), 8
    end
    local member = self:pick { "%s.small", "%s.five", "%s.seven", "%s.halves[c %% 3]" }
    local cast = self:pick {
      'hp.cast("int16_t", %s)[c %% 8]',
      '(hp.cast("uint8_t", %s) + 3)[1]',
      'hp.container_of(%s.link, "struct fuzz_node", "link").small',
    }
    return (self:one_in(3) and cast or member):format(self:pick(self.nodes)), 32
  end,
  function(self, depth)
    local item = self:or_default(("items[%s]"):format(self:key(depth)), "6")
    return self:one_in(3) and "#items" or item, VARIABLE_BITS
  end,
  function(self, depth)
    local varying = ("(LIMITS[%s] or LIMITS.ab).max"):format(self:text(depth))
    return self:one_in(2) and varying or self:pick { "LIMITS.abc.min", "LIMITS.a.max" }, 8
  end,
  function(self, depth)
    local name = self:pick { "min", "max" }
    return ("math.%s(%s, %s)"):format(name, self:integer(depth), (self:integer(depth))), TAME_BITS
  end,
  function(self, depth)
    return ("bit.%s(%s, %s)"):format(self:pick(BIT_OPERATIONS), self:bits(depth), self:bits(depth)),
      32
  end,
  function(self, depth)
    return ("(%s and %s or %s)"):format(
      self:boolean(depth),
      self:integer(depth),
      (self:integer(depth))
    ),
      TAME_BITS
  end,
  function(self, depth) return ("#%s"):format(self:text(depth)), 8 end,
  function(self, depth)
    local found = ("(%s:find(%q, 1, true))"):format(self:text(depth), self:pick(TEXTS))
    return self:or_default(found, "0"), 8
  end,
  function(self, depth) return self:or_default(("counts[%s]"):format(self:key(depth)), "0"), 46 end,
  function(self, depth)
    return self:or_default(("by_text[%s]"):format(self:text(depth)), "-1"), 46
  end,
  function(self, depth)
    local name = self:pick { "DENSE", "SPARSE", "list" }
    return self:or_default(("%s[%s]"):format(name, self:key(depth)), "9"), VARIABLE_BITS
  end,
  function(self, depth)
    return self:or_default(("NUMBERS[%s]"):format(self:text(depth)), "4"), 8
  end,
  function(self, depth)
    if not self.has_helper then
      return self:integer(depth)
    end
    local a, b = self:integer(depth, VARIABLE_BITS), self:integer(depth, VARIABLE_BITS)
    return self:or_default(
      ("(helper(%s, %s, c, %s, list, items, pos, count))"):format(a, b, self:text(0)),
      "5"
    ),
      VARIABLE_BITS
  end,
} do
  INTEGERS[#INTEGERS + 1] = make
end

function Generator:key(depth)
  return self:one_in(4) and self:integer(depth) or ("%s %% 5"):format((self:integer(depth)))
end

function Generator:text(depth)
  local kind = depth > 0 and self:random(7) or 0
  if kind == 5 then
    return ("%s:sub(%s - 2, %s)"):format(
      self:text(depth - 1),
      self:key(0) .. " % 9",
      self:key(0) .. " % 9"
    )
  elseif kind == 6 and self.nodes[1] then
    return ("hp.str(%s.name, 11)"):format(self:pick(self.nodes))
  elseif kind == 1 or kind == 2 then
    local last = self:one_in(3) and "" or ", " .. self:random(24) - 12
    return ("%s:sub(%d%s)"):format(self:text(depth - 1), self:random(20) - 10, last)
  elseif kind == 3 then
    return ("(%s and %s or %s)"):format(self:boolean(depth - 1), self:text(depth - 1), self:text(0))
  elseif kind == 4 then
    return ('(NAMES[%s] or "none")'):format(self:key(depth - 1))
  end
  return self:one_in(3) and ("(%q)"):format(self:pick(TEXTS)) or self:pick(self.texts)
end

function Generator:boolean(depth)
  local kind = self:random(depth > 0 and 9 or 6)
  local order = self:pick { "<", "<=", ">", ">=", "==", "~=" }
  if self.nodes[1] and self:one_in(3) then
    local test = self:pick { "%s.flag", "%s.flag == false", '%s.state == "BUSY"', "%s.state ~= -2" }
    return test:format(self:pick(self.nodes))
  elseif self:one_in(8) then
    local is_signed = self:one_in(2)
    local other = is_signed and self:one_in(2) and self:integer(0) or self:wide(depth, is_signed)
    return ("%s %s %s"):format(self:wide(depth, is_signed), order, other)
  elseif kind <= 2 then
    return ("%s %s %s"):format(self:integer(depth), order, (self:integer(depth)))
  elseif kind == 3 then
    return ("%s %s %s"):format(
      self:integer(depth),
      order,
      self:pick { "limit", "limit * 1.5 - turns", "2.5", "-0.5", "math.huge", "-math.huge" }
    )
  elseif kind == 4 then
    return ("%s %s %s"):format(self:text(depth), order, self:text(depth))
  elseif kind == 5 then
    return ("counts[%s]%s"):format(self:key(0), self:pick { "", " == nil", " ~= nil", " == 3" })
  elseif kind == 6 then
    return self:pick { "is_on", "true", "nil", self:pick(self.integers) }
  elseif kind == 7 then
    return ("(not (%s))"):format(self:boolean(depth - 1))
  end
  return ("(%s %s %s)"):format(
    self:boolean(depth - 1),
    kind == 8 and "and" or "or",
    self:boolean(depth - 1)
  )
end

function Generator:stored(depth) return (self:integer(depth, VARIABLE_BITS)) end

return Generator
