--- The last pass: BPF instructions, of the kinds that the kernel has. Maps and global words are
--- still references, which get their numbers when the program is loaded.
local bit = require "bit"
local ffi = require "ffi"

---@class hookperf.BpfInstruction
---@field code integer
---@field dst integer
---@field src integer
---@field off integer
---@field imm integer
---@field map hookperf.MapReference?
---@field global hookperf.Global?
---@field place hookperf.Place?

local emit = {}

local CONTEXT, ENTRY, COUNTER, FRAME, STACK = 6, 7, 8, 9, 10
local BASES = { context = CONTEXT, entry = ENTRY, frame = FRAME }

local WIDE, LOAD, STORE_CONSTANT, STORE, ATOMIC_ADD = 0x18, 0x61, 0x62, 0x63, 0xc3
local ALU, JUMP, FROM_REGISTER, SWAP, CALL, EXIT = 0x07, 0x05, 0x08, 0xdc, 0x85, 0x95
local DOUBLE, COMPARE_AND_EXCHANGE = 0x18, 0xf1

emit.SIZES = { [1] = 0x10, [2] = 0x08, [4] = 0x00, [8] = DOUBLE }
emit.OPERATORS = {
  ["+"] = 0x00,
  ["-"] = 0x10,
  ["*"] = 0x20,
  ["/"] = 0x30,
  ["|"] = 0x40,
  ["&"] = 0x50,
  ["<<"] = 0x60,
  [">>"] = 0x70,
  ["^"] = 0xa0,
  [""] = 0xb0,
  ["signed >>"] = 0xc0,
}
emit.TESTS = {
  ["=="] = 0x10,
  ["not below"] = 0x30,
  any = 0x40,
  ["~="] = 0x50,
  [">"] = 0x60,
  [">="] = 0x70,
  below = 0xa0,
  ["not above"] = 0xb0,
  ["<"] = 0xc0,
  ["<="] = 0xd0,
}
emit.HELPERS = {
  map_lookup_elem = 1,
  map_update_elem = 2,
  map_delete_elem = 3,
  probe_read = 4,
  ktime_get_ns = 5,
  get_smp_processor_id = 8,
  tail_call = 12,
  get_current_pid_tgid = 14,
  get_current_uid_gid = 15,
  get_current_comm = 16,
  get_current_task = 35,
  current_task_under_cgroup = 37,
  probe_read_str = 45,
  get_stack = 67,
  ringbuf_output = 130,
  ringbuf_query = 134,
  get_current_task_btf = 158,
  task_pt_regs = 175,
}

---@class hookperf.Assembler
---@field list hookperf.BpfInstruction[]
---@field place hookperf.Place?
---@field positions table<hookperf.Operation, integer>
---@field jumps table<integer, hookperf.Operation>
---@field turns integer of the loop that it is in
---@field branches integer that the verifier may have open at once
local Assembler = {}
Assembler.__index = Assembler

