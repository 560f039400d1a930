--- Tells hooks on one event apart by their code, also after an edit. A *trait* is a digest of one
--- thing in a function or its helpers: a name, a constant, a captured value, or all instructions.
local bytecode = require "hookperf.kernel.compiler.bytecode"
local int = require "hookperf.base.int"
local origins = require "hookperf.kernel.common.origins"
local schema = require "hookperf.base.schema"

--- Each list is sorted.
---@class hookperf.Traits
---@field fn integer[]
---@field choice integer[] of what decides which events there are: `entry`, `key` and `everyone`

local traits = {}

-- A prime, small enough for the products to be exact.
local MODULUS = 2 ^ 32 - 5
local LARGEST_TABLE, DEEPEST_TABLE = 256, 3

local LIST = schema.list(schema.range(0, MODULUS))
traits.SCHEMA = schema.record { fn = LIST, choice = LIST }

---@param text string
---@return integer
local function digest(text)
  local sum = 0
  for i = 1, #text do
    sum = (sum * 65599 + text:byte(i)) % MODULUS
  end
  return sum
end

--- The same in every run, so without addresses.
---@param value any
---@return string
local function spell(value)
  local is_plain = type(value) == "string" or type(value) == "number" or type(value) == "boolean"
  return type(value) .. ((is_plain or int.is_wide(value)) and int.tostring(value) or "")
end

--- A table that kernel code may look anything up in.
---@param constants table
---@return string
local function spell_table(constants)
  local entries = {}
  for key, member in next, constants do
    if #entries == LARGEST_TABLE then
      return "table"
    end
    entries[#entries + 1] = spell(key) .. "=" .. spell(member)
  end
  table.sort(entries)
  return table.concat(entries, ",")
end

---@class hookperf.TraitSearch
---@field found table<integer, true>
---@field is_seen table<function, true>

local add_function

---@param search hookperf.TraitSearch
---@param name string
---@param value any
---@param words table<string, true> the strings in the function, among which are the keys it uses
---@param depth integer
local function add_value(search, name, value, words, depth)
  if type(value) == "function" then
    return add_function(search, value)
  elseif type(value) ~= "table" then
    search.found[digest(name .. spell(value))] = true
    return
  end
  local has_named_member = false
  for word in pairs(depth < DEEPEST_TABLE and words or {}) do
    if type(rawget(value, word)) ~= "nil" then
      has_named_member = true
      add_value(search, word, rawget(value, word), words, depth + 1)
    end
  end
  if not has_named_member then
    search.found[digest(name .. spell_table(value))] = true
  end
end

---@param search hookperf.TraitSearch
---@param fn function?
function add_function(search, fn)
  if not fn or search.is_seen[fn] or not origins.can_compile(debug.getinfo(fn, "S")) then
    return
  end
  search.is_seen[fn] = true
  local text, words, captured = {}, {}, {}
  for _, instruction in ipairs(bytecode(fn)) do
    text[#text + 1] = instruction.op .. (instruction.how or "") .. tostring(instruction.holds)
    for _, input in ipairs(instruction.inputs) do
      text[#text + 1] = input.slot or spell(input.constant)
      if instruction.op == "captured" then
        captured[input.constant] = true
      elseif not input.slot then
        search.found[digest(spell(input.constant))] = true
        words[type(input.constant) == "string" and input.constant or ""] = true
      end
    end
  end
  search.found[digest(table.concat(text, " "))] = true
  for which in pairs(captured) do
    -- The names in a one-liner are made on demand, which asking for them would set off.
    local name, value = which, rawget(getfenv(fn), which)
    if type(which) == "number" then
      name, value = debug.getupvalue(fn, which)
    end
    add_value(search, name, value, words, 1)
  end
end

---@param first function?
---@param second function?
---@param mark string? a trait of its own
---@return integer[]
local function list_of(first, second, mark)
  local search, list = { found = {}, is_seen = {} }, { mark and digest(mark) }
  add_function(search, first)
  add_function(search, second)
  for trait in pairs(search.found) do
    list[#list + 1] = trait
  end
  table.sort(list)
  return list
end

---@param unit hookperf.Unit
---@return hookperf.Traits
function traits.of(unit)
  local request = unit.attachment.request
  return {
    fn = list_of(unit.fn, nil, request.keeps_stack and "stack" or nil),
    choice = list_of(unit.entry, unit.key, request.is_for_everyone and "everyone" or nil),
  }
end

--- The share of their traits that two lists have in common, from 0 to 1.
---@param a integer[]
---@param b integer[]
---@return number
function traits.likeness(a, b)
  local is_in_a, shared = {}, 0
  for _, trait in ipairs(a) do
    is_in_a[trait] = true
  end
  for _, trait in ipairs(b) do
    shared, is_in_a[trait] = shared + (is_in_a[trait] and 1 or 0), nil
  end
  return #a + #b == 0 and 1 or shared / (#a + #b - shared)
end

return traits
