--- Names and stacks on the stage. They come from the spec, where a recording has them from tasks
--- and binaries. The tables that stand in for C's structs have the same members.
local buffer = require "string.buffer"
local check = require "hookperf.base.check"
local given = require "hookperf.testing.stage.given"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"

local C = native.C

local FRAME = {
  addr = given.unsigned,
  offset = given.unsigned,
  symbol = given.text,
  dso = given.text,
  kernel = given.boolean,
}

-- Where frames without an address are put, in user space and in the kernel.
local FIRST_ADDRESS = { [false] = 0x7e0000000000, [true] = 0xffffffffe0000000ULL }
local FUNCTION_SIZE = 0x100

local names = {}

--- The sample under way.
---@type { comm: string?, stack_id: integer? }
local current = {}
--- The frames of the samples themselves, by pid and then by address.
local leaves = {}

local frames_by_address, addresses, address_count = {}, {}, 0
local stacks, stack_ids, last_stack_id = {}, {}, 0

---@param frame table
---@return hookperf.Int
local function invent_address(frame)
  local key = buffer.encode { frame.symbol or false, frame.dso or false, frame.kernel }
  if not addresses[key] then
    addresses[key] = FIRST_ADDRESS[frame.kernel] + address_count * FUNCTION_SIZE
    address_count = address_count + 1
  end
  return int.normalize(addresses[key] + frame.offset) --[[@as hookperf.Int]]
end

--- Completes the frames of a stack, and lets `hp.symbolize` know them.
---@param list any names or frames
---@return table[]
function names.frames(list)
  local frames = {}
  for _ in pairs(check.type(list, "table", "a stack")) do
    local item = list[#frames + 1]
    if type(item) ~= "string" and type(item) ~= "table" then
      check.fail "a stack is a list of names or frames, leaf first"
    end
    local frame = given.members(type(item) == "table" and item or { symbol = item }, FRAME, "frame")
    frame.kernel, frame.offset = frame.kernel or false, frame.offset or 0
    frame.addr, frame.key = frame.addr or invent_address(frame), 0
    frames[#frames + 1], frames_by_address[frame.addr] = frame, frame
  end
  return frames
end

---@param frames table[]
---@return string
local function key_of(frames)
  local parts = {}
  for i, frame in ipairs(frames) do
    parts[i] = { frame.addr, frame.offset, frame.kernel, frame.symbol or false, frame.dso or false }
  end
  return buffer.encode(parts)
end

---@param frames table[]
---@param id integer? the spec's choice
---@return integer id otherwise the same for equal stacks
function names.add_stack(frames, id)
  local key = key_of(frames)
  id = id or stack_ids[key] or last_stack_id + 1
  local stack = { items = {}, count = #frames, key = key }
  for i, frame in ipairs(frames) do
    stack.items[i - 1] = frame
  end
  if stacks[id] and stacks[id].key ~= key then
    check.fail("stack_id %d is that of another stack", id)
  end
  stacks[id], stack_ids[key], last_stack_id = stack, id, math.max(last_stack_id, id)
  return id
end

--- Makes a sample the one under way.
---@param sample table
function names.enter(sample)
  local pid, addr = sample.pid or -1, sample.ip or 0
  local known = frames_by_address[addr]
  local leaf = {
    addr = addr,
    offset = sample.offset or known and known.offset or 0,
    symbol = sample.symbol,
    dso = sample.dso,
    kernel = sample.kernel or false,
  }
  current = sample
  leaves[pid] = leaves[pid] or {}
  leaves[pid][addr] = leaf
  frames_by_address[addr] = known or sample.ip and leaf
end

function C.hp_comm()
  return current.comm
end

---@param address any
---@param pid integer
---@param kernel boolean
---@return table
function C.hp_locate(_, address, pid, kernel)
  local addr = int.unsigned(address)
  return leaves[pid] and leaves[pid][addr]
    or frames_by_address[addr]
    or { addr = addr, offset = 0, kernel = kernel }
end

---@param id integer
function C.hp_stack(_, id)
  return stacks[id]
end

function C.hp_sample_stack()
  return stacks[current.stack_id]
end

function C.hp_sample_stack_id()
  return current.stack_id or 0
end

return names
