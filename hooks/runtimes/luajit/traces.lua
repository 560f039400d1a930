--- Kernel code: where a compiled trace is, and which calls it has inlined there.
local structures = require "structures"

local floor, pointer_at, sp_of = math.floor, structures.pointer_at, structures.sp_of
local place_at, place_of = structures.place_at, structures.place_of
local TRACE, SNAPSHOT = structures.TRACE, structures.SNAPSHOT
local ADDRESSES, IN_C = structures.ADDRESSES, structures.IN_C

local IS_FRAME, IS_CONTINUATION = 1, 2 -- in a snapshot's entry
local PCALL = 6 -- this and the next are the kinds of link that `pcall` leaves
local GLOBAL_SIZE = 8192

--- While the collector runs, the trace's number is among what that has saved on the stack.
---@param thread hookperf.RuntimeThread
---@param c table
---@param global integer
---@param cframe integer
---@return integer trace zero if it cannot be told
---@return integer offset in its machine code
local function find_trace(thread, c, global, cframe)
  local traces = pointer_at(thread, global + c.traces)
  local count = thread:read(global + c.trace_count, 4)
  local number, at = thread:read(global + c.activity, 4), math.max(sp_of(thread), cframe - 2048)
  while at < cframe do
    if number > 0 and number < count then
      local trace = pointer_at(thread, traces + 8 * number)
      local code, size = pointer_at(thread, trace + TRACE.code), thread:read(trace + TRACE.size, 4)
      local offset = thread.pc % ADDRESSES - code
      if offset < 0 or offset >= size then
        local sp = cframe - 16 - thread:read(trace + TRACE.frame_size, 2)
        offset = pointer_at(thread, sp - 8) - 1 - code
      end
      if offset >= 0 and offset < size then
        return trace, offset
      end
    end
    number, at = thread:read(at, 4), at + 4
  end
  return 0, 0
end

--- The last snapshot before that code says how the interpreter would go on from there.
---@param thread hookperf.RuntimeThread
---@param trace integer
---@param offset integer
---@return integer first of its entries
---@return integer end after those, where it has its pc
local function find_snapshot(thread, trace, offset)
  local snapshots = pointer_at(thread, trace + TRACE.snapshots)
  local low, high = 0, thread:read(trace + TRACE.snapshot_count, 2)
  while high - low > 1 do
    local middle = floor((low + high) / 2)
    if thread:read(snapshots + SNAPSHOT.size * middle + SNAPSHOT.offset, 2) > offset then
      high = middle
    else
      low = middle
    end
  end
  local snapshot = snapshots + SNAPSHOT.size * low
  local index = thread:read(snapshot + SNAPSHOT.first_entry, 4)
  local first = pointer_at(thread, trace + TRACE.entries) + 4 * index
  return first, first + 4 * thread:read(snapshot + SNAPSHOT.entry_count, 1)
end

--- It has no check, but a trace keeps its functions alive.
---@param pc integer zero in a builtin
---@return integer
local function inlined_place(pc) return pc == 0 and IN_C or place_at(pc) end

--- A trace does not put the frames of its calls on the Lua stack, but a snapshot has their links.
---@param thread hookperf.RuntimeThread
---@param trace integer
---@param first integer
---@param entry integer
---@param pc integer
---@param adds_frames boolean
---@return integer pc of the frame that is on the stack
---@return boolean is_replaced by a tail call
local function pass_inlined(thread, trace, first, entry, pc, adds_frames)
  local ir, is_replaced = pointer_at(thread, trace + TRACE.ir), false
  while entry > first do
    entry = entry - 4
    local word = thread:read(entry, 4)
    local kind = floor(word / 2 ^ 16) % 4
    if kind == IS_FRAME and word < 2 * 2 ^ 24 then
      is_replaced = true
    elseif kind == IS_FRAME or kind == IS_CONTINUATION then
      local link = pointer_at(thread, ir + 8 * (word % 2 ^ 16 + 1))
      if link % 4 == 0 or link % 8 >= PCALL then
        link = link % 4 == 0 and link or 0
        if adds_frames then
          thread:frame(inlined_place(pc), inlined_place(link))
        end
        pc = link
      end
    end
  end
  return pc, is_replaced
end

--- Adds the frames that a trace has inlined.
---@param thread hookperf.RuntimeThread
---@param c table
---@param global integer
---@param cframe integer
---@param base integer
---@return integer place of the frame at `base`
local function walk_trace(thread, c, global, cframe, base)
  local trace, offset = find_trace(thread, c, global, cframe)
  local first, last = find_snapshot(thread, trace, offset)
  local pc = pointer_at(thread, last + 1) + 4
  pc = (trace == 0 or pc > global and pc < global + GLOBAL_SIZE) and 0 or pc -- as for a builtin
  local outer, is_replaced = pass_inlined(thread, trace, first, last, pc, false)
  local place, fits = place_of(thread, base, outer)
  if not fits and not is_replaced then -- at its end or at a return, it has just moved the base
    return (place_of(thread, base, pc))
  end
  pass_inlined(thread, trace, first, last, pc, true)
  return fits and place or inlined_place(outer)
end

return walk_trace
