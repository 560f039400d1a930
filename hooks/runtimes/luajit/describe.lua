--- Names a function by the bytecode that has called it, and finds its file and line.
local structures = require "structures"

local floor, pointer_at, check_of = math.floor, structures.pointer_at, structures.check_of
local STRING, PROTO, PROTOTYPE = structures.STRING, structures.PROTO, structures.PROTOTYPE
local IN_C, CHECKS = structures.IN_C, structures.CHECKS

local MOV, KNIL, UGET, GGET, TGETS, ITERC, ITERN, FIRST_HEADER = 18, 44, 45, 54, 57, 69, 70, 89
local MOST_INSTRUCTIONS, MOST_VARIABLES, LONGEST_NAME = 65536, 4096, 1024

---@param ranges table<string, string> the opcodes for each value, such as "1 4-6"
---@return table<integer, string>
local function by_opcode(ranges)
  local values = {}
  for value, list in pairs(ranges) do
    for first, last in list:gmatch "(%d+)%-?(%d*)" do
      for op = tonumber(first), tonumber(last) or tonumber(first) do
        values[op] = value
      end
    end
  end
  return values
end

-- What an instruction does to its slot A. Where 89 to 95 are no headers, they are bit operators.
local EFFECTS = by_opcode {
  sets = "12-13 18-43 45 51-54 56-59 89-95",
  clobbers = "44 63 65-73 77-84",
}
local METAMETHODS = by_opcode {
  __lt = "0-1", __le = "2-3", __eq = "4-11", __unm = "20", __len = "21", __pow = "37",
  __add = "22 27 32", __sub = "23 28 33", __mul = "24 29 34", __div = "25 30 35",
  __mod = "26 31 36", __concat = "38", __index = "54 56-59", __newindex = "55 60-64",
  __call = "65-70",
}

---@param process hookperf.Process
---@param code integer
---@return boolean
local function is_prototype(process, code)
  local constants = pointer_at(process, code + PROTO.constants) - code
  return process:read(code + PROTO.type, 1) == PROTOTYPE
    and constants >= 4 * process:read(code + PROTO.count, 4)
    and constants < 2 ^ 29
end

--- Only a function's first instruction is a header.
---@param process hookperf.Process
---@param place hookperf.Int
---@return integer? code
---@return integer index of the instruction
local function locate(process, place)
  local check, at = place % CHECKS, floor(place / CHECKS) * 4 - 4
  local function covers(code)
    return at >= code and at < code + 4 * process:read(code + PROTO.count, 4)
  end
  local code = process.state.long_code or 0 -- saves going through a huge chunk for each place
  if not (covers(code) and is_prototype(process, code)) then
    code = at
    while process:read(code, 1) < FIRST_HEADER or not is_prototype(process, code) do
      if process:read(code, 4) == 0 or at - code > 4 * MOST_INSTRUCTIONS then
        return nil, 0
      end
      code = code - 4
    end
    process.state.long_code = at - code > 4096 and code or process.state.long_code
  end
  local is_same = covers(code) and (check == 0 or check == check_of(process, code))
  return is_same and code or nil, (at - code) / 4
end

---@param process hookperf.Process
---@param object integer
---@return string?
local function text_of(process, object)
  local length = process:read(object + STRING.length, 4)
  return process:bytes(object + STRING.text, length < LONGEST_NAME and length or LONGEST_NAME)
end

---@param process hookperf.Process
---@param at integer
---@return integer number
---@return integer after it
local function read_uleb128(process, at)
  local number = 0
  for i = 0, 4 do
    local byte = process:read(at + i, 1)
    number = number + byte % 128 * 128 ^ i
    if byte < 128 then
      return number, at + i + 1
    end
  end
  return number, at + 5
end