---@return hookperf.BpfInstruction
function Assembler:put(code, dst, src, off, imm)
  local instruction =
    { code = code, dst = dst, src = src, off = off, imm = imm, place = self.place }
  self.list[#self.list + 1] = instruction
  return instruction
end

--- The word as an instruction's own constant; nil if it is none, or does not fit.
---@param word any
---@return integer?
local function immediate(word)
  local fits = (type(word) == "number" or type(word) == "cdata")
    and word >= -2 ^ 31
    and word < 2 ^ 31
  return fits and tonumber(word) or nil
end

---@param cell hookperf.Cell
---@param index integer?
---@return integer register
---@return integer offset
local function locate(cell, index)
  return cell.on_stack and STACK or FRAME, cell.at + 8 * (index or 0)
end

function Assembler:alu(how, register, constant)
  self:put(ALU + emit.OPERATORS[how], register, 0, 0, constant)
end

function Assembler:combine(how, register, other)
  self:put(ALU + FROM_REGISTER + emit.OPERATORS[how], register, other, 0, 0)
end

---@return hookperf.BpfInstruction
function Assembler:wide(register, low, high)
  local first = self:put(WIDE, register, 0, 0, low)
  self:put(0, 0, 0, 0, high)
  return first
end

---@param register integer
---@param input any
function Assembler:fetch(register, input)
  if input == "context" then
    self:combine("", register, CONTEXT)
  elseif immediate(input) then
    self:alu("", register, immediate(input))
  elseif type(input) ~= "table" then
    local bits = ffi.cast("int64_t", input) --[[@as integer]]
    self:wide(register, bit.tobit(bits), bit.tobit(bit.rshift(bits, 32)))
  elseif input.cell then
    local base, offset = locate(input.cell, input.index)
    self:put(LOAD + DOUBLE, register, base, offset, 0)
  elseif input.address then
    local base, offset = locate(input.address, input.index)
    self:combine("", register, base)
    self:alu("+", register, offset)
  elseif input.word then
    -- The compiler knows the bound, but the verifier has to be shown.
    self:fetch(register, input.word)
    if not immediate(input.word) then
      self:put(JUMP + emit.TESTS["not above"], register, 0, 1, input.at_most)
      self:alu("", register, input.at_most)
      self.branches = self.branches + self.turns
    end
  else
    local instruction = self:wide(register, 0, 0)
    instruction.map, instruction.global = input.map, input.global
  end
end

---@param word any
---@param register integer
function Assembler:save(word, register)
  local base, offset = locate(word.cell, word.index)
  self:put(STORE + DOUBLE, base, register, offset, 0)
end

--- An instruction on a register and a word, which goes through another register if it must.
---@return hookperf.BpfInstruction
function Assembler:with(code, register, word, spare)
  if immediate(word) then
    return self:put(code, register, 0, 0, immediate(word))
  end
  self:fetch(spare, word)
  return self:put(code + FROM_REGISTER, register, spare, 0, 0)
end

---@param operation hookperf.Operation
---@return hookperf.BpfInstruction jump
function Assembler:test(operation)
  local test, b = operation.test, operation.inputs[2]
  self:fetch(1, operation.inputs[1])
  if test == "none" then
    self:with(ALU + emit.OPERATORS["&"], 1, b, 2)
    test, b = "==", 0
  end
  self.branches = self.branches + self.turns
  return self:with(JUMP + emit.TESTS[test], 1, b, 2)
end

---@param memory hookperf.Memory
---@return integer register
---@return integer offset
function Assembler:reach(memory)
  local base, offset = BASES[memory.base], memory.offset or 0
  if memory.global then
    self:fetch(1, { global = memory.global })
    base = 1
  elseif memory.cell then
    self:combine("", 1, FRAME)
    self:combine("+", 1, COUNTER)
    base, offset = 1, offset + memory.cell.at
  end
  if memory.index then
    self:fetch(2, { word = memory.index, at_most = memory.at_most })
    self:alu("<<", 2, 3)
    self:combine("", 3, base)
    self:combine("+", 3, 2)
    base = 3
  end
  return base, offset
end

---@type table<string, fun(asm: hookperf.Assembler, operation: hookperf.Operation, ...: any)>
local WRITERS = {}

function WRITERS.move(asm, operation, source)
  if immediate(source) then
    local base, offset = locate(operation.result.cell, operation.result.index)
    asm:put(STORE_CONSTANT + DOUBLE, base, 0, offset, immediate(source))
  else
    asm:fetch(0, source)
    asm:save(operation.result, 0)
  end
end

function WRITERS.compute(asm, operation, a, b)
  asm:fetch(0, a)
  if operation.how == "swap" then
    asm:put(SWAP, 0, 0, 0, 64)
  else
    asm:with(ALU + emit.OPERATORS[operation.how], 0, b, 1)
  end
  asm:save(operation.result, 0)
end

function WRITERS.choose(asm, operation, _, _, yes, no)
  asm:fetch(0, yes)
  local jump, from = asm:test(operation), #asm.list
  asm:fetch(0, no)
  jump.off = #asm.list - from
  asm:save(operation.result, 0)
end

function WRITERS.label(asm, operation) asm.positions[operation] = #asm.list end

function WRITERS.jump(asm, operation)
  asm:put(JUMP, 0, 0, 0, 0)
  asm.jumps[#asm.list] = operation.target
end

function WRITERS.branch(asm, operation)
  asm:test(operation)
  asm.jumps[#asm.list] = operation.target
end

function WRITERS.load(asm, operation)
  local base, offset = asm:reach(operation.memory)
  asm:put(LOAD + emit.SIZES[operation.memory.size or 8], 0, base, offset, 0)
  asm:save(operation.result, 0)
end

WRITERS["load own"] = function(asm, operation)
  asm:put(CALL, 0, 0, 0, emit.HELPERS.get_current_task_btf)
  if operation.part == "registers" then
    asm:combine("", 1, 0)
    asm:put(CALL, 0, 0, 0, emit.HELPERS.task_pt_regs)
  end
  asm:put(LOAD + emit.SIZES[operation.size], 0, 0, operation.offset, 0)
  asm:save(operation.result, 0)
end

for name, code in pairs { store = STORE, add = ATOMIC_ADD } do
  WRITERS[name] = function(asm, operation, word)
    asm:fetch(0, word)
    local base, offset = asm:reach(operation.memory)
    asm:put(code + DOUBLE, base, 0, offset, 0)
  end
end

--- An exchange fails only if another run has raised the memory since the instruction before.
local EXCHANGES = 3

function WRITERS.raise(asm, operation, word)
  asm:fetch(4, word)
  local base, offset = asm:reach(operation.memory)
  asm:put(LOAD + DOUBLE, 0, base, offset, 0)
  for left = operation.is_atomic and EXCHANGES or 1, 1, -1 do
    asm:put(JUMP + FROM_REGISTER + emit.TESTS["not below"], 0, 4, 2 * left - 1, 0)
    asm.branches = asm.branches + asm.turns
    if operation.is_atomic then
      asm:put(ATOMIC_ADD + DOUBLE, base, 4, offset, COMPARE_AND_EXCHANGE)
    else
      asm:put(STORE + DOUBLE, base, 4, offset, 0)
    end
  end
end

function WRITERS.call(asm, operation, ...)
  for register, input in ipairs { ... } do
    asm:fetch(register, input)
  end
  asm:put(CALL, 0, 0, 0, emit.HELPERS[operation.helper or "map_lookup_elem"])
  if operation.result then
    asm:save(operation.result, 0)
  end
end

WRITERS["look up"] = function(asm, operation, ...)
  WRITERS.call(asm, operation, ...)
  asm:put(JUMP + emit.TESTS["=="], 0, 0, 0, 0)
  asm.jumps[#asm.list], asm.branches = operation.target, asm.branches + 1
  asm:combine("", BASES[operation.base], 0)
end

function WRITERS.loop(asm, operation)
  asm:alu("", COUNTER, operation.first)
  asm.positions[operation], asm.turns = #asm.list, operation.turns
end

function WRITERS.counter(asm, operation) asm:save(operation.result, COUNTER) end

WRITERS["repeat"] = function(asm, operation)
  asm:alu("+", COUNTER, operation.step)
  asm:put(JUMP + emit.TESTS["not above"], COUNTER, 0, 0, operation.last)
  asm.jumps[#asm.list], asm.turns = operation.start, 1
end

function WRITERS.exit(asm, _, verdict)
  asm:fetch(0, verdict)
  asm:put(EXIT, 0, 0, 0, 0)
end

---@param operations hookperf.Operation[]
---@return hookperf.BpfInstruction[]
---@return integer branches
function emit.run(operations)
  local self = { list = {}, positions = {}, jumps = {}, turns = 1, branches = 0 }
  setmetatable(self, Assembler):combine("", CONTEXT, 1)
  for _, operation in ipairs(operations) do
    self.place = operation.place
    WRITERS[operation.op](self, operation, unpack(operation.inputs))
  end
  for position, target in pairs(self.jumps) do
    self.list[position].off = self.positions[target] - position
  end
  return self.list, self.branches
end

return emit
