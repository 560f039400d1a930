--- Text for people: units, escaping and aligned tables. hookperf.report offers these to scripts.
local check = require "hookperf.base.check"
local int = require "hookperf.base.int"

local format = {}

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

---@param byte string
---@return string
local function hex(byte)
  return ("\\x%02x"):format(byte:byte())
end

--- Text that is safe on a terminal and is valid UTF-8: other bytes become `\xNN`.
--- A thread may call itself anything, and so may a file.
---@param value any
---@return string
function format.escape(value)
  local text = int.tostring(value):gsub("[%z\1-\31\127]", hex)
  return (text:gsub("[\128-\255]+", function(run)
    local pieces, at = {}, 1
    while at <= #run do
      local length = not run:find("^\194[\128-\159]", at) and sequence_length(run, at)
      pieces[#pieces + 1] = length and run:sub(at, at + length - 1) or hex(run:sub(at, at))
      at = at + (length or 1)
    end
    return table.concat(pieces)
  end))
end

---@param text string
---@return integer
function format.width(text)
  return select(2, text:gsub("[^\128-\191]", ""))
end

--- Lines up rows of cells. A column of numbers and quantities goes to the right.
---@param rows table[] lists of cells, or what `counter:top` gives
---@param header string[]?
---@return string text without a final newline
function format.table(rows, header)
  local lines, widths, is_text = { header }, {}, {}
  for _, row in ipairs(check.type(rows, "table", "report.table: the rows")) do
    local is_entry = type(row) == "table" and rawget(row, "count") and table.maxn(row) == 0
    lines[#lines + 1] = is_entry and { row.key, row.count } or row
  end
  for i, row in ipairs(lines) do
    local cells = {}
    for column = 1, table.maxn(check.type(row, "table", "report.table: a row")) do
      local cell = type(row[column]) == "nil" and "" or format.escape(row[column])
      local is_quantity = cell == "" or cell:find "^%-?[%d.]+ ?[%a%%]?%a?%a?$"
      is_text[column] = is_text[column] or (row ~= header and not is_quantity)
      widths[column], cells[column] = math.max(widths[column] or 0, format.width(cell)), cell
    end
    lines[i] = cells
  end
  local texts = {}
  for i, cells in ipairs(lines) do
    for column, cell in ipairs(cells) do
      local padding = (" "):rep(widths[column] - format.width(cell))
      cells[column] = is_text[column] and cell .. padding or padding .. cell
    end
    texts[i] = table.concat(cells, "  "):match "^(.-) *$"
  end
  return table.concat(texts, "\n")
end

return format
