--- Drops what cannot run, which the verifier refuses, and what nothing reads.
local operations = require "hookperf.kernel.backend.operations"

local kinds, each_cell = operations.kinds, operations.each_cell

---@param list hookperf.Operation[]
---@return hookperf.Operation[]
local function drop_unreachable(list)
  local kept, targets, is_reached = {}, {}, true
  for _, operation in ipairs(list) do
    is_reached = is_reached or targets[operation]
    if is_reached and (operation.op ~= "label" or operation.is_head or targets[operation]) then
      kept[#kept + 1] = operation
      if operation.target then
        targets[operation.target] = true
      end
      is_reached = not kinds[operation.op].ends
    end
  end
  return kept
end

--- Those with an effect, and all that lead to what they read. So a variable that only feeds
--- itself, turn after turn, is not among them.
---@param list hookperf.Operation[]
---@return table<hookperf.Operation, true>
local function find_needed(list)
  local needed, writers, waiting, current = {}, {}, {}, nil
  local function note_writer(cell, is_read)
    if not is_read then
      writers[cell] = writers[cell] or {}
      table.insert(writers[cell], current)
    end
  end
  for _, operation in ipairs(list) do
    if operation.is_pure or kinds[operation.op].is_pure then
      current = operation
      each_cell(operation, note_writer)
    else
      needed[operation], waiting[#waiting + 1] = true, operation
    end
  end

  local function need_writers(cell, is_read)
    if is_read and writers[cell] then
      for _, writer in ipairs(writers[cell]) do
        waiting[#waiting + 1], needed[writer] = not needed[writer] and writer or nil, true
      end
      writers[cell] = nil
    end
  end
  while waiting[1] do
    each_cell(table.remove(waiting), need_writers)
  end
  return needed
end

--- Also shortens jumps. It works from the end, where it knows where each label really leads.
---@param list hookperf.Operation[]
---@return hookperf.Operation[]
local function drop_unused(list)
  local needed, later, leads_to, here = find_needed(list), {}, {}, {}
  for i = #list, 1, -1 do
    local operation, following = list[i], later[#later]
    local op, target = operation.op, leads_to[operation.target] or operation.target
    if op == "label" and not operation.is_head then
      leads_to[operation] = following.op == "jump" and following.target
        or following.op == "label" and not following.is_head and following
        or nil
      if not leads_to[operation] then
        later[#later + 1], here = operation, { [operation] = true }
      end
    elseif needed[operation] and not (here[target] and (op == "jump" or op == "branch")) then
      if op == "branch" and following.op == "jump" and later[#later - 1] == target then
        target, later[#later] = following.target, nil
        operation.test = operations.tests[operation.test].opposite
      end
      operation.target, later[#later + 1], here = target, operation, {}
    end
  end

  local kept = {}
  for i = #later, 1, -1 do
    kept[#kept + 1] = later[i]
  end
  return kept
end

---@param list hookperf.Operation[] that ends with an exit or a jump
---@return hookperf.Operation[]
return function(list)
  list = drop_unreachable(list)
  repeat
    local count = #list
    list = drop_unreachable(drop_unused(list))
  until #list > 0.9 * count
  return list
end
