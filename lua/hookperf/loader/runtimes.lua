--- The modules of hooks/runtimes. Each is NAME.lua, or NAME/init.lua with its parts beside it.
local loader = require "hookperf.loader"
local native = require "hookperf.runtime.native"
local runtimes = require "hookperf.runtimes"

--- Loads those for a file, unless a script has one of the same name.
---@param file_name string
return function(file_name)
  for index = 0, math.huge do
    local path = native.string(native.C.hp_shipped_runtime(file_name, index))
    if not path then
      return
    elseif not runtimes.has(path:match "/runtimes/([^/.]+)") then
      runtimes.is_shipping = true
      local ok, problem = loader.run_embedded(path)
      runtimes.is_shipping = false
      assert(ok, problem)
    end
  end
end
