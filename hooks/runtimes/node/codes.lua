--- Finds and reads code, with all that its frames need, since it may be gone before another of them
--- is seen.
local positions = require "positions"
local scripts = require "scripts"

jit.off(true, true) -- see init.lua

local band, min = bit.band, math.min

local codes = {}

local STREAM_CODE, CODE_START = 8, 40
local PAGE, CHUNK, IS_YOUNG, CODE_ALIGNMENT, LARGEST_CODE = 4096, 2 ^ 18, 0x18, 32, 2 ^ 20

---@param heap node.Heap
---@param bytecode hookperf.Int
---@param closure hookperf.Int which is believed only if it leads to that bytecode
---@return node.Code?
function codes.interpreted(heap, bytecode, closure)
  local known = heap.bytecodes[bytecode]
  if known and known.closure == closure or heap:type(bytecode) ~= heap.c.BYTECODE then
    return known -- as it was, even if it has moved since the sample
  end
  local is_same = known and scripts.bytecode_of(heap, known.fn.shared) == bytecode
  if is_same and scripts.of(heap, known.fn.shared) == known.fn.script then
    return heap:see(known)
  end
  local steps = heap:bytes(heap:field(bytecode, heap.c.bytecode_positions))
  local shared = heap:field(closure, heap.c.closure_shared)
  if scripts.bytecode_of(heap, shared) ~= bytecode then
    shared = scripts.search(heap, bytecode, steps)
  end
  local fn = shared and scripts.function_of(heap, shared)
  if fn then
    heap.searches[bytecode] = nil
  end
  heap.bytecodes[bytecode] = fn and heap:add { fn = fn, positions = steps }
  return heap.bytecodes[bytecode]
end

