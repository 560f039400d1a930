-- JavaScript's functions and lines, in Node 20, 22 and 24
--
-- V8 keeps its frames on the native stack, chained by frame pointers. The heap is read well after
-- the sample, when a collection may have moved what a frame points to. Young closures move all the
-- time, and code and bytecode seldom do, so the names come from those. Their addresses are used
-- again in time, so what is read long after a sample is believed only if its frame bears it out.
local hp = require "hookperf"

-- This code branches too much to gain from traces.
jit.off(true, true)

local band, floor, min = bit.band, math.floor, math.min

--- By V8's version: offsets in its objects, most of which it does not publish.
local LAYOUTS = {
  ["11.3"] = {
    instructions = 16, code_data = 16, code_table = 24, code_flags = 48, code_size = 56,
    bytecodes = 54, bytecode_positions = 32, closure_shared = 24, name = 16, script = 32,
    literals = 32, compilation = 56, outermost = 64, inlinings = 72,
    scope_flags = 12, scope_names = 32, chunk_flags = 8,
  },
  ["12.4"] = {
    instructions = 32, code_data = 8, code_table = 16, code_flags = 48, code_size = 52,
    bytecodes = 64, bytecode_positions = 24, closure_shared = 32, name = 16, script = 32,
    literals = 32, compilation = 56, outermost = 64, inlinings = 72,
    scope_flags = 12, scope_names = 32, chunk_flags = 0,
  },
  ["13.6"] = {
    instructions = 32, code_data = 8, code_table = 16, code_flags = 52, code_size = 56,
    bytecodes = 64, bytecode_positions = 24, closure_shared = 32, name = 24, script = 40,
    literals = 40, compilation = 64, outermost = 72, inlinings = 80,
    scope_flags = 8, scope_names = 48, scope_start = 32, chunk_flags = 0,
    exits = 88, first_exit = 12,
  },
}

--- These depend on how it was built. Each is published as "v8dbg_" and the name.
local PUBLISHED = {
  BYTECODE = "type_BytecodeArray__BYTECODE_ARRAY_TYPE",
  CODE = "type_Code__CODE_TYPE",
  DEBUG_INFO = "type_DebugInfo__DEBUG_INFO_TYPE",
  FUNCTION = "type_JSFunction__JS_FUNCTION_TYPE",
  INTERPRETER_DATA = "type_InterpreterData__INTERPRETER_DATA_TYPE",
  LIST = "type_WeakArrayList__WEAK_ARRAY_LIST_TYPE",
  MAP = "type_Map__MAP_TYPE",
  SCOPE = "type_ScopeInfo__SCOPE_INFO_TYPE",
  SCRIPT = "type_Script__SCRIPT_TYPE",
  SHARED = "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
  STREAM = "type_InstructionStream__INSTRUCTION_STREAM_TYPE",
  UNCOMPILED = "type_UncompiledDataWithPreparseData__UNCOMPILED_DATA_WITH_PREPARSE_DATA_TYPE",
  BASELINE = "CodeKindBaseline",
  TAGGED_SIZE = "TaggedSize",
}

-- Offsets that all those versions share, in objects and then below a frame pointer.
local MAP_TYPE, LENGTH, ELEMENTS, STRING_LENGTH = 12, 8, 16, 12
local STREAM_CODE, STREAM_RELOCATIONS, CODE_STREAM, CODE_START = 8, 16, 32, 40
local FUNCTION_DATA, SCOPE_LOCALS, DEBUG_SCRIPT = 8, 24, 24
local UNCOMPILED_NAME, UNCOMPILED_START, FIRST_PART, SECOND_PART = 8, 16, 16, 24
local SOURCE, SCRIPT_NAME, LINE_OFFSET, SCRIPT_ID, SCRIPT_FUNCTIONS = 8, 16, 24, 64, 88
local CONTEXT, CLOSURE, BYTECODE, BYTECODE_OFFSET = 8, 16, 32, 40

-- In the type of a string.
local FORM, IS_LATIN1, IS_SHORT, FLAT, JOINED, EXTERNAL, SLICED, THIN = 0x87, 8, 16, 0, 1, 2, 3, 5

local R9, R12, R13 = 9, 12, 13
local PAGE, CHUNK, IS_YOUNG, CODE_ALIGNMENT = 4096, 2 ^ 18, 0x18, 32
local LARGEST_CODE, LONGEST_SOURCE, LONGEST_READ = 2 ^ 20, 2 ^ 26, 2 ^ 20
local MOST_FUNCTIONS, MOST_KEPT, MOST_CREDIT, CREDIT_FOR_STEP = 2 ^ 17, 100000, 1000, 2
-- In seconds. To put a function in another's place takes a full collection, a sweep and new code.
local SOON = 0.5

