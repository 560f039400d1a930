--- The functions that kernel code may call without their being inlined. Each is written once, in
--- the file of its subject, under the name that scripts have for it.
local check = require "hookperf.base.check"

---@alias hookperf.Builtin fun(code: hookperf.Code, ...: hookperf.Value): ...: hookperf.Value?

local builtins = {}

---@type table<string, hookperf.Builtin>
builtins.by_name = {}

--- By the function that a script has.
---@type table<function, hookperf.Builtin>
builtins.by_function = {}

--- What `hp` has for those that mean nothing in user space.
---@type table<string, function>
builtins.stand_ins = {}

---@param name string
---@return function
local function stand_in(name)
  return function()
    check.fail("%s is for kernel code; call it in a hook of hp.kernel or hp.span", name)
  end
end

for _, subject in ipairs {
  require "hookperf.kernel.compiler.bits",
  require "hookperf.kernel.compiler.casts",
  require "hookperf.kernel.compiler.globals",
  require "hookperf.kernel.compiler.numbers",
  require "hookperf.kernel.compiler.paths",
  require "hookperf.kernel.compiler.sending",
  require "hookperf.kernel.compiler.strings",
  require "hookperf.kernel.compiler.tasks",
} do
  for name, builtin in pairs(subject.builtins) do
    local library, member = name:match "^(%a*)%.?([%a_]*)$"
    local fn = library == "hp" and stand_in(name)
      or member == "" and _G[library]
      or require(library)[member]
    builtins.by_name[name], builtins.by_function[fn] = builtin, builtin
    builtins.stand_ins[member] = library == "hp" and fn or builtins.stand_ins[member]
  end
end

--- For a message.
---@return string
function builtins.list()
  local names = { ["bit.*"] = true }
  for name in pairs(builtins.by_name) do
    names[name] = not name:find "^bit%." or nil
  end
  return check.names(names)
end

return builtins
