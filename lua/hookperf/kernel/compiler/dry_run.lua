--- A *dry run* of a function has no effects. It only finds out whether the function would come upon
--- memory of the program that cannot be read, since the kernel cannot wait for a page.
local Witness = require "hookperf.kernel.compiler.witness"
local infer = require "hookperf.kernel.compiler.infer"
local passes = require "hookperf.kernel.compiler.passes"
local strings = require "hookperf.kernel.compiler.strings"
local value = require "hookperf.kernel.compiler.value"

--- A witness that keeps nothing but whether a read has failed.
---@param code hookperf.Code
---@param has_missed hookperf.Variable
---@return hookperf.Witness
local function new_witness(code, has_missed)
  local witness = Witness.new(code) --[[@as any]]
  function witness.see_read(_, read, result)
    local is_missed = strings.is_missed(code, read.address, result, "<", 0)
    code:move(has_missed, code:compute(has_missed, "|", is_missed))
  end
  function witness.observe(_, name, make)
    return name:find "stack_id$" and value.integer(0) or make(code) -- a stack is dear
  end
  return witness
end

---@param code hookperf.Code
---@param fn function
---@return hookperf.Value has_missed a boolean
return function(code, fn)
  local has_missed = code:move({ cell = { count = 1, is_opaque = true }, index = 0 }, 0)
  local count, turns = #code.operations, code:word(code.turns)
  local refusal = passes.aside(new_witness(code, has_missed), function()
    local ended = code.label()
    code.is_rehearsal, code.steer = true, nil
    infer.hook(code, fn)
    code:jump(ended)
    code:gather_faults()
    code:add(ended)
    code:move(code.turns, turns)
  end)
  if refusal then
    code:truncate(count) -- the run itself will meet it too, and may know a way round
  end
  return value.boolean(code, code:word(has_missed), "~=", 0)
end