---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return table|false|nil, string?
local function attach(process, file)
  local function number(name)
    local address = file:symbol(name)
    return address and process:read(address, 4)
  end
  local major = number "_ZN2v88internal7Version6major_E"
  if not major or process:bytes(file.base, 4) ~= "\127ELF" then
    return nil -- the program leaves the work to libnode, or V8 has mapped its builtins once more
  elseif (number "v8dbg_SystemPointerSize" or 8) ~= 8 then
    return false
  end
  local layout = LAYOUTS[("%d.%d"):format(major, number "_ZN2v88internal7Version6minor_E" or 0)]
  if not layout or hp.arch ~= "x86_64" then
    return nil, "this Node is not 20, 22 or 24 for x86-64"
  end

  local c = {}
  for name, offset in pairs(layout) do
    c[name] = offset
  end
  for name, symbol in pairs(PUBLISHED) do
    c[name] = number("v8dbg_" .. symbol)
    if not c[name] then
      return nil, "this Node was stripped of the symbols that describe V8"
    end
  end
  if c.TAGGED_SIZE ~= 8 then
    return nil, "this Node was built to compress its pointers"
  end
  local sizes, count = file:symbol "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
  c.bytecode_sizes = sizes and count and process:bytes(sizes, count)
  return c
end

-- Objects. A pointer to one has its lowest bit set, and a small integer is the top half of a word.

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
  return is_array and self.process:bytes(array - 1 + ELEMENTS, self:integer(array, LENGTH)) or ""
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

--- From Latin-1 or UTF-16.
---@param bytes string
---@param width integer
---@return string
local function to_utf8(bytes, width)
  local high = 0
  return (bytes:gsub(width == 1 and "[\128-\255]" or "..", function(unit)
    local point = unit:byte(1) + 256 * (unit:byte(2) or 0)
    if point >= 0xd800 and point < 0xdc00 then
      high = point - 0xd800
      return ""
    elseif point >= 0xdc00 and point < 0xe000 then
      point = 0x10000 + high * 1024 + point - 0xdc00
    end
    local count = point < 0x80 and 0 or point < 0x800 and 1 or point < 0x10000 and 2 or 3
    local encoded = string.char(({ 0, 0xc0, 0xe0, 0xf0 })[count + 1] + floor(point / 64 ^ count))
    for i = count - 1, 0, -1 do
      encoded = encoded .. string.char(0x80 + floor(point / 64 ^ i) % 64)
    end
    return encoded
  end))
end

