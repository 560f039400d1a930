-- Each TCP connection as it closes, with its bytes and its duration
--
--   hookperf tcplife -- curl -s localhost:8080
--   hookperf tcplife -p PID
--
-- It shows the connections that the target makes or accepts during the run, timed from that
-- call. SENT and RECEIVED are bytes of data, each counted once however often it was transmitted.
local bit = require "bit"
local feed = require "shelf.feed"
local hp = require "hookperf"
local report = require "hookperf.report"
local tcp = require "shelf.tcp"

local SYN_SENT, SOCK_DONE = 2, 0x2

local LAYOUT = "%-7s %-16s %-22s %-22s %10s %10s %9s"
local row = feed.new(LAYOUT, "PID", "COMM", "LOCAL", "REMOTE", "SENT", "RECEIVED", "DURATION")
local tell = hp.user(function(pid, comm, sent, received, ns, ...)
  local here, there = tcp.format(...)
  row(pid, comm, here, there, sent, received, report.duration(ns))
end)

tcp.follow(function(s, owner)
  if s.fields.oldstate == SYN_SENT then
    return
  end -- it never was a connection
  local sk = hp.cast("struct sock", s.fields.skaddr)
  local counts = hp.cast("struct tcp_sock", sk)
  -- The kernel counts the peer's FIN as a byte.
  local fin = bit.band(sk.__sk_common.skc_flags, SOCK_DONE) ~= 0 and 1 or 0
  local sent, received = counts.bytes_sent - counts.bytes_retrans, counts.bytes_received - fin
  tell(owner.pid, owner.comm, sent, received, s.time - owner.since, tcp.ends(sk))
end)
