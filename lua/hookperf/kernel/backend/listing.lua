--- A program's instructions beside their lines of Lua, for -v.
local bit = require "bit"
local isa = require "hookperf.kernel.backend.isa"
local operations = require "hookperf.kernel.backend.operations"

local band = bit.band

---@param codes table<any, integer|{ bpf: integer? }>
---@return table<integer, any>
local function names_of(codes)
  local names = {}
  for name, code in pairs(codes) do
    names[type(code) == "table" and (code.bpf or name) or code] = name
  end
  return names
end

local SIZES, OPERATORS = names_of(isa.SIZES), names_of(operations.operators)
local TESTS, HELPERS = names_of(operations.tests), names_of(operations.helpers)
OPERATORS[isa.MOVE - isa.ALU], HELPERS[operations.helpers.copy] = "", "probe_read"

---@param at hookperf.BpfInstruction
---@param index integer from 0
---@param following hookperf.BpfInstruction?
---@return string?
local function spell(at, index, following)
  local class, how = band(at.code, 7), band(at.code, 0xf0)
  local source = band(at.code, 8) == 0 and at.imm or "r" .. at.src
  local function memory(base)
    return ("*(u%d *)(r%d %+d)"):format(8 * SIZES[band(at.code, 0x18)], base, at.off)
  end
  if at.code == 0 then
    return nil
  elseif class == 0 then
    local named = at.map or at.global
    return ("r%d = %s"):format(
      at.dst,
      named and "&" .. named.name
        or "0x" .. bit.tohex(following and following.imm or 0) .. bit.tohex(at.imm)
    )
  elseif class == 1 then
    return ("r%d = %s"):format(at.dst, memory(at.src))
  elseif class == 3 and at.imm ~= 0 then
    return ("r0 = cmpxchg(%s, r0, r%d)"):format(memory(at.dst), at.src)
  elseif class <= 3 then
    local assignment = how >= 0xc0 and "lock %s += %s" or "%s = %s"
    return assignment:format(memory(at.dst), class == 2 and at.imm or "r" .. at.src)
  elseif class ~= 5 then
    return OPERATORS[how] and ("r%d %s= %s"):format(at.dst, OPERATORS[how], source)
      or ("r%d = bswap r%d"):format(at.dst, at.dst)
  elseif at.code == isa.CALL then
    return "call " .. (at.src == 0 and HELPERS[at.imm] or index + 1 + at.imm)
  elseif at.code == isa.EXIT then
    return "exit"
  end
  local condition = TESTS[how] and ("if r%d %s %s "):format(at.dst, TESTS[how], source)
    or at.code == isa.MAY_JUMP and "may "
    or ""
  return ("%sgoto %d"):format(condition, index + 1 + at.off)
end

---@param instructions hookperf.BpfInstruction[]
---@param line_of fun(place: hookperf.Place): string
---@return string
return function(instructions, line_of)
  local lines, heading = {}, nil
  for i, instruction in ipairs(instructions) do
    local text = spell(instruction, i - 1, instructions[i + 1])
    local own = instruction.place and line_of(instruction.place) or "hookperf's own"
    lines[#lines + 1], heading = own ~= heading and "  ; " .. own or nil, own
    lines[#lines + 1] = text and ("  %5d  %s"):format(i - 1, text)
  end
  return table.concat(lines, "\n")
end
