-- Makes up kernel hooks from a seed.
local Generator = require "spec.kernel.differential.expressions"
local inputs = require "spec.kernel.differential.inputs"

local generate = {}

function Generator:line(format, ...) self.lines[#self.lines + 1] = format:format(...) end

function Generator:name()
  self.count = self.count + 1
  return "v" .. self.count
end

function Generator:declare(names, text)
  local name = self:name()
  self:line("local %s = %s", name, text)
  table.insert(names, name)
end

local STATEMENTS = {
  function(self) self:declare(self.integers, self:stored(self:random(3))) end,
  function(self) self:declare(self.texts, self:text(2)) end,
  function(self) self:line("%s = %s", self:pick { "a", "b" }, self:stored(2)) end,
  function(self) self:line("text = %s", self:text(2)) end,
  function(self) self:line("emit(%s, %s, %s)", self:integer(2), self:text(1), self:boolean(1)) end,
  function(self) self:line("emit(%s, %s)", self:wide(2, true), self:wide(2, false)) end,
  function(self) self:line("a, b = b, %s", self:one_in(2) and "a" or self:stored(1)) end,
  function(self) self:line("if #items < 40 then items[#items + 1] = %s end", self:stored(1)) end,
  function(self)
    local change = self:pick { "items[#items] = nil", "items[c % #items + 1] = a", "emit(items)" }
    self:line("if #items > 0 then %s end", change)
  end,
  function(self)
    local record = ("records[{ %s, %s }]"):format(self:key(0), self:text(0))
    local change = self:pick { "%s.n = record.n %% 1000 + 1", "%s.name = text", "%s.is = a < b" }
    self:line("do local record = %s", record)
    self:line("if record then %s end end", change:format(self:one_in(2) and record or "record"))
  end,
  function(self)
    self:line("do (%s and sum or other):by(%s):add(c) end", self:boolean(0), self:key(0))
  end,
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
    local name = self:name()
    local fixed = self:pick { "1, 3", "2, 0, -2", "1, 0", "-1, turns", "1, 10", "c %% 3, 4.5" }
    local varying = self:pick { "1, %s %% 6", "%s %% 7, 0, -2", "3, %s %% 3, c %% 2 * 4 - 2" }
    self:line("for %s = %s do", name, (self:one_in(2) and fixed or varying):format("bit.tobit(a)"))
    self:turn(depth, "integers", name)
    self:line "end"
  end,
  function(self, depth)
    local name, is_while = self:name(), self:one_in(2)
    local test = ("%s < c %% 5 and (%s)"):format(name, self:one_in(2) and self:boolean(0) or "true")
    self:line("local %s = 0; %s", name, is_while and ("while %s do"):format(test) or "repeat")
    self:line("%s = %s + 1", name, name)
    self:turn(depth, "integers", name)
    self:line("%s", is_while and "end" or ("until not (%s)"):format(test))
  end,
  function(self, depth)
    if not self.has_helper then
      return self:block(0)
    end
    local name = self:name()
    self:line("if head ~= nil then local %s = head.first; while %s ~= nil do", name, name)
    self:turn(depth, "nodes", name)
    self:line("%s = %s.next end end", name, name)
  end,
  function(self)
    self:line("if %s then return %s end", self:boolean(1), self:one_in(4) and "" or self:stored(1))
  end,
}

-- A loop's body, which has one more name of that kind.
function Generator:turn(depth, kind, name)
  local label = self:one_in(4) and self:name()
  table.insert(self[kind], name)
  if label or self:one_in(3) then
    self:line("if %s then %s end", self:boolean(1), label and "goto " .. label or "break")
  end
  self:line "do"
  self:block(depth, self:random(3))
  self:line("end %s", label and ("::%s::"):format(label) or "")
  table.remove(self[kind])
end

function Generator:block(depth, length)
  local integers, texts = #self.integers, #self.texts
  for _ = 1, length or self:random(2) do
    self:pick(depth > 0 and self:one_in(2) and COMPOUNDS or STATEMENTS)(self, depth - 1)
  end
  self.integers, self.texts =
    { unpack(self.integers, 1, integers) }, { unpack(self.texts, 1, texts) }
end

local HEAD = [[
local hp = require "hookperf"
local floor = math.floor
local DENSE, SPARSE = { [0] = 4, -1, 300, [4] = 0 }, { [-2] = 1, [3] = -5, [65536] = 77 }
local NAMES, NUMBERS = { "one", "two", [4] = "" }, { abc = 3, ["/etc"] = -4, [""] = 0 }
local LIMITS = { abc = { min = 1, max = 6 }, ab = { min = 2, max = 9 } }
setmetatable(LIMITS, { __index = { a = setmetatable({ min = 3 }, { __index = { max = 5 } }) } })
local transcript = require "spec.kernel.differential.transcript"
]]

local STORES = [[
do local limit, turns, is_on = %s, 1, %s
local counts, by_text, records = hp.map { size = 256 }, hp.map { size = 256 }, hp.map { size = 256 }
records[{ 0, "a" }] = { n = 1, name = "first", is = false }
local sum, other, summary = hp.sum { size = 256 }, hp.sum { size = 256 }, hp.summary { size = 256 }
local hist, even = hp.hist { size = 256 }, hp.hist { size = 256, min = -10, max = 95, step = 10 }
local maps = { counts, by_text, records }
local emit = transcript.watch(hp, %d, maps, { sum, other, summary, hist, even })]]

function Generator:hook(id)
  self.count, self.has_helper = 0, false
  self:line(STORES, self:pick { "3", "-2.25", "1e300", "1000" }, self:one_in(2), id)
  self.integers, self.texts, self.nodes = { "a", "b" }, { "text" }, {}
  self:line "local function helper(a, b, c, text, list, items, pos, count)"
  self:block(1, self:random(2) - 1)
  self:line("return %s end", self:stored(1))

  self.has_helper, self.integers = true, { "a", "b", "c" }
  self:line 'hp.kernel("syscalls:sys_enter_pread64", function(s)'
  self:line "if s.fields.fd < 1000 then return end"
  self:line "local pos, count, c = s.fields.pos, s.fields.count, s.fields.fd"
  self:line(
    "local a, b = %s",
    self.is_tame and "hp.signed(pos, 32), hp.unsigned(count, 32)" or "pos, count"
  )
  self:line 'local head = hp.cast("struct fuzz_head", s.fields.buf)'
  self:line(
    "local text = %s",
    self:or_default(
      ("hp.str(s.fields.buf, %d)"):format(self:pick { 1, 7, 8, 9, 16, 40 }),
      '"unreadable"'
    )
  )
  self:line "local list, items = { a, 2, c }, {}"
  self:block(2, self:one_in(4) and 5 or self:random(2))
  self:line "emit(a, b, text) end) end"
end

-- The source of a script with that many hooks.
function generate.script(seed, count)
  local self = Generator.new(seed, Generator)
  self.lines = { HEAD, ("pcall(require('ffi').cdef, %q)"):format(inputs.TYPES:gsub("\n", " ")) }
  for id = 1, count do
    self:hook(id)
  end
  return table.concat(self.lines, "\n")
end

function generate.is_tame(seed) return Generator.new(seed).is_tame end

return generate
