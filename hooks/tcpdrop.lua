-- Each TCP packet that the kernel drops, with the reason
--
--   hookperf tcpdrop
--   hookperf tcpdrop -- curl http://localhost:8080/
--
-- A dropped packet often has no socket, and so no process. All of the machine's are therefore
-- shown, and a command or -p only says for how long. WHERE is the function that dropped it.
-- Reasons came with Linux 5.17. Before that, what TCP itself discards on a connection is not seen.
local hp = require "hookperf"
local tcp = require "hookperf.tcp"

local IPV4, IPV6, TCP = 0x0800, 0x86dd, 6
local EXTENSIONS = { [0] = true, [43] = true, [60] = true } -- IPv6's, which state their length
local FLAGS = { "FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR" }
local MOST_BYTES = 256

local has_reasons, reasons = pcall(hp.enum, "enum skb_drop_reason")

--- Where TCP's header begins, counted from 0. It is nil in another protocol's packet, and past the
--- end in a later fragment.
---@param packet string
---@param is_v6 boolean
---@return integer?
local function find_tcp(packet, is_v6)
  if not is_v6 then
    local is_first = packet:byte(7) % 32 == 0 and packet:byte(8) == 0
    return is_first and packet:byte(1) % 16 * 4 or #packet
  end
  local protocol, at = packet:byte(7), 40
  while EXTENSIONS[protocol] and at + 2 <= #packet do
    protocol, at = packet:byte(at + 1), at + 8 * (packet:byte(at + 2) + 1)
  end
  return protocol == TCP and at or nil
end

---@param bits integer
---@return string
local function flags_of(bits)
  local names = {}
  for i, name in ipairs(FLAGS) do
    names[#names + 1] = bit.band(bits, 2 ^ (i - 1)) ~= 0 and name or nil
  end
  return #names > 0 and table.concat(names, ",") or "-"
end

local row = hp.columns({
  { "SOURCE", width = 22 },
  { "DESTINATION", width = 22 },
  { "FLAGS", width = 11 },
  { "REASON", width = 20 },
  "WHERE",
}, { time = true })

---@param packet string from its IP header on
local tell = hp.user(function(packet, is_v6, reason, location)
  local at = find_tcp(packet, is_v6)
  if at then
    local first, size = is_v6 and 9 or 13, is_v6 and 16 or 4
    local function endpoint(side)
      local high, low = packet:byte(at + 2 * side + 1, at + 2 * side + 2)
      local address = packet:sub(first + side * size, first + (side + 1) * size - 1)
      return tcp.endpoint(address, low and high * 256 + low)
    end
    local flags, name = packet:byte(at + 14), reason and reasons[reason]
    local why = name and name:gsub("^SKB_DROP_REASON_", "") or reason and tostring(reason)
    row(endpoint(0), endpoint(1), flags and flags_of(flags), why, hp.symbolize(location).symbol)
  end
end)

---@param s hookperf.KernelSample
---@param reason integer?
local function dropped(s, reason)
  local skb, is_v6 = hp.cast("struct sk_buff", s.fields.skbaddr), s.fields.protocol == IPV6
  local head, start = skb.head, skb.network_header
  local length = (skb.tail or 0) - (start or 0)
  if head and start and (is_v6 and length >= 40 or s.fields.protocol == IPV4 and length >= 20) then
    local protocol = head[start + (is_v6 and 6 or 9)]
    local packet = (protocol == TCP or is_v6 and EXTENSIONS[protocol])
      and hp.bytes(head + start, length, MOST_BYTES)
    if packet then
      tell(packet, is_v6, reason, s.fields.location)
    end
  end
end

local function with_reason(s) dropped(s, s.fields.reason) end
local function without_reason(s) dropped(s, nil) end

hp.kernel("skb:kfree_skb", has_reasons and with_reason or without_reason, { everyone = true })

hp.on("record_start", function()
  if not has_reasons then
    hp.notice "this kernel gives no reasons, and does not report what TCP discards on a connection"
  end
  if hp.target.pid then
    hp.notice "a dropped packet has no process, so those of the whole machine are shown"
  end
end)
