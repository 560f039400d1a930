-- Each program that is started, with its arguments
--
--   hookperf execsnoop -- make
--   hookperf execsnoop
--
-- An argument is in quotes unless it is a plain word. A command line of over 4096 bytes is cut,
-- and ends in "...". An exec that fails is not shown, nor is a fork without an exec.
local hp = require "hookperf"

local MOST_BYTES = 4096

local function quote(word)
  return word:match "^[%w_@%%+=:,./-]+$" or ("'" .. word:gsub("'", [['\'']]) .. "'")
end

local row = hp.columns({
  { "PID", width = 7 },
  { "PPID", width = 7 },
  { "UID", width = 5 },
  "COMMAND",
  { key = "ARGUMENTS" },
}, { time = true })
local tell = hp.user(function(pid, ppid, uid, arguments, length)
  local words, quoted = {}, {}
  for word in (arguments or ""):gsub("%Z$", "%0\0"):gmatch "(%Z*)%z" do
    words[#words + 1], quoted[#words + 1] = word, quote(word)
  end
  if length > MOST_BYTES then
    words[#words + 1], quoted[#words + 1] = "...", "..."
  end
  row(pid, ppid, uid, arguments and table.concat(quoted, " "), words[1] and words)
end)

-- By now the arguments lie on the new program's stack, each ended by a NUL.
hp.kernel("sched:sched_process_exec", function(s)
  local memory = s.task.mm
  local length = (memory.arg_end or 0) - (memory.arg_start or 0)
  tell(s.pid, s.ppid, s.uid, hp.bytes(memory.arg_start, length, MOST_BYTES), length)
end)
