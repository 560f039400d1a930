--- From the operations of a program to its instructions, as this kernel's verifier takes them.
local bpf = require "hookperf.kernel.backend.bpf"
local claims = require "hookperf.kernel.compiler.claims"
local prune = require "hookperf.kernel.backend.prune"

---@param operations hookperf.Operation[]
---@return boolean
local function has_real_loop(operations)
  for _, operation in ipairs(operations) do
    if operation.op == "again" and not operation.target.turns then
      return true
    end
  end
  return false
end

---@param code hookperf.Code
---@param frames hookperf.Frames?
---@param is_plain boolean? only what every verifier takes, so that it needs no plainer version
---@return hookperf.Program
return function(code, frames, is_plain)
  local operations, options = prune(code.operations), { registers = "safe", context = code.context }
  if frames and has_real_loop(operations) then
    if not code.batch.machine.has_loops then
      options.registers, options.prologue = "local", claims.find_again(code, frames)
    elseif not is_plain then
      options.registers = "in loops"
    end
  end
  local function assemble()
    local program = bpf.assemble(operations, options)
    program.frames = frames
    if frames then
      frames.size = program.frame_size
    end
    return program
  end
  local program = assemble()
  if options.registers == "in loops" then
    options.registers, program.plainer = "safe", assemble
  end
  return program
end
