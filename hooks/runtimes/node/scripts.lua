--- Scripts and their functions. A position counts the characters of a script.
local positions = require "positions"

jit.off(true, true) -- see init.lua

local band, floor, min = bit.band, math.floor, math.min

local scripts = {}

local FUNCTION_DATA, SCOPE_LOCALS, DEBUG_SCRIPT = 8, 24, 24
local UNCOMPILED_NAME, UNCOMPILED_START = 8, 16
local SOURCE, SCRIPT_NAME, LINE_OFFSET, SCRIPT_ID, SCRIPT_FUNCTIONS = 8, 16, 24, 64, 88
local PAGE, LONGEST_SOURCE, LONGEST_READ, MOST_FUNCTIONS = 4096, 2 ^ 26, 2 ^ 20, 2 ^ 17

---@class node.Script
---@field id integer
---@field name hookperf.Int? where that of its file last was
---@field file string?
---@field first_line integer
---@field breaks integer[]? the positions of its newlines

--- V8 finds these only when it needs a line itself.
---@param heap node.Heap
---@param source hookperf.Int
---@return integer[]?
local function breaks_in(heap, source)
  local address, width = heap:characters(source)
  local size, breaks = heap:length(source) * width, {}
  if not address or size > LONGEST_SOURCE then
    return nil
  end
  for done = 0, size - 1, LONGEST_READ do
    local bytes = heap.process:bytes(address + done, min(size - done, LONGEST_READ))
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
function scripts.line_at(script, position)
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

--- Among the roots of a thread's heap is the list of all its scripts.
---@param heap node.Heap
---@param roots hookperf.Int what may be their address
local function find_scripts(heap, roots)
  if heap.script_lists[roots] or heap:type(heap.process:read(roots + 1024)) < 0 then
    return
  end
  heap.script_lists[roots] = 0
  for slot = tonumber(roots), tonumber(roots) + 16384, 8 do
    local list = heap.process:read(slot)
    if heap:type(list) == heap.c.LIST and heap:type(heap:element(list, 1)) == heap.c.SCRIPT then
      heap.script_lists[roots] = slot
    end
  end
end

--- A script that has been collected looks as it did, but other strings take the place of its own.
---@param heap node.Heap
---@param script hookperf.Int
---@return boolean
local function is_collected(heap, script)
  find_scripts(heap, heap.roots)
  local list, weak = heap.process:read(heap.script_lists[heap.roots] or 0), ""
  for i = 0, 7 do
    weak = weak .. string.char(floor(tonumber(script + 2) / 256 ^ i) % 256)
  end
  local all = list ~= 0 and heap.process:bytes(list + 23, 8 * heap:used(list))
  return all and not all:find(weak, 1, true) or false
end

---@param heap node.Heap
---@param shared hookperf.Int a SharedFunctionInfo, which is what the closures of a function share
---@return node.Script?
function scripts.of(heap, shared)
  local script = heap:field(shared, heap.c.script)
  if heap:type(script) == heap.c.DEBUG_INFO then
    script = heap:field(script, DEBUG_SCRIPT)
  end
  if heap:type(script) ~= heap.c.SCRIPT then
    return nil
  end
  local id, source = heap:integer(script, SCRIPT_ID), heap:field(script, SOURCE)
  local name = heap:field(script, SCRIPT_NAME)
  local known = heap.scripts[script] ---@type node.Script?
  known = known and known.id == id and known or nil
  if not known and heap.is_late and is_collected(heap, script) then
    return nil
  end
  -- A name that has moved may have been moving when it was read.
  local file = (not known or known.name ~= name) and path_of(heap:text(name)) or nil
  if not known or file and file ~= known.file then
    known = {
      id = id,
      file = file,
      first_line = heap:integer(script, LINE_OFFSET) + 1,
      breaks = breaks_in(heap, source),
    }
  end
  heap.scripts[script], known.name = known, name
  known.breaks = known.breaks or breaks_in(heap, source) -- a collection may have been moving it
  heap.last_script = script
  return known
end