--- Its table has the size of the prologue, and of the code for each bytecode.
---@param heap node.Heap
---@param object hookperf.Int
---@param closure hookperf.Int
---@return table?
local function read_baseline(heap, object, closure)
  local c, bytecode = heap.c, scripts.bytecode_in(heap, object, heap.c.code_data)
  local base = bytecode and codes.interpreted(heap, bytecode, closure)
  if not bytecode or not base then
    return nil
  end
  local steps, sizes = heap:bytes(heap:field(object, c.code_table)), c.bytecode_sizes
  local bytes = heap.process:bytes(bytecode - 1 + c.bytecodes, heap:size(bytecode)) or ""
  local prologue, at = positions.number_at(steps, 1)
  local offsets, reached, offset = {}, prologue, 0
  while sizes and at <= #steps and offset < #bytes do
    offsets[#offsets + 1], offsets[#offsets + 2] = reached, offset
    local opcode, scale = bytes:byte(offset + 1), 0
    if opcode < 2 then -- a prefix that widens the operands
      opcode, scale, offset = bytes:byte(offset + 2) or 0, opcode + 1, offset + 1
    end
    local size
    size, at = positions.number_at(steps, at)
    reached, offset = reached + size, offset + (sizes:byte(scale * #sizes / 3 + opcode + 1) or 1)
  end
  return {
    fn = base.fn,
    positions = sizes and base.positions or "",
    bytecode = bytecode,
    offsets = offsets,
    prologue = prologue,
  }
end

--- Maglev and TurboFan say what they have inlined in the data with which it is undone.
---@param heap node.Heap
---@param object hookperf.Int
---@return table?
local function read_optimized(heap, object)
  local c, data = heap.c, heap:field(object, heap.c.code_data)
  local outermost = heap:size(data) > 8 and heap:field(data, c.outermost) or 0
  local fn = scripts.function_of(heap, outermost)
    or scripts.function_of(heap, heap:field(outermost, 8)) -- a wrapper
  if not fn then
    return nil
  end
  local list, literals, inlinings = heap:field(data, c.inlinings), heap:field(data, c.literals), {}
  for i = 1, min(heap:size(list) / 16, 4096) do
    local literal = bit.tobit(heap:field(list, 16 * i + 8, 4))
    local position, caller = positions.unpack(heap:field(list, 16 * i, 6))
    local inlined = literal < 0 and fn or scripts.function_of(heap, heap:element(literals, literal))
    inlinings[i] = { fn = inlined, position = position, caller = caller < i and caller or 0 }
  end
  local start = heap:field(object, CODE_START)
  local entry = heap.process:bytes(start, 32) or ""
  local steps = heap:bytes(heap:field(object, c.code_table))
  return {
    fn = fn,
    positions = steps,
    marks = steps == "" and c.exits and positions.read_marks(heap, object, start) or nil,
    inlinings = inlinings,
    prologue = (entry:find("\x55\x48\x89\xe5", 1, true) or 0) - 1, -- push rbp; mov rbp, rsp
  }
end

---@param heap node.Heap
---@param object hookperf.Int
---@return integer tier zero for baseline code, more if it is optimized, and less if it is V8's own
local function tier_of(heap, object)
  return heap:field(object, heap.c.code_flags, 1) % 16 - heap.c.BASELINE
end

---@param heap node.Heap
---@param start integer
---@return hookperf.Int? object the Code whose instructions start there
---@return hookperf.Int? stamp which tells it from others that have been there
local function code_from(heap, start)
  local c, object = heap.c, heap.process:read(start - heap.c.instructions + STREAM_CODE)
  if heap:field(object, CODE_START) ~= start then
    return nil
  end
  local data = heap:field(object, c.code_data)
  return object, tier_of(heap, object) > 0 and heap:integer(data, c.compilation) or data
end

--- Looks back for the header of the instructions around an address. Large ones start their chunk.
---@param heap node.Heap
---@param address integer
---@return integer? start
local function start_before(heap, address)
  local chunk, page = address - address % CHUNK, address - address % PAGE
  while not heap:chunk_flags(chunk) do
    chunk = chunk - CHUNK
    page = chunk + 4 * PAGE
    if address - chunk > LARGEST_CODE then
      return nil
    end
  end
  local header_size = heap.c.instructions
  for first = page, chunk, -PAGE do
    local bytes = heap.process:bytes(first, PAGE) or ""
    for at = #bytes - CODE_ALIGNMENT + header_size % CODE_ALIGNMENT, 0, -CODE_ALIGNMENT do
      local start = first + at + header_size
      local may_be_map = bytes:byte(at + 1) % 8 == 1 and bytes:byte(at + 8) == 0
      local is_header = may_be_map and heap:type(first + at + 1) == heap.c.STREAM
      if is_header and start <= address and code_from(heap, start) then
        return start
      end
    end
  end
  return nil
end

--- The compiled JavaScript at an address.
---@param heap node.Heap
---@param address hookperf.Int
---@param closure hookperf.Int
---@return node.Code?
function codes.compiled(heap, address, closure)
  local known = heap.instructions[address]
  if known and known.closure == closure then
    return known
  elseif known and select(2, code_from(heap, known.start)) == known.stamp then
    return heap:see(known)
  end
  local start = type(address) == "number" and start_before(heap, address)
  if not start then
    return known
  end
  local object, stamp = code_from(heap, start)
  if not object or address >= start + heap:field(object, heap.c.code_size, 4) then
    return known -- it has gone since the sample
  end
  local first = heap.instructions[start]
  if not first or first.start ~= start or first.stamp ~= stamp then
    local tier = tier_of(heap, object)
    local code = tier == 0 and read_baseline(heap, object, closure)
      or tier > 0 and read_optimized(heap, object)
    if not code then -- JavaScript without a name still has its frame
      local offsets = tier == 0 and {} or nil
      local nameless = { id = 0, start = start, offsets = offsets, prologue = offsets and 32 or -2 }
      return tier >= 0 and nameless --[[@as node.Code]] or nil
    end
    code.start, code.stamp = start, stamp
    heap.instructions[start] = heap:add(code)
  end
  heap.instructions[address] = heap.instructions[start]
  return heap:see(heap.instructions[start])
end

--- Gives no lines. Only a closure of the old generation is likely to be where it was.
---@param heap node.Heap
---@param closure hookperf.Int
---@return node.Code?
function codes.by_closure(heap, closure)
  local flags = heap:chunk_flags(closure - closure % CHUNK) or IS_YOUNG
  if band(flags, IS_YOUNG) > 0 or heap:type(closure) < heap.c.FUNCTION then
    return nil
  end
  local shared = heap:field(closure, heap.c.closure_shared)
  local known = heap.closures[shared]
  local is_same = known and known.fn.start == scripts.header_of(heap, shared)
  if not is_same or known.fn.script ~= scripts.of(heap, shared) then
    local fn = scripts.function_of(heap, shared)
    heap.closures[shared] = fn and heap:add { fn = fn, positions = "" }
  end
  return heap.closures[shared]
end

return codes
