--- Reads the JSON that json.lua writes, where that has neither fractions nor nulls.
local int = require "hookperf.base.int"

local DEEPEST = 100
local ESCAPES = { ['"'] = '"', ["\\"] = "\\", n = "\n", t = "\t" }
local MALFORMED = {}

---@param text string
---@param at integer of the opening quote
---@return string value
---@return integer after
local function read_string(text, at)
  local parts = {}
  while true do
    local plain, stop, after = text:match('^([^"\\]*)(["\\])()', at + 1)
    parts[#parts + 1] = plain or error(MALFORMED)
    if stop == '"' then
      return table.concat(parts), after
    end
    local code = text:match("^u00([0-7]%x)", after)
    parts[#parts + 1] = code and string.char(tonumber(code, 16))
      or ESCAPES[text:sub(after, after)]
      or error(MALFORMED)
    at = after + (code and 4 or 0)
  end
end

local read

---@param text string
---@param at integer of the opening bracket
---@param close "]"|"}"
---@param depth integer
---@return table value
---@return integer after
local function read_table(text, at, close, depth)
  local members = {}
  if text:sub(at + 1, at + 1) == close then
    return members, at + 2
  end
  repeat
    local key = #members + 1 ---@type any
    if close == "}" then
      key, at = read(text, at + 1, depth)
      if type(key) ~= "string" or text:sub(at, at) ~= ":" then
        error(MALFORMED)
      end
    end
    members[key], at = read(text, at + 1, depth)
  until text:sub(at, at) ~= ","
  if text:sub(at, at) ~= close then
    error(MALFORMED)
  end
  return members, at + 1
end

---@param text string
---@param at integer
---@param depth integer
---@return any value
---@return integer after
function read(text, at, depth)
  local first = text:sub(at, at)
  if first == '"' then
    return read_string(text, at)
  elseif (first == "[" or first == "{") and depth < DEEPEST then
    return read_table(text, at, first == "[" and "]" or "}", depth + 1)
  end
  local word, after = text:match("^(%-?%w*)()", at)
  if word == "true" or word == "false" then
    return word == "true", after
  end
  return word:find "^%-?%d+$" and int.parse(word) or error(MALFORMED), after
end

---@param text string
---@return any value nil if the text is malformed
return function(text)
  local ok, value, after = pcall(read, text, 1, 0)
  if not ok and value ~= MALFORMED then
    error(value, 0)
  end
  return ok and after == #text + 1 and value or nil
end
