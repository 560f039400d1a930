--- As much of the protocol-buffer wire format as a profile needs.
local bit = require "bit"

local protobuf = {}

local VARINT, SIZED = 0, 2

---@param value any a whole number, zero or more, or a 64-bit cdata
---@return string
local function varint(value)
  if value < 0x80 then
    return string.char(tonumber(value) --[[@as integer]])
  elseif type(value) == "number" then
    return string.char(value % 0x80 + 0x80) .. varint(math.floor(value / 0x80))
  end
  return string.char(tonumber(bit.band(value, 0x7f)) + 0x80) .. varint(bit.rshift(value, 7))
end

protobuf.varint = varint

---@param field integer
---@param value hookperf.Int
---@return string
function protobuf.integer(field, value)
  return varint(field * 8 + VARINT) .. varint(value)
end

local joined = require("string.buffer").new()

--- A string, or a message of the given fields.
---@param field integer
---@param ... string
---@return string
function protobuf.bytes(field, ...)
  local bytes = joined:reset():put(...):tostring()
  return varint(field * 8 + SIZED) .. varint(#bytes) .. bytes
end

---@param field integer
---@param values hookperf.Int[]
---@return string
function protobuf.packed(field, values)
  local items = {}
  for i, value in ipairs(values) do
    items[i] = varint(value)
  end
  return protobuf.bytes(field, table.concat(items))
end

return protobuf
