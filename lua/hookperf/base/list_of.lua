--- `{ ... }` for code that runs at each event. From four values on, Debian 12's LuaJIT compiles
--- that with a test that always fails, and tries a hundred traces in turn, each with a new table.
---@param ... any
---@return table
return function(...)
  if select("#", ...) > 16 then
    return { ... }
  end
  local a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p = ...
  return { a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p }
end
