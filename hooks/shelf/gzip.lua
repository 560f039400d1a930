--- The gzip format, by the zlib that hookperf is linked with.
local ffi = require "ffi"

ffi.cdef [[
  unsigned long shelf_bound(unsigned long) __asm__("compressBound");
  int shelf_compress(void *, unsigned long *, const void *, unsigned long) __asm__("compress");
  unsigned long shelf_crc32(unsigned long, const void *, unsigned) __asm__("crc32");
]]

local zlib = ffi.load "libz.so.1" --[[@as any]]

local HEADER = "\31\139\8\0\0\0\0\0\0\3" -- deflate, no name, no time, Unix
local ZLIB_HEADER_SIZE, ZLIB_TRAILER_SIZE = 2, 4

--- `compress` wraps the same deflate stream in zlib's own format, so only the wrapping changes.
---@param bytes string
---@return string
return function(bytes)
  local size = ffi.new("unsigned long[1]", zlib.shelf_bound(#bytes)) --[[@as any]]
  local packed = ffi.new("char[?]", size[0]) --[[@as any]]
  assert(zlib.shelf_compress(packed, size, bytes, #bytes) == 0, "zlib has run out of memory")
  local deflated = ffi.string(packed, size[0]):sub(ZLIB_HEADER_SIZE + 1, -ZLIB_TRAILER_SIZE - 1)
  local trailer = ffi.new("uint32_t[2]", zlib.shelf_crc32(0, bytes, #bytes), #bytes)
  return HEADER .. deflated .. ffi.string(trailer, 8)
end
