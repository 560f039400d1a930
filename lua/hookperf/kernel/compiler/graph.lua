--- The second pass: a function's control-flow graph. Only the end of a `for` jumps backward.
local decode = require "hookperf.kernel.compiler.bytecode"

---@class hookperf.Block
---@field index integer
---@field instructions hookperf.Instruction[] all but the last
---@field exit hookperf.Instruction
---@field taken hookperf.Block? where its exit jumps to
---@field next hookperf.Block? where it goes otherwise

---@class hookperf.Graph
---@field blocks hookperf.Block[] in the order of the source
---@field refused hookperf.Instruction? the first that kernel code cannot have
---@field info debuginfo

local EXITS = {
  test = true,
  jump = true,
  ["for"] = true,
  next = true,
  ["return"] = true,
  ["tail call"] = true,
}

---@param instructions hookperf.Instruction[]
---@return table<integer, hookperf.Block> blocks empty ones, by their first instruction
local function find_starts(instructions)
  local starts = { {} }
  for pc, instruction in ipairs(instructions) do
    if instruction.target then
      starts[instruction.target] = {}
    end
    starts[pc + 1] = EXITS[instruction.op] and instruction.op ~= "test" and {} or starts[pc + 1]
  end
  return starts
end

---@param instructions hookperf.Instruction[]
---@return hookperf.Block[]
local function split(instructions)
  local starts, blocks, pc = find_starts(instructions), {}, 1
  while instructions[pc] do
    local block = starts[pc]
    blocks[#blocks + 1], block.index, block.instructions = block, #blocks + 1, {}
    repeat
      local instruction = instructions[pc]
      pc = pc + 1
      if EXITS[instruction.op] then
        block.exit, block.taken = instruction, starts[instruction.target]
      else
        table.insert(block.instructions, instruction)
      end
    until block.exit or starts[pc]

    if not block.exit then
      block.exit = { op = "jump", line = instructions[pc].line, inputs = {} }
      block.taken = starts[pc]
    elseif block.exit.op == "test" then
      -- A test has its target in the jump after it, which others may jump to as well.
      block.taken, block.next = starts[instructions[pc].target], starts[pc + 1]
      pc = starts[pc] and pc or pc + 1
    else
      block.next = starts[pc]
    end
  end
  return blocks
end

---@type table<function, hookperf.Graph>
local graphs = setmetatable({}, { __mode = "k" })

---@param fn function
---@return hookperf.Graph
return function(fn)
  if not graphs[fn] then
    local instructions = decode(fn)
    local graph = { blocks = split(instructions), info = debug.getinfo(fn, "Su") }
    graph.info.func = nil
    for _, instruction in ipairs(instructions) do
      graph.refused = graph.refused or instruction.refusal and instruction
    end
    graphs[fn] = graph
  end
  return graphs[fn]
end
