local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

-- From port 258 to port 80, with SYN and ACK.
local SEGMENT = "\1\2\0\80" .. ("\0"):rep(9) .. "\18" .. ("\0"):rep(6)

local function v4(protocol, fragment, rest)
  return "\69\0\0\0\0\0\0" .. fragment .. "\0" .. protocol .. "\0\0\10\0\0\1\10\0\0\2" .. rest
end

local function v6(protocol, rest)
  local network = "\32\1" .. ("\0"):rep(13)
  return "\96\0\0\0\0\0" .. protocol .. "\0" .. network .. "\1" .. network .. "\2" .. rest
end

describe("tcpdrop", function()
  local box = sandbox.each(before_each, after_each)

  it("reads the headers of both families, and leaves out other protocols", function()
    needs.bpf() -- for the names of the reasons
    local samples = {}
    for i, packet in ipairs {
      v4("\6", "\0", SEGMENT),
      v4("\17", "\0", SEGMENT),
      v4("\6", "\9", SEGMENT), -- a later fragment
      v6("\6", SEGMENT),
      v6("\60", "\6" .. ("\0"):rep(7) .. SEGMENT), -- behind options
      v6("\0", "\58" .. ("\0"):rep(7) .. SEGMENT),
    } do
      local skb = { head = packet, network_header = 0, tail = #packet }
      local protocol = packet:byte() == 96 and 0x86dd or 0x0800
      samples[i] = { fields = { skbaddr = skb, protocol = protocol, reason = 9999, location = 1 } }
    end
    local report, remarks = support.feed("tcpdrop", nil, samples)
    local of_v6 = "[2001::1]:258 [2001::2]:80 SYN,ACK 9999 ?"
    assert.same(
      { "10.0.0.1:258 10.0.0.2:80 SYN,ACK 9999 ?", "10.0.0.1 10.0.0.2 ? 9999 ?", of_v6, of_v6 },
      support.rows(report)
    )
    assert.matches("those of the whole machine", remarks)
  end)

  it("sees a connection refused over IPv4 and IPv6, and says why #guest #oldest", function()
    needs.guest()
    local result = box:hookperf("tcpdrop", "--", sandbox.workload "chores", "refused")
    local shown = table.concat(support.rows(expect.status(0, result).stdout), "\n")
    local four, six = result.stderr:match "port (%d+)\nport (%d+)"
    local reason = result.stderr:find "gives no reasons" and "%?" or "NO_SOCKET"
    assert.equal(reason == "%?", box:run("uname", "-r").stdout:find "^5%.10" ~= nil)
    assert.matches(("127.0.0.1:%%d+ 127.0.0.1:%d SYN %s tcp_v4_rcv"):format(four, reason), shown)
    assert.matches(("%%[::1%%]:%%d+ %%[::1%%]:%d SYN %s tcp_v6_rcv"):format(six, reason), shown)
  end)
end)
