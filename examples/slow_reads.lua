-- Reports each slow read as it happens, and at the end the latency of all reads by program.
--
--   hookperf record -s slow_reads.lua --set ms=4.1 -p 1234
local hp = require "hookperf"

local slow = hp.option("ms", 10, "report reads slower than this") * 1e6
local latency = hp.hist("read latency", { unit = "ns" })
local tell = hp.user(function(comm, fd, ns)
  print(("%s: fd %d took %.1f ms"):format(comm, fd, ns / 1e6))
end)

hp.span("syscalls:sys_enter_read", function(s)
  latency:by(s.comm):add(s.duration)
  if s.duration > slow then tell(s.comm, s.fields.fd, s.duration) end
end)
