-- Reads, writes, opens and syncs, counted each second
--
--   hookperf vfsstat
--   hookperf vfsstat --interval 5 -p PID
--
-- A line counts the system calls since the line before, failed ones too, on files, pipes and
-- sockets alike. I/O through io_uring, mapped memory, splice, send and recv is not counted.
local files = require "hookperf.files"
local hp = require "hookperf"

local interval = hp.option("interval", 1, "the seconds between lines", { min = 0.0001, max = 1e9 })

local COLUMNS = {
  files.entries "read,readv,pread64,preadv,preadv2",
  files.entries "write,writev,pwrite64,pwritev,pwritev2",
  files.opens,
  files.entries "fsync,fdatasync,sync_file_range,syncfs,sync",
}

local OPERATIONS = { "read", "write", "open", "sync" }

local calls = hp.sum("file operations", {
  keys = function(column) return OPERATIONS[column] end,
  labels = "operation",
  silent = true,
})
for column, events in ipairs(COLUMNS) do
  hp.kernel(events, function() calls:by(column):add() end)
end

local row = hp.columns({
  { "READ", width = 9, right = true },
  { "WRITE", width = 9, right = true },
  { "OPEN", width = 9, right = true },
  { "SYNC", width = 9, right = true },
}, { time = true })
local function show()
  local counts = calls:drain()
  row(counts:get(1), counts:get(2), counts:get(3), counts:get(4))
end

hp.every(interval, show)
hp.on("record_end", show)
