--- Packs profiles into the flame graph's page. page/stacks.js reads what this writes.
local entries = require "hookperf.profile.entries"
local functions = require "hookperf.profile.functions"
local hp = require "hookperf"
local page = require "shelf.flame_page"
local path = require "hookperf.profile.path"
local report = require "hookperf.report"

local flame = {}

local MOST_STACKS = 100000
local BYTES_FOR_A_STACK = 200 -- on average; deeper ones are allowed in smaller number
local FEW_ENTRIES = 1000

local function new_table()
  return {}
end

--- Numbers from 0 what a stack is made of. A label is [kind, name, binary], and a thread's goes on
--- with its ids. A line of source is [label, line, file], where the file is a label too.
---@class flame.Labels
---@field list table[]
---@field function_of fun(frame: hookperf.Frame): profile.Function
---@field by_frame table<hookperf.Frame, integer>
---@field by_kind table<string, table<any, integer>>
---@field lines table<integer, table<string, table<integer, integer>>> by label, file and line
local Labels = {}
Labels.__index = Labels

---@return flame.Labels
local function new_labels()
  local self = setmetatable({ list = {}, function_of = functions.new() }, Labels)
  self.by_frame = report.memo(function(frame) return self:of_frame(frame) end, { weak = true })
  self.by_kind = report.memo(new_table)
  self.lines = report.memo(function() return report.memo(new_table) end)
  return self
end

---@param label table
---@return integer
function Labels:add(label)
  self.list[#self.list + 1] = label
  return #self.list - 1
end

---@param kind string
---@param what string|profile.Function
---@return integer
function Labels:named(kind, what)
  local ids = self.by_kind[kind]
  ids[what] = ids[what] or self:add { kind, what }
  return ids[what]
end

---@param entry profile.Entry
---@return integer
function Labels:of_thread(entry)
  local ids = self.by_kind.thread
  local key = entry.tid and ("%s\0%s\0%d"):format(entry.comm, entry.pid, entry.tid) or entry.comm
  ids[key] = ids[key] or self:add { "thread", entry.comm, "", entry.tid and entry.pid, entry.tid }
  return ids[key]
end

---@param frame hookperf.Frame
---@return integer
function Labels:of_frame(frame)
  local kind = frame.kernel and "kernel" or frame.inlined and "inlined"
    or frame.generated and "generated" or "user"
  local id, file, line = self:named(kind, self.function_of(frame)), frame.file, frame.line
  if not file or not line then
    return id
  end
  local ids = self.lines[id][file]
  ids[line] = ids[line] or self:add { id, line, self:named("file", file) }
  return ids[line]
end

---@param file hookperf.Output
function Labels:write(file)
  for i, label in ipairs(self.list) do
    local what = label[2]
    if type(what) ~= "number" then
      local is_function = type(what) == "table"
      label[2] = report.escape(is_function and what.name or what)
      label[3] = report.escape(is_function and what.dso or "")
    end
    file:write(i > 1 and ",\n" or "\n", report.json(label))
  end
end

--- Distinct stacks with their sums, up to a number and a size.
---@class flame.Stacks
---@field most number
---@field size integer bytes
---@field sorted string[] packed paths of labels; in order once the room has run out
---@field whole integer? how many of them had room, if any other had none
---@field places table<string, integer> in `sums`
---@field sums number[] a weight and a count for each
local Stacks = {}
Stacks.__index = Stacks

---@param packed string
---@param entry profile.Entry
---@param allowance number of the usual limit, as a factor
---@return boolean fits
function Stacks:add(packed, entry, allowance)
  local at = self.places[packed]
  if not at then
    local most = allowance * self.most
    if #self.sorted >= most or self.size >= most * BYTES_FOR_A_STACK then
      return false
    end
    at = 2 * #self.sorted + 1
    self.sorted[#self.sorted + 1], self.places[packed], self.size = packed, at, self.size + #packed
    self.sums[at], self.sums[at + 1] = 0, 0
  end
  self.sums[at], self.sums[at + 1] = self.sums[at] + entry.weight, self.sums[at + 1] + entry.samples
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
---@param entry profile.Entry
---@param ending string the frames that stand for the rest of it
function Stacks:merge(packed, entry, ending)
  for count = math.max(self:longest_prefix(packed), 1), 1, -1 do
    local allowance = count > 1 and 1.5 or math.huge
    if self:add(packed:sub(1, count * path.STEP) .. ending, entry, allowance) then
      return
    end
  end
end

--- Each stack is [weight, samples, frames shared with the stack before, the other frames...].
---@param file hookperf.Output
function Stacks:write(file)
  local previous, numbers = "", {}
  table.sort(self.sorted)
  for i, packed in ipairs(self.sorted) do
    local count, at = path.unpack(packed, numbers), self.places[packed]
    local shared = math.min(path.shared(packed, previous), count - 1)
    local head = ("[%.17g,%.0f,%d,"):format(self.sums[at], self.sums[at + 1], shared)
    file:write(i > 1 and ",\n" or "\n", head, table.concat(numbers, ",", shared + 1, count), "]")
    previous = packed
  end
end

---@param one flame.Profile
---@param labels flame.Labels
---@param most number
---@return flame.Stacks
local function gather(one, labels, most)
  local stacks = { most = most, sorted = {}, places = {}, sums = {}, size = 0 }
  local frames_of, numbers = one.frames_of or entries.frames_of, {}
  setmetatable(stacks, Stacks)
  if #one.entries > math.min(most, FEW_ENTRIES) then
    table.sort(one.entries, function(a, b) return a.weight > b.weight end)
  end
  for _, entry in ipairs(one.entries) do
    local frames = frames_of(entry)
    numbers[1] = labels:of_thread(entry)
    for i = 1, #frames do
      numbers[i + 1] = labels.by_frame[frames[#frames + 1 - i]]
    end
    local wait = entry.wait and labels:named("waiting", "[" .. entry.wait .. "]")
    numbers[#frames + 2] = wait
    local packed = path.pack(numbers, #frames + (wait and 2 or 1))
    if not stacks:add(packed, entry, 1) then
      local ending = { labels:named("rare", "[rare stacks]"), wait }
      stacks:merge(packed, entry, path.pack(ending, #ending))
    end
  end
  return stacks
end

---@class flame.Profile: profile.Profile
---@field frames_of (fun(entry: profile.Entry): hookperf.Frame[])? for entries of its own kind
---@field base flame.Profile? to compare with, in the same unit

---@param file hookperf.Output
---@param about { title: string, counted: string } `counted` is the noun for one of `samples`
---@param profiles (flame.Profile|profile.Profile)[]
---@param most number? how many distinct stacks to draw
---@return boolean is_whole false if the rarest stacks were merged
function flame.write(file, about, profiles, most)
  local before, after = page:match '^(.*)"@DATA@"(.*)$'
  local labels, is_whole = new_labels(), true
  local function write_stacks(member, one)
    local stacks = gather(one, labels, most or MOST_STACKS)
    file:write(',"', member, '":[')
    stacks:write(file)
    file:write "]"
    is_whole = is_whole and not stacks.whole
  end

  file:write(before, '{"about":', report.json(about), ',"profiles":[')
  for i, one in ipairs(profiles) do
    ---@cast one flame.Profile
    local name = one.field and ("%s by %s"):format(one.name, one.field) or one.name
    local units = (',"isTime":%s,"isBytes":%s'):format(one.is_time == true, one.is_bytes == true)
    file:write(i > 1 and "," or "", '{"name":', report.json(name), units)
    write_stacks("stacks", one)
    if one.base then
      write_stacks("base", one.base)
    end
    file:write "}"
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
