--- The files that `io.read` and `io.write` use. Lua has one pair, and here each script has its own.
local scripts = require "hookperf.runtime.scripts"

local default_files = {}

local stdin, stdout = io.stdin, io.stdout

---@return file*
local function input()
  return scripts.running and scripts.running.script.input or stdin
end

---@return file*
local function output()
  return scripts.running and scripts.running.script.output or stdout
end

--- Lua's own function opens and checks the argument, and is then put back.
---@param name "input"|"output"
---@param present fun(): file*
---@param standard file*
---@return fun(file: (file*|string)?): file*
local function setter(name, present, standard)
  return function(file)
    if file ~= nil then
      scripts.current()[name] = io[name](file)
      io[name](standard)
    end
    return present()
  end
end

---@param copy table of `io`
function default_files.install(copy)
  copy.input, copy.output = setter("input", input, stdin), setter("output", output, stdout)

  function copy.read(...) return input():read(...) end
  function copy.write(...) return output():write(...) end
  function copy.flush() return output():flush() end

  function copy.close(...)
    return io.close(select("#", ...) == 0 and output() or ...)
  end

  function copy.lines(path, ...)
    if path == nil then
      return input():lines(...)
    end
    return io.lines(path, ...)
  end
end

return default_files
