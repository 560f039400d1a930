--- `hp.enum`.
local check = require "hookperf.base.check"
local declared = require "hookperf.types.declared"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"
local notes = require "hookperf.runtime.notes"
local saved = require "hookperf.types.saved"
local schema = require "hookperf.base.schema"
local types = require "hookperf.types"

local enums = {}

---@param text string
---@param binary string?
---@return hookperf.CType?
local function find_compiled(text, binary)
  local handle = native.C.hp_find_type(native.run, text, binary)
  return handle ~= nil and types.of(handle) or nil
end

---@param text string
---@param binary string?
---@return { constants: table[]?, problem: string? }
local function look_up(text, binary)
  -- Without the keyword, a struct of that name would be found first.
  local found = not binary and declared.find(text)
    or not text:find " " and find_compiled("enum " .. text, binary)
    or find_compiled(text, binary)
  if not found then
    return { problem = native.failure() }
  elseif found.kind ~= "enum" then
    return { problem = ("'%s' is %s, not an enum"):format(text, types.describe(found)) }
  elseif not next(found.constants) then
    return { problem = "'" .. text .. "' is only declared there, so its constants are not known" }
  end
  return { constants = saved.constants_of(found) }
end

local ANSWER = schema.record({}, { constants = saved.CONSTANTS, problem = schema.text })

---@param text string
---@param binary string?
---@return table<string|hookperf.Int, string|hookperf.Int>
function enums.table_of(text, binary)
  check.text(text, "hp.enum: the type")
  binary = binary ~= nil and check.text(binary, "hp.enum: the binary") or nil
  local question = ("hp.enum %s in %s"):format(text, binary or "the kernel")
  local answer = notes.answer(question, function() return look_up(text, binary) end, ANSWER)
  local both_ways = {}
  for _, constant in ipairs(answer.constants or check.fail("hp.enum: %s", answer.problem)) do
    local value = assert(int.normalize(constant.value))
    both_ways[constant.name], both_ways[value] = value, both_ways[value] or constant.name
  end
  return both_ways
end

return enums
