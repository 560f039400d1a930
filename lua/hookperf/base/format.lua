--- Text for people: units, escaping and aligned tables. hookperf.report offers these to scripts.
local bit = require "bit"
local buffer = require "string.buffer"
local check = require "hookperf.base.check"
local int = require "hookperf.base.int"

local band, byte = bit.band, string.byte

local format = {}

local SPACE, TILDE = byte " ", byte "~"

---@param value hookperf.Int|number
---@param units string[]
---@param steps number[] from each unit to the next
---@return string
local function scaled(value, units, steps)
  local number, unit = tonumber(value) --[[@as number]], 1
  while steps[unit] and math.abs(number) >= steps[unit] do
    number, unit = number / steps[unit], unit + 1
  end
  local size = math.abs(number)
  local decimals = (number % 1 == 0 or size >= 100) and 0 or size >= 10 and 1 or 2
  return ("%." .. decimals .. "f %s"):format(number, units[unit])
end

--- "512 B", "1.50 MiB".
---@param count hookperf.Int|number
---@return string
function format.bytes(count)
  check.number(count, "report.bytes: the count")
  local units = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" }
  return scaled(count, units, { 1024, 1024, 1024, 1024, 1024, 1024 })
end

--- "250 ns", "1.25 ms".
---@param nanoseconds hookperf.Int|number
---@return string
function format.duration(nanoseconds)
  check.number(nanoseconds, "report.duration: the time")
  return scaled(nanoseconds, { "ns", "us", "ms", "s" }, { 1000, 1000, 1000 })
end

--- The length of the valid UTF-8 sequence at `at`; nil if there is none.
---@param text string
---@param at integer
---@return integer?
local function sequence_length(text, at)
  local head = text:sub(at, at + 3)
  if head:find "^[\194-\223][\128-\191]" then
    return 2
  elseif head:find "^[\224-\239][\128-\191][\128-\191]" then
    return not (head:find "^\224[\128-\159]" or head:find "^\237[\160-\191]") and 3 or nil
  elseif head:find "^[\240-\244][\128-\191][\128-\191][\128-\191]" then
    return not (head:find "^\240[\128-\143]" or head:find "^\244[\144-\191]") and 4 or nil
  end
  return nil
end

---@param character string
---@return string
local function hex(character)
  return ("\\x%02x"):format(byte(character))
end

---@param run string of bytes that are not ASCII
---@return string
local function escape_run(run)
  local pieces, at = {}, 1
  while at <= #run do
    local length = not run:find("^\194[\128-\159]", at) and sequence_length(run, at)
    pieces[#pieces + 1] = length and run:sub(at, at + length - 1) or hex(run:sub(at, at))
    at = at + (length or 1)
  end
  return table.concat(pieces)
end

--- Whether it is all printable ASCII. The JIT compiles this, as it does no pattern.
---@param text string
---@return boolean
local function is_plain(text)
  for i = 1, #text do
    if byte(text, i) < SPACE or byte(text, i) > TILDE then
      return false
    end
  end
  return true
end

--- Text that is safe on a terminal and is valid UTF-8: other bytes become `\xNN`.
--- A thread may call itself anything, and so may a file.
---@param value any
---@return string
function format.escape(value)
  local text = int.tostring(value)
  return is_plain(text) and text
    or (text:gsub("[%z\1-\31\127]", hex):gsub("[\128-\255]+", escape_run))
end

---@param text string
---@return integer
function format.width(text)
  local width = 0
  for i = 1, #text do
    width = width + (band(byte(text, i), 0xc0) == 0x80 and 0 or 1)
  end
  return width
end

--- Lines up cells in columns. A column of numbers and quantities goes to the right, and one that
--- has no cell is left out. The cells wait in one buffer, since there may be millions.
---@class hookperf.Grid
---@field private items string.buffer verbatim texts, ends of lines, and cells. A cell is
--- one number for its column and its width, and then its text or its integer
---@field private widths table<integer, integer>
---@field private is_text table<integer, boolean>
local Grid = {}
Grid.__index = Grid

local END_OF_LINE, GAP, MOST_COLUMNS = true, 2, 2 ^ 20
-- Below this, a logarithm tells the digits for sure.
local MOST_PLAIN = 1e12

---@return hookperf.Grid
function format.grid()
  return setmetatable({ items = buffer.new(), widths = {}, is_text = {} }, Grid)
end

--- A line's cells come from left to right.
---@param column integer
---@param value any
---@param is_heading boolean?
function Grid:put(column, value, is_heading)
  local cell = value
  local width
  -- An integer waits as it is, which spares making its text twice.
  if type(value) == "number" and value % 1 == 0 and value >= 1 and value < MOST_PLAIN then
    width = math.floor(math.log10(value + 0.5)) + 1
  else
    cell = type(value) == "nil" and "" or format.escape(value)
    width = format.width(cell)
    if not (self.is_text[column] or is_heading or cell == "") then
      self.is_text[column] = not cell:find "^%-?[%d.]+ ?[%a%%]?%a?%a?$"
    end
  end
  self.widths[column] = math.max(self.widths[column] or 0, width)
  self.items:encode(column + width * MOST_COLUMNS):encode(cell)
end

function Grid:end_line() self.items:encode(END_OF_LINE) end

--- Text that comes before the next line.
---@param text string
function Grid:put_verbatim(text) self.items:encode(text) end

--- Empties it.
---@return string text without a final newline
function Grid:text()
  local starts, next_start = {}, 0
  for column = 1, table.maxn(self.widths) do
    starts[column] = next_start
    next_start = next_start + (self.widths[column] and self.widths[column] + GAP or 0)
  end
  local items, out, position = self.items, buffer.new(), 0
  while #items > 0 do
    local item = items:decode()
    if item == END_OF_LINE then
      out:put(#items > 0 and "\n" or "")
      position = 0
    elseif type(item) == "string" then
      out:put(item)
    else
      local column, width = item % MOST_COLUMNS, math.floor(item / MOST_COLUMNS)
      local cell = items:decode()
      local start = starts[column] + (self.is_text[column] and 0 or self.widths[column] - width)
      -- Spaces are written only when something follows them.
      if type(cell) == "string" and byte(cell, -1) == SPACE then
        local kept = cell:match "^(.-) *$"
        cell, width = kept, width - (#cell - #kept)
      end
      if cell ~= "" then
        out:put((" "):rep(start - position)):putf(type(cell) == "number" and "%d" or "%s", cell)
        position = start + width
      end
    end
  end
  items:free()
  return out:get()
end

--- Lines up rows of cells.
---@param rows table[] lists of cells, or what `counter:top` gives
---@param header string[]?
---@return string text without a final newline
function format.table(rows, header)
  local grid = format.grid()
  local function put_line(row, is_heading)
    for column = 1, table.maxn(check.type(row, "table", "report.table: a row")) do
      grid:put(column, row[column], is_heading)
    end
    grid:end_line()
  end
  check.type(rows, "table", "report.table: the rows")
  if header then
    put_line(header, true)
  end
  for _, row in ipairs(rows) do
    local is_entry = type(row) == "table" and rawget(row, "count") and table.maxn(row) == 0
    put_line(is_entry and { row.key, row.count } or row)
  end
  return grid:text()
end

return format
