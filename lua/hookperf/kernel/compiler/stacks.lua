--- The ids of stacks.
local ring = require "hookperf.kernel.compiler.ring"
local value = require "hookperf.kernel.compiler.value"

local stacks = {}

local USER_STACK = 256
local ID, PID, CALLER, KERNEL_FRAMES = 2, 3, 4, 5

--- A number for the present stack. The first time, the stack itself is sent, so that it is named
--- with the mappings that its process had just then.
---@param code hookperf.Code
---@param pid hookperf.Word
---@param program hookperf.Word tells apart what the process runs before and after an exec
---@return hookperf.Value
function stacks.send(code, pid, program)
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
      code:jump_if(code:call("get_stack", code.context, frames, size, flags), "<", 0, failed)
      code:count(0, size - 8, 8, function(offset)
        code:point(cell, offset)
        local address = code:load { base = "entry", cell = cell, offset = first * 8 }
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
    ring.send(code, machine.STACK_RECORD, cell, cell.count * 8, machine.losses.unsent_stacks)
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

return stacks
