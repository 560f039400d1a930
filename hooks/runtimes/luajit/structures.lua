--- LuaJIT's structures, and the places that stand for its frames. A walk uses all of this.
local floor = math.floor

-- Offsets that all builds share. `attach` finds those that vary, and checks some of these.
local OBJECT = { type = 9 }
local STATE = { global = 16, base = 32, limit = 48, stack = 56, cframe = 80 }
local FUNCTION = { code = 32 }
local STRING = { hash = 16, length = 20, text = 24 }
local TRACE = { snapshot_count = 10, ir = 32, snapshots = 48, entries = 56 }
TRACE.size, TRACE.code, TRACE.frame_size = 84, 88, 102
local SNAPSHOT = { first_entry = 0, offset = 6, entry_count = 10, size = 12 }
-- A prototype lies just before its bytecode, whose address stands for it here.
local PROTO = { type = -95, count = -92, constants = -72, chunk = -40, first_line = -32 }
PROTO.line_count, PROTO.lines, PROTO.upvalues, PROTO.locals = -28, -24, -16, -8
-- Each entry into the interpreter makes a "C frame" on the native stack.
local CFRAME = { results = 8, state = 16, pc = 24, previous = 32, fp = 64, caller = 72, size = 80 }

local THREAD, PROTOTYPE, LUA_FUNCTION = 6, 7, 8
local ADDRESSES = 2 ^ 47

-- A frame is told by its place and its caller's. A place is one of these, or a pc with a check.
local UNKNOWN, IN_C, CHECKS = 0, 1, 256

--- Without the tag that a Lua value has in its high bits.
---@param memory hookperf.Process|hookperf.RuntimeThread
---@param address hookperf.Int
---@return integer
local function pointer_at(memory, address)
  return memory:read(address, 6) % ADDRESSES --[[@as integer]]
end

---@param thread hookperf.RuntimeThread
---@return integer
local function sp_of(thread)
  return thread.sp % ADDRESSES --[[@as integer]]
end

--- An address is used again when its function has been freed, so a place also says what was there.
---@param memory hookperf.Process|hookperf.RuntimeThread
---@param code integer
---@return integer from 1
local function check_of(memory, code)
  local chunk = memory:read(pointer_at(memory, code + PROTO.chunk) + STRING.hash, 4)
  local shape = memory:read(code + PROTO.count, 4) + 7 * memory:read(code + PROTO.first_line, 4)
  return (chunk + shape) % (CHECKS - 1) + 1 --[[@as integer]]
end

--- As in the interpreter, a pc is the address after the instruction that is being run.
---@param pc integer
---@return integer
local function place_at(pc) return floor(pc % ADDRESSES / 4) * CHECKS end

---@param thread hookperf.RuntimeThread
---@param base integer of a frame on the Lua stack
---@param pc integer
---@return integer place at the start of the function, if `pc` lies elsewhere
---@return boolean fits the frame is being run with that pc
local function place_of(thread, base, pc)
  local object = pointer_at(thread, base - 16)
  local kind = thread:read(object + OBJECT.type, 2) -- a second byte numbers those in C
  local code = pointer_at(thread, object + FUNCTION.code)
  if kind == LUA_FUNCTION then
    local fits = pc > code and pc <= code + 4 * thread:read(code + PROTO.count, 4)
    return place_at(fits and pc or code + 4) + check_of(thread, code), fits
  elseif kind % 256 == LUA_FUNCTION or kind % 256 == THREAD then -- the latter only holds a place
    return IN_C, pc == code + 4 or pc == pointer_at(thread, base - 8)
  end
  return UNKNOWN, false
end

return {
  OBJECT = OBJECT, STATE = STATE, STRING = STRING, TRACE = TRACE, SNAPSHOT = SNAPSHOT,
  PROTO = PROTO, CFRAME = CFRAME, THREAD = THREAD, PROTOTYPE = PROTOTYPE, ADDRESSES = ADDRESSES,
  UNKNOWN = UNKNOWN, IN_C = IN_C, CHECKS = CHECKS,
  pointer_at = pointer_at, sp_of = sp_of, check_of = check_of, place_at = place_at,
  place_of = place_of,
}
