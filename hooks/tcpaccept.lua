-- Each incoming TCP connection, as a program accepts it
--
--   hookperf tcpaccept -p PID
--   hookperf tcpaccept -- ./server
--
-- Connections that are accepted through io_uring are not seen.
local hp = require "hookperf"
local tcp = require "hookperf.tcp"

local row = hp.columns({
  { "PID", width = 7 },
  { "COMM", width = 16 },
  { "LOCAL", width = 22 },
  "REMOTE",
}, { time = true })
local tell = hp.user(function(pid, comm, ...) row(pid, comm, tcp.format(...)) end)

hp.kernel(tcp.ACCEPTS, function(s)
  local sk = tcp.socket_of(s.task, s.fields.ret)
  if sk then
    tell(s.pid, s.comm, tcp.ends(sk))
  end
end)
