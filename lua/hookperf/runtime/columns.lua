--- `hp.columns`: a table that is printed a line at a time, as things happen.
local check = require "hookperf.base.check"
local format = require "hookperf.base.format"
local json = require "hookperf.base.json"
local list_of = require "hookperf.base.list_of"
local native = require "hookperf.runtime.native"

---@class hookperf.Column
---@field [1] string? the heading; without one, the column is only in JSON
---@field width integer? without one, it grows with its cells
---@field right boolean? aligns it to the right
---@field key string? its name in JSON, which is otherwise the heading
---@field format (fun(value: any): any)? gives a cell's text. JSON has the value itself

---@class hookperf.ShownColumn
---@field index integer of its cell in a row
---@field heading string
---@field width integer
---@field is_fixed boolean
---@field right boolean?
---@field format (fun(value: any): any)?

local columns = {}

local NARROWEST, MOST_WIDTH = 7, 1000
local COLUMN =
  { "string", width = "number", right = "boolean", key = "string", format = "function" }

---@param names (string|hookperf.Column)[]
---@return hookperf.ShownColumn[] shown
---@return string[] keys of all
local function read_columns(names)
  local shown, keys, is_taken = {}, {}, {}
  for i, name in ipairs(check.type(names, "table", "hp.columns: the names")) do
    local given = type(name) == "table" and check.options(name, COLUMN, "hp.columns") or { name }
    local heading = (given[1] or not given.key) and check.text(given[1], "hp.columns: a heading")
    local width = given.width and check.integer(given.width, 1, MOST_WIDTH, "hp.columns: a width")
    local key = given.key or heading
    if is_taken[key] then
      check.fail("hp.columns: two columns are named '%s'; give one of them a `key`", key)
    end
    keys[i], is_taken[key] = key, true
    if heading then
      shown[#shown + 1] = {
        index = i,
        heading = heading,
        width = width or math.max(#heading, NARROWEST),
        is_fixed = width ~= nil,
        right = given.right,
        format = given.format,
      }
    end
  end
  if #shown == 0 then
    check.fail 'hp.columns: name the columns, as in hp.columns { "PID", "COMM" }'
  end
  return shown, keys
end

---@param column hookperf.ShownColumn
---@param cells any[]
---@return any
local function cell_of(column, cells)
  local value = cells[column.index]
  if column.format and type(value) ~= "nil" then
    value = column.format(value)
  end
  return type(value) == "nil" and "?" or value
end

---@param shown hookperf.ShownColumn[]
---@param cells any[]? nil for the headings
---@return string
local function aligned(shown, cells)
  local texts = {}
  for i, column in ipairs(shown) do
    local text = format.escape(not cells and column.heading or cell_of(column, cells or {}))
    local width = format.width(text)
    if not column.is_fixed then
      column.width = math.max(column.width, width)
    end
    local padding = (" "):rep(column.width - width)
    if column.right then
      texts[i] = padding .. text
    else
      texts[i] = i < #shown and text .. padding or text
    end
  end
  return table.concat(texts, " ")
end

---@param names (string|hookperf.Column)[]
---@return fun(...: any) print_row
---@return fun() print_headings does so only once
function columns.new(names)
  local shown, keys = read_columns(names)
  local prints_json = native.info.prints_json
  local has_headings = prints_json
  native.shared.can_print_json = true

  local function print_headings()
    if not has_headings then
      has_headings = true
      print(aligned(shown))
    end
  end

  return function(...)
    if select("#", ...) > #keys then
      check.fail("this row has %d cells for %d columns", select("#", ...), #keys)
    end
    print_headings()
    print(prints_json and json.record(keys, list_of(...)) or aligned(shown, list_of(...)))
  end, print_headings
end

return columns
