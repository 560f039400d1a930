-- Each TCP connection as it closes, with its bytes and its duration
--
--   hookperf tcplife -- curl -s localhost:8080
--   hookperf tcplife -p PID
--
-- It shows the connections that the target makes or accepts during the run, timed from that
-- call. SENT and RECEIVED are bytes of data, each counted once however often it was transmitted.
local bit = require "bit"
local hp = require "hookperf"
local report = require "hookperf.report"
local tcp = require "hookperf.tcp"

local SYN_SENT, SOCK_DONE = 2, 0x2

local row = hp.columns({
  { "PID", width = 7 },
  { "COMM", width = 16 },
  { "LOCAL", width = 22 },
  { "REMOTE", width = 22 },
  { "SENT", width = 10, right = true },
  { "RECEIVED", width = 10, right = true },
  { "DURATION", width = 9, right = true, format = report.duration },
}, { time = true })
local tell = hp.user(function(pid, comm, sent, received, ns, ...)
  local here, there = tcp.format(...)
  row(pid, comm, here, there, sent, received, ns)
end)

tcp.follow(function(s, owner)
  if s.fields.oldstate == SYN_SENT then
    return -- it never was a connection
  end
  local sk = hp.cast("struct sock", s.fields.skaddr)
  local counts = hp.cast("struct tcp_sock", sk)
  -- The kernel counts the peer's FIN as a byte.
  local fin = bit.band(sk.__sk_common.skc_flags, SOCK_DONE) ~= 0 and 1 or 0
  local sent, received = counts.bytes_sent - counts.bytes_retrans, counts.bytes_received - fin
  tell(owner.pid, owner.comm, sent, received, s.time - owner.since, tcp.ends(sk))
end)
