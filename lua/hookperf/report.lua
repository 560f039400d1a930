--- What reports share: counters, histograms, aligned tables, units, addresses and escaping.
local Histogram = require "hookperf.base.histogram"
local check = require "hookperf.base.check"
local ffi = require "ffi"
local format = require "hookperf.base.format"
local int = require "hookperf.base.int"
local json = require "hookperf.base.json"

local add = int.add

---@class hookperf.Report
local report = {
  bytes = format.bytes,
  duration = format.duration,
  escape = format.escape,
  table = format.table,
}

---@class hookperf.Counter
---@field total hookperf.Int|number
---@field private counts table<any, any>
local Counter = {}
Counter.__index = Counter

--- Adds up amounts by key.
---@return hookperf.Counter
function report.counter()
  return setmetatable({ counts = {}, total = 0 }, Counter)
end

---@param key any nil counts as "[unknown]"
---@param amount hookperf.Int|number? 1 by default
function Counter:add(key, amount)
  key, amount = type(key) == "nil" and "[unknown]" or key, amount or 1
  check.number(amount, "counter:add: the amount")
  self.counts[key], self.total = add(self.counts[key] or 0, amount), add(self.total, amount)
end

---@param key any
---@return hookperf.Int|number
function Counter:get(key)
  return self.counts[key] or 0
end

--- The largest counts first; equal ones in the order of their keys.
---@param limit integer?
---@return { key: any, count: any }[]
function Counter:top(limit)
  local entries = {}
  for key, count in pairs(self.counts) do
    entries[#entries + 1] = { key = key, count = count }
  end
  table.sort(entries, function(a, b)
    if not rawequal(a.count, b.count) then
      return int.less(b.count, a.count)
    elseif int.normalize(a.key) and int.normalize(b.key) then
      return int.less(a.key, b.key)
    elseif int.normalize(a.key) or int.normalize(b.key) then
      return int.normalize(a.key) ~= nil
    end
    return tostring(a.key) < tostring(b.key)
  end)
  for i = #entries, check.integer(limit or #entries, 0, 2 ^ 53, "counter:top: the limit") + 1, -1 do
    entries[i] = nil
  end
  return entries
end

---@return string
function Counter:__tostring()
  return format.table(self:top())
end

--- Counts values in buckets that double in size.
---@return hookperf.Histogram
function report.histogram()
  return Histogram.new()
end

-- Under a name of its own, so that a script may declare the function as it likes.
ffi.cdef 'const char *hp_inet_ntop(int, const void *, char *, uint32_t) asm("inet_ntop");'

local C = ffi.C --[[@as any]]
local FAMILIES, LONGEST_ADDRESS = { [4] = 2, [16] = 10 }, 46

--- "10.0.0.1" or "::1".
---@param address string|integer[]|integer its 4 or 16 bytes, or a 32-bit field in network order
---@return string
function report.ip(address)
  local bytes = address
  if type(address) == "table" then
    bytes = string.char(unpack(address))
  elseif type(address) ~= "string" then
    local number = check.integer(address, -2 ^ 31, 2 ^ 32 - 1, "report.ip: the address")
    bytes = ffi.string(ffi.new("uint32_t[1]", number % 2 ^ 32), 4)
  end
  if not FAMILIES[#bytes] then
    check.fail("report.ip: an address has 4 or 16 bytes, not %d", #bytes)
  end
  local text = ffi.new("char[?]", LONGEST_ADDRESS)
  return ffi.string(C.hp_inet_ntop(FAMILIES[#bytes], bytes, text, LONGEST_ADDRESS))
end

--- JSON on one line. A table with an item at 1 is an array.
---@param value any
---@return string
function report.json(value)
  return (json.encode(value))
end

--- A port number, from a 16-bit field in network order.
---@param big_endian integer
---@return integer
function report.port(big_endian)
  local number = check.integer(big_endian, 0, 0xffff, "report.port: the field")
  return number % 256 * 256 + math.floor(number / 256)
end

--- A line for each frame, leaf first, without a final newline.
---@param frames hookperf.Frame[]?
---@return string
function report.stack(frames)
  local lines = {}
  for i, frame in ipairs(check.type(frames or {}, "table", "report.stack: the frames")) do
    local has_offset = frame.offset and frame.offset ~= 0 and not frame.inlined
    local name = frame.symbol
      and frame.symbol .. (has_offset and ("+0x%x"):format(frame.offset) or "")
    local where = frame.file and ("%s:%s"):format(frame.file:match "[^/]*$", frame.line or "?")
      or frame.dso and frame.dso:match "[^/]*$"
    name = name or ("0x%x"):format(frame.addr or 0)
    lines[i] = format.escape(where and ("%s (%s)"):format(name, where) or name)
  end
  return #lines > 0 and table.concat(lines, "\n") or "[no stack]"
end

--- The local date and time, as "2025-03-01 12:00:00.250". A recording that has no date gives the
--- seconds since its start, as "+1.250".
---@param time number of the recording
---@param pattern string? for `os.date`, in place of that form
---@return string
function report.date(time, pattern)
  check.type(time, "number", "report.date: the time")
  local seconds = require("hookperf").unix_time(time)
  if not seconds then
    return ("%+.3f"):format(time / 1e9)
  end
  local text = os.date(pattern or "%Y-%m-%d %H:%M:%S", math.floor(seconds)) --[[@as string]]
  return pattern and text or ("%s.%03d"):format(text, seconds % 1 * 1000)
end

return report
