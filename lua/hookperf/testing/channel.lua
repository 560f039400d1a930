--- Lua values over a socket, between a spec and the hookperf that runs its script.
local buffer = require "string.buffer"
local int = require "hookperf.base.int"
local libc = require "hookperf.testing.libc"

---@class hookperf.Channel
---@field fd integer
local Channel = {}
Channel.__index = Channel

local SIZE_DIGITS = 10

--- Gives 64-bit integers their one form again, which copying has cost them.
---@param value any
---@param except table<any, true>? the members that stay as they are
---@return any
local function intern(value, except)
  if type(value) ~= "table" then
    return int.is_wide(value) and int.normalize(value) or value
  end
  local copy = {}
  for key, item in pairs(value) do
    copy[intern(key)] = except and except[key] and item or intern(item, except)
  end
  return copy
end

--- Raises, and sends nothing, if the value is not plain data.
---@param value any
---@return boolean sent false if the other side is gone
function Channel:send(value)
  local body = buffer.encode(value)
  return libc.send(self.fd, ("%0" .. SIZE_DIGITS .. "d"):format(#body) .. body)
end

---@param except table<any, true>? the members in which an LL or a ULL is to keep its type
---@return any value nil if the other side is gone
function Channel:receive(except)
  local size = libc.read(self.fd, SIZE_DIGITS)
  local body = size and libc.read(self.fd, tonumber(size) --[[@as integer]])
  return body and intern(buffer.decode(body), except)
end

local channel = {}

---@param fd integer
---@return hookperf.Channel
function channel.new(fd)
  return setmetatable({ fd = fd }, Channel)
end

--- A call's values as one table, with room for nils.
---@param ... any
---@return table
function channel.pack(...)
  return { n = select("#", ...), ... }
end

---@param values table
---@return any ...
function channel.unpack(values)
  return unpack(values, 1, values.n)
end

return channel
