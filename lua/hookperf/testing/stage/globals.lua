--- A spec's use of the script's variables: the globals of its BPF objects, or else its own globals
--- and the top-level locals that its hooks use.
local check = require "hookperf.base.check"
local inspect = require "hookperf.repl.inspect"
local scope = require "hookperf.repl.scope"
local scripts = require "hookperf.runtime.scripts"

local globals = {}

---@param name any
---@return any holder
local function holder_of(name)
  local objects, known = package.loaded["hookperf.bpf.object"], {}
  for _, object in ipairs(objects and objects.open or {}) do
    for _, member in ipairs(inspect.members(object.globals) or {}) do
      known[member] = known[member] or object.globals
    end
  end
  local script = scripts.all[1]
  local own = scope.globals(script)
  if not known[name] and not scope.names(script)[name] then
    check.fail(
      "there is no variable %s in the script's hooks or its BPF objects%s",
      check.describe(name),
      next(known) and "; those have: " .. check.names(known) or ""
    )
  end
  return known[name] or own
end

--- A view of a struct or an array is copied into tables.
---@param value any
---@return any
local function plain(value)
  local members = inspect.members(value)
  local copy = members and {} or value
  for _, name in ipairs(members or {}) do
    copy[name] = plain(value[name])
  end
  return copy
end

---@param name string
---@return any
function globals.get(name) return plain(holder_of(name)[name]) end

---@param name string
---@param value any
function globals.set(name, value) holder_of(name)[name] = value end

return globals
