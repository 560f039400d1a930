-- Each incoming TCP connection, as a program accepts it
--
--   hookperf tcpaccept -p PID
--   hookperf tcpaccept -- ./server
--
-- Connections that are accepted through io_uring are not seen.
local feed = require "shelf.feed"
local hp = require "hookperf"
local tcp = require "shelf.tcp"

local row = feed.new("%-7s %-16s %-22s %s", "PID", "COMM", "LOCAL", "REMOTE")
local tell = hp.user(function(pid, comm, ...) row(pid, comm, tcp.format(...)) end)

hp.kernel(tcp.ACCEPTS, function(s)
  local sk = tcp.socket_of(s.task, s.fields.ret)
  if sk then
    tell(s.pid, s.comm, tcp.ends(sk))
  end
end)
