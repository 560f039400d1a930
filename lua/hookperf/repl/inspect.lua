--- Values as the prompt shows them: readable, and cut at a sensible length.
local int = require "hookperf.base.int"
local report = require "hookperf.report"

local inspect = {}

local MOST_ENTRIES, MOST_DEPTH, MOST_LINES = 40, 4, 200
local LINE_WIDTH, LONGEST_STRING, LONGEST_TEXT = 76, 200, 16384

---@param text string
---@param longest integer
---@return string kept
---@return string remark
local function cut(text, longest)
  return text:sub(1, longest), #text > longest and ("... (%d bytes)"):format(#text) or ""
end

---@param value any
---@return boolean
function inspect.is_map(value) return getmetatable(value) == "BPF map" end

--- The names inside one of hookperf's views, which `next` cannot walk; nil for other values.
---@param value any
---@return (string|integer)[]?
function inspect.members(value)
  local metatable = type(value) == "userdata" and debug.getmetatable(value)
  if not metatable or not (metatable.__members or metatable.__bytes) then
    return nil
  end
  local keys = {}
  for name in pairs(metatable.__members or {}) do
    keys[#keys + 1] = name
  end
  for index = 1, metatable.__len and #value or 0 do
    keys[index] = index
  end
  return keys
end

---@param value any
---@return boolean
local function is_frame(value)
  return type(value) == "table"
    and int.normalize(rawget(value, "addr")) ~= nil
    and type(rawget(value, "kernel")) == "boolean"
    and not rawget(value, "event")
end

---@param frame hookperf.Frame
---@return string
local function frame_text(frame)
  local offset = frame.offset and ("+0x%x"):format(frame.offset) or ""
  local where = frame.symbol and ("%s%s (%s)"):format(frame.symbol, offset, frame.dso)
    or (frame.dso or "[unknown]") .. offset
  return report.escape(("%16x %s"):format(frame.addr, where))
end

---@param a any
---@param b any
---@return boolean
local function precedes(a, b)
  local a_number, b_number =
    int.is_wide(a) or type(a) == "number", int.is_wide(b) or type(b) == "number"
  if a_number and b_number then
    return int.less(a, b)
  elseif a_number or b_number then
    return a_number
  elseif type(a) ~= type(b) then
    return type(a) < type(b)
  end
  return type(a) == "string" and a < b
end

--- The first entries, by key, and how many there are in all.
---@param value any
---@return { key: any, value: any }[]
---@return integer total
local function entries_of(value)
  local entries, total = {}, 0
  local function add(key, member)
    total = total + 1
    -- An insertion into a short list, so that a table of millions is never copied.
    local at = #entries + 1
    while at > 1 and precedes(key, entries[at - 1].key) do
      at = at - 1
    end
    if at <= MOST_ENTRIES then
      table.insert(entries, at, { key = key, value = member })
      entries[MOST_ENTRIES + 1] = nil
    end
  end
  if inspect.is_map(value) then
    for key, member in value:pairs() do
      add(key, member)
    end
  elseif type(value) == "table" then
    for key, member in next, value do
      add(key, member)
    end
  else
    for _, key in ipairs(inspect.members(value) or {}) do
      add(key, value[key])
    end
  end
  return entries, total
end

local format

---@param value any
---@param path table<any, true> the containers around it
---@param depth integer
---@return string
local function container_text(value, path, depth)
  local title = inspect.is_map(value) and tostring(value) .. " " or ""
  if path[value] or depth > MOST_DEPTH then
    return title .. (path[value] and "<cycle>" or "{...}")
  end
  if title ~= "" and not require("hookperf.bpf.map").describe(value).is_keyed then
    return tostring(value)
  end
  local listed, entries, total = pcall(entries_of, value)
  if not listed then
    return title .. "<" .. tostring(entries) .. ">"
  end

  local items, width = {}, 0
  path[value] = true
  for i, entry in ipairs(entries) do
    local key, label = entry.key, ""
    if type(key) == "string" and key:find "^[%a_][%w_]*$" and title == "" then
      label = key .. " = "
    elseif not rawequal(key, i) or title ~= "" then
      label = "[" .. format(key, path, depth + 1) .. "] = "
    end
    items[i] = label .. format(entry.value, path, depth + 1)
    width = width + (items[i]:find "\n" and LINE_WIDTH or #items[i] + 2)
    if width > MOST_LINES * LINE_WIDTH then
      break
    end
  end
  path[value] = nil
  if total > #items then
    items[#items + 1] = ("... (%d more)"):format(total - #items)
  end

  local separator = entries[1] and is_frame(entries[1].value) and "\n" or ",\n"
  if width + #title < LINE_WIDTH - 2 * depth then
    return title .. (#items > 0 and "{ " .. table.concat(items, ", ") .. " }" or "{}")
  end
  return title .. "{\n  " .. table.concat(items, separator):gsub("\n", "\n  ") .. "\n}"
end

---@param value any
---@param path table<any, true>
---@param depth integer
---@return string
function format(value, path, depth)
  local metatable = getmetatable(value)
  if type(value) == "string" then
    local text, remark = cut(value, LONGEST_STRING)
    return '"' .. report.escape((text:gsub('["\\]', "\\%0"))) .. '"' .. remark
  elseif is_frame(value) then
    return frame_text(value)
  elseif inspect.is_map(value) or inspect.members(value) then
    return container_text(value, path, depth)
  elseif type(value) == "table" and not (type(metatable) == "table" and metatable.__tostring) then
    return container_text(value, path, depth)
  end
  return int.tostring(value)
end

--- A string at the top is shown as it is, so that a report stays one.
---@param value any
---@return string
function inspect.value(value)
  if type(value) == "string" then
    local text, remark = cut(value, LONGEST_TEXT)
    return text:gsub("[^\n\t]+", report.escape) .. remark
  end
  local text, lines = format(value, {}, 1), 0
  for position in text:gmatch "()\n" do
    lines = lines + 1
    if lines == MOST_LINES then
      return text:sub(1, position --[[@as integer]]) .. "... (cut at " .. MOST_LINES .. " lines)"
    end
  end
  return text
end

return inspect
