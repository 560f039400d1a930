-- Each file that is opened, by whom, and with what result
--
--   hookperf opensnoop -- COMMAND
--   hookperf opensnoop --failed -p PID
--
-- RESULT is the new descriptor, or the error. A path is as the program gave it, so it may be
-- relative. Files that are opened through io_uring or by handle are not seen.
local feed = require "shelf.feed"
local hp = require "hookperf"
local syscall = require "shelf.syscall"

local only_failed = hp.option("failed", false, "show only the calls that fail")

local PATH_MAX = 4096

local row = feed.new("%-7s %-16s %-8s %s", "PID", "COMM", "RESULT", "PATH")
local tell = hp.user(
  function(pid, comm, result, path) row(pid, comm, syscall.outcome(result), path) end
)

-- A span, because the result is known only at the return. By then the path is in memory, too.
hp.span(syscall.entries "open openat openat2 creat", function(s)
  if s.fields.retval < 0 or not only_failed then
    tell(s.pid, s.comm, s.fields.retval, hp.str(s.fields.filename or s.fields.pathname, PATH_MAX))
  end
end)
