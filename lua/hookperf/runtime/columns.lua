--- `hp.columns`: a table that is printed a line at a time, as things happen.
local check = require "hookperf.base.check"
local format = require "hookperf.base.format"
local json = require "hookperf.base.json"
local native = require "hookperf.runtime.native"

---@class hookperf.Column
---@field [1] string the heading
---@field width integer? without one, it grows with its cells
---@field right boolean? aligns it to the right
---@field key string? its name in JSON, which is otherwise the heading

local columns = {}

local NARROWEST, MOST_WIDTH = 7, 1000
local COLUMN = { "string", width = "number", right = "boolean", key = "string" }

---@param names (string|hookperf.Column)[]
---@return table[]
local function read_columns(names)
  local list, keys = {}, {}
  for i, name in ipairs(check.type(names, "table", "hp.columns: the names")) do
    local given = type(name) == "table" and check.options(name, COLUMN, "hp.columns") or { name }
    local heading = check.text(given[1], "hp.columns: a heading")
    local width = given.width and check.integer(given.width, 1, MOST_WIDTH, "hp.columns: a width")
    local key = given.key or heading
    if keys[key] then
      check.fail("hp.columns: two columns are named '%s'; give one of them a `key`", key)
    end
    keys[key] = true
    list[i] = { heading = heading, key = key, right = given.right, is_fixed = width ~= nil }
    list[i].width = width or math.max(#heading, NARROWEST)
  end
  if #list == 0 then
    check.fail 'hp.columns: name the columns, as in hp.columns { "PID", "COMM" }'
  end
  return list
end

---@param list table[]
---@param cells any[]
---@return string
local function aligned(list, cells)
  local texts = {}
  for i, column in ipairs(list) do
    local text = format.escape(type(cells[i]) == "nil" and "?" or cells[i])
    local width = format.width(text)
    if not column.is_fixed then
      column.width = math.max(column.width, width)
    end
    local padding = (" "):rep(column.width - width)
    if column.right then
      texts[i] = padding .. text
    else
      texts[i] = i < #list and text .. padding or text
    end
  end
  return table.concat(texts, " ")
end

---@param list table[]
---@param cells any[]
---@return string
local function as_json(list, cells)
  local members = {}
  for i, column in ipairs(list) do
    local value = type(cells[i]) == "nil" and "null" or json.encode(cells[i])
    members[i] = json.encode(column.key) .. ":" .. value
  end
  return "{" .. table.concat(members, ",") .. "}"
end

---@param names (string|hookperf.Column)[]
---@return fun(...: any) print_row
---@return fun() print_headings does so only once
function columns.new(names)
  local list, has_headings = read_columns(names), native.info.prints_json
  local line_of = native.info.prints_json and as_json or aligned

  local function print_headings()
    if not has_headings then
      local headings = {}
      for i, column in ipairs(list) do
        headings[i] = column.heading
      end
      has_headings = true
      print(aligned(list, headings))
    end
  end

  return function(...)
    if select("#", ...) > #list then
      check.fail("this row has %d cells for %d columns", select("#", ...), #list)
    end
    print_headings()
    print(line_of(list, { ... }))
  end, print_headings
end

return columns
