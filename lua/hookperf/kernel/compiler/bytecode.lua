--- The first pass: LuaJIT's bytecode for a function, as a few kinds of instruction.
local bit = require "bit"
local ffi = require "ffi"
local util = require "jit.util"

local NAMES = require("jit.vmdef").bcnames
local band, rshift = bit.band, bit.rshift

--- One of the function's slots, or else a constant.
---@alias hookperf.Input { slot: integer?, constant: any }

---@class hookperf.Instruction
---@field op string
---@field line integer
---@field inputs hookperf.Input[]
---@field to integer? the slot for the result, or the first of several
---@field count integer? of results; nil for all of them, which the next instruction takes
---@field has_rest boolean? the results of the call before it follow its inputs
---@field how string? the operator
---@field holds boolean? whether a test jumps when it holds, or when it does not
---@field target integer? the instruction that it jumps to
---@field refusal string? why kernel code cannot have it

local ASSIGNMENT = "kernel code cannot assign %s; declare a local, or keep state in an hp.map or "
  .. "an hp.sum"
local GENERIC_FOR = "kernel code cannot loop with pairs, ipairs or another iterator; write "
  .. "for i = 1, #list, or a while"

local REFUSALS = {
  CAT = "kernel code cannot join strings with ..; pass the pieces to print, or to a function "
    .. "from hp.user",
  FNEW = "kernel code cannot make a function; define it outside the hook, and call it here",
  VARG = "kernel code cannot use ...; name each parameter",
  ISNEXT = GENERIC_FOR,
  ITERC = GENERIC_FOR,
}

local OPERATORS = { ADD = "+", SUB = "-", MUL = "*", DIV = "/", MOD = "%", POW = "^" }
-- What LuaJIT has made of `a & b` and the like since 2026.
local BIT_OPERATORS = {
  BAND = "band",
  BOR = "bor",
  BXOR = "bxor",
  BSHL = "lshift",
  BSHR = "rshift",
  BSAR = "arshift",
  BNOT = "bnot",
}
local ORDERS = { ISLT = "<", ISGE = "<", ISLE = "<=", ISGT = "<=" }

-- A call's arguments start this many slots after the function.
local FRAME_SLOTS = ffi.abi "gc64" and 2 or 1

