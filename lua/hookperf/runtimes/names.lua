--- From the two words of a frame to its made-up addresses: see src/symbols/runtime_frames.h.
local check = require "hookperf.base.check"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"

local C = native.C

---@class hookperf.RuntimeFrame
---@field symbol string
---@field file string?
---@field line integer?
---@field runtime string
---@field inlined true?

local names = {}

-- Code that is made and freed all the time must not fill the heap.
local MOST_CACHED, LONGEST_TEXT = 100000, 1000

local given = ffi.new "struct hp_frame" ---@type any

---@param text any
---@param what string
---@return string
local function clean(text, what)
  return (check.type(text, "string", "describe: the " .. what):sub(1, LONGEST_TEXT):gsub("%z", "?"))
end

---@param attachment hookperf.RuntimeAttachment
---@param frame hookperf.RuntimeFrame
---@return any address
local function address_of(attachment, frame)
  given.runtime, given.dso = frame.runtime, attachment.path
  given.symbol, given.file, given.line = frame.symbol, frame.file or "", frame.line or 0
  given.inlined, given.is_stepped = frame.inlined or false, not attachment.runtime.walk
  return C.hp_runtime_frame(native.run, given)
end

--- What `describe` says, checked, as a list with the innermost first.
---@param attachment hookperf.RuntimeAttachment
---@param process hookperf.Process
---@param a hookperf.Int
---@param b hookperf.Int
---@return hookperf.RuntimeFrame[]
---@return boolean is_known
function names.describe(attachment, process, a, b)
  local runtime, frames = attachment.runtime, {}
  local said, file, line = runtime.describe(process, attachment.constants, a, b)
  local list = type(said) == "table" and said
    or { said and { symbol = said, file = file, line = line } or nil }
  for i, frame in ipairs(list) do
    local number = type(frame.line) == "number" and frame.line or 0
    frames[i] = {
      runtime = runtime.name,
      symbol = clean(frame.symbol, "symbol"),
      file = frame.file and frame.file ~= "" and clean(frame.file, "file") or nil,
      line = number >= 1 and number < 2 ^ 31 and math.floor(number) or nil,
      inlined = i < #list or nil,
    }
  end
  if not said then
    frames[1] = { runtime = runtime.name, symbol = ("[unknown %s function]"):format(runtime.name) }
  end
  return frames, not not said
end

--- Adds a frame to the stack that C is putting together.
---@param attachment hookperf.RuntimeAttachment
---@param visit hookperf.Visit
---@param a hookperf.Int
---@param b hookperf.Int
function names.emit(attachment, visit, a, b)
  local key_a, key_b = int.is_wide(a) and tostring(a) or a, int.is_wide(b) and tostring(b) or b
  local list = visit.known[key_a] and visit.known[key_a][key_b]
  if not list then
    local frames, is_known = names.describe(attachment, visit.process, a, b)
    list = {}
    for i, frame in ipairs(frames) do
      list[i] = address_of(attachment, frame)
    end
    if visit.count == MOST_CACHED then
      visit.known, visit.count = {}, 0
    end
    if is_known then -- else it may be in memory again the next time
      visit.known[key_a], visit.count = visit.known[key_a] or {}, visit.count + 1
      visit.known[key_a][key_b] = list
    end
  end
  for _, address in ipairs(list) do
    C.hp_runtime_emit(native.run, address)
  end
end

return names
