--- What reports share: counters, histograms, aligned tables, units, addresses and escaping.
local Histogram = require "hookperf.base.histogram"
local check = require "hookperf.base.check"
local ffi = require "ffi"
local format = require "hookperf.base.format"
local int = require "hookperf.base.int"
local json = require "hookperf.base.json"
local clear_table = require "table.clear"

local GZIP_TRAILER, MOST_EXPANSION = 8, 1032 -- it ends with the size; deflate's own limit
local MOST_ERRNO = 4095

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
function report.counter() return setmetatable({ counts = {}, total = 0 }, Counter) end

---@param key any nil counts as "[unknown]"
---@param amount hookperf.Int|number? 1 by default
function Counter:add(key, amount)
  key, amount = type(key) == "nil" and "[unknown]" or key, amount or 1
  check.number(amount, "counter:add: the amount")
  self.counts[key], self.total = add(self.counts[key] or 0, amount), add(self.total, amount)
end

---@param key any
---@return hookperf.Int|number
function Counter:get(key) return self.counts[key] or 0 end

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
  local rows = self:top()
  for _, row in ipairs(rows) do
    row.key = getmetatable(row.key) == Counter and "[counter]" or row.key -- it may be this one
  end
  return format.table(rows)
end

--- Counts values in buckets that double in size.
---@return hookperf.Histogram
function report.histogram() return Histogram.new() end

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
function report.json(value) return (json.encode(value)) end

--- Words as a shell splits them, though without its escapes and expansions.
---@param text string
---@return string[]? words
---@return string? problem
function report.words(text)
  local words, word, quote = {}, nil, nil
  for character in (check.type(text, "string", "report.words: the text") .. " "):gmatch "." do
    if character == quote then
      quote = nil
    elseif not quote and character:find "['\"]" then
      quote, word = character, word or ""
    elseif quote or not character:find "%s" then
      word = (word or "") .. character
    elseif word then
      words[#words + 1], word = word, nil
    end
  end
  if quote then
    return nil, ("the quote %s is not closed"):format(quote)
  end
  return words
end

---@class hookperf.MemoOptions: hookperf.Options
---@field weak boolean? a value goes when its key does
---@field most integer? it is emptied when it has so many

local MEMO_OPTIONS = { weak = "boolean", most = "number" }

--- A table that makes each missing value, once.
---@param make fun(key: any): any
---@param opts hookperf.MemoOptions?
---@return table
function report.memo(make, opts)
  check.type(make, "function", "report.memo: the first argument")
  local given, count = opts and check.options(opts, MEMO_OPTIONS, "report.memo"), 0
  local most = given and given.most
  return setmetatable({}, {
    __mode = given and given.weak and "k" or nil,
    __index = function(values, key)
      if count == most then
        clear_table(values)
        count = 0
      end
      local value = make(key)
      values[key], count = value, count + 1
      return value
    end,
  })
end

--- One member of a gzip file. Members that are joined are such a file too.
---@param bytes string
---@return string
function report.gzip(bytes)
  check.type(bytes, "string", "report.gzip: the bytes")
  local native = require "hookperf.runtime.native"
  local room = native.C.hp_gzip_bound(#bytes)
  local packed = ffi.new("char[?]", room)
  return (ffi.string(packed, native.C.hp_gzip(bytes, #bytes, packed, room)))
end

--- What `report.gzip` was given.
---@param member string
---@return string? bytes nil if it is no such member
function report.gunzip(member)
  if #check.type(member, "string", "report.gunzip: the member") < GZIP_TRAILER then
    return nil
  end
  local native = require "hookperf.runtime.native"
  local size = ffi.cast("const uint32_t *", ffi.cast("const char *", member) + #member - 4)[0]
  local bytes = size <= #member * MOST_EXPANSION and ffi.new("char[?]", size)
  if not bytes or not native.C.hp_gunzip(member, #member, bytes, size) then
    return nil
  end
  return (ffi.string(bytes, size))
end

--- A port number, from a 16-bit field in network order.
---@param big_endian integer
---@return integer
function report.port(big_endian)
  local number = check.integer(big_endian, 0, 0xffff, "report.port: the field")
  return number % 256 * 256 + math.floor(number / 256)
end

--- What a system call has returned: "ENOENT" for -2, and the number itself if it is no error.
---@param result hookperf.Int
---@return string|hookperf.Int
function report.result(result)
  check.number(result, "report.result: the result")
  local is_error = type(result) == "number" and result < 0 and result >= -MOST_ERRNO
  local native = require "hookperf.runtime.native"
  return is_error and native.string(native.C.hp_errno_name(-result)) or result
end

--- An offset in a file is still of use once the process has gone, and is the same in all processes.
--- Code that is in no file has its address for an offset.
---@param frame hookperf.Frame one without a symbol
---@return string
local function position_of(frame)
  if frame.dso and frame.offset and frame.offset ~= frame.addr and not frame.kernel then
    return ("+0x%x"):format(frame.offset)
  end
  return ("0x%x"):format(frame.addr or 0)
end

--- A text for each frame, leaf first.
---@param frames hookperf.Frame[]?
---@return string[]
function report.frames(frames)
  frames = check.type(frames or {}, "table", "report.frames: the frames")
  local texts, plumbing = {}, require("hookperf.runtime.frames").plumbing_in(frames) or {}
  for i, frame in ipairs(frames) do
    local has_offset = frame.offset and frame.offset ~= 0 and not frame.inlined
    local name = frame.symbol
      and frame.symbol .. (has_offset and ("+0x%x"):format(frame.offset) or "")
    local where = frame.file and ("%s:%s"):format(frame.file:match "[^/]*$", frame.line or "?")
      or frame.dso and frame.dso:match "[^/]*$"
    name = name or position_of(frame)
    texts[#texts + 1] = not plumbing[i]
        and format.escape(where and ("%s (%s)"):format(name, where) or name)
      or nil
  end
  return texts[1] and texts or { "[no stack]" }
end

--- A line for each frame, leaf first, without a final newline.
---@param frames hookperf.Frame[]?
---@return string
function report.stack(frames)
  check.type(frames or {}, "table", "report.stack: the frames")
  return table.concat(report.frames(frames), "\n")
end

--- The local date and time, as "2025-03-01 12:00:00.250". A recording that has no date gives the
--- seconds since its start, as "+1.250".
---@param time number of the recording
---@param pattern string? for `os.date`, in place of that form
---@return string
function report.date(time, pattern)
  check.type(time, "number", "report.date: the time")
  local seconds = require("hookperf.runtime.clock").unix_time(time)
  if not seconds then
    return ("%+.3f"):format(time / 1e9)
  end
  local text = os.date(pattern or "%Y-%m-%d %H:%M:%S", math.floor(seconds)) --[[@as string]]
  return pattern and text or ("%s.%03d"):format(text, seconds % 1 * 1000)
end

return report
