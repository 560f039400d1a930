--- V8's objects and strings, and what is known of a process. A pointer to an object has its lowest
--- bit set, and a small integer is the top half of a word.
jit.off(true, true) -- see init.lua

local band, min = bit.band, math.min

local MAP_TYPE, LENGTH, ELEMENTS, STRING_LENGTH, FIRST_PART, SECOND_PART = 12, 8, 16, 12, 16, 24

-- In the type of a string.
local FORM, IS_LATIN1, IS_SHORT, FLAT, JOINED, EXTERNAL, SLICED, THIN = 0x87, 8, 16, 0, 1, 2, 3, 5

local R13 = 13 -- has the roots
local MOST_KEPT, MOST_CREDIT, CREDIT_FOR_STEP = 100000, 1000, 2

---@class node.Heap
---@field process hookperf.Process
---@field c table
---@field scripts table<hookperf.Int, node.Script> these three by address
---@field bytecodes table<hookperf.Int, node.Code>
---@field closures table<hookperf.Int, node.Code>
---@field instructions table<hookperf.Int, node.Code> by each address that was asked about
---@field roots hookperf.Int of the present thread, if its register is still known
---@field now number the time of the present step
---@field is_late boolean whether that is long after its sample
---@field script_lists table<hookperf.Int, integer> where those are pointed to, by a thread's roots
---@field searches table<hookperf.Int, table> by bytecode: how many scripts are left in each list
---@field credit integer how many more scripts and functions those may look at
---@field last_script hookperf.Int?
---@field codes node.Code[] by the first word of a frame
---@field count integer of those, since the process began
---@field first integer that count when this was made
local Heap = {}
Heap.__index = Heap

--- In seconds. To put a function in another's place takes a full collection, a sweep and new code.
Heap.SOON = 0.5

---@param object hookperf.Int
---@param offset integer
---@param size integer?
---@return any
function Heap:field(object, offset, size) return self.process:read(object - 1 + offset, size) end

---@param object hookperf.Int
---@param offset integer
---@return integer
function Heap:integer(object, offset) return bit.tobit(self:field(object, offset + 4, 4)) end

---@param object hookperf.Int
---@return integer type negative if it is no object
function Heap:type(object)
  local map = object % 8 == 1 and self:field(object, 0) or 0
  return map % 8 == 1 and self:field(map, MAP_TYPE, 2) or -1
end

---@param array hookperf.Int
---@return integer
function Heap:size(array) return self:integer(array, LENGTH) end

--- How many elements a WeakArrayList has in use. They are counted from 1.
---@param list hookperf.Int
---@return integer
function Heap:used(list) return self:integer(list, ELEMENTS) end

--- An element of an array, which may hold it weakly.
---@param array hookperf.Int
---@param index integer
---@return hookperf.Int
function Heap:element(array, index)
  local object = self:field(array, ELEMENTS + 8 * index)
  return object % 4 == 3 and object - 2 or object
end

---@param array hookperf.Int
---@return string
function Heap:bytes(array)
  local is_array = self:type(array) >= 0
  return is_array and self.process:bytes(array - 1 + ELEMENTS, self:size(array)) or ""
end

---@param text hookperf.Int
---@return integer
function Heap:length(text) return self:field(text, STRING_LENGTH, 4) end

--- Where a string's characters are, unless it has several parts.
---@param text hookperf.Int
---@return hookperf.Int? address
---@return integer width of each
function Heap:characters(text)
  local skipped = 0
  for _ = 1, 4 do
    local type = self:type(text)
    local form, width = band(type, FORM), band(type, IS_LATIN1) > 0 and 1 or 2
    if form == FLAT then
      return text + 15 + skipped * width, width
    elseif form == EXTERNAL then -- a short one leaves the pointer to its resource
      local holder = band(type, IS_SHORT) > 0 and self:field(text, 16) + 8 or text + 23
      return self.process:read(holder) + skipped * width, width
    elseif form == SLICED then
      skipped = skipped + self:integer(text, 24)
    elseif form > THIN or form == JOINED and self:length(self:field(text, SECOND_PART)) > 0 then
      break
    end
    text = self:field(text, FIRST_PART)
  end
  return nil, 1
end

---@param text hookperf.Int
---@return string? text empty if it is no string, and nil if it cannot be read
function Heap:text(text)
  local parts, pending = {}, { text }
  for _ = 1, 64 do
    local part = table.remove(pending)
    local address, width = self:characters(part)
    if address then
      local piece = self.process:text(address, min(self:length(part), 1000), width)
      if not piece then
        return nil
      end
      parts[#parts + 1] = piece
    elseif band(self:type(part), FORM) == JOINED then
      table.insert(pending, self:field(part, SECOND_PART))
      table.insert(pending, self:field(part, FIRST_PART))
    elseif part ~= 0 and self:type(part) < 0 then
      return nil
    end
    if #pending == 0 then
      return table.concat(parts)
    end
  end
  return nil
end

--- The heap is made of aligned chunks, each of which begins with its flags and a pointer.
---@param chunk hookperf.Int
---@return integer? flags nil if none begins there
function Heap:chunk_flags(chunk)
  local process, at = self.process, chunk + self.c.chunk_flags
  local owner = process:read(at + 4, 4) == 0 and process:read(at + 8) or 0
  local is_chunk = owner > 0 and owner < 2 ^ 47 and owner % 8 == 0
  return is_chunk and process:read(at, 4) --[[@as integer]] or nil
end

---@class node.Code
---@field id integer
---@field fn node.Function?
---@field positions string its table from offsets to positions
---@field closure hookperf.Int? the last that was seen to run it
---@field marks node.Mark[]? stand for that in Maglev's code
---@field first_seen number when it was read
---@field last_seen number when it was last found to be there still
---@field bytecode hookperf.Int? of baseline code
---@field inlinings { fn: node.Function?, position: integer, caller: integer }[]? of optimized code
---@field offsets integer[]? of baseline code: for each bytecode, its own offset and that bytecode's
---@field start integer? these of all machine code
---@field size integer?
---@field stamp hookperf.Int?
---@field prologue integer? the last offset at which it has no frame yet

--- What is left of a process that has ended may have been copied at any time.
---@param code node.Code
---@return node.Code
function Heap:see(code)
  code.last_seen = self.process.has_ended and code.last_seen or self.now
  return code
end

---@param code table
---@return node.Code
function Heap:add(code)
  self.count = self.count + 1
  code.id, self.codes[self.count] = self.count, code
  code.first_seen, code.last_seen = self.now, -math.huge
  return self:see(code)
end

--- That of the thread's process, made ready for a step.
---@param thread hookperf.RuntimeThread
---@param c table
---@return node.Heap
function Heap.for_step(thread, c)
  local process = thread.process
  local heap = process.state.heap
  if not heap or heap.count - heap.first > MOST_KEPT then
    local count = heap and heap.count or 0
    heap = { process = process, c = c, first = count, count = count, codes = {} }
    heap.script_lists, heap.searches, heap.credit = {}, {}, MOST_CREDIT
    heap.scripts, heap.bytecodes, heap.closures, heap.instructions = {}, {}, {}, {}
    process.state.heap = setmetatable(heap, Heap)
  end
  heap.roots, heap.credit = thread:register(R13), min(heap.credit + CREDIT_FOR_STEP, MOST_CREDIT)
  heap.now, heap.is_late = thread.sampled_at + thread.lag, thread.lag > Heap.SOON
  return heap
end

return Heap
