--- Frames as scripts get them: plain tables that may be kept.
local int = require "hookperf.int"
local native = require "hookperf.native"
local new_table = require "table.new"

---@class hookperf.Frame
---@field addr hookperf.Int
---@field symbol string? the function
---@field offset hookperf.Int? from the start of the function; without one, in the file
---@field dso string? the path of the binary
---@field kernel boolean

local frames = {}

---@param frame any a `struct hp_frame`
---@return hookperf.Frame
function frames.one(frame)
  local dso = native.string(frame.dso)
  return {
    addr = int.unsigned(frame.addr),
    symbol = native.string(frame.symbol),
    offset = dso and int.unsigned(frame.offset),
    dso = dso,
    kernel = frame.kernel,
  }
end

--- Thousands of kept stacks are made of a few hundred frames, so they share the tables.
---@type table<integer, hookperf.Frame>
local by_key = setmetatable({}, { __mode = "v" })

---@param list any a `const struct hp_frames *`, which may be NULL
---@return hookperf.Frame[]?
function frames.list(list)
  if list == nil then
    return nil
  end
  local result = new_table(list.count, 0)
  for i = 1, list.count do
    local item = list.items[i - 1]
    local frame = by_key[item.key]
    if not frame then
      frame = frames.one(item)
      if item.key > 0 then
        by_key[item.key] = frame
      end
    end
    result[i] = frame
  end
  return result
end

return frames
