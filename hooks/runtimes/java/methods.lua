--- Methods, with their names and lines; and the two words that stand for a frame of one.
local read = require("vm").read

local floor = math.floor

local methods = {}

-- The second word of a frame has its kind, a check value, and a place in the code.
local INTERPRETED, COMPILED, STUB, KINDS = 0, 1, 2, 4
local PLACES, CHECKS = 2 ^ 24, 2 ^ 26
local NO_PLACE = PLACES - 1
local MOST_INLINED = 256

--- The first word of a stub is the address of its name, or this.
methods.IN_THE_HEAP = 1

---@class java.Method
---@field symbol string
---@field file string?
---@field bytecode integer
---@field size integer of that
---@field lines string?
---@field check integer

--- HotSpot's UNSIGNED5. From 20 on, no byte of it is zero.
---@param c table
---@param bytes string
---@param at integer
---@return integer number
---@return integer next_at
local function unpack_number(c, bytes, at)
  local number, least = 0, c.version >= 20 and 1 or 0
  for i = 0, 4 do
    local byte = bytes:byte(at + i) or least
    number = number + (byte - least) * 64 ^ i
    if byte < 192 then
      return number, at + i + 1
    end
  end
  return number, at + 5
end

---@param number integer
---@return integer
local function unzigzag(number) return number % 2 == 0 and number / 2 or -(number + 1) / 2 end

--- The table has steps in the bytecode and in the lines, in no certain order.
---@param c table
---@param lines string
---@param place integer
---@return integer?
local function line_at(c, lines, place)
  local at, start, line, best_start, best_line = 1, 0, 0, -1, nil
  while (lines:byte(at) or 0) ~= 0 do
    local byte = lines:byte(at)
    local forward, down = floor(byte / 8), byte % 8
    at = at + 1
    if byte == 0xff then
      forward, at = unpack_number(c, lines, at)
      down, at = unpack_number(c, lines, at)
      forward, down = unzigzag(forward), unzigzag(down)
    end
    start, line = start + forward, line + down
    if start == place then
      return line
    elseif start < place and start >= best_start then
      best_start, best_line = start, line
    end
  end
  return best_line
end

--- Memory that has been freed meanwhile seldom looks like a name.
---@param text string?
---@return string?
local function if_printable(text) return text and not text:find "%c" and text or nil end

---@param process hookperf.Process
---@param c table
---@param symbol integer
---@return string?
local function text_of(process, c, symbol)
  local size = read(process, symbol + c.text_size, 2)
  return size > 0 and if_printable(process:bytes(symbol + c.text, size)) or nil
end

---@param process hookperf.Process
---@param c table
---@param address integer
---@return java.Method?
local function read_method(process, c, address)
  local body = read(process, address + c.body)
  local pool = read(process, body + c.pool)
  local class = read(process, pool + c.class)
  local function constant(index_at)
    return read(process, pool + c.pool_items + 8 * read(process, index_at, 2))
  end
  local name, class_name = constant(body + c.name), read(process, class + c.class_name)
  local own, owner = text_of(process, c, name), text_of(process, c, class_name)
  if not own or not owner then
    return nil
  end
  local source = text_of(process, c, constant((c.version == 11 and class or pool) + c.source))
  local bytecode, size = body + c.bytecode, read(process, body + c.bytecode_size, 2)
  local rest = 8 * read(process, body + c.body_size, 4) - c.bytecode - size
  local has_lines = read(process, body + c.flags, 1) % 2 == 1
  return {
    -- A hidden class, such as a lambda's, has its address in its name.
    symbol = ("%s.%s"):format(owner:gsub("[+/]0x%x+$", ""):gsub("/", "."), own),
    file = source and (owner:match "^.*/" or "") .. source,
    bytecode = bytecode,
    size = size,
    lines = has_lines and process:bytes(bytecode + size, rest) or nil,
    check = (name + 3 * class_name + body) / 8 % CHECKS,
  }
end

---@param process hookperf.Process
---@param c table
---@param address hookperf.Int?
---@return java.Method?
function methods.at(process, c, address)
  local known = process.state.methods
  if type(address) == "number" and address % 8 == 0 then
    known[address] = known[address] or read_method(process, c, address)
    return known[address]
  end
end

---@param kind integer
---@param check integer
---@param place integer
---@return integer
local function pack(kind, check, place) return (check % CHECKS * PLACES + place) * KINDS + kind end

--- The two words of a frame in a blob.
---@param process hookperf.Process
---@param c table
---@param blob java.Blob
---@param pc hookperf.Int?
---@return integer, integer
function methods.words_of(process, c, blob, pc)
  if not blob.id then
    return read(process, blob.address + c.blob_name), STUB
  end
  local place = type(pc) == "number" and pc - blob.code or -1
  return blob.address, pack(COMPILED, blob.id, place >= 0 and place < PLACES and place or NO_PLACE)
end

