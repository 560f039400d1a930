--- Folded stacks in little room: each name is kept once, and a stack is the numbers of its names.
local ffi = require "ffi"

local Numbers, ConstNumbers = ffi.typeof "int32_t[?]", ffi.typeof "const int32_t *"
local NUMBER_SIZE = 4

---@class diff.Stacks
---@field names string[]
---@field weights number[] one for each stack
---@field private packed string[] likewise
---@field private numbers table<string, integer> by name
---@field private scratch any
---@field private room integer
local Stacks = {}
Stacks.__index = Stacks

---@return diff.Stacks
function Stacks.new()
  return setmetatable({ names = {}, weights = {}, packed = {}, numbers = {}, room = 0 }, Stacks)
end

--- Empty names are left out, but for the first.
---@param stack string such as "thread;main;work"
---@param weight number
function Stacks:add(stack, weight)
  if self.room < #stack then
    self.room, self.scratch = 2 * #stack, Numbers(2 * #stack)
  end
  local names, numbers, count, from = self.names, self.numbers, 0, 1
  while from <= #stack do
    local stop = stack:find(";", from, true) or #stack + 1
    if stop > from or from == 1 then
      local name = stack:sub(from, stop - 1)
      if not numbers[name] then
        names[#names + 1], numbers[name] = name, #names + 1
      end
      self.scratch[count], count = numbers[name], count + 1
    end
    from = stop + 1
  end
  self.packed[#self.packed + 1] = ffi.string(self.scratch, count * NUMBER_SIZE)
  self.weights[#self.weights + 1] = weight
end

---@param index integer
---@return integer[] numbers in `names`, from 0, which is the root
---@return integer count
function Stacks:get(index)
  local packed = self.packed[index]
  return ffi.cast(ConstNumbers, packed) --[[@as any]], #packed / NUMBER_SIZE
end

return Stacks
