--- Makes wrong copies of saved pages. Only words that have been read are worth changing.
local ffi = require "ffi"
local int = require "hookperf.base.int"
local memory = require "hookperf.runtimes.memory"

local PAGE = memory.PAGE

---@class hookperf.SavedRead
---@field address integer
---@field size integer

---@class hookperf.Scribbles
---@field pages table<integer, string|false>
---@field clean hookperf.PageSource
---@field reads table<string, hookperf.SavedRead[]> by the phase that has made them
local Scribbles = {}
Scribbles.__index = Scribbles

local scribbles = {}

---@param pages table<integer, string|false>
---@return hookperf.Scribbles
function scribbles.new(pages)
  local function clean(_, number) return pages[number] end
  return setmetatable({ pages = pages, clean = clean, reads = {} }, Scribbles)
end

--- Gives the clean pages, and notes what is read of them.
---@param phase string
---@return hookperf.PageSource
function Scribbles:surveyor(phase)
  local reads, is_noted = {}, {}
  self.reads[phase] = reads
  return function(_, number, offset, size)
    local address = number * PAGE + offset
    if self.pages[number] and not is_noted[address] then
      reads[#reads + 1], is_noted[address] = { address = address, size = size }, true
    end
    return self.pages[number]
  end
end

--- Park and Miller's generator, which leaves the script's own alone.
---@param seed integer
---@return fun(count: integer): integer pick from 1 to `count`
local function generator(seed)
  local state = seed * 69621 % 2147483646 + 1
  return function(count)
    state = state * 48271 % 2147483647 * 48271 % 2147483647
    return math.floor(state / 2147483647 * count) + 1
  end
end

local EXTREMES = { 0, 0, -1LL, -1LL, 0x7fffffff, 0x80000000, 2 ^ 47, 2 ^ 53 - 8, 2 ^ 53, int.SIGN }
local word = ffi.new "uint64_t[1]" ---@type any

--- Some word of a read, or all of a shorter one.
---@param reads hookperf.SavedRead[]
---@param pick fun(count: integer): integer
---@return integer address
---@return integer size
---@return any value
function Scribbles:choose(reads, pick)
  local read = reads[pick(#reads)]
  local size = math.min(read.size, 8)
  local address = read.address + size * (pick(math.floor(read.size / size)) - 1)
  local page = self.pages[math.floor(address / PAGE)]
  word[0] = 0
  ffi.copy(word, ffi.cast("const char *", page) + address % PAGE, size)
  return address, size, word[0]
end

--- The same seed gives the same changes.
---@param phase string
---@param seed integer
---@return hookperf.PageSource
---@return string changes in words
function Scribbles:scribble(phase, seed)
  local reads, pick, changed, told = self.reads[phase], generator(seed), {}, {}
  table.sort(reads, function(a, b) return a.address < b.address end)
  for i = 1, reads[1] and pick(3) or 0 do
    local address, size, old = self:choose(reads, pick)
    local other, _, others_value = self:choose(reads, pick)
    local values = {
      EXTREMES[pick(#EXTREMES)], EXTREMES[pick(#EXTREMES)], pick(16), pick(300),
      old + pick(33) - 17, address - 8 * (pick(8) - 1), address, other, others_value,
    }
    local number = math.floor(address / PAGE)
    if not changed[number] then
      changed[number] = ffi.new("char[?]", PAGE)
      ffi.copy(changed[number], self.pages[number], PAGE)
    end
    word[0] = values[pick(#values)]
    ffi.copy(changed[number] + address % PAGE, word, size)
    told[i] = ("0x%s at 0x%x"):format(bit.tohex(word[0], 2 * size), address)
  end
  local function source(_, number) return changed[number] or self.pages[number] end
  return source, table.concat(told, ", ")
end

return scribbles
