-- A script that compares the module's frames with V8's own names, in a Node that writes a jitdump.
-- It judges the innermost function of a timer's samples, and whole stacks at page faults, where a
-- second event follows the frame pointers at the same moments. Node writes that dump late, so
-- only the verdict of a replay counts.
local hp = require "hookperf"

hp.event("cpu-clock", { call_graph = "auto", freq = 999 })
hp.event("page-faults", { call_graph = "auto", period = 23 })
hp.event("faults", { call_graph = "fp", period = 23 })

local LONGEST_CHAIN = 127

local judged, wrong, pending = 0, 0, {}

-- From a symbol such as "JS:*work /srv/known.js:35:14".
local function v8_name(symbol)
  local name, file, line = (symbol or ""):match "^%a+:[~^+*]'?(.-) ?(%S+):(%d+):%d+$"
  if not name then
    return nil
  end
  name = name == "" and ("(anonymous:%s)"):format(line) or name
  return ("%s %s"):format(name, (file:gsub("^file://", "")))
end

-- Inlined calls have no code of their own, and so no symbol.
local function names_in(stack)
  local names = {}
  for _, frame in ipairs(stack) do
    if not frame.runtime then
      local is_nameless = (frame.symbol or ""):find "InterpreterEntryTrampoline"
      names[#names + 1] = v8_name(frame.symbol) or is_nameless and "?" or nil
    elseif not frame.inlined then
      names[#names + 1] = frame.file and ("%s %s"):format(frame.symbol, frame.file) or "?"
    end
  end
  return names
end

local function own_names(stack)
  local own = {}
  for _, frame in ipairs(stack) do
    own[#own + 1] = frame.runtime and frame or nil
  end
  return names_in(own)
end

-- From the root, since frame pointers pass over the caller of a function that has no frame.
local function compare(own, theirs)
  judged = judged + 1
  for i = 0, math.min(#own, #theirs) - 1 do
    local a, b = own[#own - i], theirs[#theirs - i]
    if a ~= b and a ~= "?" and b ~= "?" or math.abs(#own - #theirs) > 1 then
      wrong = wrong + 1
      return print(("%s (of %d) is not %s (of %d)"):format(a, #own, b, #theirs))
    end
  end
end

hp.on("record_start", function() print "recording" end)

hp.on("sample", function(s)
  local stack = s:stack() or {}
  if s.event == "cpu-clock" then
    -- The interpreter has a symbol only as it enters and leaves, while the frame is the caller's.
    local name = not (s.symbol or ""):find "^%a+:~" and v8_name(s.symbol)
    return name and compare({ own_names(stack)[1] or "nothing" }, { name })
  end
  local pair = pending[s.tid] and pending[s.tid].ip == s.ip and pending[s.tid] or { ip = s.ip }
  pair[s.event] = s.event == "faults" and names_in(stack) or own_names(stack)
  pair.is_cut = pair.is_cut or s.partial and s.event ~= "faults" or #stack >= LONGEST_CHAIN
  pending[s.tid] = pair
  if pair.faults and pair["page-faults"] then
    pending[s.tid] = nil
    if not pair.is_cut and #pair.faults > 0 then
      compare(pair["page-faults"], pair.faults)
    end
  end
end)

hp.on("record_end", function() print(("judged %d, wrong %d"):format(judged, wrong)) end)
