--- Loops for kernels before 6.9. Their verifier follows a loop turn by turn, and soon gives up. But
--- it checks a global function only once. So the loops move to such a function, the *step*, which
--- makes one turn and notes in the frame where to go on. Two more functions call it over and over.
local allocate = require "hookperf.kernel.backend.allocate"
local liveness = require "hookperf.kernel.backend.liveness"

local steps = {}

--- What a step gives back, unless it has left its loop by the exit with that number.
steps.GOES_ON = 0

local RESUME = { cell = { count = 1, at = allocate.SPARE }, index = 0 }

--- Calls `visit` with each operation, and with the head of the outermost loop that it is in.
---@param list hookperf.Operation[]
---@param visit fun(operation: hookperf.Operation, head: hookperf.Operation?)
local function each_with_loop(list, visit)
  local ends, head = liveness.loop_ends(list), nil
  for i, operation in ipairs(list) do
    head = head and i <= ends[head] and head
      or ends[operation] and not operation.turns and operation
      or nil
    visit(operation, head)
  end
end

--- A global function cannot be given the context, so what reads that comes before the loop.
---@param list hookperf.Operation[]
---@param context hookperf.Variable
---@return hookperf.Operation[]
function steps.hoist(list, context)
  local hoisted, loop_starts_at = {}, 0
  each_with_loop(list, function(operation, head)
    loop_starts_at = operation == head and #hoisted + 1 or loop_starts_at
    if head and operation.inputs[1] == context then
      table.insert(hoisted, loop_starts_at, operation)
      loop_starts_at = loop_starts_at + 1
    else
      hoisted[#hoisted + 1] = operation
    end
  end)
  return hoisted
end

---@param list hookperf.Operation[]
---@param operation table
local function add(list, operation)
  operation.inputs = operation.inputs or {}
  list[#list + 1] = operation
end

--- Moves one loop's operations to the step, and has the program call that in their place.
---@param program hookperf.Operation[]
---@param step hookperf.Operation[]
---@param loop hookperf.Operation[]
---@param heads table<hookperf.Operation, integer> gets a number for each that a step can start at
local function move_loop(program, step, loop, heads)
  local is_inside, exits, stubs = {}, {}, {}
  for _, operation in ipairs(loop) do
    is_inside[operation] = true
    if operation.is_head and not operation.turns then
      heads[#heads + 1], heads[operation] = operation, #heads + 1
    end
  end
  for _, operation in ipairs(loop) do
    local target = operation.target
    if operation.op == "again" and heads[target] then
      add(step, { op = "move", result = RESUME, inputs = { heads[target] } })
      add(step, { op = "exit", inputs = { steps.GOES_ON } })
    elseif target and not is_inside[target] then
      if not stubs[target] then
        exits[#exits + 1], stubs[target] = target, { op = "label" }
      end
      operation.target = stubs[target]
      add(step, operation)
    else
      add(step, operation)
    end
  end

  local taken = { cell = { count = 1, register = 0 }, index = 0 }
  add(program, { op = "move", result = RESUME, inputs = { heads[loop[1]] } })
  add(program, { op = "steps" })
  for number, target in ipairs(exits) do
    add(step, stubs[target])
    add(step, { op = "exit", inputs = { number } })
    local op = number < #exits and "branch" or "jump"
    add(program, { op = op, test = "==", inputs = { taken, number }, target = target })
  end
end

--- Splits a program whose cells have their places.
---@param list hookperf.Operation[]
---@param prologue hookperf.Operation[] finds the frame again by the key that is its parameter
---@return hookperf.Operation[] program
---@return hookperf.Operation[]? step nil if there is no loop
function steps.split(list, prologue)
  local program, turns, heads, loop = {}, {}, {}, {}
  each_with_loop(list, function(operation, head)
    if loop[1] and head ~= loop[1] then
      move_loop(program, turns, loop, heads)
      loop = {}
    end
    table.insert(head and loop or program, operation)
  end)
  if not heads[1] then
    return list, nil
  end

  local step = { unpack(prologue) }
  for number = 2, #heads do
    add(step, { op = "branch", test = "==", inputs = { RESUME, number }, target = heads[number] })
  end
  for _, operation in ipairs(turns) do
    step[#step + 1] = operation
  end
  return program, step
end

return steps
