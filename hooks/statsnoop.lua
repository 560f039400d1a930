-- Each path that is asked about with stat or statfs, by whom, and with what result
--
--   hookperf statsnoop -- COMMAND
--   hookperf statsnoop --failed -p PID
--
-- A path is as the program gave it, so it may be relative. A question about a file that is open
-- already, as with fstat, is not shown. Of a 32-bit program, stat64 and its like are not seen.
local files = require "hookperf.files"
local hp = require "hookperf"
local report = require "hookperf.report"

local only_failed = hp.option("failed", false, "show only the calls that fail")

local PATH_MAX, AT_EMPTY_PATH = 4096, 0x1000
local CALLS = (hp.arch == "x86_64" and "newstat,newlstat," or "") .. "newfstatat,statx,statfs"

local row = hp.columns({
  { "PID", width = 7 },
  { "COMM", width = 16 },
  { "CALL", width = 7 },
  { "RESULT", width = 8, format = report.result },
  "PATH",
}, { time = true })

---@param event string
---@param result integer
---@param path string?
local tell = hp.user(function(pid, comm, event, result, path)
  local call = event:match "sys_enter_(.*)":gsub("^new", "")
  row(pid, comm, call, result, path)
end)

hp.span(files.entries(CALLS), function(s)
  local call = s.fields
  if call.retval < 0 or not only_failed then
    local path = hp.str(call.filename or call.pathname, PATH_MAX)
    local may_be_empty = bit.band(call.flag or call.flags or 0, AT_EMPTY_PATH) ~= 0
    if not may_be_empty or path and #path > 0 then
      tell(s.pid, s.comm, s.event, call.retval, path)
    end
  end
end)
