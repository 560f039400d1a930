local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.hooks.support"

local ESTABLISHED, SYN_SENT, FIN_WAIT2, CLOSE = 1, 2, 5, 7
local LOOPBACK = sandbox.workload "loopback"

-- The rows of a feed, without their times, with single spaces.
local function rows(text)
  local found = {}
  for cells in ("\n" .. text):gmatch "\n[%d:+]+%.%d+ +([^\n]+)" do
    found[#found + 1] = cells:gsub(" +", " ")
  end
  return found
end

local function rows_of(run) return rows((support.finish(run))) end

local function v6(last) return { in6_u = { u6_addr8 = "\32\1" .. ("\0"):rep(13) .. last } } end

-- From 10.0.0.1:258 to 10.0.0.2:80, or from [2001::1] to [2001::2]. One table serves as the
-- struct sock, inet_sock and tcp_sock.
local function socket(address, family)
  local common = { skc_family = family or 2, skc_state = ESTABLISHED, skc_flags = 0 }
  common.skc_daddr, common.skc_dport = 0x0200000a, 0x5000
  common.skc_v6_rcv_saddr, common.skc_v6_daddr = v6 "\1", v6 "\2"
  local sk = { ["&"] = address, __sk_common = common, sk = { __sk_common = common } }
  sk.sk_protocol, sk.inet_saddr, sk.inet_sport = 6, 0x0100000a, 0x0201
  sk.bytes_sent, sk.bytes_retrans, sk.bytes_received = 1500, 500, 235
  return sk
end

local function change(run, pid, sk, from, to, comm)
  local fields = { skaddr = sk, oldstate = from, newstate = to, protocol = sk.sk_protocol }
  comm = comm or "curl"
  run:sample { event = "sock:inet_sock_set_state", pid = pid, comm = comm, fields = fields }
end

-- A system call of a task whose descriptor 0 is the socket.
local function call(run, name, sk, fields, mode)
  local file = { f_inode = { i_mode = mode or 0xc1ff }, private_data = { sk = sk } }
  local task = { files = { fdt = { max_fds = 1, fd = { file } } } }
  run:sample { event = "syscalls:sys_" .. name, comm = "server", task = task, fields = fields }
end

describe("tcpconnect", function()
  it("shows attempts in both families, and escapes names", function()
    local run, unbound, mapped = support.start "tcpconnect", socket(8), socket(24, 10)
    unbound.inet_sport = 0
    mapped.__sk_common.skc_v6_daddr.in6_u.u6_addr8 = ("\0"):rep(10) .. "\255\255\10\0\0\2"
    change(run, 7, unbound, CLOSE, SYN_SENT, "a\27[2J")
    change(run, 7, unbound, SYN_SENT, ESTABLISHED)
    change(run, 7, socket(16, 10), CLOSE, SYN_SENT)
    change(run, 7, mapped, CLOSE, SYN_SENT)
    assert.same({
      "7 a\\x1b[2J 10.0.0.1 10.0.0.2:80",
      "7 curl [2001::1]:258 [2001::2]:80",
      "7 curl 10.0.0.1:258 10.0.0.2:80",
    }, rows_of(run))
  end)
end)

describe("tcpaccept", function()
  it("shows TCP connections, but no failure and no Unix socket", function()
    local run = support.start "tcpaccept"
    call(run, "exit_accept", socket(8), { ret = 0 })
    call(run, "exit_accept4", socket(16, 10), { ret = 0 })
    call(run, "exit_accept4", socket(24), { ret = -11 })
    call(run, "exit_accept4", socket(32, 1), { ret = 0 })
    assert.same(
      { "7 server 10.0.0.1:258 10.0.0.2:80", "7 server [2001::1]:258 [2001::2]:80" },
      rows_of(run)
    )
  end)
end)

describe("tcplife", function()
  it("gives a connection to its owner, whoever closes it, and counts only data", function()
    local run, made, accepted = support.start "tcplife", socket(8), socket(16, 10)
    made.__sk_common.skc_flags = 2 -- it has had a FIN
    change(run, 7, made, CLOSE, SYN_SENT)
    run:advance(1)
    call(run, "exit_accept", accepted, { ret = 0 })
    run:advance(0.5)
    change(run, 99, made, FIN_WAIT2, CLOSE, "other")
    change(run, 99, accepted, ESTABLISHED, CLOSE, "other")
    change(run, 99, accepted, ESTABLISHED, CLOSE, "other")
    assert.same({
      "7 curl 10.0.0.1:258 10.0.0.2:80 1000 234 1.50 s",
      "7 server [2001::1]:258 [2001::2]:80 1000 235 500 ms",
    }, rows_of(run))
  end)

  it("leaves out failed attempts and the sockets of others", function()
    local run = support.start "tcplife"
    change(run, 7, socket(8), CLOSE, SYN_SENT)
    change(run, 7, socket(8), SYN_SENT, CLOSE)
    change(run, 99, socket(8), CLOSE, SYN_SENT)
    change(run, 7, socket(8), FIN_WAIT2, CLOSE)
    assert.same({}, rows_of(run))
  end)
end)

describe("tcpretrans", function()
  local function retransmit(run, sk, state)
    local fields = { skaddr = sk, state = state }
    run:sample { event = "tcp:tcp_retransmit_skb", pid = 99, fields = fields }
  end

  it("shows the sockets that the target has connected or written to", function()
    local run = support.start "tcpretrans"
    change(run, 7, socket(8), CLOSE, SYN_SENT)
    call(run, "enter_write", socket(16, 10), { fd = 0 })
    call(run, "enter_write", socket(24), { fd = 0 }, 0x81a4) -- a plain file
    retransmit(run, socket(8), SYN_SENT)
    retransmit(run, socket(16, 10), ESTABLISHED)
    retransmit(run, socket(24), ESTABLISHED)
    assert.same({
      "7 curl 10.0.0.1:258 10.0.0.2:80 SYN_SENT",
      "7 server [2001::1]:258 [2001::2]:80 ESTABLISHED",
    }, rows_of(run))
  end)

  it("shows every socket when there is no target", function()
    local run = require("hookperf.testing").load "tcpretrans"
    run:start()
    retransmit(run, socket(8), FIN_WAIT2)
    assert.same({ "? ? 10.0.0.1:258 10.0.0.2:80 FIN_WAIT2" }, rows_of(run))
  end)
end)

describe("the TCP tools, live,", function()
  local box = sandbox.each(before_each, after_each)

  local function count(text, pattern) return select(2, text:gsub(pattern, "")) end

  local function see_both_ends(kinds, hosts)
    kernel.needs_kernel()
    local tools = { "tcpconnect", "-s", "tcpaccept", "-s", "tcplife" }
    local command = { "sh", "-c", 'for kind; do "$0" $kind; done >ports', LOOPBACK, kinds }
    local seen = rows(expect.status(0, box:hookperf(tools, "--", command)).stdout)
    for i, row in ipairs(seen) do
      seen[i] = row:gsub("^%d+ loopback ", ""):gsub(" [%d.]+ %l?s$", "")
    end
    local wanted, ports = {}, box:read("ports"):gmatch "ports (%d+) (%d+)"
    for _, host in ipairs(hosts) do
      local server_port, client_port = ports()
      local server, client = host .. ":" .. server_port, host .. ":" .. client_port
      table.insert(wanted, host .. " " .. server)
      table.insert(wanted, server .. " " .. client)
      table.insert(wanted, client .. " " .. server .. " 1000 234")
      table.insert(wanted, server .. " " .. client .. " 234 1000")
    end
    table.sort(seen)
    table.sort(wanted)
    assert.same(wanted, seen)
  end

  it("see both ends of connections over IPv4 and IPv6 #oldest", function()
    see_both_ends({ "4", "6", "mapped" }, { "127.0.0.1", "[::1]", "127.0.0.1" })
  end)

  it("see both ends of an MPTCP connection #guest", function()
    if box:run("grep", "-q", "1", "/proc/sys/net/mptcp/enabled").status ~= 0 then
      needs.skip "needs MPTCP"
    end
    see_both_ends({ "mptcp" }, { "127.0.0.1" })
  end)

  it("count the retransmissions that the socket counts, for -G and for -a #guest", function()
    needs.guest()
    local function connected(kind)
      local process = box:spawn(LOOPBACK, kind, "lossy")
      process:wait_for "ports"
      return process
    end
    local function trace(...)
      local tracer = box:spawn(sandbox.binary, "tcpretrans", ...)
      tracer:wait_for "TIME"
      return tracer
    end
    local function row_of(process, host)
      local server, client, times = process:wait().stdout:match "(%d+) (%d+)\n%l+ (%d+)"
      local row = " %d +loopback +%s:%d +%s:%d +ESTABLISHED\n"
      assert.is_true(tonumber(times) >= 2)
      return row:format(process.pid, host, client, host, server), tonumber(times)
    end
    local function stop(tracer)
      tracer:signal "INT"
      return expect.status(0, tracer:wait()).stdout
    end

    shell.write("/sys/fs/cgroup/cgroup.subtree_control", "+pids")
    shell.output { "mkdir", "-p", "/sys/fs/cgroup/lossy" }
    local four, six = connected "4", connected "6"
    shell.write("/sys/fs/cgroup/lossy/cgroup.procs", tostring(six.pid))
    local of_group, of_all = trace("-G", "lossy"), trace "-a"
    box:write("go", "")
    local row4, times4 = row_of(four, "127.0.0.1")
    local row6, times6 = row_of(six, "%[::1%]")
    local function counts(text) return { count(text, row4), count(text, row6) } end
    assert.same({ 0, times6 }, counts(stop(of_group)))
    assert.same({ times4, times6 }, counts(stop(of_all)))
  end)
end)
