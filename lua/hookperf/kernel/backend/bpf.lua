--- The back end for the kernel: BPF instructions, of the kinds that Linux 5.10 has. Maps and global
--- words are still references, which get their numbers when the program is loaded.
local allocate = require "hookperf.kernel.backend.allocate"
local bit = require "bit"
local ffi = require "ffi"
local operations = require "hookperf.kernel.backend.operations"
local steps = require "hookperf.kernel.backend.steps"

---@class hookperf.BpfInstruction
---@field code integer
---@field dst integer
---@field src integer
---@field off integer
---@field imm integer
---@field map hookperf.MapReference?
---@field global hookperf.Global?
---@field routine hookperf.Program? that it calls
---@field place hookperf.Place?

---@class hookperf.Program
---@field instructions hookperf.BpfInstruction[]
---@field functions integer[] where the global ones start
---@field branches integer that the verifier may have open at once
---@field frame_size integer
---@field frames hookperf.Frames?
---@field plainer (fun(): hookperf.Program)? the same with fewer registers, for the verifier's sake

local bpf = {}

-- allocate.lua gives out the others.
local FIRST, SECOND, ENTRY, FRAME, STACK = 1, 2, 5, 9, 10

local WIDE, LOAD, STORE_CONSTANT, STORE, ATOMIC_ADD = 0x18, 0x61, 0x62, 0x63, 0xc3
local ALU, MOVE, SWAP, FROM_REGISTER = 0x07, 0xb7, 0xdc, 0x08
local JUMP, CALL, EXIT, MAY_JUMP = 0x05, 0x85, 0x95, 0xe5
local DOUBLE, COMPARE_AND_EXCHANGE, OF_FUNCTION = 0x18, 0xf1, 1

bpf.SIZES = { [1] = 0x10, [2] = 0x08, [4] = 0x00, [8] = DOUBLE }

-- An offset has 16 bits and a sign, so a larger frame is reached from its middle.
local REACH = 32768
bpf.LARGEST_FRAME = 2 * REACH

local operators, tests, helpers = operations.operators, operations.tests, operations.helpers

---@class hookperf.Assembler
---@field list hookperf.BpfInstruction[]
---@field place hookperf.Place?
---@field positions table<hookperf.Operation, integer>
---@field jumps table<integer, hookperf.Operation>
---@field turns integer of the counted loop that it is in
---@field branches integer
---@field bias integer how far into the frame its register points
---@field driver hookperf.Operation the label of the function that runs the steps
local Assembler = {}
Assembler.__index = Assembler

