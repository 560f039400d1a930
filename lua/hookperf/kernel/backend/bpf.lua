--- The back end for the kernel: BPF instructions, of the kinds that Linux 5.10 has. Maps and global
--- words are still references, which get their numbers when the program is loaded.
local Assembler = require "hookperf.kernel.backend.assembler"
local allocate = require "hookperf.kernel.backend.allocate"
local isa = require "hookperf.kernel.backend.isa"
local operations = require "hookperf.kernel.backend.operations"
local steps = require "hookperf.kernel.backend.steps"

---@class hookperf.Program
---@field instructions hookperf.BpfInstruction[]
---@field functions integer[] where the global ones start
---@field branches integer that the verifier may have open at once
---@field frame_size integer
---@field frames hookperf.Frames?
---@field plainer (fun(): hookperf.Program)? the same with fewer registers, for the verifier's sake

local bpf = {}

local FIRST, SECOND, ENTRY, FRAME = isa.FIRST, isa.SECOND, isa.ENTRY, isa.FRAME
local LOAD, STORE, ATOMIC_ADD, DOUBLE = isa.LOAD, isa.STORE, isa.ATOMIC_ADD, isa.SIZES[8]
local ALU, JUMP, CALL, EXIT = isa.ALU, isa.JUMP, isa.CALL, isa.EXIT

-- An offset has 16 bits and a sign, so a larger frame is reached from its middle.
local REACH = 32768
bpf.LARGEST_FRAME = 2 * REACH

local operators, tests = operations.operators, operations.tests
local register_of = Assembler.register_of

---@type table<string, fun(asm: hookperf.Assembler, operation: hookperf.Operation, ...: any)>
local WRITERS = {}

function WRITERS.parameter(asm, operation) asm:save(operation.result, 1) end

function WRITERS.move(asm, operation, source) asm:assign(operation.result, source) end

function WRITERS.compute(asm, operation, a, b)
  local register, operator = operation.result.cell.register or FIRST, operators[operation.how]
  if register == register_of(b) and operator.commutes then
    a, b = b, a
  elseif register == register_of(b) then
    register = FIRST
  end
  asm:fetch(register, a)
  if operator.bpf then
    asm:with(ALU + operator.bpf, register, b)
  else
    asm:put(isa.SWAP, register, 0, 0, 64)
  end
  asm:save(operation.result, register)
end

function WRITERS.choose(asm, operation, a, b, yes, no)
  local holds, done = {}, {}
  asm:test(a, operation.test, b)
  asm:aim(holds)
  asm:assign(operation.result, no)
  asm:put(JUMP, 0, 0, 0, 0)
  asm:aim(done)
  asm.positions[holds] = #asm.list
  asm:assign(operation.result, yes)
  asm.positions[done] = #asm.list
end

function WRITERS.label(asm, operation)
  asm.positions[operation], asm.turns = #asm.list, operation.turns or asm.turns
  if operation.target then
    asm:put(isa.MAY_JUMP, 0, 0, 0, 0)
    asm:aim(operation.target)
  end
end

function WRITERS.jump(asm, operation)
  asm:put(JUMP, 0, 0, 0, 0)
  asm:aim(operation.target)
end

function WRITERS.again(asm, operation)
  WRITERS.jump(asm, operation)
  asm.turns = 1
end

function WRITERS.branch(asm, operation, a, b)
  asm:test(a, operation.test, b)
  asm:aim(operation.target)
end

function WRITERS.load(asm, operation)
  local base, offset = asm:reach(operation)
  local register = operation.result.cell.register or FIRST
  asm:put(LOAD + isa.SIZES[operation.memory.size or 8], register, base, offset, 0)
  asm:save(operation.result, register)
end

WRITERS["load own"] = function(asm, operation)
  asm:call "get_current_task_btf"
  if operation.part == "registers" then
    asm:copy(1, 0)
    asm:call "task_pt_regs"
  end
  local register = operation.result.cell.register or FIRST
  if operation.size then
    asm:put(LOAD + isa.SIZES[operation.size], register, 0, operation.offset, 0)
  else
    asm:copy(register, 0)
  end
  asm:save(operation.result, register)
end

for name, code in pairs { store = STORE, add = ATOMIC_ADD } do
  WRITERS[name] = function(asm, operation, word)
    local base, offset = asm:reach(operation)
    asm:put(code + isa.SIZES[operation.memory.size or 8], base, asm:hold(word, SECOND), offset, 0)
  end
end

--- An exchange fails only if another run has raised the memory since the instruction before.
local EXCHANGES = 3

function WRITERS.raise(asm, operation, word)
  local base, offset = asm:reach(operation)
  asm:fetch(SECOND, word)
  asm:put(LOAD + DOUBLE, 0, base, offset, 0)
  for left = operation.is_atomic and EXCHANGES or 1, 1, -1 do
    asm:put(JUMP + isa.FROM_REGISTER + tests["not below"].bpf, 0, SECOND, 2 * left - 1, 0)
    asm.branches = asm.branches + asm.turns
    if operation.is_atomic then
      asm:put(ATOMIC_ADD + DOUBLE, base, SECOND, offset, isa.COMPARE_AND_EXCHANGE)
    else
      asm:put(STORE + DOUBLE, base, SECOND, offset, 0)
    end
  end
