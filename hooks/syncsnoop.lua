-- Each call that forces data to a disk, with its file and the time that it took
--
--   hookperf syncsnoop
--   hookperf syncsnoop --ms 10 -p PID
--
-- A line is printed when the call returns. sync and msync name no file, and syncfs names any file
-- of its file system. Writes to a file that was opened with O_SYNC are not shown, nor is io_uring.
local files = require "hookperf.files"
local hp = require "hookperf"
local report = require "hookperf.report"

local shortest = hp.option("ms", 0, "show only the calls that take at least so long", { min = 0 })

local PATH_MAX = 4096
local CALLS = "sync,syncfs,fsync,fdatasync,sync_file_range,msync"

local row = hp.columns({
  { "PID", width = 7 },
  { "COMM", width = 16 },
  { "CALL", width = 15 },
  { "RESULT", width = 7, format = report.result },
  { "LATENCY", width = 8, right = true, format = report.duration },
  "FILE",
  { key = "FD" },
}, { time = true })

---@param event string
---@param result integer
---@param path string?
local tell = hp.user(function(pid, comm, event, result, duration, fd, path)
  if not (path or hp.prints_json) then
    path = fd and "fd:" .. fd or "-"
  end
  row(pid, comm, event:match "sys_enter_(.*)", result, duration, path, fd)
end)

hp.span(files.entries(CALLS), function(s)
  if s.duration >= shortest * 1e6 then
    local call = s.fields
    local path = hp.path(files.of(s.task, call.fd), PATH_MAX)
    tell(s.pid, s.comm, s.event, call.retval, s.duration, call.fd, path)
  end
end)
