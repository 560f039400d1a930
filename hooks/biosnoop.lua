-- Each disk request as it completes, with its process and its latency
--
--   hookperf biosnoop -a --ms 10
--   hookperf biosnoop -p PID
--
-- LATENCY is from the request's issue to the driver until its completion. TYPE is the kernel's:
-- R read, W write or D discard, then S synchronous, M metadata, A read-ahead, F forced to the
-- medium. With a target, only the requests that it makes itself are shown: buffered writes are
-- mostly made later by the kernel's own threads, which -a includes. Cache flushes are left out.
local block = require "hookperf.block"
local hp = require "hookperf"
local report = require "hookperf.report"

local SECTOR_BYTES = 512

local least = hp.option("ms", 0, "show only requests that take at least this long") * 1e6

local row = hp.columns({
  { "PID", width = 7 },
  { "COMM", width = 16 },
  { "DISK", width = 8 },
  { "TYPE", width = 4 },
  { "SECTOR", width = 12, right = true },
  { "BYTES", width = 8, right = true },
  { "LATENCY", width = 9, right = true, format = report.duration },
}, { time = true })
local tell = hp.user(
  function(pid, comm, dev, kind, sector, bytes, ns)
    row(pid, comm, block.disk_name(dev), kind, sector, bytes, ns)
  end
)

block.follow(function(s, request)
  local f, took = s.fields, s.time - request.issued
  if took >= least then
    tell(request.pid, request.comm, f.dev, f.rwbs, f.sector, f.nr_sector * SECTOR_BYTES, took)
  end
end)