end

function WRITERS.point(asm, operation, offset)
  asm:fetch(FIRST, offset)
  asm:fetch(ENTRY, { address = operation.reads })
  asm:combine("+", ENTRY, FIRST)
end

function WRITERS.forget(asm, operation)
  local register = operation.result.cell.register
  if register then
    asm:put(STORE + DOUBLE, FRAME, register, allocate.SPARE - asm.bias, 0)
    asm:put(LOAD + DOUBLE, register, FRAME, allocate.SPARE - asm.bias, 0)
  end
end

function WRITERS.call(asm, operation, ...)
  for register, input in ipairs { ... } do
    if register == 3 and register_of(select(4, ...)) == 3 then
      asm:copy(ENTRY, 3)
    elseif register == 4 and register_of(input) == 3 then
      input = { word = "entry", at_most = input.at_most }
    end
    asm:fetch(register, input)
  end
  asm:call(operation.helper or "map_lookup_elem")
  if operation.result then
    asm:save(operation.result, 0)
  end
end

WRITERS["look up"] = function(asm, operation, ...)
  WRITERS.call(asm, operation, ...)
  asm:put(JUMP + tests["=="].bpf, 0, 0, 0, 0)
  asm:aim(operation.target)
  asm.branches = asm.branches + asm.turns
  asm:copy(operation.base == "frame" and FRAME or ENTRY, 0)
  if operation.base == "frame" and asm.bias > 0 then
    asm:alu("+", FRAME, asm.bias)
  end
end

function WRITERS.steps(asm)
  asm:put(LOAD + DOUBLE, 1, FRAME, allocate.KEY - asm.bias, 0)
  asm:put(CALL, 0, isa.OF_FUNCTION, 0, 0)
  asm:aim(asm.driver)
end

function WRITERS.routine(asm, operation, context, argument)
  asm:fetch(1, context)
  asm:fetch(3, argument)
  asm:copy(2, FRAME)
  asm:alu("-", 2, asm.bias)
  asm:put(CALL, 0, isa.OF_FUNCTION, 0, 0).routine = operation.routine
  asm.branches = asm.branches + operation.routine.branches
  asm:save(operation.result, 0)
end

WRITERS["take frame"] = function(asm, operation)
  asm:copy(FRAME, 2)
  asm:save(operation.result, 3)
end

function WRITERS.exit(asm, _, verdict)
  asm:fetch(0, verdict)
  asm:put(EXIT, 0, 0, 0, 0)
end

---@param asm hookperf.Assembler
---@param list hookperf.Operation[]
local function write(asm, list)
  for _, operation in ipairs(list) do
    asm.place = operation.place
    WRITERS[operation.op](asm, operation, unpack(operation.inputs))
  end
  asm.place = nil
end

--- The square of this is more than the turns that a run may take.
local CALLS_OF_DRIVER = 257

--- A function that passes its parameter to the next function, until that has left its loop.
---@param asm hookperf.Assembler
---@param callee hookperf.Operation
local function drive(asm, callee)
  asm:copy(6, 1)
  asm:put(isa.MOVE, 7, 0, 0, CALLS_OF_DRIVER)
  asm:copy(1, 6)
  asm:put(CALL, 0, isa.OF_FUNCTION, 0, 0)
  asm:aim(callee)
  asm:put(JUMP + tests["~="].bpf, 0, 0, 2, steps.GOES_ON)
  asm:alu("-", 7, 1)
  asm:put(JUMP + tests["~="].bpf, 7, 0, -5, 0)
  asm:put(EXIT, 0, 0, 0, 0)
end

---@param asm hookperf.Assembler
---@param step hookperf.Operation[]
---@return integer[] functions
local function write_steps(asm, step)
  local labels, starts = { asm.driver, {}, {} }, {}
  for i, label in ipairs(labels) do
    starts[i], asm.positions[label] = #asm.list, #asm.list
    if labels[i + 1] then
      drive(asm, labels[i + 1])
    end
  end
  write(asm, step)
  return starts
end

--- How a program is to be made for this kernel.
---@class hookperf.BpfOptions
---@field registers hookperf.Registers
---@field context hookperf.Variable
---@field prologue hookperf.Operation[]? of its step, if the kernel has no loops

---@param list hookperf.Operation[]
---@param options hookperf.BpfOptions
---@return hookperf.Program
function bpf.assemble(list, options)
  list = options.prologue and steps.hoist(list, options.context) or list
  local frame_size, step = allocate.run(list, options.registers), nil
  if options.prologue then
    allocate.run(options.prologue, "safe")
    list, step = steps.split(list, options.prologue)
  end

  local asm = Assembler.new(frame_size > REACH and REACH or 0)
  write(asm, list)
  local functions = step and write_steps(asm, step) or {}
  return {
    instructions = asm:finish(),
    functions = functions,
    branches = asm.branches,
    frame_size = frame_size,
  }
end

return bpf