---@return hookperf.BpfInstruction
function Assembler:put(code, dst, src, off, imm)
  local instruction =
    { code = code, dst = dst, src = src, off = off, imm = imm, place = self.place }
  self.list[#self.list + 1] = instruction
  return instruction
end

--- Makes the last instruction lead to a label.
---@param target hookperf.Operation
function Assembler:aim(target) self.jumps[#self.list] = target end

--- The word as an instruction's own constant; nil if it is none, or does not fit.
---@param word any
---@return integer?
local function immediate(word)
  local fits = (type(word) == "number" or type(word) == "cdata")
    and word >= -2 ^ 31
    and word < 2 ^ 31
  return fits and tonumber(word) or nil
end

---@param input any
---@return integer?
local function register_of(input)
  input = type(input) == "table" and input.word or input
  return type(input) == "table" and input.cell and input.cell.register or nil
end

---@param cell hookperf.Cell
---@param index integer?
---@return integer register
---@return integer offset
function Assembler:locate(cell, index)
  local offset = cell.at + 8 * (index or 0)
  return cell.on_stack and STACK or FRAME, cell.on_stack and offset or offset - self.bias
end

function Assembler:alu(how, register, constant)
  self:put(ALU + operators[how].bpf, register, 0, 0, constant)
end

function Assembler:combine(how, register, other)
  self:put(ALU + FROM_REGISTER + operators[how].bpf, register, other, 0, 0)
end

function Assembler:copy(register, other)
  if register ~= other then
    self:put(MOVE + FROM_REGISTER, register, other, 0, 0)
  end
end

---@return hookperf.BpfInstruction
function Assembler:wide(register, low, high)
  local first = self:put(WIDE, register, 0, 0, low)
  self:put(0, 0, 0, 0, high)
  return first
end

--- The compiler knows the bound, but the verifier has to be shown.
function Assembler:clamp(register, at_most)
  self:put(JUMP + tests["not above"].bpf, register, 0, 1, at_most)
  self:put(MOVE, register, 0, 0, at_most)
  self.branches = self.branches + self.turns
end

---@param register integer
---@param input any
function Assembler:fetch(register, input)
  if input == "entry" then
    self:copy(register, ENTRY)
  elseif immediate(input) then
    self:put(MOVE, register, 0, 0, immediate(input))
  elseif type(input) ~= "table" then
    local bits = ffi.cast("int64_t", input) --[[@as integer]]
    self:wide(register, bit.tobit(bits), bit.tobit(bit.rshift(bits, 32)))
  elseif input.word then
    self:fetch(register, input.word)
    local constant = immediate(input.word)
    if input.at_most and not (constant and constant >= 0 and constant <= input.at_most) then
      self:clamp(register, input.at_most)
    end
  elseif register_of(input) then
    self:copy(register, input.cell.register)
  elseif input.cell then
    local base, offset = self:locate(input.cell, input.index)
    self:put(LOAD + DOUBLE, register, base, offset, 0)
  elseif input.address then
    local base, offset = self:locate(input.address, input.index)
    self:copy(register, base)
    self:alu("+", register, offset)
  else
    local instruction = self:wide(register, 0, 0)
    instruction.map, instruction.global = input.map, input.global
  end
end

--- The register that a word is in, which is the spare one unless it has its own.
---@return integer
function Assembler:hold(word, spare)
  local register = register_of(word) or spare
  self:fetch(register, word)
  return register
end

---@param word any
---@param register integer
function Assembler:save(word, register)
  if word.cell.register then
    return self:copy(word.cell.register, register)
  end
  local base, offset = self:locate(word.cell, word.index)
  self:put(STORE + DOUBLE, base, register, offset, 0)
end

function Assembler:assign(word, source)
  if immediate(source) and not word.cell.register then
    local base, offset = self:locate(word.cell, word.index)
    self:put(STORE_CONSTANT + DOUBLE, base, 0, offset, immediate(source))
  else
    self:save(word, self:hold(source, word.cell.register or FIRST))
  end
end

--- An instruction on a register and a word.
---@return hookperf.BpfInstruction
function Assembler:with(code, register, word)
  if immediate(word) then
    return self:put(code, register, 0, 0, immediate(word))
  end
  return self:put(code + FROM_REGISTER, register, self:hold(word, SECOND), 0, 0)
end

---@return hookperf.BpfInstruction jump
function Assembler:test(a, test, b)
  self.branches = self.branches + self.turns
  if test ~= "none" then
    return self:with(JUMP + tests[test].bpf, self:hold(a, FIRST), b)
  end
  self:fetch(FIRST, a)
  self:with(ALU + operators["&"].bpf, FIRST, b)
  return self:with(JUMP + tests["=="].bpf, FIRST, 0)
end

--- Leaves the second spare register free.
---@param operation hookperf.Operation
---@return integer register
---@return integer offset
function Assembler:reach(operation)
  local memory = operation.memory --[[@as hookperf.Memory]]
  local base, offset = ENTRY, 0
  if memory.base == "context" then
    base = self:hold(operation.inputs[1], FIRST)
  elseif memory.base == "frame" then
    base, offset = FRAME, -self.bias
  elseif memory.global then
    base = self:hold({ global = memory.global }, memory.index and SECOND or FIRST)
  elseif not memory.base then
    base, offset = self:locate(memory.cell)
  end
  if memory.index then
    self:fetch(FIRST, { word = memory.index, at_most = memory.at_most })
    self:alu("<<", FIRST, 3)
    self:combine("+", FIRST, base)
    base = FIRST
  end
  return base, offset + (memory.offset or 0)
end

function Assembler:call(helper) self:put(CALL, 0, 0, 0, helpers[helper]) end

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
    asm:put(SWAP, register, 0, 0, 64)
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
    asm:put(MAY_JUMP, 0, 0, 0, 0)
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
  asm:put(LOAD + bpf.SIZES[operation.memory.size or 8], register, base, offset, 0)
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
    asm:put(LOAD + bpf.SIZES[operation.size], register, 0, operation.offset, 0)
  else
    asm:copy(register, 0)
  end
  asm:save(operation.result, register)
end

for name, code in pairs { store = STORE, add = ATOMIC_ADD } do
  WRITERS[name] = function(asm, operation, word)
    local base, offset = asm:reach(operation)
    asm:put(code + bpf.SIZES[operation.memory.size or 8], base, asm:hold(word, SECOND), offset, 0)
  end
end

--- An exchange fails only if another run has raised the memory since the instruction before.
local EXCHANGES = 3

function WRITERS.raise(asm, operation, word)
  local base, offset = asm:reach(operation)
  asm:fetch(SECOND, word)
  asm:put(LOAD + DOUBLE, 0, base, offset, 0)
  for left = operation.is_atomic and EXCHANGES or 1, 1, -1 do
    asm:put(JUMP + FROM_REGISTER + tests["not below"].bpf, 0, SECOND, 2 * left - 1, 0)
    asm.branches = asm.branches + asm.turns
    if operation.is_atomic then
      asm:put(ATOMIC_ADD + DOUBLE, base, SECOND, offset, COMPARE_AND_EXCHANGE)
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
  asm:put(CALL, 0, OF_FUNCTION, 0, 0)
  asm:aim(asm.driver)
end

function WRITERS.routine(asm, operation, context, argument)
  asm:fetch(1, context)
  asm:fetch(3, argument)
  asm:copy(2, FRAME)
  asm:alu("-", 2, asm.bias)
  asm:put(CALL, 0, OF_FUNCTION, 0, 0).routine = operation.routine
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

---@param list hookperf.Operation[]
function Assembler:write(list)
  for _, operation in ipairs(list) do
    self.place = operation.place
    WRITERS[operation.op](self, operation, unpack(operation.inputs))
  end
  self.place = nil
end

--- The square of this is more than the turns that a run may take.
local CALLS_OF_DRIVER = 257

--- A function that passes its parameter to the next function, until that has left its loop.
---@param callee hookperf.Operation
function Assembler:drive(callee)
  self:copy(6, 1)
  self:put(MOVE, 7, 0, 0, CALLS_OF_DRIVER)
  self:copy(1, 6)
  self:put(CALL, 0, OF_FUNCTION, 0, 0)
  self:aim(callee)
  self:put(JUMP + tests["~="].bpf, 0, 0, 2, steps.GOES_ON)
  self:alu("-", 7, 1)
  self:put(JUMP + tests["~="].bpf, 7, 0, -5, 0)
  self:put(EXIT, 0, 0, 0, 0)
end

---@param step hookperf.Operation[]
---@return integer[] functions
function Assembler:write_steps(step)
  local labels, starts = { self.driver, {}, {} }, {}
  for i, label in ipairs(labels) do
    starts[i], self.positions[label] = #self.list, #self.list
    if labels[i + 1] then
      self:drive(labels[i + 1])
    end
  end
  self:write(step)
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

  local self = { list = {}, positions = {}, jumps = {}, turns = 1, branches = 0, driver = {} }
  self.bias = frame_size > REACH and REACH or 0
  setmetatable(self, Assembler):write(list)
  local functions = step and self:write_steps(step) or {}
  for position, target in pairs(self.jumps) do
    local instruction = self.list[position]
    instruction[instruction.code == CALL and "imm" or "off"] = self.positions[target] - position
  end
  return {
    instructions = self.list,
    functions = functions,
    branches = self.branches,
    frame_size = frame_size,
  }
end

return bpf
