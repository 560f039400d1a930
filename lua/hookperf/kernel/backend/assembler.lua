--- Appends BPF instructions that move words between registers and places, and test them.
local bit = require "bit"
local ffi = require "ffi"
local isa = require "hookperf.kernel.backend.isa"
local operations = require "hookperf.kernel.backend.operations"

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

local FIRST, SECOND, ENTRY, FRAME = isa.FIRST, isa.SECOND, isa.ENTRY, isa.FRAME
local LOAD, STORE, DOUBLE = isa.LOAD, isa.STORE, isa.SIZES[8]
local ALU, MOVE, JUMP, FROM_REGISTER = isa.ALU, isa.MOVE, isa.JUMP, isa.FROM_REGISTER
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

---@param bias integer
---@return hookperf.Assembler
function Assembler.new(bias)
  local self = { list = {}, positions = {}, jumps = {}, turns = 1, branches = 0, driver = {} }
  self.bias = bias
  return setmetatable(self, Assembler)
end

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
Assembler.register_of = register_of

---@param cell hookperf.Cell
---@param index integer?
---@return integer register
---@return integer offset
function Assembler:locate(cell, index)
  local offset = cell.at + 8 * (index or 0)
  return cell.on_stack and isa.STACK or FRAME, cell.on_stack and offset or offset - self.bias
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
  local first = self:put(isa.WIDE, register, 0, 0, low)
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
    self:put(isa.STORE_CONSTANT + DOUBLE, base, 0, offset, immediate(source))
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

function Assembler:call(helper) self:put(isa.CALL, 0, 0, 0, helpers[helper]) end

--- Gives each jump its distance, once all labels have their positions.
---@return hookperf.BpfInstruction[]
function Assembler:finish()
  for position, target in pairs(self.jumps) do
    local instruction = self.list[position]
    instruction[instruction.code == isa.CALL and "imm" or "off"] = self.positions[target] - position
  end
  return self.list
end

return Assembler
