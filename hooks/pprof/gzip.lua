--- Writes a gzip file a part at a time.
local report = require "hookperf.report"

local gzip = {}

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

function Stream:flush()
  self.sink(report.gzip(self:join()))
  self.parts, self.size = {}, 0
end

return gzip
