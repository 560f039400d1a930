--- The notes on saved hooks. A *site* is one function of a hook on one event, and its *facts* are
--- the members of `s` that its saved events hold. docs/files.md describes both.
local saved_types = require "hookperf.types.saved"
local schema = require "hookperf.base.schema"
local shapes = require "hookperf.stores.shape"

--- Which of a run's hooks it is.
---@class hookperf.HookIdentity
---@field spec string
---@field kind "hook"|"span"|"filter"
---@field ordinal integer among those that are alike in the first two

---@class hookperf.Fact: hookperf.Kept
---@field name string such as "comm" or "fields.filename"
---@field at integer its first word in the record
---@field text string? if it is a constant, which takes no word
---@field is_lazy boolean? its words are zero unless the code has asked for it

local facts = {}

--- After the facts come *scraps*: a head, a key, and so many bytes as the head says.
facts.scraps = { BYTES = 1, TEXT = 2, UNREADABLE = 3, TARGET = 4, NO_TARGET = 5, REHEARSED = 0x100 }

local FLAGS = { "is_wide", "is_natural", "is_bool", "is_binary" }

---@param shape hookperf.Shape
---@param pointees table<any, hookperf.CType|false>
---@param part any
---@param types hookperf.TypeWriter
---@return table
local function write_shape(shape, pointees, part, types)
  local entry = { tags = shape.tags, form = shape.form, capacity = shape.capacity }
  for _, flag in ipairs(FLAGS) do
    entry[flag] = shape[flag] or nil
  end
  entry.enum = shape.enum and types:add(shape.enum)
  entry.pointee = pointees[part] and types:add(pointees[part] --[[@as hookperf.CType]]) or nil
  entry.members = shape.members and {}
  for i, name in ipairs(shapes.names(shape.members)) do
    entry.members[i] = write_shape(shape.members[name], pointees, name, types)
    entry.members[i].key = name
  end
  return entry
end

---@param fact hookperf.Fact
---@param types hookperf.TypeWriter
---@return table
function facts.write(fact, types)
  local entry = write_shape(fact.shape, fact.pointees, shapes.WHOLE, types)
  entry.name, entry.text, entry.is_lazy = fact.name, fact.text, fact.is_lazy
  return entry
end

---@param entry table
---@param pointees table<any, hookperf.CType|false>
---@param part any
---@param type_at fun(position: integer): hookperf.CType
---@return hookperf.Shape
local function read_shape(entry, pointees, part, type_at)
  local shape, T = { tags = entry.tags, form = entry.form }, shapes.tags
  for _, flag in ipairs(FLAGS) do
    shape[flag] = entry[flag]
  end
  -- The layout goes by all of these, so they have to agree with the tags.
  local has_integer, has_string = shapes.allows(shape, T.INTEGER), shapes.allows(shape, T.STRING)
  shape.is_wide, shape.is_binary = has_integer and shape.is_wide, has_string and shape.is_binary
  shape.capacity = has_string and math.ceil((entry.capacity or 0) / 8) * 8 or nil
  shape.members = shapes.allows(shape, T.TABLE) and {} or nil
  shape.enum = entry.enum and type_at(entry.enum).kind == "enum" and type_at(entry.enum) or nil
  pointees[part] = entry.pointee and type_at(entry.pointee)
  for _, member in ipairs(shape.members and part == shapes.WHOLE and entry.members or {}) do
    shape.members[member.key] = read_shape(member, pointees, member.key, type_at)
  end
  return shape
end

---@param entry table that has passed `facts.SITE`
---@param type_at fun(position: integer): hookperf.CType
---@param at integer
---@return hookperf.Fact
function facts.read(entry, type_at, at)
  local fact = { name = entry.name, text = entry.text, at = at, pointees = {}, loose = {} }
  fact.shape = read_shape(entry, fact.pointees, shapes.WHOLE, type_at)
  fact.is_lazy = entry.is_lazy and shapes.has_tag(fact.shape)
  return fact
end

---@param fact hookperf.Fact
---@return integer
function facts.words(fact) return fact.text and 0 or shapes.words(fact.shape) end

local TAGS, INDEX = schema.range(1, 63), schema.range(-2 ^ 53, 2 ^ 53)
local SHAPE = {
  form = schema.range(0, 3),
  capacity = schema.range(0, shapes.LONGEST_STRING),
  enum = saved_types.POSITION,
  pointee = saved_types.POSITION,
  text = schema.text,
  is_lazy = schema.flag,
}
for _, flag in ipairs(FLAGS) do
  SHAPE[flag] = schema.flag
end
local function is_key(key) return schema.text(key) or INDEX(key) end
SHAPE.members = schema.list(schema.record({ key = is_key, tags = TAGS }, SHAPE))

facts.HOOK = schema.record {
  spec = schema.text,
  kind = schema.among { hook = true, span = true, filter = true },
  ordinal = INDEX,
}

facts.SITE = schema.record({
  site = INDEX,
  hook = facts.HOOK,
  part = schema.among { fn = true, entry = true, key = true },
  label = schema.text,
  events = schema.list(schema.text),
  fields = schema.list(schema.text),
  facts = schema.list(schema.record({ name = schema.text, tags = TAGS }, SHAPE)),
  types = saved_types.LIST,
  names = schema.list(schema.record({ name = schema.text }, { type = saved_types.POSITION })),
}, { is_for_everyone = schema.flag })

return facts
