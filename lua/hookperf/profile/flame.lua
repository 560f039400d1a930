--- Packs profiles into the flame graph's page. page/stacks.js reads what this writes.
local entries = require "hookperf.profile.entries"
local flame_labels = require "hookperf.profile.flame_labels"
local flame_times = require "hookperf.profile.flame_times"
local hp = require "hookperf"
local page = require "shelf.flame_page"
local path = require "hookperf.profile.path"
local report = require "hookperf.report"

local flame = {}

local MOST_STACKS = 100000
local BYTES_FOR_A_STACK = 200 -- on average; deeper ones are allowed in smaller number
local FEW_ENTRIES = 1000
-- Times may take this many bytes, or this part of what the stacks take if that is more.
local BYTES_FOR_TIMES, PART_FOR_TIMES = 2 ^ 19, 0.8

--- Distinct stacks with their sums, up to a number and a size.
---@class flame.Stacks
---@field most number
---@field size integer bytes
---@field sorted string[] packed paths of labels; in order once the room has run out
---@field whole integer? how many of them had room, if any other had none
---@field places table<string, integer> in `sums`
---@field sums number[] for each a weight, a count, and the index of an entry that it holds
---@field entries profile.Entry[]
---@field following integer[] for each entry another of the same stack, or 0
local Stacks = {}
Stacks.__index = Stacks

---@param packed string
---@param index integer of an entry
---@param allowance number of the usual limit, as a factor
---@return boolean fits
function Stacks:add(packed, index, allowance)
  local at, entry = self.places[packed], self.entries[index]
  if not at then
    local most = allowance * self.most
    if #self.sorted >= most or self.size >= most * BYTES_FOR_A_STACK then
      return false
    end
    at = 3 * #self.sorted + 1
    self.sorted[#self.sorted + 1], self.places[packed], self.size = packed, at, self.size + #packed
    self.sums[at], self.sums[at + 1], self.sums[at + 2] = 0, 0, 0
  end
  self.sums[at], self.sums[at + 1] = self.sums[at] + entry.weight, self.sums[at + 1] + entry.samples
  self.following[index], self.sums[at + 2] = self.sums[at + 2], index
  return true
end

---@param packed string
---@return integer count of the frames that it shares with the most alike of those that had room
function Stacks:longest_prefix(packed)
  local sorted = self.sorted
  if not self.whole then
    table.sort(sorted)
    self.whole = #sorted
  end
  local low, high = 1, self.whole
  while low < high do
    local middle = math.floor((low + high) / 2)
    if sorted[middle] < packed then
      low = middle + 1
    else
      high = middle
    end
  end
  return math.max(path.shared(sorted[low], packed), path.shared(sorted[low - 1] or "", packed))
end

--- A stack that has no room keeps its weight in the callers that it shares with the others.
---@param packed string
---@param index integer of an entry
---@param ending string the frames that stand for the rest of it
function Stacks:merge(packed, index, ending)
  for count = math.max(self:longest_prefix(packed), 1), 1, -1 do
    local allowance = count > 1 and 1.5 or math.huge
    if self:add(packed:sub(1, count * path.STEP) .. ending, index, allowance) then
      return
    end
  end
end

--- Each stack is [weight, samples, frames shared with the stack before, the other frames...].
---@param file hookperf.Output
---@return integer bytes
function Stacks:write(file)
  local previous, numbers, bytes = "", {}, 0
  table.sort(self.sorted)
  for i, packed in ipairs(self.sorted) do
    local count, at = path.unpack(packed, numbers), self.places[packed]
    local shared = math.min(path.shared(packed, previous), count - 1)
    local head = ("[%.17g,%.0f,%d,"):format(self.sums[at], self.sums[at + 1], shared)
    local rest = table.concat(numbers, ",", shared + 1, count)
    file:write(i > 1 and ",\n" or "\n", head, rest, "]")
    previous, bytes = packed, bytes + #head + #rest + #",\n]"
  end
  return bytes
end

---@return flame.Members members in the order in which the stacks were written
function Stacks:members()
  local first = {}
  for i, packed in ipairs(self.sorted) do
    first[i] = self.sums[self.places[packed] + 2]
  end
  return { entries = self.entries, first = first, following = self.following }
end

---@param one flame.Profile
---@param labels flame.Labels
---@param most number
---@return flame.Stacks
local function gather(one, labels, most)
  local stacks = { most = most, sorted = {}, places = {}, sums = {}, size = 0 }
  local frames_of, numbers = one.frames_of or entries.frames_of, {}
  stacks.entries, stacks.following = one.entries, {}
  setmetatable(stacks, Stacks)
  if #one.entries > math.min(most, FEW_ENTRIES) then
    table.sort(one.entries, function(a, b) return a.weight > b.weight end)
  end
  for index, entry in ipairs(one.entries) do
    local frames = frames_of(entry)
    numbers[1] = labels:of_thread(entry)
    for i = 1, #frames do
      numbers[i + 1] = labels.by_frame[frames[#frames + 1 - i]]
    end
    local wait = entry.wait and labels:named("waiting", "[" .. entry.wait .. "]")
    numbers[#frames + 2] = wait
    local packed = path.pack(numbers, #frames + (wait and 2 or 1))
    if not stacks:add(packed, index, 1) then
      local ending = { labels:named("rare", "[rare stacks]"), wait }
      stacks:merge(packed, index, path.pack(ending, #ending))
    end
  end
  return stacks
end

---@class flame.Profile: profile.Profile
---@field frames_of (fun(entry: profile.Entry): hookperf.Frame[])? for entries of its own kind
---@field base flame.Profile? to compare with, in the same unit
---@field by_share boolean? compares shares with those of the base, and not weights

---@class flame.About
---@field title string
---@field counted string the noun for one of `samples`
---@field has_source boolean? puts the text of the sampled lines in the page

---@param file hookperf.Output
---@param about flame.About
---@param profiles (flame.Profile|profile.Profile)[]
---@param most number? how many distinct stacks to draw
---@return boolean is_whole false if the rarest stacks were merged
function flame.write(file, about, profiles, most)
  local before, after = page:match '^(.*)"@DATA@"(.*)$'
  local labels, is_whole = flame_labels.new(), true
  local function write_stacks(member, one, has_times)
    local stacks = gather(one, labels, most or MOST_STACKS)
    file:write(',"', member, '":[')
    local bytes, activity = stacks:write(file), flame_times.activity_of(one.entries)
    file:write "]"
    if activity and has_times then
      local room = math.max(BYTES_FOR_TIMES, PART_FOR_TIMES * bytes)
      flame_times.write(file, activity, stacks:members(), room)
    end
    is_whole = is_whole and not stacks.whole
  end

  file:write(before, '{"about":', report.json(about), ',"profiles":[')
  for i, one in ipairs(profiles) do
    ---@cast one flame.Profile
    local name = one.field and ("%s by %s"):format(one.name, one.field) or one.name
    local units = (',"isTime":%s,"isBytes":%s'):format(one.is_time == true, one.is_bytes == true)
    file:write(i > 1 and "," or "", '{"name":', report.json(name), units)
    write_stacks("stacks", one, not one.base)
    if one.base then
      file:write(',"byShare":', tostring(one.by_share == true))
      write_stacks("base", one.base, false)
    end
    file:write "}"
  end
  if about.has_source then
    labels:add_source()
  end
  file:write '],"labels":['
  labels:write(file)
  file:write("]}", after)
  if file:commit() and file.path ~= "-" then
    hp.notice("wrote %s; open it in a browser", file.path)
  end
  return is_whole
end

return flame