--- The list has each variable's name, or a number below 7 for those of a `for`, and where it lives.
---@param process hookperf.Process
---@param code integer
---@param index integer
---@param slot integer
---@return string?
local function local_name(process, code, index, slot)
  local at, start = pointer_at(process, code + PROTO.locals), 0
  for _ = 1, MOST_VARIABLES do
    local first = process:read(at, 1)
    local name = first >= 7 and process:string(at) or ""
    local distance, after = read_uleb128(process, at + #name + 1)
    local length
    length, at = read_uleb128(process, after)
    start = start + distance
    if first == 0 or start > index then
      return nil
    elseif index < start + length and slot == 0 then
      return first >= 7 and name or "(for generator)"
    elseif index < start + length then
      slot = slot - 1
    end
  end
end

---@param process hookperf.Process
---@param code integer
---@param number integer
---@return string?
local function upvalue_name(process, code, number)
  local at = pointer_at(process, code + PROTO.upvalues)
  for _ = 1, math.min(number, 255) do
    at = at + #(process:string(at) or "") + 1
  end
  return process:string(at)
end

---@param process hookperf.Process
---@param code integer
---@param index integer
---@return integer op
---@return integer a
---@return integer d whose low byte is C
local function instruction_of(process, code, index)
  local word = process:read(code + 4 * index, 4)
  return word % 256, floor(word / 256) % 256, floor(word / 65536)
end

--- What that instruction calls, by where the value has come from, as debug.getinfo has it.
---@param process hookperf.Process
---@param code integer
---@param index integer
---@return string?
local function callee_name(process, code, index)
  local call, slot = instruction_of(process, code, index)
  if METAMETHODS[call] ~= "__call" then
    return METAMETHODS[call]
  elseif call == ITERC or call == ITERN then
    slot = slot - 3
  end
  local name = local_name(process, code, index, slot)
  for earlier = index - 1, name and index or math.max(1, index - MOST_VARIABLES), -1 do
    local op, a, d = instruction_of(process, code, earlier)
    if EFFECTS[op] == "clobbers" and slot >= a and (op ~= KNIL or slot <= d) then
      return nil
    elseif EFFECTS[op] == "sets" and slot == a then
      if op == GGET or op == TGETS then
        local constants = pointer_at(process, code + PROTO.constants)
        local number = op == GGET and d or d % 256
        return text_of(process, pointer_at(process, constants - 8 * (number + 1)))
      end
      return op == MOV and local_name(process, code, earlier, d)
        or op == UGET and upvalue_name(process, code, d)
        or nil
    end
  end
  return name
end

---@param process hookperf.Process
---@param code integer
---@param index integer
---@return integer? nil if the bytecode was stripped
local function line_of(process, code, index)
  local lines = pointer_at(process, code + PROTO.lines)
  local count = process:read(code + PROTO.line_count, 4)
  local width = count < 2 ^ 8 and 1 or count < 2 ^ 16 and 2 or 4
  local distance = index > 0 and process:read(lines + (index - 1) * width, width) or 0
  return lines ~= 0 and process:read(code + PROTO.first_line, 4) + distance or nil
end

---@param process hookperf.Process
---@param code integer
---@return string
local function file_of(process, code)
  local chunk = text_of(process, pointer_at(process, code + PROTO.chunk)) or "?"
  return chunk:match "^[@=](.*)" or ('[string "%s"]'):format(chunk:match("^%C*"):sub(1, 40))
end

---@param process hookperf.Process
---@param _ table
---@param place hookperf.Int
---@param caller hookperf.Int
---@return string|table|nil, string?, integer?
local function describe(process, _, place, caller)
  local name
  if caller > IN_C then
    local code, index = locate(process, caller)
    name = code and callee_name(process, code, index)
    name = name ~= "" and name or nil
  end
  if place <= IN_C then
    return place == IN_C and (name or {}) or nil, "[C]"
  end
  local code, index = locate(process, place)
  if not code then
    return nil
  end
  local file, first_line = file_of(process, code), process:read(code + PROTO.first_line, 4)
  local is_chunk = first_line == 0 and pointer_at(process, code + PROTO.lines) ~= 0
  name = is_chunk and "main chunk" or name or ("%s:%d"):format(file:match "[^/]*$", first_line)
  return name, file, line_of(process, code, index)
end

return describe
