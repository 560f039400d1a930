--- Calls a function with the JIT off. The compiler is done before the JIT could repay its work, and
--- on arm64 Debian 12's JIT gets it wrong. It must never become hot, since traces go on running and
--- branching with the JIT off.
---@param fn function
---@param ... any
---@return any
return function(fn, ...)
  local was_on = jit.status()
  jit.off()
  local ok, result = pcall(fn, ...)
  if was_on then
    jit.on()
  end
  if not ok then
    error(result, 0)
  end
  return result
end
