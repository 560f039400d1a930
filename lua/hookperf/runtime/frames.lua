--- Frames as scripts get them: plain tables that may be kept.
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"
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

--- Thousands of kept stacks are made of a few hundred frames, whose strings are made only once.
---@type table<integer, hookperf.Frame>
local by_key = {}

--- A metamethod could ask for another stack, over the one that is being copied.
---@param value any
---@return boolean
function frames.is_plain(value)
  return type(value) == "table" and not debug.getmetatable(value)
end

---@param item any a `const struct hp_frame *`
---@param frame table? to fill, instead of a new one
---@return hookperf.Frame frame the script's own, to change as it likes
local function copy_of(item, frame)
  local known = by_key[item.key] or frames.one(item)
  if item.key > 0 then
    by_key[item.key] = known
  elseif not frame then
    return known
  end
  frame = frames.is_plain(frame) and frame or new_table(0, 5)
  frame.addr, frame.offset, frame.kernel = known.addr, known.offset, known.kernel
  frame.symbol, frame.dso = known.symbol, known.dso
  return frame
end

---@param list any a `const struct hp_frames *`, which may be NULL
---@param earlier hookperf.Frame[]? a result whose tables are to be used again
---@return hookperf.Frame[]?
function frames.list(list, earlier)
  if list == nil then
    return nil
  end
  local result = earlier or new_table(list.count, 0)
  for i = 1, list.count do
    result[i] = copy_of(list.items[i - 1], result[i])
  end
  for i = #result, list.count + 1, -1 do
    result[i] = nil
  end
  return result
end

return frames
