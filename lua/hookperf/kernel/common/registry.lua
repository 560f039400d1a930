--- The objects and functions of hookperf's that mean something in kernel code.
local stores = require "hookperf.stores"

local registry = { stores = stores.by_handle }

--- By the function that `hp.user` returned.
---@type table<function, hookperf.UserHook>
registry.users = setmetatable({}, { __mode = "k" })

--- Functions of `s`. A variable that holds one stands for its result, as a one-liner's names do.
---@type table<function, true>
registry.accessors = setmetatable({}, { __mode = "k" })

--- The names of the functions that kernel code may call without their being inlined.
---@type table<function, string>
registry.builtins = { [print] = "print" }

for library, names in pairs {
  math = "floor abs min max",
  string = "sub find",
  bit = "band bor bxor bnot tobit bswap lshift rshift arshift rol ror",
  hookperf = "str bytes cast is_target",
} do
  local prefix = library == "hookperf" and "hp" or library
  for name in names:gmatch "%S+" do
    registry.builtins[require(library)[name]] = prefix .. "." .. name
  end
end

return registry
