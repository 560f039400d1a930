--- Aggregations as text: a table or bars, or with --json a line for each row.
local buffer = require "string.buffer"
local format = require "hookperf.base.format"
local frames = require "hookperf.runtime.frames"
local int = require "hookperf.base.int"
local keys = require "hookperf.stores.keys"
local kinds = require "hookperf.stores.kinds"
local native = require "hookperf.runtime.native"
local report = require "hookperf.report"

local display = {}

---@param value any
---@return string
local function plain_number(value)
  return int.normalize(value) and int.tostring(value) or ("%.2f"):format(value)
end

---@param name string?
---@return fun(value: any): string
function display.unit(name)
  if name == "ns" or name == "bytes" then
    return name == "ns" and format.duration or format.bytes
  end
  return name and function(value) return plain_number(value) .. " " .. name end or plain_number
end

--- A key as its function gives it. A stack is a list of frames.
---@param store hookperf.Aggregate
---@param i integer which of a row's keys it is
---@param key any
---@return any shown
---@return true? is_stack
local function shown_key(store, i, key)
  local text_of = key ~= keys.UNKNOWN and store.key_texts[i]
  local text = text_of and text_of(key) or store.key_enums[i] and store.key_enums[i].names[key]
  local is_stack = store.key_texts[i] == frames.of_id
    or type(text) == "table" and type(text[1]) == "table"
    or nil
  return text or is_stack and {} or key, is_stack
end

--- The same for all of a row's keys.
---@param store hookperf.Aggregate
---@param row hookperf.Row
---@return any[] shown
---@return table<integer, true> is_stack
function display.shown_keys(store, row)
  local shown, is_stack = {}, {}
  for i, key in ipairs(row.keys) do
    shown[i], is_stack[i] = shown_key(store, i, key)
  end
  return shown, is_stack
end

---@param store hookperf.Aggregate
---@param row hookperf.Row
---@param time number?
---@return string
local function json_line(store, row, time)
  local shown, is_stack = display.shown_keys(store, row)
  local items = {}
  for i, key in ipairs(shown) do
    items[i] = report.json(is_stack[i] and report.frames(key) or key)
  end
  return ('{"name":%s,"kind":"%s","keys":[%s],"value":%s%s}'):format(
    report.json(store.name),
    store.kind,
    table.concat(items, ","),
    report.json(row.value),
    time and ',"time":' .. report.json(time) or ""
  )
end

--- The keys that fit on a line, and the lines of those that are stacks.
---@param store hookperf.Aggregate
---@param row hookperf.Row
---@param cells any[] gets them, as numbers and texts
---@return integer count
---@return string stacks empty, or starting with a newline
local function key_cells(store, row, cells)
  local count, stacks = 0, ""
  for i = 1, #row.keys do
    local key, is_stack = shown_key(store, i, row.keys[i])
    if is_stack then
      stacks = stacks .. ("\n" .. report.stack(key)):gsub("\n", "\n    ")
    else
      count = count + 1
      cells[count] = type(key) == "number" and key or keys.text(key)
    end
  end
  return count, stacks
end

--- What it gives is good only until its next call.
---@alias hookperf.RowGetter fun(rank: integer): hookperf.Row

---@param store hookperf.Aggregate
---@param count integer
---@param row_at hookperf.RowGetter
---@return string
local function bars(store, count, row_at)
  local blocks = {}
  for i = 1, count do
    local row, cells = row_at(i), {}
    local _, stacks = key_cells(store, row, cells)
    for column, cell in ipairs(cells) do
      cells[column] = keys.text(cell)
    end
    local about = format.escape(table.concat(cells, ", "))
    local title = store.name and format.escape(store.name) .. (#cells > 0 and ", " or "") or ""
    local heading = title .. about .. stacks
    blocks[i] = (heading ~= "" and title .. about .. ":" .. stacks .. "\n" or "")
      .. row.value:format()
  end
  return table.concat(blocks, "\n\n")
end

---@param grid hookperf.Grid
---@param store hookperf.Aggregate
---@param value any a row's
local function put_figures(grid, store, value)
  local kind = kinds[store.kind]
  if not kind.columns then
    local is_plain = not store.unit_name and int.normalize(value)
    return grid:put(keys.MOST + 1, is_plain and value or store.unit(value))
  end
  local figures = kind.figures and kind.figures(value) or value
  for column, name in ipairs(kind.columns) do
    local figure = figures[name]
    local cell = name == "count" and figure or figure and store.unit(figure)
    grid:put(keys.MOST + column, cell)
  end
end

---@param store hookperf.Aggregate
---@param count integer
---@param row_at hookperf.RowGetter
---@param title string
---@return string
local function columns(store, count, row_at, title)
  local grid, names, cells = format.grid(), kinds[store.kind].columns, {}
  grid:put_verbatim(title)
  if names then
    for column, name in ipairs(names) do
      grid:put(keys.MOST + column, name, true)
    end
    grid:end_line()
  end
  for i = 1, count do
    local row = row_at(i)
    local width, stacks = key_cells(store, row, cells)
    if stacks ~= "" then
      grid:put_verbatim((i > 1 and stacks or stacks:sub(2)) .. "\n")
    end
    for column = 1, width do
      grid:put(column, cells[column])
    end
    put_figures(grid, store, row.value)
    grid:end_line()
  end
  return grid:text()
end

---@param store hookperf.Aggregate
---@param count integer
---@param row_at hookperf.RowGetter
---@param time number? at which they were drained, which tells a program one interval from the next
---@return string text without a final newline
function display.text(store, count, row_at, time)
  local title = store.name and format.escape(store.name) .. ":" or ""
  if native.info.prints_json then
    local lines = buffer.new()
    for i = 1, count do
      lines:put(i > 1 and "\n" or "", json_line(store, row_at(i), time))
    end
    return count > 0 and lines:get() or report.json { name = store.name, kind = store.kind }
  elseif count == 0 then
    return title .. (store.name and " " or "") .. "(empty)"
  elseif store.kind == "hist" then
    return bars(store, count, row_at)
  end
  local is_one_number = store.kind == "sum" and count == 1 and #row_at(1).keys == 0
  local heading = store.name and title .. (is_one_number and " " or "\n") or ""
  return columns(store, count, row_at, heading)
end

return display
