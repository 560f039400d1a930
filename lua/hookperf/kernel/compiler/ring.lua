--- What a program sends through the ring buffer. The records are those of src/stream/records.h.
local operations = require "hookperf.kernel.backend.operations"
local packing = require "hookperf.kernel.compiler.packing"
local sending = require "hookperf.kernel.compiler.sending"
local value = require "hookperf.kernel.compiler.value"

local C = require("hookperf.runtime.native").C

local ring = {}

local NO_WAKEUP, WAKEUP = 1, 2

-- A call's record starts with its kind and size, its time and its number.
local TIME, NUMBER, CALL_HEADER = 1, 2, 3

--- Jumps while the ring is more than half full.
---@param code hookperf.Code
---@param target hookperf.Operation
function ring.if_half_full(code, target)
  local machine = code.batch.machine
  local waiting = code:ask("ringbuf_query", nil, { map = machine.ring }, 0)
  code:jump_if(waiting, ">", machine.ring_size / 2, target)
end

--- Sends a cell whose first two words are left for the header.
---@param code hookperf.Code
---@param kind integer
---@param cell hookperf.Cell
---@param size hookperf.Word
---@param losses hookperf.Global? counts it if there is no room
---@param is_urgent hookperf.Word? not zero if the reader is to wake now
---@return hookperf.Word failure
function ring.send(code, kind, cell, size, losses, is_urgent)
  local machine = code.batch.machine
  code:move({ cell = cell, index = 0 }, code:compute(code:compute(size, "<<", 48), "|", kind))
  code:move({ cell = cell, index = TIME }, code.time)
  -- Waking the reader costs more than the record does, and it looks by itself now and then.
  local waiting = code:ask("ringbuf_query", nil, { map = machine.ring }, 0)
  local flags = code:choose(waiting, ">", machine.ring_size / 8, WAKEUP, NO_WAKEUP)
  flags = code:choose(is_urgent or 0, "~=", 0, WAKEUP, flags)
  local failure = code:call(
    "ringbuf_output",
    { map = machine.ring },
    { address = cell },
    { word = size, at_most = cell.count * 8 },
    flags
  )
  if losses then
    local sent = code.label()
    code:jump_if(failure, "==", 0, sent)
    code:lose(losses)
    code:add(sent)
  end
  return failure
end

---@param code hookperf.Code
---@param user hookperf.UserHook? nil for `print`
---@param given hookperf.Value[]
function ring.call(code, user, given)
  local machine, arguments, cell, size =
    code.batch.machine, sending.record(code, given, CALL_HEADER)
  code:move({ cell = cell, index = NUMBER }, code.unit:number_call(user, arguments))
  ring.send(code, C.HP_RECORD_CALL, cell, size, machine.losses.dropped_calls)
end

--- Sends an update of a row that the kernel's map has no room for, so that user space keeps it.
---@param code hookperf.Code
---@param store hookperf.Store
---@param key hookperf.Word[] in the shape of the store's keys
---@param amount hookperf.Value? nil to delete the row
function ring.spill(code, store, key, amount)
  local use, plain = code.batch:use(store), packing.plain(code, amount or value.NIL)
  local arguments = { { shape = packing.shape_of(plain), at = CALL_HEADER }, { shape = use.key } }
  local taker = code.batch.machine.spill_taker(code.unit, store)
  local words = { 0, 0, code.unit:number_call(taker, arguments) } ---@type hookperf.Word[]
  for _, word in ipairs(packing.pack(code, plain, arguments[1].shape)) do
    words[#words + 1] = word
  end
  arguments[2].at = #words
  for _, word in ipairs(key) do
    words[#words + 1] = word
  end
  local record = code:gather(words)
  record.is_spill = true
  ring.send(code, C.HP_RECORD_CALL, record, 8 * #words, store.unspilled)
end

--- Reading the clock is a third of the cost of a hook that counts, and spills are rare. So if only
--- they need the time, each reads it for itself. Otherwise they share it, to keep their order.
---@param code hookperf.Code that is complete
function ring.put_off_time(code)
  local readers, current = {}, nil
  local function note(cell, is_read)
    readers[#readers + 1] = is_read and cell == code.time.cell and current or nil
  end
  for _, operation in ipairs(code.operations) do
    current = operation
    operations.each_cell(operation, note)
  end
  for _, reader in ipairs(readers) do
    local word = reader.op == "move" and reader.result
    if not (word and word.cell.is_spill and word.index == TIME) then
      return
    end
  end
  for _, reader in ipairs(readers) do
    reader.op, reader.helper, reader.inputs = "call", "ktime_get_ns", {}
  end
end

return ring