--- After its locals, a function's scope has its name, and the name of what it was assigned to.
---@param heap node.Heap
---@param shared hookperf.Int
---@return integer? start its position
---@return hookperf.Int? name
---@return hookperf.Int? inferred_name
function scripts.header_of(heap, shared)
  local c, scope = heap.c, heap:field(shared, heap.c.name)
  if heap:type(shared) ~= c.SHARED then
    return nil
  elseif heap:type(scope) ~= c.SCOPE then -- it has not been compiled, or not lately
    local data = heap:field(shared, FUNCTION_DATA)
    local kind = heap:type(data) - c.UNCOMPILED
    local start = kind >= 0 and kind < 4 and heap:field(data, UNCOMPILED_START, 4) or nil
    return start, scope, heap:field(data, UNCOMPILED_NAME)
  end
  local flags, locals = heap:field(scope, c.scope_flags, 4), heap:integer(scope, SCOPE_LOCALS)
  local at = c.scope_names + 8 * (locals + (locals < 75 and locals or 1))
  local name, inferred_name
  if band(flags, 0x3000) > 0 then
    name, at = heap:field(scope, at), at + 16
  end
  if band(flags, 0x4000) > 0 then
    inferred_name, at = heap:field(scope, at), at + 8
  end
  return heap:integer(scope, c.scope_start or at), name, inferred_name
end

---@class node.Function
---@field name string
---@field script node.Script
---@field start integer
---@field shared hookperf.Int

---@param heap node.Heap
---@param shared hookperf.Int
---@return node.Function?
function scripts.function_of(heap, shared)
  local start, own_name, inferred_name = scripts.header_of(heap, shared)
  local script, name = start and scripts.of(heap, shared), heap:text(own_name or 0)
  if name == "" then
    name = heap:text(inferred_name or 0)
  end
  if not start or not script or not name then
    return nil
  elseif name == "" then
    name = ("(anonymous:%s)"):format(scripts.line_at(script, start) or "?")
  end
  return { name = name, script = script, start = start, shared = shared }
end

---@param heap node.Heap
---@param holder hookperf.Int a function, or its baseline code
---@param offset integer
---@return hookperf.Int? bytecode
function scripts.bytecode_in(heap, holder, offset)
  local data = heap:field(holder, offset)
  if heap:type(data) == heap.c.CODE then
    data = heap:field(data, heap.c.code_data)
  end
  if heap:type(data) == heap.c.INTERPRETER_DATA then
    data = heap:field(data, 8)
  end
  return heap:type(data) == heap.c.BYTECODE and data or nil
end

---@param heap node.Heap
---@param shared hookperf.Int
---@return hookperf.Int? bytecode
function scripts.bytecode_of(heap, shared)
  return scripts.bytecode_in(heap, shared, FUNCTION_DATA)
end

--- A script lists its functions in the order of their positions, with gaps.
---@param heap node.Heap
---@param script hookperf.Int
---@param position integer
---@param bytecode hookperf.Int
---@return hookperf.Int? shared
local function search_script(heap, script, position, bytecode)
  heap.credit = heap.credit - 1
  if heap:type(script) ~= heap.c.SCRIPT or heap:length(heap:field(script, SOURCE)) < position then
    return nil
  end
  local list = heap:field(script, SCRIPT_FUNCTIONS)
  -- Only a script's top level and a module's wrapper start at zero.
  local low, high = 0, min(heap:size(list), position == 0 and 2 or MOST_FUNCTIONS) - 1
  while low <= high do
    local middle = floor((low + high) / 2)
    local index, start = middle - 1, nil
    heap.credit = heap.credit - 1
    while not start and index < high do
      index = index + 1
      local element = heap:element(list, index)
      start = element > PAGE and scripts.header_of(heap, element) or nil
    end
    if start and scripts.bytecode_of(heap, heap:element(list, index)) == bytecode then
      return heap:element(list, index)
    elseif start and start <= position then
      low = index + 1
    else
      high = middle - 1
    end
  end
  return nil
end

--- Bytecode does not point to its function, but its first position is where that starts. There may
--- be thousands of scripts, so a search that runs out of credit goes on at a later sample.
---@param heap node.Heap
---@param bytecode hookperf.Int
---@param steps string its table of positions
---@return hookperf.Int? shared
function scripts.search(heap, bytecode, steps)
  local start, progress = positions.at(steps, -1), heap.searches[bytecode]
  if not progress or progress.steps ~= steps then
    progress = { steps = steps }
    heap.searches[bytecode] = progress
  end
  local shared = heap.credit > 0 and search_script(heap, heap.last_script or 0, start, bytecode)
  find_scripts(heap, heap.roots)
  for _, slot in pairs(heap.script_lists) do
    local list = heap.process:read(slot)
    local left = progress[slot] or heap:used(list)
    while not shared and left > 0 and heap.credit > 0 do
      shared, left = search_script(heap, heap:element(list, left), start, bytecode), left - 1
      progress[slot] = left
    end
  end
  return shared or nil
end

return scripts
