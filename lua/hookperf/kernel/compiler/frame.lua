--- The fifth pass: gives each cell a place, which it shares with those that are never in use at
--- the same time.
---
--- Cells are in a map's value and not on the BPF stack. That has room for strings, and the
--- verifier keeps no account of it, so paths that meet are one path to it however many there were.
local prune = require "hookperf.kernel.compiler.prune"

--- For each operation, the cells that come into use there, and those that are not used after it.
---@param operations hookperf.Operation[]
---@return table<integer, hookperf.Cell[]> starts
---@return table<integer, hookperf.Cell[]> ends
local function lifetimes(operations)
  local first, last, order, loop_ends, loop_start = {}, {}, {}, {}, nil
  for i, operation in ipairs(operations) do
    if operation.start then
      loop_ends[operation.start] = i
    end
  end
  for i, operation in ipairs(operations) do
    loop_start = operation.op == "loop" and operation or operation.op ~= "repeat" and loop_start
    prune.each_cell(operation, function(cell)
      if not first[cell] then
        order[#order + 1] = cell
      end
      -- The next turn of a loop needs all that this one did.
      first[cell], last[cell] = first[cell] or i, loop_start and loop_ends[loop_start] or i
    end)
  end

  local starts, ends = {}, {}
  for _, cell in ipairs(order) do
    starts[first[cell]], ends[last[cell]] = starts[first[cell]] or {}, ends[last[cell]] or {}
    table.insert(starts[first[cell]], cell)
    table.insert(ends[last[cell]], cell)
  end
  return starts, ends
end

---@param operations hookperf.Operation[]
---@return integer size of the frame, in bytes. Its first word says whether it is in use
return function(operations)
  local starts, ends = lifetimes(operations)
  local free, frame_size, stack_size = {}, 8, 0
  for i = 1, #operations do
    for _, cell in ipairs(starts[i] or {}) do
      if cell.on_stack then
        stack_size = stack_size + 8 * cell.count
        cell.at = -stack_size
      else
        cell.at = table.remove(free[cell.count] or {}) or frame_size
        frame_size = math.max(frame_size, cell.at + 8 * cell.count)
      end
    end
    for _, cell in ipairs(ends[i] or {}) do
      free[cell.count] = free[cell.count] or {}
      table.insert(free[cell.count], not cell.on_stack and cell.at or nil)
    end
  end
  return frame_size
end
