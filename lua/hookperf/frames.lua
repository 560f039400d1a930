--- Frames as scripts get them: plain tables that may be kept.
local int = require "hookperf.int"
local native = require "hookperf.native"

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

---@param list any a `const struct hp_frames *`, which may be NULL
---@return hookperf.Frame[]?
function frames.list(list)
  if list == nil then
    return nil
  end
  local result = {}
  for i = 1, list.count do
    result[i] = frames.one(list.items[i - 1])
  end
  return result
end

return frames
