--- The frames of a profile's entries, in as much detail as the running script has asked for.
local hp = require "hookperf"
local runtime_frames = require "hookperf.runtime.frames"
local scripts = require "hookperf.runtime.scripts"

local entries = {}

---@alias profile.View { has_inlined: boolean, options: table, reused: table, called: table }

---@type table<hookperf.Script, profile.View>
local views = setmetatable({}, { __mode = "k" })

---@param has_inlined boolean
---@param has_lines boolean
---@return profile.View
function entries.choose_detail(has_inlined, has_lines)
  local options = { source = true, shared = true, lines = has_lines, inlined = has_inlined }
  local view = { has_inlined = has_inlined, options = options, reused = {}, called = {} }
  views[scripts.current()] = view
  return view
end

---@param entry profile.Entry
---@return hookperf.Frame[] frames leaf first. The list is good until the next call, and no
--- frame ever changes
function entries.frames_of(entry)
  local view = views[scripts.current()] or entries.choose_detail(true, true)
  local stack, called = entry.stack, view.called
  local frames = type(stack) == "table" and stack
    or hp.stack(stack --[[@as integer]], view.reused, view.options) or {}
  local plumbing = runtime_frames.plumbing_in(frames)
  if not plumbing and (view.has_inlined or (frames == view.reused and not view.options.lines)) then
    return frames
  end
  local count = 0
  for i, frame in ipairs(frames) do
    if (view.has_inlined or not frame.inlined) and not (plumbing and plumbing[i]) then
      count = count + 1
      called[count] = frame
    end
  end
  for i = #called, count + 1, -1 do
    called[i] = nil
  end
  return called
end

return entries
