--- Recodes the strings of runtimes, whose characters have a fixed width.
local ffi = require "ffi"

local char, floor = string.char, math.floor

local UNITS = {
  [1] = ffi.typeof "const uint8_t *",
  [2] = ffi.typeof "const uint16_t *",
  [4] = ffi.typeof "const uint32_t *",
}
local HIGH, LOW, SURROGATES = 0xd800, 0xdc00, 1024

---@param point integer
---@return string
local function encode(point)
  if point < 0x80 then
    return char(point)
  elseif point >= LOW + 0x80 and point <= LOW + 0xff then -- a byte of a path that was not UTF-8
    return char(point - LOW)
  end
  local tail, room = "", 0x40
  while point >= room do
    tail, point, room = char(0x80 + point % 64) .. tail, floor(point / 64), room / 2
  end
  return room >= 8 and char(256 - 2 * room + point) .. tail or "?"
end

---@param bytes string
---@param width integer 1, 2 or 4
---@return string
return function(bytes, width)
  if width == 1 and not bytes:find "[\128-\255]" then
    return bytes
  end
  local units, parts, at = ffi.cast(UNITS[width], bytes), {}, 0 ---@type any, string[], integer
  while at < #bytes / width do
    local point, following = units[at], at + 1 < #bytes / width and units[at + 1] or 0
    if point >= HIGH and point < LOW and following >= LOW and following < LOW + SURROGATES then
      point, at = 0x10000 + (point - HIGH) * SURROGATES + following - LOW, at + 1
    end
    parts[#parts + 1], at = encode(point), at + 1
  end
  return table.concat(parts)
end
