--- Makes the function that reads a call's arguments from a record, and makes the call. It is
--- written out for each call, so that the JIT compiles each with its own types.
local shapes = require "hookperf.stores.shape"

local SOURCE = "local fn, first, read, parts = ...; return function(words) return (fn(%s)) end"

---@param fn function
---@param first any its argument before the others
---@param arguments hookperf.Argument[]
---@return fun(words: any): any
return function(fn, first, arguments)
  local texts, parts = { "first" }, {}
  for i, argument in ipairs(arguments) do
    parts[i] = argument.shape or argument.constant
    local text = argument.shape and "(read(parts[%d], words + %d))" or "parts[%d]"
    texts[i + 1] = text:format(i, argument.at)
  end
  local source = SOURCE:format(table.concat(texts, ", "))
  return assert(loadstring(source, "=[hookperf.kernel]"))(fn, first, shapes.read, parts)
end
