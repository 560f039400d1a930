--- The second pass: a function's basic blocks, its loops, and the slots that are live in each.
local decode = require "hookperf.kernel.compiler.bytecode"

---@class hookperf.Block
---@field index integer
---@field instructions hookperf.Instruction[] all but the last
---@field exit hookperf.Instruction
---@field taken hookperf.Block? where its exit jumps to
---@field next hookperf.Block? where it goes otherwise
---@field live table<integer, true> the slots that may be read before they are set
---@field last integer? if it is the head of a loop, the index of that loop's last block
---@field counter integer? and if that is a `for`, the first of its slots

---@class hookperf.Graph
---@field blocks hookperf.Block[] in the order of the source
---@field refused { line: integer, refusal: string }? the first thing that kernel code cannot have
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

---@param line integer
---@return hookperf.Instruction
local function jump_at(line) return { op = "jump", line = line, inputs = {} } end

---@param instructions hookperf.Instruction[]
---@return hookperf.Block[]
local function split(instructions)
  local starts, blocks, heads, pc = find_starts(instructions), {}, {}, 1
  local function append(block)
    blocks[#blocks + 1], block.index, block.instructions = block, #blocks + 1, {}
    return block
  end
  while instructions[pc] do
    local block = append(starts[pc])
    repeat
      local instruction = instructions[pc]
      pc = pc + 1
      if EXITS[instruction.op] then
        block.exit, block.taken = instruction, starts[instruction.target]
      else
        table.insert(block.instructions, instruction)
      end
    until block.exit or starts[pc]

    local exit = block.exit
    if not exit then
      block.exit, block.taken = jump_at(instructions[pc].line), starts[pc]
    elseif exit.op == "test" then
      -- A test has its target in the jump after it, which others may jump to as well.
      block.taken, block.next = starts[instructions[pc].target], starts[pc + 1]
      pc = starts[pc] and pc or pc + 1
    elseif exit.op == "for" then
      -- It gets a head of its own, since its body may start with another loop.
      block.next = append { exit = jump_at(exit.line), taken = starts[pc], counter = exit.to }
      heads[starts[pc]] = block.next
    elseif exit.op == "next" then
      block.taken, block.next = heads[block.taken], starts[pc]
    end
  end
  return blocks
end

---@param block hookperf.Block
---@return hookperf.Block[]
local function successors(block)
  return { block.taken or block.next, block.taken and block.next }
end

--- Marks each loop's head, so that a loop ends within those around it.
---@param blocks hookperf.Block[]
---@return hookperf.Block? intruder that jumps into a loop from before it
local function find_loops(blocks)
  for _, block in ipairs(blocks) do
    if block.taken and block.taken.index <= block.index then
      block.taken.last = block.index
    end
  end
  for index = #blocks, 1, -1 do
    local head, inner = blocks[index], index + 1
    while head.last and inner <= head.last do
      head.last, inner = math.max(head.last, blocks[inner].last or 0), inner + 1
    end
  end
  for _, block in ipairs(blocks) do
    for index = block.index + 1, block.taken and block.taken.index - 1 or 0 do
      if (blocks[index].last or 0) >= block.taken.index then
        return block
      end
    end
  end
  return nil
end

--- Takes what is live after an instruction to what is live before it.
---@param live table<integer, true>
---@param at hookperf.Instruction
local function step_back(live, at)
  if at.op == "for" or at.op == "next" then
    live[at.to + 3] = nil
  elseif at.to and at.op ~= "test" then
    for slot = at.to, at.to + (at.count or 1) - 1 do
      live[slot] = nil
    end
  end
  for _, input in ipairs(at.inputs) do
    if input.slot then
      live[input.slot] = true
    end
  end
end

---@param blocks hookperf.Block[]
local function find_live_slots(blocks)
  repeat
    local has_grown = false
    for index = #blocks, 1, -1 do
      local block, live = blocks[index], {}
      for _, successor in ipairs(successors(block)) do
        for slot in pairs(successor.live or {}) do
          live[slot] = true
        end
      end
      step_back(live, block.exit)
      for i = #block.instructions, 1, -1 do
        step_back(live, block.instructions[i])
      end
      for slot in pairs(live) do
        has_grown = has_grown or not (block.live and block.live[slot])
      end
      block.live = live
    end
  until not has_grown
end

local INTO_LOOP = "kernel code cannot jump into a loop with goto; write it with while"

---@param fn function
---@return hookperf.Graph
local function build(fn)
  local instructions = decode(fn)
  local graph = { info = debug.getinfo(fn, "Su") }
  graph.info.func = nil
  for _, instruction in ipairs(instructions) do
    graph.refused = graph.refused or instruction.refusal and instruction
  end
  if not graph.refused then
    graph.blocks = split(instructions)
    local intruder = find_loops(graph.blocks)
    graph.refused = intruder and { line = intruder.exit.line, refusal = INTO_LOOP }
    find_live_slots(graph.blocks)
  end
  return graph
end

---@type table<function, hookperf.Graph>
local graphs = setmetatable({}, { __mode = "k" })

---@param fn function
---@return hookperf.Graph
return function(fn)
  graphs[fn] = graphs[fn] or build(fn)
  return graphs[fn]
end
