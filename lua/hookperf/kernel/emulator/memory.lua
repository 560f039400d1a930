--- The memory of a saved event: the scraps that compiler/tape.lua has kept of it.
local S = require("hookperf.kernel.common.facts").scraps
local bit = require "bit"
local ffi = require "ffi"
local inputs = require "hookperf.kernel.emulator.inputs"
local native = require "hookperf.runtime.native"

local memory = {}

local Scrap = ffi.typeof [[
  const struct __attribute__((packed)) { uint16_t kind, length; uint32_t asked; uint64_t key; } *
]]
local Bytes, HEADER = ffi.typeof "const char *", 16
local EFAULT, FIRST_PAGE = -14, 4096

-- The scraps lie from `first` up to `last`, and those of the run itself are due from `due` on.
local record, first, last, due = nil, 0, 0, 0

---@param bytes any a `const char *`
---@param from integer
---@param to integer
function memory.open(bytes, from, to)
  record, first, last, due = bytes, from, to, from
end

---@param scrap any
---@return integer
local function kind_of(scrap) return bit.band(scrap.kind, S.REHEARSED - 1) end

--- The scrap at an offset. One that runs past the end is none.
---@param at integer
---@return any scrap
---@return integer after
local function scrap_at(at)
  if at + HEADER > last then
    return nil, at
  end
  local scrap = ffi.cast(Scrap, record + at) --[[@as any]]
  local ends = at + HEADER + scrap.length
  return ends <= last and scrap or nil, bit.band(ends + 7, -8)
end

--- The first one from there on that passes a test. That is mostly the very first, and then no loop
--- ends the JIT's trace.
---@param at integer
---@param test fun(scrap: any, key: any, size: integer?, kind: integer?): boolean
---@param key any
---@param size integer?
---@param kind integer?
---@return any scrap
---@return integer after
local function find(at, test, key, size, kind)
  local scrap, after = scrap_at(at)
  if not scrap or test(scrap, key, size, kind) then
    return scrap, after
  end
  repeat
    scrap, after = scrap_at(after)
  until not scrap or test(scrap, key, size, kind)
  return scrap, after
end

--- No rehearsal's is, since its kind has another bit.
local function is_same_read(scrap, address, size, kind)
  local is_of_kind = scrap.kind == kind or scrap.kind == S.UNREADABLE
  return scrap.key == address and scrap.asked == size and is_of_kind
end

--- A text that has ended has its NUL too.
---@param scrap any
---@return integer
local function extent_of(scrap)
  local has_ended = kind_of(scrap) == S.TEXT and scrap.length + 1 < scrap.asked
  return scrap.length + (has_ended and 1 or 0)
end

local function covers(scrap, address, size)
  local extent = extent_of(scrap)
  return kind_of(scrap) <= S.TEXT and size <= extent and address - scrap.key <= extent - size
end

local function has_failed(scrap, address)
  return kind_of(scrap) == S.UNREADABLE and scrap.key == address
end

--- The same code gets the same reads in the same order, though memory changed between two of them.
--- Other code gets whichever scrap has the bytes.
---@param address any
---@param size integer as it is asked for
---@param kind integer
---@return any scrap nil if it cannot be read
local function scrap_for(address, size, kind)
  local scrap, after = find(due, is_same_read, address, size, kind)
  if scrap then
    due = after
    return scrap.kind ~= S.UNREADABLE and scrap or nil
  end
  scrap = find(first, covers, address, kind == S.TEXT and 1 or size)
  if not scrap and address >= FIRST_PAGE and not find(first, has_failed, address) then
    inputs.tell_of_memory()
  end
  return scrap
end

---@param scrap any
---@param address any
---@return any bytes
---@return integer count
local function bytes_from(scrap, address)
  local offset = tonumber(address - scrap.key) --[[@as integer]]
  return ffi.cast(Bytes, scrap) + HEADER + offset, scrap.length - offset
end

---@type hookperf.Helpers
memory.helpers = {}

function memory.helpers.probe_read(to, size, address)
  size, address = tonumber(size) --[[@as integer]], ffi.cast("uint64_t", address)
  local scrap = size > 0 and scrap_for(address, size, S.BYTES)
  ffi.fill(to, size)
  if scrap then
    local bytes, count = bytes_from(scrap, address)
    ffi.copy(to, bytes, math.min(count, size))
  end
  return (scrap or size == 0) and 0 or EFAULT
end

function memory.helpers.probe_read_str(to, size, address)
  size, address = tonumber(size) --[[@as integer]], ffi.cast("uint64_t", address)
  local scrap = scrap_for(address, size, S.TEXT)
  if not scrap then
    return EFAULT
  end
  local bytes, count = bytes_from(scrap, address)
  local length = native.C.hp_text_length(bytes, math.min(count, size - 1))
  if length == count and length < size - 1 and extent_of(scrap) == scrap.length then
    inputs.tell_of_memory()
    return EFAULT
  end
  ffi.copy(to, bytes, length)
  return length + 1
end

local function is_verdict(scrap, tid) return kind_of(scrap) >= S.TARGET and scrap.key == tid end

---@param tid hookperf.Int
---@return boolean? is_target nil if the saved run did not ask
function memory.is_target(tid)
  local scrap = find(first, is_verdict, ffi.cast("uint64_t", 0LL + tid))
  return scrap and kind_of(scrap) == S.TARGET
end

return memory