---@param text hookperf.Int
---@return string? text empty if it is no string, and nil if it cannot be read
function Heap:text(text)
  local parts, pending = {}, { text }
  for _ = 1, 64 do
    local part = table.remove(pending)
    local address, width = self:characters(part)
    if address then
      local bytes = self.process:bytes(address, min(self:length(part), 1000) * width)
      if not bytes then
        return nil
      end
      parts[#parts + 1] = to_utf8(bytes, width)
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

-- Scripts and functions. A position counts the characters of a script.

---@class node.Script
---@field id integer
---@field name hookperf.Int? where that of its file last was
---@field file string?
---@field first_line integer
---@field breaks integer[]? the positions of its newlines

--- V8 finds these only when it needs a line itself.
---@param source hookperf.Int
---@return integer[]?
function Heap:breaks_in(source)
  local address, width = self:characters(source)
  local size, breaks = self:length(source) * width, {}
  if not address or size > LONGEST_SOURCE then
    return nil
  end
  for done = 0, size - 1, LONGEST_READ do
    local bytes = self.process:bytes(address + done, min(size - done, LONGEST_READ))
    if not bytes then
      return nil
    end
    local at = bytes:find("\n", 1, true)
    while at do
      if width == 1 or at % 2 == 1 and bytes:byte(at + 1) == 0 then
        breaks[#breaks + 1] = (done + at - 1) / width
      end
      at = bytes:find("\n", at + 1, true)
    end
  end
  return breaks
end

---@param script node.Script
---@param position integer
---@return integer?
local function line_at(script, position)
  if not script.breaks or position < 0 then
    return nil
  end
  local low, high = 0, #script.breaks
  while low < high do
    local middle = floor((low + high + 1) / 2)
    if script.breaks[middle] < position then
      low = middle
    else
      high = middle - 1
    end
  end
  return script.first_line + low
end

---@param name string?
---@return string?
local function path_of(name)
  local path = name and name:match "^file://(/.*)"
  local function decode(hex) return string.char(tonumber(hex, 16)) end
  return path and path:gsub("%%(%x%x)", decode) or name
end

--- A script that has been collected looks as it did, but other strings take the place of its own.
---@param script hookperf.Int
---@return boolean
function Heap:is_collected(script)
  self:find_scripts(self.roots)
  local list, weak = self.process:read(self.script_lists[self.roots] or 0), ""
  for i = 0, 7 do
    weak = weak .. string.char(floor(tonumber(script + 2) / 256 ^ i) % 256)
  end
  local all = list ~= 0 and self.process:bytes(list + 23, 8 * self:integer(list, ELEMENTS))
  return all and not all:find(weak, 1, true) or false
end

---@param shared hookperf.Int a SharedFunctionInfo, which is what the closures of a function share
---@return node.Script?
function Heap:script_of(shared)
  local script = self:field(shared, self.c.script)
  if self:type(script) == self.c.DEBUG_INFO then
    script = self:field(script, DEBUG_SCRIPT)
  end
  if self:type(script) ~= self.c.SCRIPT then
    return nil
  end
  local id, source = self:integer(script, SCRIPT_ID), self:field(script, SOURCE)
  local known, name = self.scripts[script], self:field(script, SCRIPT_NAME)
  known = known and known.id == id and known or nil
  if not known and self.is_late and self:is_collected(script) then
    return nil
  end
  -- A name that has moved may have been moving when it was read.
  local file = (not known or known.name ~= name) and path_of(self:text(name)) or nil
  if not known or file and file ~= known.file then
    known = {
      id = id,
      file = file,
      first_line = self:integer(script, LINE_OFFSET) + 1,
      breaks = self:breaks_in(source),
    }
  end
  self.scripts[script], known.name = known, name
  known.breaks = known.breaks or self:breaks_in(source) -- a collection may have been moving it
  self.last_script = script
  return known
end

--- After its locals, a function's scope has its name, and the name of what it was assigned to.
---@param shared hookperf.Int
---@return integer? start its position
---@return hookperf.Int? name
---@return hookperf.Int? inferred_name
function Heap:header_of(shared)
  local c, scope = self.c, self:field(shared, self.c.name)
  if self:type(shared) ~= c.SHARED then
    return nil
  elseif self:type(scope) ~= c.SCOPE then -- it has not been compiled, or not lately
    local data = self:field(shared, FUNCTION_DATA)
    local kind = self:type(data) - c.UNCOMPILED
    local start = kind >= 0 and kind < 4 and self:field(data, UNCOMPILED_START, 4) or nil
    return start, scope, self:field(data, UNCOMPILED_NAME)
  end
  local flags, locals = self:field(scope, c.scope_flags, 4), self:integer(scope, SCOPE_LOCALS)
  local at = c.scope_names + 8 * (locals + (locals < 75 and locals or 1))
  local name, inferred_name
  if band(flags, 0x3000) > 0 then
    name, at = self:field(scope, at), at + 16
  end
  if band(flags, 0x4000) > 0 then
    inferred_name, at = self:field(scope, at), at + 8
  end
  return self:integer(scope, c.scope_start or at), name, inferred_name
end

---@class node.Function
---@field name string
---@field script node.Script
---@field start integer
---@field shared hookperf.Int

---@param shared hookperf.Int
---@return node.Function?
function Heap:function_of(shared)
  local start, own_name, inferred_name = self:header_of(shared)
  local script, name = start and self:script_of(shared), self:text(own_name or 0)
  if name == "" then
    name = self:text(inferred_name or 0)
  end
  if not start or not script or not name then
    return nil
  elseif name == "" then
    name = ("(anonymous:%s)"):format(line_at(script, start) or "?")
  end
  return { name = name, script = script, start = start, shared = shared }
end

---@param holder hookperf.Int a function, or its baseline code
---@param offset integer
---@return hookperf.Int? bytecode
function Heap:bytecode_in(holder, offset)
  local data = self:field(holder, offset)
  if self:type(data) == self.c.CODE then
    data = self:field(data, self.c.code_data)
  end
  if self:type(data) == self.c.INTERPRETER_DATA then
    data = self:field(data, 8)
  end
  return self:type(data) == self.c.BYTECODE and data or nil
end

-- Code, with all that its frames need, since it may be gone before another of them is seen.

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

---@param bytes string
---@param at integer
---@return integer number in groups of seven bits
---@return integer next
local function number_at(bytes, at)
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
local function unpack_position(packed)
  return floor(packed / 2) % 2 ^ 30 - 1, floor(packed / 2 ^ 31) % 2 ^ 16
end

--- The table has pairs of steps, with their signs in the lowest bit. That of an offset is no sign.
---@param positions string
---@param offset integer
---@return integer position negative if there is none
---@return integer inlining
local function position_at(positions, offset)
  local at, reached, packed = 1, -1, 0
  while at <= #positions do
    local forward, step
    forward, at = number_at(positions, at)
    step, at = number_at(positions, at)
    reached = reached + floor(forward / 2)
    if reached > offset and packed ~= 0 then
      break
    end
    packed = packed + (step % 2 == 0 and step / 2 or -(step + 1) / 2)
  end
  return unpack_position(packed)
end

--- A script lists its functions in the order of their positions, with gaps.
---@param script hookperf.Int
---@param position integer
---@param bytecode hookperf.Int
---@return hookperf.Int? shared
function Heap:search_script(script, position, bytecode)
  self.credit = self.credit - 1
  if self:type(script) ~= self.c.SCRIPT or self:length(self:field(script, SOURCE)) < position then
    return nil
  end
  local list = self:field(script, SCRIPT_FUNCTIONS)
  -- Only a script's top level and a module's wrapper start at zero.
  local low, high = 0, min(self:integer(list, LENGTH), position == 0 and 2 or MOST_FUNCTIONS) - 1
  while low <= high do
    local middle = floor((low + high) / 2)
    local index, start = middle - 1, nil
    self.credit = self.credit - 1
    while not start and index < high do
      index = index + 1
      local element = self:element(list, index)
      start = element > PAGE and self:header_of(element) or nil
    end
    if start and self:bytecode_in(self:element(list, index), FUNCTION_DATA) == bytecode then
      return self:element(list, index)
    elseif start and start <= position then
      low = index + 1
    else
      high = middle - 1
    end
  end
  return nil
end

--- Among the roots of a thread's heap is the list of all its scripts.
---@param roots hookperf.Int what may be their address
function Heap:find_scripts(roots)
  if self.script_lists[roots] or self:type(self.process:read(roots + 1024)) < 0 then
    return
  end
  self.script_lists[roots] = 0
  for slot = tonumber(roots), tonumber(roots) + 16384, 8 do
    local list = self.process:read(slot)
    if self:type(list) == self.c.LIST and self:type(self:element(list, 1)) == self.c.SCRIPT then
      self.script_lists[roots] = slot
    end
  end
end

--- Bytecode does not point to its function, but its first position is where that starts. There may
--- be thousands of scripts, so a search that runs out of credit goes on at a later sample.
---@param bytecode hookperf.Int
---@param positions string
---@return hookperf.Int? shared
function Heap:search(bytecode, positions)
  local start, progress = position_at(positions, -1), self.searches[bytecode]
  if not progress or progress.positions ~= positions then
    progress = { positions = positions }
    self.searches[bytecode] = progress
  end
  local shared = self.credit > 0 and self:search_script(self.last_script or 0, start, bytecode)
  self:find_scripts(self.roots)
  for _, slot in pairs(self.script_lists) do
    local list = self.process:read(slot)
    local left = progress[slot] or self:integer(list, ELEMENTS)
    while not shared and left > 0 and self.credit > 0 do
      shared, left = self:search_script(self:element(list, left), start, bytecode), left - 1
      progress[slot] = left
    end
  end
  return shared or nil
end

---@param bytecode hookperf.Int
---@param closure hookperf.Int which is believed only if it leads to that bytecode
---@return node.Code?
function Heap:interpreted(bytecode, closure)
  local known = self.bytecodes[bytecode]
  if known and known.closure == closure or self:type(bytecode) ~= self.c.BYTECODE then
    return known -- as it was, even if it has moved since the sample
  end
  local is_same = known and self:bytecode_in(known.fn.shared, FUNCTION_DATA) == bytecode
  if is_same and self:script_of(known.fn.shared) == known.fn.script then
    return self:see(known)
  end
  local positions = self:bytes(self:field(bytecode, self.c.bytecode_positions))
  local shared = self:field(closure, self.c.closure_shared)
  if self:bytecode_in(shared, FUNCTION_DATA) ~= bytecode then
    shared = self:search(bytecode, positions)
  end
  local fn = shared and self:function_of(shared)
  if fn then
    self.searches[bytecode] = nil
  end
  self.bytecodes[bytecode] = fn and self:add { fn = fn, positions = positions }
  return self.bytecodes[bytecode]
end

--- Its table has the size of the prologue, and of the code for each bytecode.
---@param object hookperf.Int
---@param closure hookperf.Int
---@return table?
function Heap:read_baseline(object, closure)
  local c, bytecode = self.c, self:bytecode_in(object, self.c.code_data)
  local base = bytecode and self:interpreted(bytecode, closure)
  if not bytecode or not base then
    return nil
  end
  local steps, sizes = self:bytes(self:field(object, c.code_table)), c.bytecode_sizes
  local bytes = self.process:bytes(bytecode - 1 + c.bytecodes, self:integer(bytecode, LENGTH)) or ""
  local prologue, at = number_at(steps, 1)
  local offsets, reached, offset = {}, prologue, 0
  while sizes and at <= #steps and offset < #bytes do
    offsets[#offsets + 1], offsets[#offsets + 2] = reached, offset
    local opcode, scale = bytes:byte(offset + 1), 0
    if opcode < 2 then -- a prefix that widens the operands
      opcode, scale, offset = bytes:byte(offset + 2) or 0, opcode + 1, offset + 1
    end
    local size
    size, at = number_at(steps, at)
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
---@param object hookperf.Int
---@return node.Mark[]
function Heap:read_marks(object)
  local c, stream = self.c, self:field(object, CODE_STREAM)
  local data = self:field(object, c.code_data)
  local start, size = self:field(object, CODE_START), self:field(object, c.code_size, 4)
  local relocations = self:bytes(self:field(stream, STREAM_RELOCATIONS)):reverse()
  local exits, count = self:integer(data, c.exits), (self:integer(data, LENGTH) - c.first_exit) / 3
  local marks = {}
  local function mark(offset, exit)
    local at = #relocations - 21 * (count - exit)
    if exit >= 0 and exit < count and at >= 0 and integer_at(relocations, at + 18, 4) == exit then
      local position = bit.tobit(integer_at(relocations, at + 3, 4))
      local inlining = bit.tobit(integer_at(relocations, at + 9, 4)) + 1
      marks[#marks + 1] = { offset = offset, position = position, inlining = inlining }
    end
  end

  local instructions = self.process:bytes(start, size) or ""
  for at in instructions:gmatch "\x0f[\x80-\x8f]()" do -- a conditional jump
    mark(at + 3, (at + 3 + integer_at(instructions, at --[[@as integer]], 4) - exits) / 4)
  end
  -- The table of calls follows the code, with the widths of its columns in its third word.
  local calls = self.process:bytes(start + size, self:field(object, c.code_size + 4, 4)) or ""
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

--- Maglev and TurboFan say what they have inlined in the data with which it is undone.
---@param object hookperf.Int
---@return table?
function Heap:read_optimized(object)
  local c, data = self.c, self:field(object, self.c.code_data)
  local outermost = self:integer(data, LENGTH) > 8 and self:field(data, c.outermost) or 0
  local fn = self:function_of(outermost) or self:function_of(self:field(outermost, 8)) -- a wrapper
  if not fn then
    return nil
  end
  local list, literals, inlinings = self:field(data, c.inlinings), self:field(data, c.literals), {}
  for i = 1, min(self:integer(list, LENGTH) / 16, 4096) do
    local literal = bit.tobit(self:field(list, 16 * i + 8, 4))
    local position, caller = unpack_position(self:field(list, 16 * i, 6))
    local inlined = literal < 0 and fn or self:function_of(self:element(literals, literal))
    inlinings[i] = { fn = inlined, position = position, caller = caller < i and caller or 0 }
  end
  local entry = self.process:bytes(self:field(object, CODE_START), 32) or ""
  local positions = self:bytes(self:field(object, c.code_table))
  return {
    fn = fn,
    positions = positions,
    marks = positions == "" and c.exits and self:read_marks(object) or nil,
    inlinings = inlinings,
    prologue = (entry:find("\x55\x48\x89\xe5", 1, true) or 0) - 1, -- push rbp; mov rbp, rsp
  }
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

--- Looks back for the header of the instructions around an address. Large ones start their chunk.
---@param address integer
---@return integer? start
function Heap:start_before(address)
  local chunk, page = address - address % CHUNK, address - address % PAGE
  while not self:chunk_flags(chunk) do
    chunk = chunk - CHUNK
    page = chunk + 4 * PAGE
    if address - chunk > LARGEST_CODE then
      return nil
    end
  end
  local header_size = self.c.instructions
  for first = page, chunk, -PAGE do
    local bytes = self.process:bytes(first, PAGE) or ""
    for at = #bytes - CODE_ALIGNMENT + header_size % CODE_ALIGNMENT, 0, -CODE_ALIGNMENT do
      local start = first + at + header_size
      local may_be_map = bytes:byte(at + 1) % 8 == 1 and bytes:byte(at + 8) == 0
      local is_header = may_be_map and self:type(first + at + 1) == self.c.STREAM
      if is_header and start <= address and self:code_from(start) then
        return start
      end
    end
  end
  return nil
end

---@param object hookperf.Int
---@return integer tier zero for baseline code, more if it is optimized, and less if it is V8's own
function Heap:tier(object)
  return self:field(object, self.c.code_flags, 1) % 16 - self.c.BASELINE
end

---@param start integer
---@return hookperf.Int? object the Code whose instructions start there
---@return hookperf.Int? stamp which tells it from others that have been there
function Heap:code_from(start)
  local c, object = self.c, self.process:read(start - self.c.instructions + STREAM_CODE)
  if self:field(object, CODE_START) ~= start then
    return nil
  end
  local data = self:field(object, c.code_data)
  return object, self:tier(object) > 0 and self:integer(data, c.compilation) or data
end

--- The compiled JavaScript at an address.
---@param address hookperf.Int
---@param closure hookperf.Int
---@return node.Code?
function Heap:compiled(address, closure)
  local known = self.instructions[address]
  if known and known.closure == closure then
    return known
  elseif known and select(2, self:code_from(known.start)) == known.stamp then
    return self:see(known)
  end
  local start = type(address) == "number" and self:start_before(address)
  if not start then
    return known
  end
  local object, stamp = self:code_from(start)
  if not object or address >= start + self:field(object, self.c.code_size, 4) then
    return known -- it has gone since the sample
  end
  local first = self.instructions[start]
  if not first or first.start ~= start or first.stamp ~= stamp then
    local tier = self:tier(object)
    local code = tier == 0 and self:read_baseline(object, closure)
      or tier > 0 and self:read_optimized(object)
    if not code then -- JavaScript without a name still has its frame
      local offsets = tier == 0 and {} or nil
      local nameless = { id = 0, start = start, offsets = offsets, prologue = offsets and 32 or -2 }
      return tier >= 0 and nameless --[[@as node.Code]] or nil
    end
    code.start, code.stamp = start, stamp
    self.instructions[start] = self:add(code)
  end
  self.instructions[address] = self.instructions[start]
  return self:see(self.instructions[start])
end

--- Gives no lines. Only a closure of the old generation is likely to be where it was.
---@param closure hookperf.Int
---@return node.Code?
function Heap:by_closure(closure)
  local flags = self:chunk_flags(closure - closure % CHUNK) or IS_YOUNG
  if band(flags, IS_YOUNG) > 0 or self:type(closure) < self.c.FUNCTION then
    return nil
  end
  local shared = self:field(closure, self.c.closure_shared)
  local known = self.closures[shared]
  local is_same = known and known.fn.start == self:header_of(shared)
  if not is_same or known.fn.script ~= self:script_of(shared) then
    local fn = self:function_of(shared)
    self.closures[shared] = fn and self:add { fn = fn, positions = "" }
  end
  return self.closures[shared]
end

---@param process hookperf.Process
---@param c table
---@return node.Heap
local function heap_of(process, c)
  local heap = process.state.heap
  if not heap or heap.count - heap.first > MOST_KEPT then
    local count = heap and heap.count or 0
    heap = { process = process, c = c, first = count, count = count, codes = {} }
    heap.script_lists, heap.searches, heap.credit = {}, {}, MOST_CREDIT
    heap.scripts, heap.bytecodes, heap.closures, heap.instructions = {}, {}, {}, {}
    process.state.heap = setmetatable(heap, Heap)
  end
  return heap
end

-- Frames.

--- The interpreter calls the handler of a bytecode with `call rcx; mov r12, [rbp-32]`.
---@param heap node.Heap
---@param address hookperf.Int
---@return boolean
local function returns_to_interpreter(heap, address)
  return not heap.instructions[address - 1]
    and heap.process:bytes(address - 2, 6) == "\xff\xd1\x4c\x8b\x65\xe0"
end

---@param heap node.Heap
---@param word hookperf.Int
---@return boolean
local function is_return_address(heap, word)
  local before = heap.process:bytes(word - 6, 6) or ""
  local is_object = heap:type(word) >= 0 and heap:type(heap:field(word, 0)) == heap.c.MAP
  local call = before:find "^.\xe8" or before:find "^\xff\x95" or before:find "\xff[\xd0-\xd7]$"
  return call ~= nil and not is_object
end

--- Where a function that has no frame, or none any more, will return to.
---@param thread hookperf.RuntimeThread
---@param heap node.Heap
---@param code node.Code
---@return hookperf.Int? pc
---@return hookperf.Int? sp
local function frameless_return(thread, heap, code)
  local offset, sp = thread.pc - code.start, thread.sp
  if code.offsets then -- a builtin makes the frames of baseline code, and removes them
    local top = offset <= code.prologue and thread:stack(sp)
    return top and is_return_address(heap, top) and top or nil, sp + 8
  elseif thread.is_in_call then
    return nil
  elseif offset <= code.prologue + 1 then
    sp = offset > code.prologue and sp + 8 or sp
    return thread:stack(sp), sp + 8
  end
  -- After `mov rsp, rbp; pop rbp` it returns, or first drops surplus arguments between a pop and a
  -- push of the return address.
  local since = (heap.process:bytes(thread.pc - 24, 24) or ""):match ".*\x48\x8b\xe5\x5d(.*)"
  if not since or since:find "^[\xc2\xc3]" or since:find "\x41[\x50-\x57]\xc3" then
    return nil
  end
  local pop = not since:find "\x41[\x50-\x57]$" and since:match "\xc2..\x41([\x58-\x5f])"
  return pop and thread:register(pop:byte() - 0x50) or thread:stack(sp), sp + 8
end

--- Whether the code was at its address at about the time of the sample.
---@param thread hookperf.RuntimeThread
---@param code node.Code
---@return boolean
local function is_timely(thread, code)
  local time = thread.sampled_at
  return code.fn ~= nil and time >= code.first_seen - SOON and time <= code.last_seen + SOON
end

--- Whether the frame's own words lead to the code's function too, which seldom happens by chance.
---@param thread hookperf.RuntimeThread
---@param heap node.Heap
---@param code node.Code
---@param closure hookperf.Int
---@return boolean
local function is_borne_out(thread, heap, code, closure)
  if code.closure == closure then
    return true
  end
  return heap:field(closure, heap.c.closure_shared) == code.fn.shared
    and (not code.bytecode or code.bytecode == thread:stack(thread.fp - BYTECODE))
end

--- Adds the frame at the frame pointer. Where its code and its closure disagree, something else has
--- taken the place of one, and the function is unknown.
---@param thread hookperf.RuntimeThread
---@param heap node.Heap
---@param code node.Code?
---@param offset integer?
local function add_frame(thread, heap, code, offset)
  local closure = thread:stack(thread.fp - CLOSURE) or 0
  local other = not (code and code.closure == closure) and heap:by_closure(closure)
  if not code or not code.fn then
    thread:frame(other and not heap.is_late and other.id or 0)
  elseif other and (other.fn.start ~= code.fn.start or other.fn.script.id ~= code.fn.script.id) then
    thread:frame(0)
  elseif is_timely(thread, code) or is_borne_out(thread, heap, code, closure) then
    code.closure = closure
    thread:frame(code.id, offset)
  else
    thread:frame(0)
  end
end

--- The frame has the offset of the last call. A handler has the present one in a register.
---@param thread hookperf.RuntimeThread
---@param heap node.Heap
local function add_interpreted(thread, heap)
  local bytecode = thread:stack(thread.fp - BYTECODE) or 0
  local saved = floor(tonumber(thread:stack(thread.fp - BYTECODE_OFFSET) or 0) / 2 ^ 32)
  local offset, present = saved - heap.c.bytecodes + 1, thread:register(R9) - heap.c.bytecodes + 1
  if not thread.is_in_call and thread:register(R12) == bytecode then
    offset = present >= 0 and present < heap:integer(bytecode, LENGTH) and present or offset
  end
  local closure = thread:stack(thread.fp - CLOSURE) or 0
  add_frame(thread, heap, heap:interpreted(bytecode, closure), offset)
end

--- In a builtin, above a frame with a closure. That is its own, unless it has made none, and one
--- that calls has made one. The interpreter's entry is the exception, as it checks for interrupts.
---@param thread hookperf.RuntimeThread
---@param heap node.Heap
---@param closure hookperf.Int
---@return hookperf.Int? pc where it returns to, if it has none and that is compiled code
local function pass_builtin(thread, heap, closure)
  local c = heap.c
  local shared = heap:field(closure, c.closure_shared)
  local bytecode = heap:type(shared) == c.SHARED and heap:bytecode_in(shared, FUNCTION_DATA)
  local top = not thread.is_in_call and thread:stack(thread.sp)
  local saved = thread:stack(thread.fp - BYTECODE_OFFSET) or 1
  if saved == (c.bytecodes - 2) * 2 ^ 32 then -- the offset before the first bytecode
    add_interpreted(thread, heap)
  elseif bytecode == nil and not thread.is_generated then
    return nil -- the closure is that of a builtin
  elseif top and returns_to_interpreter(heap, top) then
    add_interpreted(thread, heap)
  elseif top and is_return_address(heap, top) and heap:compiled(top - 1, closure) then
    return top
  elseif saved % 2 == 0 and bytecode == thread:stack(thread.fp - BYTECODE) then
    add_interpreted(thread, heap)
  elseif thread.is_generated or not thread.is_in_call then -- generated code may have been freed
    add_frame(thread, heap)
  end
  return nil
end

---@param thread hookperf.RuntimeThread
---@param c table
---@return hookperf.Int?, hookperf.Int?, hookperf.Int?
local function step(thread, c)
  local heap = heap_of(thread.process --[[@as hookperf.Process]], c)
  local pc, sp, fp = thread.pc, thread.sp, thread.fp
  heap.roots, heap.credit = thread:register(R13), min(heap.credit + CREDIT_FOR_STEP, MOST_CREDIT)
  heap.now, heap.is_late = thread.sampled_at + thread.lag, thread.lag > SOON
  local closure, address = thread:stack(fp - CLOSURE), thread.is_in_call and pc - 1 or pc
  local is_interpreted = thread.is_in_call and returns_to_interpreter(heap, pc)
  local code = not is_interpreted and heap:compiled(address, closure or 0)
  if is_interpreted then
    add_interpreted(thread, heap)
  elseif code then
    local caller, caller_sp = frameless_return(thread, heap, code)
    if caller then
      thread:frame(is_timely(thread, code) and code.id or 0, address - code.start)
      return caller, caller_sp, fp
    end
    add_frame(thread, heap, code, address - code.start)
  elseif not thread.is_in_call and heap.process:read(pc - 1, 4) == 0xe5894855 then
    return thread:stack(sp + 8), sp + 16, fp -- between `push rbp` and `mov rbp, rsp`
  elseif not closure or closure % 8 ~= 1 or (thread:stack(fp - CONTEXT) or 0) % 8 ~= 1 then
    return nil -- the frame is a stub's, which has its type there, or not V8's at all
  elseif thread.is_generated and not thread.is_in_call then
    thread:frame(0) -- its code has gone, and only that could tell whether the frame is its own
  else
    local caller = pass_builtin(thread, heap, closure)
    if caller then
      return caller, sp + 8, fp
    end
  end
  return fp >= sp and thread:stack(fp + 8) or nil, fp + 16, thread:stack(fp)
end

--- Between two marks, the code is surely only in those inlined calls that they share.
---@param code node.Code
---@param offset integer
---@return integer position
---@return integer inlining
local function position_by_marks(code, offset)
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

---@param process hookperf.Process
---@param _ table
---@param id hookperf.Int
---@param offset integer
---@return hookperf.RuntimeFrame[]?
local function describe(process, _, id, offset)
  local code = process.state.heap.codes[id] --[[@as node.Code?]]
  if not code then
    return nil
  elseif code.offsets then
    local bytecode_offset = -1
    for i = 1, #code.offsets, 2 do
      bytecode_offset = code.offsets[i] <= offset and code.offsets[i + 1] or bytecode_offset
    end
    offset = bytecode_offset
  end
  local frames, position, index = {}, position_at(code.positions, offset)
  if code.marks then
    position, index = position_by_marks(code, offset)
  end
  repeat
    local inlining = code.inlinings and code.inlinings[index]
    local fn = (inlining or code).fn
    if not fn then
      return nil
    end
    local line = line_at(fn.script, position)
    frames[#frames + 1] = { symbol = fn.name, file = fn.script.file, line = line }
    if inlining then
      position, index = inlining.position, inlining.caller
    end
  until not inlining
  return frames
end

hp.runtime {
  name = "node",
  files = { "node*", "libnode*" },
  attach = attach,
  step = step,
  describe = describe,
}
