--- From an offset in code to a position in a script, by V8's tables or by Maglev's marks.
jit.off(true, true) -- see init.lua

local floor, min = math.floor, math.min

local positions = {}

local STREAM_RELOCATIONS, CODE_STREAM = 16, 32

---@param bytes string
---@param at integer
---@return integer number in groups of seven bits
---@return integer next
function positions.number_at(bytes, at)
  local number = 0
  for i = 0, 6 do
    local byte = bytes:byte(at + i) or 0
    number = number + byte % 128 * 128 ^ i
    if byte < 128 then
      return number, at + i + 1
    end
  end
  return 0, at + 7
end

---@param packed integer
---@return integer position
---@return integer inlining counted from 1; zero for the outermost function
function positions.unpack(packed)
  return floor(packed / 2) % 2 ^ 30 - 1, floor(packed / 2 ^ 31) % 2 ^ 16
end

--- The table has pairs of steps, with their signs in the lowest bit. That of an offset is no sign.
---@param steps string
---@param offset integer
---@return integer position negative if there is none
---@return integer inlining
function positions.at(steps, offset)
  local at, reached, packed = 1, -1, 0
  while at <= #steps do
    local forward, step
    forward, at = positions.number_at(steps, at)
    step, at = positions.number_at(steps, at)
    reached = reached + floor(forward / 2)
    if reached > offset and packed ~= 0 then
      break
    end
    packed = packed + (step % 2 == 0 and step / 2 or -(step + 1) / 2)
  end
  return positions.unpack(packed)
end

---@class node.Mark
---@field offset integer where an instruction ends
---@field position integer
---@field inlining integer

---@param bytes string
---@param first integer
---@param count integer
---@return integer value little-endian
local function integer_at(bytes, first, count)
  local value = 0
  for i = first + count - 1, first, -1 do
    value = value * 256 + (bytes:byte(i) or 0)
  end
  return value
end

--- Maglev writes no table of positions. But each check and each call has an exit to the
--- interpreter, of 4 bytes, and the relocations end with the positions of those, in 21 bytes each.
---@param heap node.Heap
---@param object hookperf.Int
---@param start hookperf.Int of its instructions
---@return node.Mark[]
function positions.read_marks(heap, object, start)
  local c, stream = heap.c, heap:field(object, CODE_STREAM)
  local data = heap:field(object, c.code_data)
  local size = heap:field(object, c.code_size, 4)
  local relocations = heap:bytes(heap:field(stream, STREAM_RELOCATIONS)):reverse()
  local exits, count = heap:integer(data, c.exits), (heap:size(data) - c.first_exit) / 3
  local marks = {}
  local function mark(offset, exit)
    local at = #relocations - 21 * (count - exit)
    if exit >= 0 and exit < count and at >= 0 and integer_at(relocations, at + 18, 4) == exit then
      local position = bit.tobit(integer_at(relocations, at + 3, 4))
      local inlining = bit.tobit(integer_at(relocations, at + 9, 4)) + 1
      marks[#marks + 1] = { offset = offset, position = position, inlining = inlining }
    end
  end

  local instructions = heap.process:bytes(start, size) or ""
  for at in instructions:gmatch "\x0f[\x80-\x8f]()" do -- a conditional jump
    mark(at + 3, (at + 3 + integer_at(instructions, at --[[@as integer]], 4) - exits) / 4)
  end
  -- The table of calls follows the code, with the widths of its columns in its third word.
  local calls = heap.process:bytes(start + size, heap:field(object, c.code_size + 4, 4)) or ""
  local widths = integer_at(calls, 9, 4)
  local pc_width, exit_width = floor(widths / 16) % 8, floor(widths / 128) % 8
  local row = 2 * pc_width + exit_width + 1 + floor(widths / 2) % 8
  for at = 17, widths % 2 * min(16 + row * integer_at(calls, 5, 4), #calls), row do
    local exit = integer_at(calls, at + pc_width, exit_width) - 1
    mark(integer_at(calls, at, pc_width), exit)
    mark(exits + 4 * exit, exit) -- where it returns to once the code has been given up
  end
  table.sort(marks, function(a, b) return a.offset < b.offset end)
  return marks
end

--- Between two marks, the code is surely only in those inlined calls that they share.
---@param code node.Code
---@param offset integer
---@return integer position
---@return integer inlining
function positions.by_marks(code, offset)
  local before, after
  for _, mark in ipairs(code.marks) do
    before, after = after, mark
    if mark.offset > offset then
      break
    end
  end
  if not after then
    return -1, 0
  end
  local position, index = after.position, after.inlining
  local other = before and after.offset > offset and before.inlining or 0
  if after.offset == offset + 1 then -- it is in that very call
    other = index
  end
  while index ~= other and code.inlinings[math.max(index, other)] do
    if index > other then
      position, index = code.inlinings[index].position, code.inlinings[index].caller
    else
      other = code.inlinings[other].caller
    end
  end
  return position, index
end

return positions
