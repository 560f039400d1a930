--- Appends to a program the routines that it calls, and those that they call.

--- A program that is ready for the kernel, but for the numbers of its maps.
---@class hookperf.LinkedProgram
---@field instructions hookperf.BpfInstruction[]
---@field functions { start: integer, is_global: boolean }[]

---@param at hookperf.BpfInstruction
---@param changes table
---@return hookperf.BpfInstruction
local function changed(at, changes) return setmetatable(changes, { __index = at }) end

---@param linked hookperf.LinkedProgram
---@param part hookperf.Program
---@param frames hookperf.Frames? the caller's
local function append(linked, part, frames)
  local list, own = linked.instructions, part.frames or {}
  for _, start in ipairs(part.functions) do
    table.insert(linked.functions, { start = #list + start, is_global = true })
  end
  for _, at in ipairs(part.instructions) do
    local map = frames
      and at.map
      and (at.map == own and frames or at.map == own.crowd and frames.crowd)
    list[#list + 1] = map and changed(at, { map = map }) or at
  end
end

---@param program hookperf.Program
---@return hookperf.LinkedProgram
return function(program)
  local linked, starts = { instructions = {}, functions = {} }, {}
  append(linked, program)
  for position, at in ipairs(linked.instructions) do -- which grows meanwhile
    if at.routine and not starts[at.routine] then
      starts[at.routine] = #linked.instructions
      table.insert(linked.functions, { start = #linked.instructions, is_global = false })
      append(linked, at.routine, program.frames)
    end
    if at.routine then
      linked.instructions[position] = changed(at, { imm = starts[at.routine] - position })
    end
  end
  return linked
end
