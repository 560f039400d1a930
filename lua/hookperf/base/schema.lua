--- Tests for data that comes from a file. Each function here makes a test, or is one.
local int = require "hookperf.base.int"

---@alias hookperf.Schema fun(value: any): boolean

local schema = {}

---@type hookperf.Schema
function schema.text(value) return type(value) == "string" end

---@type hookperf.Schema
function schema.flag(value) return type(value) == "boolean" end

---@type hookperf.Schema
function schema.integer(value) return int.normalize(value) ~= nil end

---@param least integer
---@param most integer
---@return hookperf.Schema
function schema.range(least, most)
  return function(value)
    return type(value) == "number" and value % 1 == 0 and value >= least and value <= most
  end
end

---@param choices table<any, any> by their keys
---@return hookperf.Schema
function schema.among(choices)
  return function(value) return type(value) == "string" and choices[value] ~= nil end
end

---@param item hookperf.Schema
---@return hookperf.Schema
function schema.list(item)
  return function(value)
    if type(value) ~= "table" then
      return false
    end
    for position, member in pairs(value) do
      if type(position) ~= "number" or not item(member) then
        return false
      end
    end
    return true
  end
end

--- It may have other members too, as one from a later version would.
---@param required table<string, hookperf.Schema>
---@param optional table<string, hookperf.Schema>?
---@return hookperf.Schema
function schema.record(required, optional)
  return function(value)
    if type(value) ~= "table" then
      return false
    end
    for name, test in pairs(required) do
      if not test(value[name]) then
        return false
      end
    end
    for name, test in pairs(optional or {}) do
      if type(value[name]) ~= "nil" and not test(value[name]) then
        return false
      end
    end
    return true
  end
end

return schema
