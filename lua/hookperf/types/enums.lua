--- `hp.enum`.
local check = require "hookperf.base.check"
local declared = require "hookperf.types.declared"
local native = require "hookperf.runtime.native"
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
---@return table<string|hookperf.Int, string|hookperf.Int>
function enums.table_of(text, binary)
  check.text(text, "hp.enum: the type")
  binary = binary ~= nil and check.text(binary, "hp.enum: the binary") or nil
  -- Without the keyword, a struct of that name would be found first.
  local found = not binary and declared.find(text)
    or not text:find " " and find_compiled("enum " .. text, binary)
    or find_compiled(text, binary)
    or check.fail("hp.enum: %s", native.failure())
  if found.kind ~= "enum" then
    check.fail("hp.enum: '%s' is %s, not an enum", text, types.describe(found))
  elseif not next(found.constants) then
    check.fail("hp.enum: '%s' is only declared there, so its constants are not known", text)
  end
  local both_ways = {}
  for name, value in pairs(found.constants) do
    both_ways[name], both_ways[value] = value, found.names[value]
  end
  return both_ways
end

return enums
