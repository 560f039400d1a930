--- A sample's stack as a value that can be kept, and that is the same for the same code.
local hp = require "hookperf"
local new_table = require "table.new"
local path = require "shelf.path"

local stacks = {}

stacks.WITH_SOURCE = { source = true }

local WEAK_VALUES = { __mode = "v" }

-- Each lasts for as long as a tally refers to it. Frames at one offset are chained by `other`.
local kept_frames, kept_lists = setmetatable({}, WEAK_VALUES), setmetatable({}, WEAK_VALUES)
local last_frame, numbers = 0, {}

--- Takes a frame that is new out of the list, and leaves the others to be filled again.
---@param frames (hookperf.Frame|table|false)[]
---@param index integer
---@return table frame an earlier one, if that is at the same offset of the same file
local function intern_frame(frames, index)
  local frame = frames[index] --[[@as table]]
  local place = (frame.kernel or frame.generated) and frame.addr or frame.file_offset or 0
  local known = kept_frames[place]
  while known do
    if known.symbol == frame.symbol and known.dso == frame.dso and known.line == frame.line
      and known.inlined == frame.inlined and known.build_id == frame.build_id then
      return known
    end
    known = known.other
  end
  last_frame, frames[index] = last_frame + 1, false
  kept_frames[place], frame.other, frame.number = frame, kept_frames[place], last_frame
  return frame
end

---@param frames hookperf.Frame[]|table[]
---@return hookperf.Frame[] frames an earlier list, if one has the same frames
local function intern(frames)
  local list = new_table(#frames, 0)
  for i = 1, #frames do
    list[i] = intern_frame(frames, i)
    numbers[i] = list[i].number
  end
  local key = path.pack(numbers, #list)
  list = kept_lists[key] or list
  kept_lists[key] = list
  return list
end

local MOST_LEAVES = 20000
local leaves, leaf_count = {}, 0

--- For a sample without a stack: its own frame, after any that were inlined there.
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
  local frames = intern(select(2, hp.symbolize(ip, s.pid or -1, stacks.WITH_SOURCE)))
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

local reused = {}

--- For a run without end: nothing is left of the stack once it is let go.
---@param s hookperf.Sample
---@return hookperf.Frame[]?
function stacks.copied(s)
  local frames = s:stack(stacks.WITH_SOURCE, reused)
  return frames and intern(frames)
end

local MOST_NUMBERED = 4000
-- A stack that is named at the end has what debuginfod has sent by then.
local DOWNLOAD_TIME = (os.getenv "DEBUGINFOD_URLS" or "") ~= "" and 300e9 or 0
local has_room = true

--- For a run that may be long, where new stacks never stop coming: numbered at first, then copied.
--- Generated code without a name stays numbered, since some runtimes write their map at exit.
---@param s hookperf.Sample
---@return shelf.Stack?
function stacks.bounded(s)
  if has_room then
    local id = s:path_id()
    has_room = (id or 0) < MOST_NUMBERED or hp.now() < DOWNLOAD_TIME
    return id
  end
  local frames = stacks.copied(s)
  for _, frame in ipairs(frames or {}) do
    if frame.generated and not frame.symbol then
      return s:path_id()
    end
  end
  return frames
end

return stacks
