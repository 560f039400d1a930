--- Writes JSON that is valid UTF-8 and safe inside a <script>, whatever bytes it is given.
local memo = require "shelf.memo"
local report = require "hookperf.report"

local json = {}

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
  return (report.escape(bytes):gsub("\\", "\\\\"))
end

--- Remembers its results, because names repeat and gsub is not compiled.
---@type fun(text: string): string
json.string = memo.recent(function(text)
  return '"' .. text:gsub('[%c"\\<]', escape_ascii):gsub("[\128-\255]+", escape_high) .. '"'
end)

---@param object table<string, any>
---@return string
local function encode_object(object)
  local members = {}
  for name, value in pairs(object) do
    members[#members + 1] = json.string(name) .. ":" .. json.encode(value)
  end
  table.sort(members)
  return "{" .. table.concat(members, ",") .. "}"
end

--- A table with an item at 1 is an array. Integers are written in full, however wide.
--- JSON has no NaN or infinity, so those are null.
---@param value any
---@return string
function json.encode(value)
  local kind = type(value)
  if kind == "string" then
    return json.string(value)
  elseif kind == "number" then
    local is_small_integer = value % 1 == 0 and math.abs(value) < 2 ^ 63
    return value - value ~= 0 and "null" or (is_small_integer and "%d" or "%.17g"):format(value)
  elseif kind == "cdata" then
    local digits = report.escape(value)
    return digits:find "^%-?%d+$" and digits or json.encode(tonumber(value) or digits)
  elseif kind == "nil" or kind == "boolean" then
    return kind == "nil" and "null" or tostring(value)
  elseif type(value[1]) == "nil" then
    return encode_object(value)
  end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = json.encode(item)
  end
  return "[" .. table.concat(items, ",") .. "]"
end

return json
