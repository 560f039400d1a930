--- A shallow copy of a table, which no metamethod takes part in.
---@param source table
---@param into table? with defaults, in place of a new table
---@return table
local function copy_of(source, into)
  into = into or {}
  for key, value in next, source do
    into[key] = value
  end
  return into
end

-- It runs hot while scripts load, and compiling it would take far longer than it saves.
jit.off(copy_of)

return copy_of
