-- Each disk request as it completes, with its process and its latency
--
--   hookperf biosnoop -a --ms 10
--   hookperf biosnoop -p PID
--
-- LATENCY is from the request's issue to the driver until its completion. TYPE is the kernel's:
-- R read, W write or D discard, then S synchronous, M metadata, A read-ahead, F forced to the
-- medium. With a target, only the requests that it makes itself are shown: buffered writes are
-- mostly made later by the kernel's own threads, which -a includes. Cache flushes are left out.
local block = require "shelf.block"
local feed = require "shelf.feed"
local hp = require "hookperf"
local report = require "hookperf.report"

local SECTOR_BYTES = 512

local least = hp.option("ms", 0, "show only requests that take at least this long") * 1e6

local LAYOUT = "%-7s %-16s %-8s %-4s %12s %8s %9s"
local row = feed.new(LAYOUT, "PID", "COMM", "DISK", "TYPE", "SECTOR", "BYTES", "LATENCY")
local tell = hp.user(
  function(pid, comm, dev, kind, sector, bytes, ns)
    row(pid, comm, block.disk_name(dev), kind, sector, bytes, report.duration(ns))
  end
)

block.follow(function(s, request)
  local f, took = s.fields, s.time - request.issued
  if took >= least then
    tell(request.pid, request.comm, f.dev, f.rwbs, f.sector, f.nr_sector * SECTOR_BYTES, took)
  end
end)
