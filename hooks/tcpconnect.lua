-- Each outgoing TCP connection, as it is attempted
--
--   hookperf tcpconnect -- curl -s localhost:8080
--   hookperf tcpconnect -p PID
--
-- An attempt is shown at once, whether or not it will succeed. The kernel has not chosen the
-- local port by then, so it is there only if the program has bound one.
local hp = require "hookperf"
local tcp = require "hookperf.tcp"

local IPPROTO_TCP, SYN_SENT = 6, 2

local row = hp.columns({
  { "PID", width = 7 },
  { "COMM", width = 16 },
  { "LOCAL", width = 22 },
  "REMOTE",
}, { time = true })
local tell = hp.user(function(pid, comm, ...) row(pid, comm, tcp.format(...)) end)

-- Unlike the later changes of state, this one happens in the task that connects.
hp.kernel("sock:inet_sock_set_state", function(s)
  if s.fields.newstate == SYN_SENT and s.fields.protocol == IPPROTO_TCP then
    tell(s.pid, s.comm, tcp.ends(s.fields.skaddr))
  end
end)
