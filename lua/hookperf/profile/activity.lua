--- When the weight of each entry fell, in slices of time that get coarser as the run goes on.
local ffi = require "ffi"

local activity = {}

local FINEST = 1e6 -- nanoseconds
local MOST_SLICES = 512
local MOST_CELLS = 2 ^ 20 -- beside one for each entry

-- A cell is one entry's part of one slice. An entry's `last_cell` leads to all of its own.
local Cells = ffi.typeof "struct { double slice, weight; uint32_t samples, previous; }[?]"

---@class profile.Activity
---@field owner profile.Profile
---@field width number of a slice, in nanoseconds. Slice 0 starts at time 0
---@field first number the earliest time
---@field last number the latest
---@field cells any from 1
---@field count integer
---@field room integer
---@field has_gaps boolean? whether some weight came without a time
local Activity = {}
Activity.__index = Activity

---@param owner profile.Profile
---@return profile.Activity
function activity.new(owner)
  local self = { owner = owner, width = FINEST, first = math.huge, last = -math.huge }
  self.cells, self.count, self.room = Cells(1024), 0, 1024
  return setmetatable(self, Activity)
end

---@param entry profile.Entry
---@param slice number
---@param weight number
---@param samples integer
function Activity:put(entry, slice, weight, samples)
  local last = entry.last_cell or 0
  local cell = self.cells[last]
  if last == 0 or cell.slice ~= slice then
    self.count = self.count + 1
    if self.count == self.room then
      local larger = Cells(2 * self.room)
      ffi.copy(larger, self.cells, ffi.sizeof(self.cells) --[[@as integer]])
      self.cells, self.room = larger, 2 * self.room
    end
    cell = self.cells[self.count]
    cell.slice, cell.previous, entry.last_cell = slice, last, self.count
  end
  cell.weight, cell.samples = cell.weight + weight, cell.samples + samples
end

---@param factor integer how many slices become one
function Activity:coarsen(factor)
  local old = self.cells
  self.cells, self.count, self.width = Cells(self.room), 0, factor * self.width
  for _, entry in ipairs(self.owner.entries) do
    local at = entry.last_cell or 0
    entry.last_cell = 0
    -- This turns the chain round, and its order does not matter to a reader.
    while at ~= 0 do
      self:put(entry, math.floor(old[at].slice / factor), old[at].weight, old[at].samples)
      at = old[at].previous
    end
  end
end

--- Makes the slices reach from one time to another.
---@param from number
---@param to number
function Activity:cover(from, to)
  self.first, self.last = math.min(self.first, from), math.max(self.last, to)
  local excess = (self.last - self.first) / (self.width * MOST_SLICES)
  if excess > 1 then
    self:coarsen(2 ^ math.ceil(math.log(excess, 2)))
  end
end

---@param entry profile.Entry
---@param weight number
---@param samples integer
---@param time number?
---@param is_span boolean? whether the weight is the nanoseconds up to `time`, as for a wait
function Activity:add(entry, weight, samples, time, is_span)
  if not time then
    self.has_gaps = true
    return
  end
  local from = is_span and time - weight or time
  self:cover(from, time)
  local width = self.width
  local slice = math.floor(from / width)
  while (slice + 1) * width < time do
    local part = (slice + 1) * width - from
    self:put(entry, slice, part, samples)
    slice, from, weight, samples = slice + 1, from + part, weight - part, 0
  end
  self:put(entry, slice, weight, samples)
  if self.count > MOST_CELLS + #self.owner.entries and width < self.last - self.first then
    self:coarsen(2)
  end
end

return activity
