--- A sample's stack as a value that can be kept, and that is the same for the same code.
local hp = require "hookperf"

local stacks = {}

stacks.WITH_SOURCE = { source = true }

local WEAK_VALUES = { __mode = "v" }

-- Each lasts for as long as a tally refers to it.
local kept_frames, kept_lists = setmetatable({}, WEAK_VALUES), setmetatable({}, WEAK_VALUES)
local last_frame = 0

---@param frames hookperf.Frame[]|table[]
---@return hookperf.Frame[] frames an earlier list, if one has the same offsets of the same files
local function intern(frames)
  local numbers = {}
  for i, frame in ipairs(frames) do
    local place = not frame.kernel and frame.file_offset or frame.offset or 0
    local key = ("%s\0%s\0%x\0%d\0%s"):format(
      frame.dso, frame.symbol, place, frame.line or 0, frame.inlined or frame.build_id)
    if not kept_frames[key] then
      last_frame = last_frame + 1
      kept_frames[key], frame.number = frame, last_frame
    end
    frames[i] = kept_frames[key] or frame
    numbers[i] = frames[i].number
  end
  local key = table.concat(numbers, " ")
  local list = kept_lists[key] or frames
  kept_lists[key] = list
  return list
end

local MOST_LEAVES = 20000
local leaves, leaf_count = {}, 0

--- For a sample without a stack.
---@param s hookperf.Sample
---@return hookperf.Frame[]
function stacks.leaf_of(s)
  local ip, symbol, dso = s.ip, s.symbol, s.dso
  local known = ip and leaves[ip]
  if known and known.pid == s.pid and known.symbol == symbol and known.dso == dso then
    return known.frames
  elseif not ip then
    return intern { { addr = 0, symbol = symbol, dso = dso, kernel = s.kernel } }
  elseif leaf_count == MOST_LEAVES then
    leaves, leaf_count = {}, 0
  end
  local frames = intern { hp.symbolize(ip, s.pid or -1) }
  leaves[ip] = { pid = s.pid, symbol = symbol, dso = dso, frames = frames }
  leaf_count = leaf_count + 1
  return frames
end

--- The quick way. hookperf keeps each such stack to the end, and names it when it is asked to.
---@param s hookperf.Sample
---@return shelf.Stack?
function stacks.numbered(s)
  return s:path_id()
end

--- For a run without end: nothing is left of the stack once it is let go.
---@param s hookperf.Sample
---@return shelf.Stack?
function stacks.copied(s)
  local frames = s:stack(stacks.WITH_SOURCE)
  return frames and intern(frames)
end

return stacks
