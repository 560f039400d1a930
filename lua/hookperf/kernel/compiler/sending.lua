--- What a program sends to user space: calls of `hp.user` functions, and stacks. The records are
--- those of src/stream/records.h.
local packing = require "hookperf.kernel.compiler.packing"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

local sending = {}

local NO_WAKEUP, WAKEUP, USER_STACK = 1, 2, 256
local SHORT_STRING = 32

--- Sends a cell whose first word is left for the header.
---@param code hookperf.Code
---@param kind integer
---@param cell hookperf.Cell
---@param size hookperf.Word
---@param losses hookperf.Global counts it if there is no room
---@return hookperf.Word failure
local function send(code, kind, cell, size, losses)
  local machine, sent = code.batch.machine, code.label()
  code:move({ cell = cell, index = 0 }, code:compute(code:compute(size, "<<", 48), "|", kind))
  code:move({ cell = cell, index = 1 }, code.time)
  -- Waking the reader costs more than the record does, and it looks by itself now and then.
  local waiting = code:ask("ringbuf_query", nil, { map = machine.ring }, 0)
  local flags = code:choose(waiting, ">", machine.ring_size / 8, WAKEUP, NO_WAKEUP)
  local failure = code:call(
    "ringbuf_output",
    { map = machine.ring },
    { address = cell },
    { word = size, at_most = cell.count * 8 },
    flags
  )
  code:jump_if(failure, "==", 0, sent)
  code:lose(losses)
  code:add(sent)
  return failure
end

--- An argument that is known when compiling does not travel.
---@class hookperf.Argument
---@field constant any
---@field shape hookperf.Shape?
---@field at integer? its first word in the record

---@param code hookperf.Code
---@param user hookperf.UserHook? nil for `print`
---@param ... hookperf.Value
function sending.call(code, user, ...)
  local arguments, plains, order = {}, {}, {}
  for i, given in ipairs { ... } do
    if
      given.tags == T.OBJECT and type(given.object) ~= "nil"
      or given.tags == T.STRING and given.text
    then
      arguments[i] = { constant = given.text or given.object }
    else
      plains[i] = packing.plain(code, given)
      arguments[i], order[#order + 1] = { shape = packing.shape_of(plains[i]) }, i
    end
  end
  -- The string with the most room goes last, so that what it does not fill can be left out.
  local function room(i) return not plains[i].members and plains[i].capacity or 0 end
  table.sort(order, function(a, b) return room(a) < room(b) or room(a) == room(b) and a < b end)
  local last = order[1] and room(order[#order]) > SHORT_STRING and order[#order]
  if last then
    arguments[last].shape.is_binary = true
  end

  local words = { 0, 0, code.unit:number_call(user, arguments) } ---@type hookperf.Word[]
  for _, i in ipairs(order) do
    arguments[i].at = #words
    for _, word in ipairs(packing.pack(code, plains[i], arguments[i].shape)) do
      words[#words + 1] = word
    end
  end
  local size = #words * 8 ---@type hookperf.Word
  if last then
    local filled = code:compute(code:compute(plains[last].length, "+", 7), "&", -8)
    size = code:compute(
      filled,
      "+",
      (arguments[last].at + shapes.layout(arguments[last].shape).bytes) * 8
    )
  end
  local machine = code.batch.machine
  send(code, machine.CALL_RECORD, code:gather(words), size, machine.losses.dropped_calls)
end

--- Sends an update of a row that the kernel's map has no room for, so that user space keeps it.
---@param code hookperf.Code
---@param store hookperf.Store
---@param key hookperf.Word[] in the shape of the store's keys
---@param amount hookperf.Value? nil to delete the row
function sending.spill(code, store, key, amount)
  local use, plain = code.batch:use(store), packing.plain(code, amount or value.NIL)
  local arguments = { { shape = packing.shape_of(plain), at = 3 }, { shape = use.key } }
  local taker = code.batch.machine.spill_taker(code.unit, store)
  local words = { 0, 0, code.unit:number_call(taker, arguments) } ---@type hookperf.Word[]
  for _, word in ipairs(packing.pack(code, plain, arguments[1].shape)) do
    words[#words + 1] = word
  end
  arguments[2].at = #words
  for _, word in ipairs(key) do
    words[#words + 1] = word
  end
  send(code, code.batch.machine.CALL_RECORD, code:gather(words), 8 * #words, store.unspilled)
end

local ID, PID, CALLER, KERNEL_FRAMES = 2, 3, 4, 5

--- A number for the present stack. The first time, the stack itself is sent, so that it is named
--- with the mappings that its process had just then.
---@param code hookperf.Code
---@param pid hookperf.Word
---@param program hookperf.Word tells apart what the process runs before and after an exec
---@return hookperf.Value
function sending.stack(code, pid, program)
  local machine = code.batch.machine
  local cell, words = code:cell(KERNEL_FRAMES + 2 * machine.STACK_DEPTH)
  local caller, size = code.event.caller and code.event.caller(code) or 0, machine.STACK_DEPTH * 8
  local hash = code:word(code:compute(code:compute(pid, "<<", 32), "^", program))
  local function mix(word)
    local product = code:compute(code:compute(hash, "^", word), "*", -0x61c8864680b583ebLL)
    code:move(hash, code:compute(product, "^", code:compute(product, ">>", 29)))
  end

  local id, done, failed = code:word(0), code.label(), code.label()
  mix(0)
  mix(caller)
  for half, flags in ipairs { 0, USER_STACK } do
    local first, ended = KERNEL_FRAMES + (half - 1) * machine.STACK_DEPTH, code.label()
    if flags == 0 and code.event.lacks_kernel_stack then
      code:move(words[first + 1], 0)
    else
      local frames = { address = cell, index = first }
      code:jump_if(code:call("get_stack", "context", frames, size, flags), "<", 0, failed)
      code:loop(0, size - 8, 8, function()
        local address = code:load { cell = cell, offset = first * 8 }
        code:jump_if(address, "==", 0, ended)
        mix(address)
      end)
      code:add(ended)
    end
  end

  code:move(id, code:compute(code:compute(hash, ">>", 12), "|", 2 ^ 52))
  local key, is_new = code:gather { id }, code.label()
  code:look_up(machine.sent_stacks, key, is_new)
  code:jump(done)
  code:add(failed)
  code:lose(machine.losses.untaken_stacks)
  code:jump(done)
  code:add(is_new)
  for index, word in pairs { [ID] = id, [PID] = pid, [CALLER] = caller } do
    code:move(words[index + 1], word)
  end
  local failure =
    send(code, machine.STACK_RECORD, cell, cell.count * 8, machine.losses.unsent_stacks)
  code:move(id, code:choose(failure, "==", 0, id, 0))
  code:jump_if(id, "==", 0, done)
  code:call(
    "map_update_elem",
    { map = machine.sent_stacks },
    { address = key },
    { address = key },
    0
  )
  code:add(done)
  return value.if_so(code, value.integer(id), id, "~=", 0)
end

return sending
