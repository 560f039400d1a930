-- Makes up kernel hooks and their inputs from a seed. A *tame* seed keeps every number within
-- ±2^53 and never divides by zero, so plain LuaJIT has to agree too.
local generate = {}

local Generator = {}
Generator.__index = Generator

local TAME_BITS, VARIABLE_BITS = 48, 33

local SMALL = {
  "0",
  "1",
  "2",
  "3",
  "7",
  "8",
  "31",
  "32",
  "33",
  "63",
  "64",
  "255",
  "1000",
  "-1",
  "-2",
  "-7",
  "65536",
  "2147483647",
  "-2147483648",
  "4294967295",
}
local WIDE = {
  "0ULL",
  "1ULL",
  "5LL",
  "-3LL",
  "0xffULL",
  "0xffffffffffffffffULL",
  "0x8000000000000000ULL",
  "0x7fffffffffffffffLL",
  "9007199254740992",
  "-9007199254740992",
  "0x123456789abcdefULL",
}
local TEXTS = {
  "",
  "a",
  "ab",
  "abc",
  "/etc",
  "/etc/passwd",
  "passwd",
  "12345678",
  "123456789",
  "a long text that takes more than four words",
  "\255\1",
}

-- Park and Miller's generator, which gives the same on every machine.
function Generator:random(count)
  self.state = self.state * 48271 % 2147483647
  return self.state % count + 1
end

