-- Each TCP retransmission, with its connection and the process that owns it
--
--   hookperf tcpretrans -a
--   hookperf tcpretrans -p PID
--
-- A socket belongs to the process that connected or accepted it, or else to the first that writes
-- to it during the run. With a target only its sockets are shown; with -a all are, and an owner
-- that is not known is "?". A listener's repeated SYN-ACKs are not shown.
local hp = require "hookperf"
local tcp = require "hookperf.tcp"

local WRITES = "syscalls:sys_enter_write,syscalls:sys_enter_writev,"
  .. "syscalls:sys_enter_sendto,syscalls:sys_enter_sendmsg"
local ESTABLISHED = 1
local STATES = {
  "ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT", "CLOSE",
  "CLOSE_WAIT", "LAST_ACK", "LISTEN", "CLOSING",
}

local row = hp.columns({
  { "PID", width = 7 },
  { "COMM", width = 16 },
  { "LOCAL", width = 22 },
  { "REMOTE", width = 22 },
  "STATE",
}, { time = true })
local tell = hp.user(function(pid, comm, state, ...)
  local here, there = tcp.format(...)
  row(pid, comm, here, there, STATES[state] or tostring(state))
end)

local owners = tcp.follow(function() end)

-- For the connections that are older than the run.
hp.kernel(WRITES, function(s)
  local sk = tcp.socket_of(s.task, s.fields.fd)
  if sk and sk.__sk_common.skc_state == ESTABLISHED and not owners[sk] then
    owners[sk] = { pid = s.pid, comm = s.comm, since = s.time }
  end
end)

hp.kernel("tcp:tcp_retransmit_skb", function(s)
  local sk = s.fields.skaddr
  local owner = owners[sk]
  if owner then
    tell(owner.pid, owner.comm, s.fields.state, tcp.ends(sk))
  elseif hp.is_target(0) then -- the idle task is a target only when everything is
    tell(nil, nil, s.fields.state, tcp.ends(sk))
  end
end, { everyone = true })
