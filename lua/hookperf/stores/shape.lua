--- Shapes: how a value lies in a map or in a call to user space. A shape allows a set of types,
--- and grows as the compiler meets more uses. In memory it is these words, each only if needed:
--- the tag; an integer, and whether that is 2^63 or more; a string's length and its bytes; and a
--- table's members, or a list's length and its items. Words that do not apply are zero, so equal
--- values are equal keys.
local bit = require "bit"
local int = require "hookperf.base.int"

local band, bor = bit.band, bit.bor

---@class hookperf.Shape
---@field tags integer
---@field is_wide boolean? an integer may be 2^63 or more
---@field is_natural boolean? none is negative
---@field form integer? of `shapes.forms`
---@field enum hookperf.CType? that all its integers are of
---@field is_bool boolean? it is a bool of C's, or nil
---@field capacity integer? the longest string
---@field is_binary boolean? a string may hold NULs, so its length is stored
---@field members table<any, hookperf.Shape>?
---@field item hookperf.Shape? of a list, which is only ever sent
---@field room integer? for so many of those
---@field is_unknown boolean? only a kernel could tell its type

local shapes = {}

local NIL, FALSE, TRUE, INTEGER, STRING, TABLE = 1, 2, 4, 8, 16, 32
shapes.tags = { NIL = NIL, FALSE = FALSE, TRUE = TRUE, INTEGER = INTEGER, STRING = STRING }
shapes.tags.TABLE = TABLE

--- What kernel code knows of an integer's type.
shapes.forms = { LONG = 1, UNSIGNED = 2, LITERAL = 4 }

---@type hookperf.Shape
shapes.EMPTY = { tags = 0 }
local ABSENT = { tags = NIL }

shapes.LONGEST_STRING = 4096

--- Beside the names of its members, this stands for a value itself.
shapes.WHOLE = {}

---@param shape { tags: integer }
---@param tags integer
---@return boolean
local function allows(shape, tags) return band(shape.tags, tags) ~= 0 end
shapes.allows = allows

---@param shape { tags: integer }
---@return boolean
function shapes.has_tag(shape) return band(shape.tags, shape.tags - 1) ~= 0 end

--- Whether a word follows the integer, to say how its top bit is meant.
---@param shape hookperf.Shape
---@return boolean
function shapes.has_top(shape) return shape.is_wide and not shape.is_natural or false end

---@param a any
---@param b any
---@return boolean
local function comes_before(a, b)
  return type(a) ~= type(b) and type(a) == "number" or type(a) == type(b) and a < b
end

