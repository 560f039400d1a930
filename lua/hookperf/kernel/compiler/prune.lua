--- The fourth pass: drops what cannot run, which the verifier refuses, and what nothing reads.
local Code = require "hookperf.kernel.compiler.code"

--- The cells that an operation reads, and those that it writes.
---@param operation hookperf.Operation
---@param visit fun(cell: hookperf.Cell, is_read: boolean)
local function each_cell(operation, visit)
  for _, input in ipairs(operation.inputs) do
    input = type(input) == "table" and (input.word or input)
    local cell = type(input) == "table" and (input.cell or input.address)
    if cell then
      visit(cell, cell ~= operation.fills)
    end
  end
  local read = operation.reads or operation.memory and operation.memory.cell
  if read then
    visit(read, true)
  end
  if operation.result then
    visit(operation.result.cell, false)
  end
end

---@param operations hookperf.Operation[]
---@return hookperf.Operation[]
local function drop_unreachable(operations)
  local kept, targets, is_reached = {}, {}, true
  for _, operation in ipairs(operations) do
    is_reached = is_reached or targets[operation]
    if is_reached and (operation.op ~= "label" or targets[operation]) then
      kept[#kept + 1] = operation
      if operation.target then
        targets[operation.target] = true
      end
      is_reached = operation.op ~= "jump" and operation.op ~= "exit"
    end
  end
  return kept
end

--- Works from the end, where it knows what is read later and where each label really leads.
---@param operations hookperf.Operation[]
---@return hookperf.Operation[]
local function drop_unused(operations)
  local later, is_read, leads_to, here = {}, {}, {}, {}
  local function note(cell, reads) is_read[cell] = is_read[cell] or reads end

  for i = #operations, 1, -1 do
    local operation, following = operations[i], later[#later]
    local op, target = operation.op, leads_to[operation.target] or operation.target
    local is_used = not operation.is_pure
      or operation.result and is_read[operation.result.cell]
      or is_read[operation.fills]
    if op == "label" then
      leads_to[operation] = following.op == "jump" and following.target
        or following.op == "label" and following
        or nil
      if not leads_to[operation] then
        later[#later + 1], here = operation, { [operation] = true }
      end
    elseif is_used and not (here[target] and op ~= "look up") then
      local beyond = later[#later - 1]
      if op == "branch" and following.op == "jump" and beyond == target then
        target, operation.test, later[#later] =
          following.target, Code.OPPOSITES[operation.test], nil
      end
      operation.target, later[#later + 1], here = target, operation, {}
      each_cell(operation, note)
    end
  end

  local kept = {}
  for i = #later, 1, -1 do
    kept[#kept + 1] = later[i]
  end
  return kept
end

return {
  each_cell = each_cell,

  ---@param operations hookperf.Operation[] that end with an exit or a jump
  ---@return hookperf.Operation[]
  run = function(operations)
    repeat
      local count = #operations
      operations = drop_unreachable(drop_unused(drop_unreachable(operations)))
    until #operations > 0.98 * count
    return operations
  end,
}
