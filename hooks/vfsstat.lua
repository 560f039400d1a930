-- Reads, writes, opens and syncs, counted each second
--
--   hookperf vfsstat
--   hookperf vfsstat --interval 5 -p PID
--
-- A line counts the system calls since the line before, failed ones too, on files, pipes and
-- sockets alike. I/O through io_uring, mapped memory, splice, send and recv is not counted.
local feed = require "shelf.feed"
local hp = require "hookperf"
local setting = require "shelf.setting"
local syscall = require "shelf.syscall"

local interval = assert(setting.positive("interval", 1, "the seconds between lines"))

local COLUMNS = {
  "read readv pread64 preadv preadv2",
  "write writev pwrite64 pwritev pwritev2",
  "open openat openat2 creat",
  "fsync fdatasync sync_file_range syncfs sync",
}

local calls = hp.sum()
for column, names in ipairs(COLUMNS) do
  hp.kernel(syscall.entries(names), function() calls:by(column):add() end)
end

local row = feed.new("%9s %9s %9s %9s", "READ", "WRITE", "OPEN", "SYNC")
local function show()
  local counts = calls:drain()
  row(counts:get(1), counts:get(2), counts:get(3), counts:get(4))
end

hp.every(interval, show)
hp.on("record_end", show)
