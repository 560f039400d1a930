--- Gives each cell a register or a place, which it shares with those that are never live with it.
---
--- Places are in a map's value, the *frame*, and not on the BPF stack. That has room for strings,
--- and the verifier keeps no account of it, so paths that meet are one path to it however many
--- there were. A word that would tell such paths apart gets a register only in a loop.
local liveness = require "hookperf.kernel.backend.liveness"

local allocate = {}

--- A frame starts with the count of its claims, a word for the back end, and its own key.
allocate.SPARE, allocate.KEY = 8, 16
local HEADER = 24

-- isa.lua has the others.
local KEPT_BY_CALLS, ALL_REGISTERS = { 6, 7, 8 }, { 0, 3, 4, 6, 7, 8 }

--- Which words may have registers: "none", where there is no stack either; those that are "local"
--- to a block; all that are "safe" with the verifier; or also the others "in loops".
---@alias hookperf.Registers "none"|"local"|"safe"|"in loops"

---@param range hookperf.Range
---@param policy hookperf.Registers
---@return boolean
local function may_have_register(range, policy)
  local cell = range.cell
  if policy == "none" or cell.count > 1 or cell.is_opaque or range.is_addressed then
    return false
  elseif range.writes == 1 and range.is_bypassed then
    -- Only the value's tag may say that it is unused there, and the verifier cannot see that.
    return false
  end
  local tells_paths_apart = range.spans_join
    and (policy == "local" or range.writes > 1 or range.is_tested)
  return cell.on_stack
    or not tells_paths_apart
    or policy == "in loops" and range.is_in_loop and not range.is_counted
    or false
end

--- The register that would spare a move: where its last use wants it, or its source has it.
---@param range hookperf.Range
---@param list hookperf.Operation[]
---@return integer?
local function preferred_register(range, list)
  local user, source = list[range.last], list[range.first].inputs[1]
  for i = 3, user.op == "call" and #user.inputs or 0 do
    if type(user.inputs[i]) == "table" and user.inputs[i].cell == range.cell then
      return i
    end
  end
  if list[range.first].op == "call" then
    return 0
  end
  return type(source) == "table" and source.cell and source.cell.register or nil
end

---@param range hookperf.Range
---@return number
local function worth(range) return range.weight / math.sqrt(range.last - range.first + 1) end

--- A linear scan. When all are taken, the cell that is worth least goes to memory for good.
---@param ranges hookperf.Range[]
---@param list hookperf.Operation[]
---@param policy hookperf.Registers
local function assign_registers(ranges, list, policy)
  local holders = {} ---@type table<integer, hookperf.Range>
  for _, range in ipairs(ranges) do
    range.cell.register = nil
    if may_have_register(range, policy) then
      local preferred, free, cheapest = preferred_register(range, list), nil, nil
      -- A loop that is made of steps is a call too.
      local spans_call = range.spans_call or policy == "local" and range.spans_join
      for _, register in ipairs(spans_call and KEPT_BY_CALLS or ALL_REGISTERS) do
        local holder = holders[register]
        if not holder or holder.last <= range.first then
          free = (not free or register == preferred) and register or free
        elseif worth(holder) < worth(holders[cheapest] or range) then
          cheapest = register
        end
      end
      if not free and cheapest then
        free, holders[cheapest].cell.register = cheapest, nil
      end
      if free then
        holders[free], range.cell.register = range, free
      end
    end
  end
end

---@param ranges hookperf.Range[]
---@param has_stack boolean
---@param frame_size integer that is taken already
---@return integer size of the frame, in bytes
local function assign_places(ranges, has_stack, frame_size)
  local ending, free, position, stack_size = {}, {}, 1, 0
  for _, range in ipairs(ranges) do
    for earlier = position, range.first - 1 do
      for _, ended in ipairs(ending[earlier] or {}) do
        free[ended.count] = free[ended.count] or {}
        table.insert(free[ended.count], ended.at)
      end
    end
    position = range.first
    local cell = range.cell
    if cell.on_stack and has_stack and not cell.register then
      stack_size = stack_size + 8 * cell.count
      cell.at = -stack_size
    elseif not cell.register then
      cell.at = table.remove(free[cell.count] or {}) or frame_size
      frame_size = math.max(frame_size, cell.at + 8 * cell.count)
      ending[range.last] = ending[range.last] or {}
      table.insert(ending[range.last], cell)
    end
  end
  return frame_size
end

---@param list hookperf.Operation[]
---@param policy hookperf.Registers
---@return integer size of the frame, in bytes
function allocate.run(list, policy)
  local ranges, taken = liveness.ranges(list), HEADER
  for _, operation in ipairs(list) do
    taken = math.max(taken, operation.routine and operation.routine.frame_size or 0)
  end
  assign_registers(ranges, list, policy)
  return assign_places(ranges, policy ~= "none", taken)
end

return allocate
