--- TCP sockets in kernel hooks: their addresses, and the processes that own them.
local files = require "hookperf.files"
local hp = require "hookperf"
local report = require "hookperf.report"

local AF_INET, AF_INET6, IPPROTO_TCP, IPPROTO_MPTCP = 2, 10, 6, 262
local SYN_SENT, CLOSE = 2, 7
local V4_MAPPED = ("\0"):rep(10) .. "\255\255"

local tcp = {}

--- The returns, not spans: a server is usually inside accept already when tracing starts.
tcp.ACCEPTS = "syscalls:sys_exit_accept,syscalls:sys_exit_accept4"

--- In the kernel: the TCP socket behind a descriptor, or nil. Of MPTCP, it is the first subflow.
---@param task any
---@param fd integer
---@return any sk
function tcp.socket_of(task, fd)
  local file = files.of(task, fd)
  if not (file and files.is_socket(file)) then
    return nil
  end
  local sk = hp.cast("struct socket", file.private_data).sk
  if hp.has_member("struct mptcp_sock", "first") and sk.sk_protocol == IPPROTO_MPTCP then
    sk = hp.cast("struct mptcp_sock", sk).first
  end
  local family = sk.__sk_common.skc_family
  if sk.sk_protocol == IPPROTO_TCP and (family == AF_INET or family == AF_INET6) then
    return sk
  end
end

--- In the kernel: both ends of a socket, as the arguments of `tcp.format`.
---@param sk any
---@return any ...
function tcp.ends(sk)
  local inet = hp.cast("struct inet_sock", sk)
  local common = inet.sk.__sk_common
  local here6, there6 = common.skc_v6_rcv_saddr.in6_u.u6_addr8, common.skc_v6_daddr.in6_u.u6_addr8
  local is_v6 = common.skc_family == AF_INET6
  return is_v6, inet.inet_saddr, here6, inet.inet_sport, common.skc_daddr, there6, common.skc_dport
end

--- Such as "10.0.0.1:80" or "[::1]:80". A port that is not chosen yet, or not known, is left out.
---@param address string|integer as for `report.ip`
---@param port integer?
---@return string
function tcp.endpoint(address, port)
  local text = report.ip(address)
  text = text:find ":" and "[" .. text .. "]" or text
  return (port or 0) == 0 and text or ("%s:%d"):format(text, port)
end

--- Both ends, as `tcp.endpoint` writes them.
---@param ... any what `tcp.ends` gave
---@return string here
---@return string there
function tcp.format(...)
  local is_v6, here, here6, port, there, there6, peer_port = ...
  -- An IPv6 socket can carry IPv4.
  if is_v6 and there6:sub(1, #V4_MAPPED) ~= V4_MAPPED then
    here, there = here6, there6
  end
  return tcp.endpoint(here, report.port(port)), tcp.endpoint(there, report.port(peer_port))
end

--- Notes which process of the target connects or accepts each socket. What happens to a socket
--- later often does so in an interrupt or in another task.
---@param on_close fun(s: any, owner: any) kernel code, for the last change of a socket's state
---@return table owners `{ pid, comm, since }` by the socket's address
function tcp.follow(on_close)
  local owners = hp.map { name = "socket owners", size = 65536 }

  hp.kernel(tcp.ACCEPTS, function(s)
    local sk = tcp.socket_of(s.task, s.fields.ret)
    if sk and sk.__sk_common.skc_state ~= CLOSE then
      owners[sk] = { pid = s.pid, comm = s.comm, since = s.time }
    end
  end)

  hp.kernel("sock:inet_sock_set_state", function(s)
    local sk, state = s.fields.skaddr, s.fields.newstate
    if state == SYN_SENT and s.fields.protocol == IPPROTO_TCP and hp.is_target() then
      owners[sk] = { pid = s.pid, comm = s.comm, since = s.time }
    elseif state == CLOSE then
      local owner = owners[sk]
      owners[sk] = nil
      if owner then
        on_close(s, owner)
      end
    end
  end, { everyone = true })

  return owners
end

return tcp
