--- Where each cell is live. Only the end of a loop jumps backward, and a cell is set before it is
--- read. So it is live from its first operation to its last, and through each loop that it enters.
local operations = require "hookperf.kernel.backend.operations"

---@class hookperf.Range
---@field cell hookperf.Cell
---@field first integer
---@field last integer
---@field weight number how often it is used, by a guess at the turns of loops
---@field writes integer
---@field is_addressed boolean? so it has to be in memory
---@field is_tested boolean?
---@field is_in_loop boolean? it is used in one that the verifier does not follow turn by turn
---@field is_counted boolean? it is set in one that the verifier does
---@field spans_call boolean?
---@field spans_join boolean?
---@field is_bypassed boolean? a path may lead into it from before its start

local liveness = {}

local USUAL_TURNS = 8

--- By each loop's head, the position of its last jump back. A loop ends within those around it.
---@param list hookperf.Operation[]
---@return table<hookperf.Operation, integer>
function liveness.loop_ends(list)
  local ends, open = {}, {}
  for i, operation in ipairs(list) do
    if operation.op == "again" then
      ends[operation.target] = i
    end
  end
  for i, operation in ipairs(list) do
    while open[1] and ends[open[#open]] < i do
      open[#open] = nil
    end
    if ends[operation] then
      for _, outer in ipairs(open) do
        ends[outer] = math.max(ends[outer], ends[operation])
      end
      open[#open + 1] = operation
    end
  end
  return ends
end

--- How many of the operations up to each position have a trait.
---@param list hookperf.Operation[]
---@param trait string
---@return integer[]
local function running_count(list, trait)
  local counts = { [0] = 0 }
  for i, operation in ipairs(list) do
    counts[i] = counts[i - 1] + (operations.kinds[operation.op][trait] and 1 or 0)
  end
  return counts
end

--- For each position, the next label that a jump from before it leads to.
---@param list hookperf.Operation[]
---@return table<integer, integer?>
local function next_bypasses(list)
  local first_jumps, labels, bypasses = {}, {}, {}
  for i = #list, 1, -1 do
    if list[i].target then
      first_jumps[list[i].target] = i
    end
  end
  for i = #list, 1, -1 do
    while labels[1] and first_jumps[list[labels[#labels]]] >= i do
      labels[#labels] = nil
    end
    bypasses[i] = labels[#labels]
    labels[#labels + 1] = first_jumps[list[i]] and i or nil
  end
  return bypasses
end

---@param operation hookperf.Operation
---@param by_cell table<hookperf.Cell, hookperf.Range>
local function note_tests(operation, by_cell)
  local tested = operations.kinds[operation.op].tests or 0
  for i, input in ipairs(operation.inputs) do
    local word = type(input) == "table" and (input.word or i <= tested and input)
    if type(word) == "table" and word.cell then
      by_cell[word.cell].is_tested = true
    end
  end
  if operation.op == "choose" then
    by_cell[operation.result.cell].writes = 2
  end
end

---@param list hookperf.Operation[]
---@return hookperf.Range[] ranges in the order in which they start
function liveness.ranges(list)
  local ends, ranges, by_cell, loops, position = liveness.loop_ends(list), {}, {}, {}, 0
  local function use(cell, is_read, is_addressed)
    local range = by_cell[cell]
    if not range then
      range = { cell = cell, first = position, last = position, weight = 0, writes = 0 }
      ranges[#ranges + 1], by_cell[cell] = range, range
    end
    range.last, range.weight = math.max(range.last, position), range.weight + USUAL_TURNS ^ #loops
    range.writes = range.writes + (is_read and 0 or 1)
    range.is_addressed = range.is_addressed or is_addressed
    for _, loop in ipairs(loops) do
      range.last = range.first < loop.first and math.max(range.last, loop.last) or range.last
      range.is_in_loop = range.is_in_loop or not loop.is_counted
      range.is_counted = range.is_counted or loop.is_counted and not is_read
    end
  end
  for i, operation in ipairs(list) do
    position = i
    while loops[1] and loops[#loops].last < i do
      loops[#loops] = nil
    end
    if ends[operation] then
      loops[#loops + 1] = { first = i, last = ends[operation], is_counted = operation.turns ~= nil }
    end
    operations.each_cell(operation, use)
    note_tests(operation, by_cell)
  end

  local calls, joins = running_count(list, "clobbers"), running_count(list, "joins")
  local bypasses = next_bypasses(list)
  for _, range in ipairs(ranges) do
    range.is_bypassed = (bypasses[range.first] or math.huge) <= range.last
    range.spans_call = calls[range.last - 1] > calls[range.first]
    range.spans_join = joins[range.last - 1] > joins[range.first - 1]
  end
  return ranges
end

return liveness
