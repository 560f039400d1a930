-- A script that compares the module's frames with V8's own names, in a Node that writes a jitdump.
-- It judges the innermost function of a timer's samples, and whole stacks at page faults, where a
-- second event follows the frame pointers at the same moments. Node writes that dump late, so
-- only the verdict of a replay counts.
local hp = require "hookperf"

hp.event("cpu-clock", { call_graph = "auto", freq = 999 })
hp.event("page-faults", { call_graph = "auto", period = 5 })
hp.event("faults", { call_graph = "fp", period = 5 })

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

local function v8_names(stack)
  local names = {}
  for _, frame in ipairs(stack) do
    local is_nameless = (frame.symbol or ""):find "^Builtins?[_:]InterpreterEntryTrampoline"
    names[#names + 1] = v8_name(frame.symbol) or is_nameless and "?" or nil
  end
  -- Code without frame pointers, as in libuv, may send the kernel round in a circle.
  names.is_cut = #stack >= LONGEST_CHAIN and stack[#stack].addr ~= stack[#stack - 1].addr
  return names
end

-- Inlined calls have no code of their own, and so V8 has no symbol for them.
local function own_names(stack, is_cut)
  local names = { is_cut = is_cut }
  for _, frame in ipairs(stack) do
    if frame.runtime and not frame.inlined then
      local is_known = frame.file and frame.symbol ~= "(anonymous:?)"
      names[#names + 1] = is_known and ("%s %s"):format(frame.symbol, frame.file) or "?"
    end
  end
  return names
end

-- From the leaf, since either list may stop short of its root.
local function agree(own, theirs, skipped)
  for i = 1, math.min(#own - skipped, #theirs) do
    local a, b = own[i + skipped], theirs[i]
    if a ~= b and a ~= "?" and b ~= "?" then
      return false
    end
  end
  local surplus = #own - skipped - #theirs
  return surplus == 0 or surplus > 0 and theirs.is_cut or surplus < 0 and own.is_cut
end

-- A stack without any name cannot have a wrong one, and must not thin out those that do.
local function count(s, own, theirs, is_right)
  local text = table.concat(own, "; ")
  if not text:find "%w" then
    return
  end
  judged = judged + 1
  if not is_right then
    print(("at %s: %s\n  is not %s"):format(s.symbol, text, table.concat(theirs, "; ")))
    wrong = wrong + 1
  end
end

local function judge_tick(s)
  -- The interpreter has a symbol only as it enters and leaves, while the frame is the caller's.
  local name = not (s.symbol or ""):find "^%a+:~" and v8_name(s.symbol)
  if name then
    local own = own_names(s:stack() or {})[1] or "nothing"
    count(s, { own }, { name }, own == name or own == "?")
  end
end

local function judge_fault(s)
  -- Samples get lost, and one instruction faults for many callers, so the address counts too.
  local fault, pair = ("%x %x"):format(s.ip, s.addr), pending[s.tid]
  pair = pair and pair.fault == fault and pair or { fault = fault }
  if s.event == "faults" then
    pair.theirs = v8_names(s:stack() or {})
  else
    pair.own = own_names(s:stack() or {}, s.partial)
  end
  local own, theirs = pair.own, pair.theirs
  pending[s.tid] = not (own and theirs) and pair or nil
  if own and theirs and #theirs > 0 then
    -- Frame pointers pass over the caller of a function that has no frame, and V8 names a
    -- function that is being prepared for its call.
    count(s, own, theirs, agree(own, theirs, 0) or agree(own, theirs, 1) or agree(theirs, own, 1))
  end
end

hp.on("record_start", function() print "recording" end)

hp.on("sample", function(s) (s.event == "cpu-clock" and judge_tick or judge_fault)(s) end)

hp.on("record_end", function() print(("judged %d, wrong %d"):format(judged, wrong)) end)
