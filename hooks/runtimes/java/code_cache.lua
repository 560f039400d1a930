--- Finds the method or the stub that has the code at an address.
local vm = require "vm"

local floor, read, IS_X86 = math.floor, vm.read, vm.IS_X86

local code_cache = {}

local LARGEST_FRAME = 2 ^ 20

--- A piece of the code cache.
---@class java.Blob
---@field address integer
---@field name string
---@field code integer where its instructions start
---@field size integer of its frame, with the return address
---@field is_unframed boolean
---@field id integer? of its compilation, if it is a method

--- A heap's map has a byte for each segment, which says how far back to look for its block's start.
---@param process hookperf.Process
---@param c table
---@param pc integer
---@return integer?
local function find_blob(process, c, pc)
  local heaps = read(process, c.heaps)
  for i = 0, math.min(read(process, heaps, 4), 8) - 1 do
    local heap = read(process, read(process, heaps + c.items) + 8 * i)
    local low = read(process, heap + c.heap_memory + c.low)
    if pc >= low and pc < read(process, heap + c.heap_memory + c.high) then
      local unit = 2 ^ read(process, heap + c.heap_shift, 1)
      local map, segment = read(process, heap + c.heap_map + c.low), floor((pc - low) / unit)
      for _ = 1, 4096 do
        local back = read(process, map + segment, 1)
        if back == 0 or back == 0xff then
          local block = low + segment * unit
          local is_used = back == 0 and read(process, block + c.is_used, 1) == 1
          return is_used and block + c.block_size or nil
        end
        segment = segment - back
      end
    end
  end
end

--- Up to 21, a blob has the addresses of its parts; later, their offsets.
---@param process hookperf.Process
---@param c table
---@param blob integer
---@param member integer
---@return integer
function code_cache.part_of(process, c, blob, member)
  return c.version < 25 and read(process, blob + member) or blob + read(process, blob + member, 4)
end

---@param process hookperf.Process
---@param c table
---@param pc integer
---@return java.Blob?
function code_cache.blob_at(process, c, pc)
  local address = find_blob(process, c, pc)
  local name = address and process:string(read(process, address + c.blob_name), 64)
  if not address or not name or pc > address + read(process, address + c.blob_size, 4) then
    return nil
  end
  local size = 8 * read(process, address + c.frame_size, 4)
  return {
    address = address,
    name = name,
    code = code_cache.part_of(process, c, address, c.blob_code),
    size = size < LARGEST_FRAME and size or 0,
    is_unframed = IS_X86 and (name:find "unwind_exception" or name:find "slow_subtype") ~= nil,
    id = name:find "nmethod$" and read(process, address + c.compile_id, 4) or nil,
  }
end

return code_cache
