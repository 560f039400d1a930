--- Aggregations as text: a table or bars, or with --json a line for each row.
local format = require "hookperf.base.format"
local frames = require "hookperf.runtime.frames"
local int = require "hookperf.base.int"
local keys = require "hookperf.stores.keys"
local kinds = require "hookperf.stores.kinds"
local native = require "hookperf.runtime.native"
local report = require "hookperf.report"

local display = {}

--- What a key that is nil counts as.
display.UNKNOWN = "[unknown]"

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

--- A row's keys as their functions give them. A stack is a list of frames.
---@param store hookperf.Aggregate
---@param row hookperf.Row
---@return any[] shown
---@return table<integer, true> is_stack
function display.shown_keys(store, row)
  local shown, is_stack = {}, {}
  for i, key in ipairs(row.keys) do
    local text_of = key ~= display.UNKNOWN and store.key_texts[i]
    local text = text_of and text_of(key) or store.key_enums[i] and store.key_enums[i].names[key]
    is_stack[i] = store.key_texts[i] == frames.of_id
      or type(text) == "table" and type(text[1]) == "table"
      or nil
    shown[i] = text or is_stack[i] and {} or key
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
---@return string[] cells
---@return string stacks empty, or starting with a newline
local function key_cells(store, row)
  local shown, is_stack = display.shown_keys(store, row)
  local cells, stacks = {}, ""
  for i, key in ipairs(shown) do
    if is_stack[i] then
      stacks = stacks .. ("\n" .. report.stack(key)):gsub("\n", "\n    ")
    else
      cells[#cells + 1] = keys.text(key)
    end
  end
  return cells, stacks
end

---@param store hookperf.Aggregate
---@param rows hookperf.Row[]
---@return string
local function bars(store, rows)
  local blocks = {}
  for i, row in ipairs(rows) do
    local cells, stacks = key_cells(store, row)
    local about = format.escape(table.concat(cells, ", "))
    local title = store.name and format.escape(store.name) .. (#cells > 0 and ", " or "") or ""
    local heading = title .. about .. stacks
    blocks[i] = (heading ~= "" and title .. about .. ":" .. stacks .. "\n" or "")
      .. row.value:format()
  end
  return table.concat(blocks, "\n\n")
end

---@param store hookperf.Aggregate
---@param rows hookperf.Row[]
---@return string
local function columns(store, rows)
  local lines, stacks, width = {}, {}, 0
  for i, row in ipairs(rows) do
    lines[i], stacks[i] = key_cells(store, row)
    width = math.max(width, #lines[i])
  end
  local names, figures_of = kinds[store.kind].columns, kinds[store.kind].figures
  local header = names and {}
  for i, row in ipairs(rows) do
    lines[i][width + 1] = not header and store.unit(row.value) or nil
    if names then
      local figures = figures_of and figures_of(row.value) or row.value
      for column, name in ipairs(names) do
        local value = figures[name]
        header[width + column] = name
        lines[i][width + column] = name == "count" and value or value and store.unit(value)
      end
    end
  end
  local index = header and -1 or 0
  return (
    format.table(lines, header):gsub("[^\n]+", function(line)
      index = index + 1
      local stack = stacks[index] or ""
      return stack == "" and line or (index > 1 and stack or stack:sub(2)) .. "\n" .. line
    end)
  )
end

---@param store hookperf.Aggregate
---@param rows hookperf.Row[]
---@param time number? at which they were drained, which tells a program one interval from the next
---@return string text without a final newline
function display.text(store, rows, time)
  local title = store.name and format.escape(store.name) .. ":" or ""
  if native.info.prints_json then
    local lines = {}
    for i, row in ipairs(rows) do
      lines[i] = json_line(store, row, time)
    end
    return #rows > 0 and table.concat(lines, "\n")
      or report.json { name = store.name, kind = store.kind }
  elseif #rows == 0 then
    return title .. (store.name and " " or "") .. "(empty)"
  elseif store.kind == "hist" then
    return bars(store, rows)
  end
  local is_one_number = store.kind == "sum" and #rows == 1 and #rows[1].keys == 0
  return (store.name and title .. (is_one_number and " " or "\n") or "") .. columns(store, rows)
end

return display
