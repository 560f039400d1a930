--- Makes the function that reads a call's arguments from a record, and makes the call.
local codec = require "hookperf.stores.codec"

local SOURCE = "local _, fn, first, constants = ...; return function(words) return (fn(%s)) end"

---@param fn function
---@param first any its argument before the others
---@param arguments hookperf.Argument[]
---@return fun(words: any): any
return function(fn, first, arguments)
  local texts, constants = { "first" }, {}
  for i, argument in ipairs(arguments) do
    constants[i] = argument.getter or argument.constant
    texts[i + 1] = argument.shape and codec.reading(argument.shape, argument.at)
      or (argument.getter and "constants[%d]()" or "constants[%d]"):format(i)
  end
  return codec.load(SOURCE:format(table.concat(texts, ", ")), fn, first, constants)
end
