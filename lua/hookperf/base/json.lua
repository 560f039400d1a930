--- Writes JSON that is valid UTF-8 and safe inside a <script>, whatever bytes it is given.
local check = require "hookperf.base.check"
local ffi = require "ffi"
local format = require "hookperf.base.format"
local int = require "hookperf.base.int"

local json = {}

local DEEPEST = 100

local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\t"] = "\\t" }

---@param byte string
---@return string
local function escape_ascii(byte)
  return ESCAPES[byte] or ("\\u%04x"):format(byte:byte())
end

--- JSON cannot hold a byte that is not UTF-8, so it gets the four characters `\xNN`.
---@param bytes string
---@return string
local function escape_high(bytes)
  return (format.escape(bytes):gsub("\\", "\\\\"))
end

local MOST_REMEMBERED = 10000
local remembered, remembered_count = {}, 0

-- Under a name of its own, so that a script may declare the function as it likes.
ffi.cdef 'size_t hp_strspn(const char *, const char *) asm("strspn");'

local C = ffi.C --[[@as any]]
local PLAIN = " !#$%&'()*+,-./0123456789:;=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[]^_`"
  .. "abcdefghijklmnopqrstuvwxyz{|}~"

--- Remembers its results, because names repeat. Most need no gsub, which would end the trace of the
--- calling hook, and often leave the rest of it to the interpreter for good.
---@param text string
---@return string
local function encode_string(text)
  if not remembered[text] then
    if remembered_count == MOST_REMEMBERED then
      remembered, remembered_count = {}, 0
    end
    local escaped = C.hp_strspn(text, PLAIN) == #text and text
      or text:gsub('[%c"\\<]', escape_ascii):gsub("[\128-\255]+", escape_high)
    remembered[text], remembered_count = '"' .. escaped .. '"', remembered_count + 1
  end
  return remembered[text]
end

---@param object table<string, any>
---@param depth integer
---@return string
local function encode_object(object, depth)
  local members = {}
  for name, value in pairs(object) do
    members[#members + 1] = encode_string(tostring(name)) .. ":" .. json.encode(value, depth + 1)
  end
  table.sort(members)
  return "{" .. table.concat(members, ",") .. "}"
end

--- With no more digits than it takes to read the same number back.
---@param number number
---@return string
local function encode_fraction(number)
  local short = ("%.15g"):format(number)
  return tonumber(short) == number and short or ("%.17g"):format(number)
end

--- An object whose members keep their order, and are null where a value is nil. A name that comes
--- again is numbered.
---@param names string[]
---@param values any[]
---@return string
function json.record(names, values)
  local members, is_taken = {}, {}
  for i, name in ipairs(names) do
    local key, number = name, 1
    while is_taken[key] do
      number = number + 1
      key = ("%s #%d"):format(name, number)
    end
    members[i], is_taken[key] = encode_string(key) .. ":" .. json.encode(values[i]), true
  end
  return "{" .. table.concat(members, ",") .. "}"
end

--- For each class of hookperf's own, by its metatable: what gives the members that are written.
---@type table<table, fun(value: any): table>
json.figures = {}

--- Gives the JSON of a view that the runtime has made, and nil for other cdata.
---@type (fun(value: ffi.cdata*): string?)?
json.of_view = nil

--- A table with an item at 1 is an array. Integers are written in full, however wide.
--- JSON has no NaN or infinity, so those are null.
---@param value any
---@param depth integer?
---@return string
function json.encode(value, depth)
  local kind = type(value)
  depth = depth or 0
  if depth > DEEPEST then
    check.fail("report.json: tables are nested more than %d deep, or one holds itself", DEEPEST)
  elseif kind == "string" then
    return encode_string(value)
  elseif kind == "number" then
    local is_small_integer = value % 1 == 0 and math.abs(value) < 2 ^ 63
    return value - value ~= 0 and "null"
      or is_small_integer and ("%d"):format(value)
      or encode_fraction(value)
  elseif int.is_wide(value) then
    return ((value < 0 and "%d" or "%u"):format(value))
  elseif kind == "cdata" then
    local of_view = json.of_view and json.of_view(value)
    return of_view or json.encode(tonumber(value) or format.escape(value))
  elseif kind == "nil" or kind == "boolean" then
    return kind == "nil" and "null" or tostring(value)
  elseif kind ~= "table" then
    check.fail("report.json: JSON cannot hold a %s", kind)
  elseif json.figures[getmetatable(value)] then
    return encode_object(json.figures[getmetatable(value)](value), depth)
  elseif type(value[1]) == "nil" then
    return encode_object(value, depth)
  end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = json.encode(item, depth + 1)
  end
  return "[" .. table.concat(items, ",") .. "]"
end

return json