function Generator:pick(list) return list[self:random(#list)] end

function Generator:one_in(count) return self:random(count) == 1 end

local function new(seed)
  local self =
    setmetatable({ state = seed * 7919 % 2147483646 + 1, is_tame = seed % 2 == 0 }, Generator)
  for _ = 1, 4 do
    self:random(2)
  end
  return self
end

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
    return self
      :pick { "(- %s)", "math.abs(%s)", "bit.bnot(%s)", "bit.tobit(%s)", "bit.bswap(%s)" }
      :format(a),
      math.max(bits, 32)
  end,
  function(self, depth)
    local name = self:pick {
      "math.min",
      "math.max",
      "bit.band",
      "bit.bor",
      "bit.bxor",
      "bit.lshift",
      "bit.rshift",
      "bit.arshift",
      "bit.rol",
      "bit.ror",
    }
    return ("%s(%s, %s)"):format(name, self:integer(depth), (self:integer(depth))), TAME_BITS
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
    return self:or_default(("(helper(%s, %s, %s, list))"):format(a, b, self:text(0)), "5"),
      VARIABLE_BITS
  end,
} do
  INTEGERS[#INTEGERS + 1] = make
end

function Generator:key(depth)
  return self:one_in(4) and self:integer(depth) or ("%s %% 5"):format((self:integer(depth)))
end

function Generator:text(depth)
  local kind = depth > 0 and self:random(5) or 0
  if kind == 1 or kind == 2 then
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
  if kind <= 2 then
    return ("%s %s %s"):format(self:integer(depth), order, (self:integer(depth)))
  elseif kind == 3 then
    return ("%s %s %s"):format(
      self:integer(depth),
      order,
      self:pick { "limit", "2.5", "-0.5", "math.huge", "-math.huge" }
    )
  elseif kind == 4 then
    return ("%s %s %s"):format(self:text(depth), self:pick { "==", "~=" }, self:text(depth))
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

function Generator:line(format, ...) self.lines[#self.lines + 1] = format:format(...) end

function Generator:stored(depth) return (self:integer(depth, VARIABLE_BITS)) end

function Generator:declare(names, text)
  self.count = self.count + 1
  self:line("local v%d = %s", self.count, text)
  table.insert(names, "v" .. self.count)
end

local STATEMENTS = {
  function(self) self:declare(self.integers, self:stored(self:random(3))) end,
  function(self) self:declare(self.texts, self:text(2)) end,
  function(self) self:line("%s = %s", self:pick { "a", "b" }, self:stored(2)) end,
  function(self) self:line("text = %s", self:text(2)) end,
  function(self) self:line("emit(%s, %s, %s)", self:integer(2), self:text(1), self:boolean(1)) end,
  function(self) self:line("emit({ %s, name = %s }, list)", self:stored(1), self:text(0)) end,
  function(self)
    self:line("counts[%s] = %s", self:key(1), self:one_in(4) and "nil" or self:stored(1))
  end,
  function(self)
    local entry = self:one_in(2) and "counts[" .. self:key(0) .. "]"
      or "by_text[" .. self:text(0) .. "]"
    self:line("%s = (%s or 0) %s %s", entry, entry, self:pick { "+", "-" }, self:stored(1))
  end,
  function(self)
    self:line(
      "records[{ %s, %s }] = { n = %s, name = %s, is = %s }",
      self:key(0),
      self:text(0),
      self:stored(1),
      self:text(1),
      self:boolean(0)
    )
  end,
  function(self)
    self:line("do local record = records[{ %s, %s }]", self:key(0), self:text(0))
    self:line(
      "%s emit(record.n, record.name, record) end end",
      self:one_in(15) and "do" or "if record then"
    )
  end,
  function(self)
    -- A sum and a summary take a number above 2^63 for a negative one only in the kernel.
    local amount = ("bit.tobit(%s)"):format(self:stored(1))
    local keys =
      self:pick { "", ":by(" .. self:key(0) .. ")", ":by(" .. self:text(0) .. ", is_on)" }
    local name = self:pick { "sum", "summary", "hist", "even" }
    self:line(
      "%s%s:add(%s)",
      name,
      keys,
      (name == "hist" or name == "even") and self:stored(1) or amount
    )
  end,
  function(self) self:line("sum:delete(%s)", self:key(0)) end,
}

local COMPOUNDS = {
  function(self, depth)
    self:line("if %s then", self:boolean(2))
    self:block(depth)
    if self:one_in(2) then
      self:line(self:one_in(2) and "else" or "elseif %s then", self:boolean(1))
      self:block(depth)
    end
    self:line "end"
  end,
  function(self, depth)
    self.count = self.count + 1
    self:line("for v%d = %s do", self.count, self:pick { "1, 3", "2, 0, -2", "1, 0", "-1, turns" })
    table.insert(self.integers, "v" .. self.count)
    if self:one_in(2) then
      self:line("if %s then break end", self:boolean(1))
    end
    self:block(depth > 0 and self:random(2) - 1 or 0)
    table.remove(self.integers)
    self:line "end"
  end,
  function(self)
    self:line("if %s then return %s end", self:boolean(1), self:one_in(4) and "" or self:stored(1))
  end,
}

function Generator:block(depth, length)
  local integers, texts = #self.integers, #self.texts
  for _ = 1, length or self:random(2) do
    self:pick(depth > 0 and self:one_in(3) and COMPOUNDS or STATEMENTS)(self, depth - 1)
  end
  self.integers, self.texts =
    { unpack(self.integers, 1, integers) }, { unpack(self.texts, 1, texts) }
end

local HEAD = [[
local hp = require "hookperf"
local floor = math.floor
local DENSE, SPARSE = { [0] = 4, -1, 300, [4] = 0 }, { [-2] = 1, [3] = -5, [65536] = 77 }
local NAMES, NUMBERS = { "one", "two", [4] = "" }, { abc = 3, ["/etc"] = -4, [""] = 0 }
local transcript = require "spec.kernel.differential.transcript"
]]

local STORES = [[
do local limit, turns, is_on = %s, 1, %s
local counts, by_text, records = hp.map { size = 256 }, hp.map { size = 256 }, hp.map { size = 256 }
records[{ 0, "a" }] = { n = 1, name = "first", is = false }
local sum, summary = hp.sum { size = 256 }, hp.summary { size = 256 }
local hist, even = hp.hist { size = 256 }, hp.hist { size = 256, min = -10, max = 95, step = 10 }
local emit = transcript.watch(hp, %d, { counts, by_text, records }, { sum, summary, hist, even })]]

function Generator:hook(id)
  self.count, self.has_helper = 0, false
  self:line(STORES, self:pick { "3", "-2.25", "1e300", "1000" }, self:one_in(2), id)
  self.integers, self.texts = { "a", "b" }, { "text" }
  self:line "local function helper(a, b, text, list)"
  self:block(1, self:random(2) - 1)
  self:line("return %s end", self:stored(1))

  self.has_helper, self.integers = true, { "a", "b", "c" }
  self:line 'hp.kernel("syscalls:sys_enter_pread64", function(s)'
  self:line "if s.fields.fd < 1000 then return end"
  self:line "local a, b, c = s.fields.pos, s.fields.count, s.fields.fd"
  self:line(
    "local text = %s",
    self:or_default(
      ("hp.str(s.fields.buf, %d)"):format(self:pick { 1, 7, 8, 9, 16, 40 }),
      '"unreadable"'
    )
  )
  self:line "local list = { a, 2, c }"
  self:block(2, self:one_in(4) and 5 or self:random(2))
  self:line "emit(a, b, text) end) end"
end

-- The source of a script with that many hooks.
function generate.script(seed, count)
  local self = new(seed)
  self.lines = { HEAD }
  for id = 1, count do
    self:hook(id)
  end
  return table.concat(self.lines, "\n")
end

-- The fields of the calls that the hooks see.
function generate.inputs(seed)
  local self, inputs = new(seed), {}
  local function number(is_signed)
    local text = self:pick(not self.is_tame and self:one_in(3) and WIDE or SMALL)
    local bits = require("ffi").cast(
      is_signed and "int64_t" or "uint64_t",
      0LL + loadstring("return " .. text)()
    )
    return self.is_tame and not is_signed and tonumber(bits % 2 ^ 32) or bits
  end
  for i = 1, 8 do
    inputs[i] = { fd = 1000 + self:random(2 ^ 20), pos = number(true), count = number(false) }
    inputs[i].buf = not self:one_in(8) and self:pick(TEXTS) or 0
  end
  return inputs
end

function generate.is_tame(seed) return new(seed).is_tame end

return generate
