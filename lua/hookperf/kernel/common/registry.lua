--- The objects and functions of hookperf's that mean something in kernel code.
local stores = require "hookperf.stores"

local registry = { stores = stores.by_handle }

--- By the function that `hp.user` returned.
---@type table<function, hookperf.UserHook>
registry.users = setmetatable({}, { __mode = "k" })

--- Functions of `s`. A variable that holds one stands for its result, as a one-liner's names do.
---@type table<function, true>
registry.accessors = setmetatable({}, { __mode = "k" })

return registry
