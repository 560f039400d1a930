-- How long each disk takes over its requests, as histograms
--
--   hookperf biolatency -a
--   hookperf biolatency -- dd if=big of=/dev/null iflag=direct
--
-- The time is from a request's issue to the driver until its completion. With a target, only the
-- requests that it makes itself count: buffered writes are mostly made later by the kernel's own
-- threads, which -a includes. Cache flushes carry no data, and are left out.
local block = require "hookperf.block"
local hp = require "hookperf"

local latency = hp.hist("disk latency", { unit = "ns", keys = block.disk_name, labels = "disk" })

block.follow(function(s, request) latency:by(s.fields.dev):add(s.time - request.issued) end)