--- The keys of a table in a fixed order, numbers first.
---@param members table?
---@return any[]
function shapes.names(members)
  local names = {}
  for name in pairs(members or {}) do
    names[#names + 1] = name
  end
  table.sort(names, comes_before)
  return names
end

---@param shape hookperf.Shape
---@return integer
function shapes.words(shape)
  local count = (shapes.has_tag(shape) and 1 or 0)
    + math.ceil((shape.capacity or 0) / 8)
    + (allows(shape, INTEGER) and 1 or 0)
    + (shapes.has_top(shape) and 1 or 0)
    + (shape.is_binary and 1 or 0)
    + (shape.item and 1 + shape.room * shapes.words(shape.item) or 0)
  for _, member in pairs(shape.members or {}) do
    count = count + shapes.words(member)
  end
  return count
end

--- The same text for equal shapes.
---@param shape hookperf.Shape
---@param only_layout boolean? leaves out the types that kernel code takes the words for
---@return string
function shapes.spell(shape, only_layout)
  local parts = { shape.tags, shape.capacity or 0, shape.is_wide and "w" or "" }
  parts[4] = (shape.is_binary and "b" or "") .. (shape.is_unknown and "?" or "")
  parts[5] = shape.is_natural and "n" or ""
  if not only_layout then
    parts[6] = ("%s %s %s"):format(shape.form or 0, shape.is_bool, shape.enum and shape.enum.name)
  end
  for _, name in ipairs(shapes.names(shape.members)) do
    local member = shapes.spell(shape.members[name], only_layout)
    parts[#parts + 1] = ("%q(%s)"):format(type(name) .. name, member)
  end
  return table.concat(parts, " ")
end

--- The smallest shape that holds the values of both.
---@param a hookperf.Shape
---@param b hookperf.Shape
---@return hookperf.Shape
function shapes.join(a, b)
  local one, other = allows(a, INTEGER) and a or b, allows(b, INTEGER) and b or a
  local joined = {
    is_natural = one.is_natural and other.is_natural,
    is_bool = a.tags <= NIL and b.is_bool or (b.tags <= NIL or b.is_bool) and a.is_bool or nil,
    form = bor(a.form or 0, b.form or 0),
    enum = one.enum and other.enum and one.enum.name == other.enum.name and one.enum or nil,
    tags = bor(a.tags, b.tags),
    is_wide = a.is_wide or b.is_wide,
    is_binary = a.is_binary or b.is_binary,
    is_unknown = a.is_unknown or b.is_unknown,
    capacity = (a.capacity or b.capacity) and math.max(a.capacity or 0, b.capacity or 0),
    members = a.members or b.members,
  }
  if a.members and b.members then
    joined.members = {}
    for _, side in ipairs { a.members, b.members } do
      for name in pairs(side) do
        joined.members[name] = shapes.join(a.members[name] or ABSENT, b.members[name] or ABSENT)
      end
    end
  end
  return joined
end

---@param shape hookperf.Shape
---@param other hookperf.Shape
---@return boolean
function shapes.holds(shape, other)
  return shapes.spell(shapes.join(shape, other)) == shapes.spell(shape)
end

--- The shape of a Lua value; nil if the kernel has none for it.
---@param value any
---@param is_member boolean?
---@return hookperf.Shape?
function shapes.of(value, is_member)
  local kind, whole = type(value), int.normalize(value)
  if whole then
    return { tags = INTEGER, is_wide = int.is_large(whole) or nil }
  elseif kind == "nil" or kind == "boolean" then
    return { tags = value and TRUE or kind == "nil" and NIL or FALSE }
  elseif kind == "string" and #value <= shapes.LONGEST_STRING then
    local is_binary = value:find("\0", 1, true) and true
    return { tags = STRING, capacity = math.ceil(#value / 8) * 8, is_binary = is_binary }
  elseif kind ~= "table" or is_member then
    return nil
  end
  local members = {}
  for name, member in pairs(value) do
    members[name] = (type(name) == "string" or type(name) == "number") and shapes.of(member, true)
    if not members[name] then
      return nil
    end
  end
  return { tags = TABLE, members = members }
end

--- The same with room for negative integers, which user space may store in a map.
---@param shape hookperf.Shape
---@return hookperf.Shape
function shapes.signed(shape)
  local signed = shapes.join(shape, shape)
  signed.is_natural = nil
  for name, member in pairs(signed.members or {}) do
    signed.members[name] = shapes.signed(member)
  end
  return signed
end

--- Whether the shape holds a Lua value.
---@param shape hookperf.Shape
---@param value any
---@return boolean
function shapes.fits(shape, value)
  local own = shapes.of(value)
  if
    not own
    or not allows(shape, own.tags)
    or own.is_wide and not shape.is_wide
    or own.is_binary and not shape.is_binary
    or (own.capacity or 0) > (shape.capacity or 0)
  then
    return false
  end
  if own.members then
    for _, side in ipairs({ own.members, shape.members }) do
      for name in pairs(side) do
        if not shapes.fits(shape.members[name] or ABSENT, value[name]) then
          return false
        end
      end
    end
  end
  return true
end

--- What a shape holds, for a message.
---@param shape hookperf.Shape
---@return string
function shapes.describe(shape)
  local members = {}
  for i, name in ipairs(shapes.names(shape.members)) do
    local label = type(name) == "string" and name .. " = " or ""
    members[i] = label .. shapes.describe(shape.members[name])
  end
  local kinds = {}
  for _, kind in ipairs {
    { INTEGER, shape.is_wide and "an integer" or "an integer below 2^63" },
    {
      STRING,
      ("%s of up to %d bytes"):format(
        shape.is_binary and "a string" or "text",
        shape.capacity or 0
      ),
    },
    { TABLE, "{ " .. table.concat(members, ", ") .. " }" },
    { TRUE, "true" },
    { FALSE, "false" },
    { NIL, "nil" },
  } do
    if allows(shape, kind[1]) then
      kinds[#kinds + 1] = kind[2]
    end
  end
  return #kinds > 0 and table.concat(kinds, " or ") or "nothing"
end

--- Where the parts of a shape are, in words.
---@class hookperf.Layout
---@field tag integer?
---@field integer integer
---@field length integer
---@field bytes integer
---@field members { name: any, at: integer, shape: hookperf.Shape }[]

---@type table<hookperf.Shape, hookperf.Layout>
local layouts = setmetatable({}, { __mode = "k" })

---@param shape hookperf.Shape
---@return hookperf.Layout
function shapes.layout(shape)
  if not layouts[shape] then
    local layout = { tag = shapes.has_tag(shape) and 0 or nil, members = {} }
    layout.integer = layout.tag and 1 or 0
    layout.length = layout.integer
      + (allows(shape, INTEGER) and 1 or 0)
      + (shapes.has_top(shape) and 1 or 0)
    layout.bytes = layout.length + (shape.is_binary and 1 or 0)
    local at = layout.bytes + math.ceil((shape.capacity or 0) / 8)
    for i, name in ipairs(shapes.names(shape.members)) do
      layout.members[i] = { name = name, at = at, shape = shape.members[name] }
      at = at + shapes.words(shape.members[name])
    end
    layouts[shape] = layout
  end
  return layouts[shape]
end

return shapes