---@param first integer
---@param count integer
---@param list hookperf.Input[]?
---@return hookperf.Input[]
local function slots(first, count, list)
  list = list or {}
  for slot = first, first + count - 1 do
    list[#list + 1] = { slot = slot }
  end
  return list
end

--- By the mode of an instruction's last operand; see lj_bc.h.
---@type table<integer, fun(fn: function, operand: integer): any>
local CONSTANTS = {
  [6] = function(_, literal) return literal end,
  [7] = function(_, literal) return literal >= 0x8000 and literal - 0x10000 or literal end,
  [8] = function(_, primitive) return (select(primitive + 1, nil, false, true)) end,
  [9] = util.funck,
}
for _, mode in ipairs { 10, 11, 14 } do
  CONSTANTS[mode] = function(fn, index) return util.funck(fn, -index - 1) end
end

---@param name string
---@param a integer
---@param b integer
---@param d integer
---@return table?
local function decode_call(name, a, b, d)
  if name:find "^CALL" then
    local has_rest, is_tail = name:find "M" ~= nil, name:find "T" ~= nil
    local inputs = slots(a + FRAME_SLOTS, has_rest and d or d - 1, { { slot = a } })
    local count = not is_tail and b > 0 and b - 1 or nil
    local op = is_tail and "tail call" or "call"
    return { op = op, to = a, count = count, inputs = inputs, has_rest = has_rest }
  elseif name:find "^RET" then
    return {
      op = "return",
      inputs = slots(a, name == "RETM" and d or d - 1),
      has_rest = name == "RETM",
    }
  end
  return nil
end

---@param name string
---@param a integer
---@param last hookperf.Input
---@return table?
local function decode_test(name, a, last)
  local first = { slot = a }
  if ORDERS[name] then
    local holds = name:find "L" ~= nil
    return { op = "test", how = ORDERS[name], holds = holds, inputs = { first, last } }
  elseif name:find "^ISEQ.$" or name:find "^ISNE.$" then
    return { op = "test", how = "==", holds = name:find "EQ" ~= nil, inputs = { first, last } }
  elseif name:find "^IS[TF]C?$" then
    local to = name:find "C" and a or nil
    return { op = "test", how = "truth", holds = name:find "T" ~= nil, to = to, inputs = { last } }
  end
  return nil
end

---@param name string
---@param a integer
---@param b integer
---@param d integer
---@param last hookperf.Input
---@return table?
local function decode_other(name, a, b, d, last)
  local operator, other = OPERATORS[name:sub(1, 3)], { slot = b }
  if operator then
    local inputs = name:find "NV$" and { last, other } or { other, last }
    return { op = "arithmetic", how = operator, to = a, inputs = inputs }
  elseif BIT_OPERATORS[name] then
    local inputs = name == "BNOT" and { last } or { other, last }
    return { op = "builtin", how = "bit." .. BIT_OPERATORS[name], to = a, inputs = inputs }
  elseif name == "LOOP" then
    return { op = "clear", to = a, count = 0 }
  elseif name == "KNIL" then
    return { op = "clear", to = a, count = d - a + 1 }
  elseif name == "MOV" or name:find "^K" then
    return { op = "copy", to = a, inputs = { last } }
  elseif name == "UNM" then
    return { op = "arithmetic", how = "-", to = a, inputs = { { constant = 0 }, last } }
  elseif name == "NOT" or name == "LEN" then
    return { op = name == "NOT" and "not" or "length", to = a, inputs = { last } }
  elseif name == "UGET" or name == "GGET" then
    return { op = "captured", to = a, inputs = { name == "UGET" and { constant = d + 1 } or last } }
  elseif name == "TNEW" or name == "TDUP" then
    return { op = "table", to = a, inputs = { name == "TNEW" and { constant = {} } or last } }
  elseif name:find "^TGET[VSB]" then
    return { op = "get", to = a, inputs = { other, last } }
  elseif name:find "^TSET[VSB]" then
    return { op = "set", inputs = { other, last, { slot = a } } }
  elseif name == "TSETM" then
    local first = { constant = last.constant - 2 ^ 52 }
    return { op = "append", inputs = { { slot = a - 1 }, first }, has_rest = true }
  elseif name == "FORI" or name == "FORL" then
    return { op = name == "FORI" and "for" or "next", to = a, inputs = slots(a, 3) }
  end
  return (name == "JMP" or name == "UCLO") and { op = "jump" } or nil
end

---@param fn function
---@param pc integer
---@return hookperf.Instruction?
local function decode(fn, pc)
  local word, modes = util.funcbc(fn, pc)
  if not word then
    return nil
  end
  ---@cast modes integer
  local at = band(word, 0xff) * 6
  local name = NAMES:sub(at + 1, at + 6):match "%S+"
  local a, b, mode = band(rshift(word, 8), 0xff), rshift(word, 24), band(rshift(modes, 7), 15)
  local d = band(rshift(word, 16), band(modes, 15 * 8) == 0 and 0xffff or 0xff)
  local last = CONSTANTS[mode] and { constant = CONSTANTS[mode](fn, d) } or { slot = d }

  local refusal = REFUSALS[name]
    or name == "GSET" and ASSIGNMENT:format(("the global '%s'"):format(last.constant))
    or name:find "^USET"
      and ASSIGNMENT:format(("'%s', which it captures"):format(util.funcuvname(fn, a)))
  local instruction = not refusal
      and (decode_call(name, a, b, d) or decode_test(name, a, last) or decode_other(
        name,
        a,
        b,
        d,
        last
      ))
    or { op = "refused", refusal = refusal or ("kernel code cannot use the operation " .. name) }
  instruction.inputs = instruction.inputs or {}
  instruction.line = util.funcinfo(fn, pc).currentline
  instruction.target = mode == 13 and name ~= "LOOP" and pc + d - 0x7fff or nil
  return instruction
end

---@param fn function
---@return hookperf.Instruction[]
return function(fn)
  -- The JIT patches the bytecode of a function that has run hot, and a dump undoes that.
  local pristine, instructions = assert(load(string.dump(fn))), {}
  repeat
    local instruction = decode(pristine, #instructions + 1)
    instructions[#instructions + 1] = instruction
  until not instruction
  return instructions
end
