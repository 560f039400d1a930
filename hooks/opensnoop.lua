-- Each file that is opened, by whom, and with what result
--
--   hookperf opensnoop -- COMMAND
--   hookperf opensnoop --failed -p PID
--
-- RESULT is the new descriptor, or the error. A path is as the program gave it, so it may be
-- relative. Files that are opened through io_uring or by handle are not seen.
local files = require "hookperf.files"
local hp = require "hookperf"
local report = require "hookperf.report"

local only_failed = hp.option("failed", false, "show only the calls that fail")

local PATH_MAX = 4096

local row = hp.columns({
  { "PID", width = 7 },
  { "COMM", width = 16 },
  { "RESULT", width = 8, format = report.result },
  "PATH",
}, { time = true })
local tell = hp.user(row)

-- A span, because the result is known only at the return. By then the path is in memory, too.
hp.span(files.opens, function(s)
  if s.fields.retval < 0 or not only_failed then
    tell(s.pid, s.comm, s.fields.retval, hp.str(s.fields.filename or s.fields.pathname, PATH_MAX))
  end
end)
