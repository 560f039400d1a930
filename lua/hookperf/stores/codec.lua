--- Between a Lua value and the words of a shape. The code for each shape is written out as Lua, so
--- that it looks nothing up, and the JIT compiles each with its own types.
local ffi = require "ffi"
local int = require "hookperf.base.int"
local shapes = require "hookperf.stores.shape"
local stack_ids = require "hookperf.runtime.stack_ids"

local T = shapes.tags

local codec = {}

ffi.cdef 'size_t hp_strnlen(const char *, size_t) asm("strnlen");'

local strnlen, Bytes = (ffi.C --[[@as any]]).hp_strnlen, ffi.typeof "const char *"

--- What the texts can use.
local KIT = { ffi = ffi, int = int, math = math, type = type, Unsigned = ffi.typeof "uint64_t" }
KIT.final = stack_ids.final

function KIT.text(words, capacity)
  return (ffi.string(words, strnlen(ffi.cast(Bytes, words), capacity)))
end

function KIT.list(words, stride, read)
  local list = {}
  for i = 1, tonumber(words[0]) do
    list[i] = read(words + 1 + (i - 1) * stride)
  end
  return list
end

local HEAD = "local kit = ...; local ffi, int, math, type = kit.ffi, kit.int, kit.math, kit.type; "
  .. "local Unsigned, text, list, final = kit.Unsigned, kit.text, kit.list, kit.final; "

--- Runs a chunk that has the texts below in it.
---@param source string
---@param ... any its arguments, after one that those texts need
---@return any
function codec.load(source, ...)
  return assert(loadstring(HEAD .. source, "=[hookperf.stores.codec]"))(KIT, ...)
end

---@param name string|number
---@return string
local function spell(name) return (type(name) == "number" and "%a" or "%q"):format(name) end

--- By a tag: the expression for a value of that type.
---@type table<integer, fun(shape: hookperf.Shape, layout: hookperf.Layout, at: integer): string>
local READERS = {}

READERS[T.INTEGER] = function(shape, layout, at)
  local signed = ("final(int.signed(words[%d]))"):format(at + layout.integer)
  local unsigned = ("final(int.unsigned(ffi.cast(Unsigned, words[%d])))"):format(
    at + layout.integer
  )
  if shapes.has_top(shape) then
    return ("words[%d] ~= 0 and %s or %s"):format(at + layout.integer + 1, unsigned, signed)
  end
  return shape.is_wide and unsigned or signed
end

READERS[T.STRING] = function(shape, layout, at)
  if shape.is_binary then
    return ("ffi.string(words + %d, words[%d])"):format(at + layout.bytes, at + layout.length)
  end
  return ("text(words + %d, %d)"):format(at + layout.bytes, shape.capacity)
end

READERS[T.TABLE] = function(shape, layout, at)
  if shape.item then
    local item, stride = codec.reading(shape.item, 0), shapes.words(shape.item)
    return ("list(words + %d, %d, function(words) return %s end)"):format(at, stride, item)
  end
  local texts = {}
  for i, member in ipairs(layout.members) do
    texts[i] = ("[%s] = %s"):format(spell(member.name), codec.reading(member.shape, at + member.at))
  end
  return "{ " .. table.concat(texts, ", ") .. " }"
end

READERS[T.TRUE] = function() return "true" end

--- The expression for the value that starts at `words[at]`.
---@param shape hookperf.Shape
---@param at integer
---@return string
function codec.reading(shape, at)
  local layout, texts = shapes.layout(shape), {}
  for _, tag in ipairs { T.INTEGER, T.STRING, T.TABLE, T.TRUE } do
    if shapes.allows(shape, tag) then
      local test = layout.tag and ("words[%d] == %d and "):format(at, tag) or ""
      texts[#texts + 1] = ("%s(%s)"):format(test, READERS[tag](shape, layout, at))
    end
  end
  -- The last operand of `or` may be false or nil, and `and` makes the one of the other.
  if shapes.allows(shape, T.FALSE) then
    texts[#texts + 1] = layout.tag and ("(words[%d] == %d or nil) and false"):format(at, T.FALSE)
      or "false"
  else
    texts[#texts + 1] = "nil"
  end
  return "(" .. table.concat(texts, " or ") .. ")"
end

--- By a tag: the test for that type, and the statements that write `value` if it has that.
---@type table<integer, fun(shape: hookperf.Shape, layout: any, at: integer): string, string>
local WRITERS = {}

WRITERS[T.INTEGER] = function(shape, layout, at)
  local test, index = 'type(value) == "number" or type(value) == "cdata"', at + layout.integer
  if not shape.is_wide then
    return test, ("words[%d] = value"):format(index)
  end
  local top = shapes.has_top(shape) and ("words[%d] = 1"):format(index + 1) or ""
  local text = "if int.is_large(value) then words[%d] = 0ULL + value; %s "
  return test, text:format(index, top) .. ("else words[%d] = value end"):format(index)
end

WRITERS[T.STRING] = function(shape, layout, at)
  local text = "local length = math.min(#value, %d); ffi.copy(words + %d, value, length) "
  local length = shape.is_binary and ("words[%d] = length"):format(at + layout.length) or ""
  return 'type(value) == "string"', text:format(shape.capacity, at + layout.bytes) .. length
end

WRITERS[T.TABLE] = function(_, layout, at)
  local texts = {}
  for i, member in ipairs(layout.members) do
    local text = codec.writing(member.shape, at + member.at)
    texts[i] = ("do local value = value[%s]; %s end"):format(spell(member.name), text)
  end
  return 'type(value) == "table"', table.concat(texts, " ")
end

WRITERS[T.TRUE] = function() return "value == true", "" end

WRITERS[T.FALSE] = function() return "value == false", "" end

--- The statement that writes `value` over zeros from `words[at]` on. A string that is too long is
--- cut, and a value of another type is nil.
---@param shape hookperf.Shape
---@param at integer
---@return string
function codec.writing(shape, at)
  local layout, texts = shapes.layout(shape), { "if false then" }
  local function tagging(tag) return layout.tag and ("words[%d] = %d;"):format(at, tag) or "" end
  for _, tag in ipairs { T.INTEGER, T.STRING, T.TABLE, T.TRUE, T.FALSE } do
    if shapes.allows(shape, tag) then
      local test, statements = WRITERS[tag](shape, layout, at)
      texts[#texts + 1] = ("elseif %s then %s %s"):format(test, tagging(tag), statements)
    end
  end
  return ("%s else %s end"):format(table.concat(texts, " "), tagging(T.NIL))
end

---@type table<hookperf.Shape, function>, table<hookperf.Shape, function>
local readers, writers = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "k" })

local function verbatim(integer) return integer end

---@param shape hookperf.Shape
---@param words any a `const int64_t *`
---@param is_verbatim boolean? leaves the provisional id of a stack as it is
---@return any
function codec.read(shape, words, is_verbatim)
  readers[shape] = readers[shape]
    or codec.load(("return function(words, final) return %s end"):format(codec.reading(shape, 0)))
  return readers[shape](words, is_verbatim and verbatim or stack_ids.final)
end

---@param shape hookperf.Shape
---@param value any
---@param words any an `int64_t *`, to zeros
function codec.write(shape, value, words)
  writers[shape] = writers[shape]
    or codec.load(("return function(value, words) %s end"):format(codec.writing(shape, 0)))
  writers[shape](value, words)
end

return codec
