--- The gzip format, by the zlib that hookperf is linked with.
local ffi = require "ffi"

ffi.cdef [[
  unsigned long shelf_bound(unsigned long) __asm__("compressBound");
  int shelf_compress(void *, unsigned long *, const void *, unsigned long) __asm__("compress");
  int shelf_uncompress(void *, unsigned long *, const void *, unsigned long) __asm__("uncompress");
  unsigned long shelf_crc32(unsigned long, const void *, unsigned) __asm__("crc32");
]]

local zlib = ffi.load "libz.so.1" --[[@as any]]

local HEADER = "\31\139\8\0\0\0\0\0\0\3" -- deflate, no name, no time, Unix
local ZLIB_HEADER_SIZE, ZLIB_TRAILER_SIZE = 2, 4

local gzip = {}

--- In zlib's own format, for keeping in memory.
---@param bytes string
---@return string
function gzip.pack(bytes)
  local size = ffi.new("unsigned long[1]", zlib.shelf_bound(#bytes)) --[[@as any]]
  local packed = ffi.new("char[?]", size[0]) --[[@as any]]
  assert(zlib.shelf_compress(packed, size, bytes, #bytes) == 0, "zlib has run out of memory")
  return (ffi.string(packed, size[0]))
end

---@param packed string
---@param length integer of what was packed
---@return string
function gzip.unpack(packed, length)
  local bytes, size = ffi.new("char[?]", length), ffi.new("unsigned long[1]", length)
  assert(zlib.shelf_uncompress(bytes, size, packed, #packed) == 0, "zlib has run out of memory")
  return (ffi.string(bytes, length))
end

--- A gzip file is one or more members, so a large one need never be in memory as a whole.
---@class gzip.Stream
---@field private sink fun(member: string)
---@field private parts string[]
---@field private size integer
local Stream = {}
Stream.__index = Stream

local MEMBER_SIZE = 4 * 2 ^ 20

---@param sink fun(member: string)
---@return gzip.Stream
function gzip.stream(sink)
  return setmetatable({ sink = sink, parts = {}, size = 0 }, Stream)
end

---@param bytes string
function Stream:add(bytes)
  if self.size >= MEMBER_SIZE then
    self:flush()
  end
  self.parts[#self.parts + 1], self.size = bytes, self.size + #bytes
end

--- One string takes less memory than its parts.
---@return string bytes that the sink has not had yet
function Stream:join()
  self.parts = { table.concat(self.parts) }
  return self.parts[1]
end

--- A member wraps the same deflate stream as zlib's format does.
function Stream:flush()
  local bytes = self:join()
  local deflated = gzip.pack(bytes):sub(ZLIB_HEADER_SIZE + 1, -ZLIB_TRAILER_SIZE - 1)
  local trailer = ffi.new("uint32_t[2]", zlib.shelf_crc32(0, bytes, #bytes), #bytes)
  self.sink(HEADER .. deflated .. ffi.string(trailer, 8))
  self.parts, self.size = {}, 0
end

return gzip