---@param thread hookperf.RuntimeThread
---@param c table
---@param address hookperf.Int?
---@param bytecode hookperf.Int? the address of the present one; nil for the first
---@return boolean
function methods.add_interpreted(thread, c, address, bytecode)
  local method = methods.at(thread.process, c, address)
  if not method then
    return false
  end
  bytecode = bytecode or method.bytecode
  local place = type(bytecode) == "number" and bytecode - method.bytecode or -1
  place = place >= 0 and place < method.size and place or NO_PLACE
  thread:frame(address --[[@as integer]], pack(INTERPRETED, method.check, place))
  return true
end

---@param c table
---@param method java.Method
---@param place integer
---@return hookperf.RuntimeFrame
local function frame_of(c, method, place)
  local line = method.lines and place ~= NO_PLACE and line_at(c, method.lines, math.max(place, 0))
  return { symbol = method.symbol, file = method.file, line = line or nil }
end

--- The compilers describe only calls and safepoints. Other code counts towards the next of those.
--- Their places ascend, unless the table has been overwritten, or the process has ended unread.
---@param process hookperf.Process
---@param c table
---@param blob integer
---@param place integer
---@return integer? offset among the method's scopes; zero if there is none, nil if it is unknown
---@return number place that it is for
---@return integer? previous the place of the one before it; zero if there is none
function methods.scope_at(process, c, blob, place)
  local base = c.version < 25 and blob or read(process, blob + c.scopes)
  local first = read(process, blob + c.places, 4)
  local count = floor((read(process, blob + c.places_end, 4) - first) / c.place_size)
  local low, high = 1, count -- the first stands before all code, and the last after it
  local before, after = 0, read(process, blob + c.blob_size, 4)
  while low < high do
    local middle = floor((low + high) / 2)
    local described = read(process, base + first + middle * c.place_size + c.place_pc, 4)
    if described <= before or described > after then
      return nil, math.huge
    elseif described < place then
      low, before = middle + 1, described
    else
      high, after = middle, described
    end
  end
  local scope = base + first + low * c.place_size + c.place_scope
  if low < count and process:bytes(scope, 4) then
    return read(process, scope, 4), after, before
  end
  local is_native = process:string(read(process, blob + c.blob_name), 64) == "native nmethod"
  return is_native and 0 or nil, math.huge
end

--- The end of a loop may follow the last safepoint. That one gives a line, but no inlined calls.
---@param process hookperf.Process
---@param c table
---@param blob integer
---@param place integer
---@return integer? offset as from `scope_at`
---@return boolean is_past_last
local function nearest_scope(process, c, blob, place)
  if place == NO_PLACE then
    return 0, false
  end
  local scope, _, previous = methods.scope_at(process, c, blob, place)
  if scope == 0 and previous and previous > 0 then
    return (methods.scope_at(process, c, blob, previous)), true
  end
  return scope, false
end

--- A scope has that of its caller, the index of its method, and its place in the bytecode.
---@param process hookperf.Process
---@param c table
---@param blob integer
---@param place integer
---@return hookperf.RuntimeFrame[]?
local function describe_compiled(process, c, blob, place)
  local scopes, metadata = read(process, blob + c.scopes), read(process, blob + c.relocations, 4)
  if c.version < 25 then
    metadata = blob + metadata
  else
    scopes = scopes + read(process, blob + c.places_end, 4)
    metadata = read(process, blob + c.metadata) + metadata
  end
  local frames, scope, is_past_last = {}, nearest_scope(process, c, blob, place)
  if not scope then
    return nil
  end
  while scope ~= 0 and #frames < MOST_INLINED do
    local bytes = process:bytes(scopes + scope, 15) or ""
    local caller, at = unpack_number(c, bytes, 1)
    local index, place_at = unpack_number(c, bytes, at)
    local method = index > 0 and methods.at(process, c, read(process, metadata + 8 * (index - 1)))
    if not method then
      return nil
    end
    frames[#frames + 1], scope = frame_of(c, method, unpack_number(c, bytes, place_at) - 1), caller
  end
  frames = is_past_last and { frames[#frames] } or frames
  local own = not frames[1] and methods.at(process, c, read(process, blob + c.method))
  return frames[1] and frames or own and { frame_of(c, own, place == 0 and 0 or NO_PLACE) } or nil
end

---@param process hookperf.Process
---@param c table
---@param address integer
---@param rest integer
---@return hookperf.RuntimeFrame[]?
function methods.describe(process, c, address, rest)
  local kind, place = rest % KINDS, floor(rest / KINDS) % PLACES
  if kind == COMPILED then
    return describe_compiled(process, c, address, place)
  elseif kind == STUB then
    local name = address == methods.IN_THE_HEAP and "frames in the heap"
      or if_printable(process:string(address))
    return name and { { symbol = ("[%s]"):format(name) } }
  end
  local method = methods.at(process, c, address)
  return method and { frame_of(c, method, place) }
end

return methods
