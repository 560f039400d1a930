--- Most hooks on a glob compile to the same program at each function, so one serves them all.
local compiler = require "hookperf.kernel.compiler"

--- Compiles for an event, and tells what the compiler has looked at of that.
---@param batch hookperf.Batch
---@param unit hookperf.Unit
---@param event hookperf.KernelEvent
---@return hookperf.Program
---@return table<string, true> members
local function compile_watched(batch, unit, event)
  local members = {}
  local watched = setmetatable({}, {
    __index = function(_, name)
      members[name] = true
      return event[name]
    end,
    __newindex = event,
  })
  return compiler.hook(batch, unit, watched), members
end

---@param a table
---@param b table
---@param members table<string, true>
---@return boolean
local function agree(a, b, members)
  for name in pairs(members) do
    if a[name] ~= b[name] then
      return false
    end
  end
  return true
end

--- For one round of compiling.
---@param batch hookperf.Batch
---@param unit hookperf.Unit
---@return fun(site: hookperf.Site): hookperf.Program
return function(batch, unit)
  local model, program, members
  return function(site)
    local event = site.event
    -- For these the compiler copies the event, which cannot be watched.
    if site.span or event.begins or event.ends or unit.saving then
      return compiler.hook(batch, unit, event, site.span)
    elseif not (model and model.kind == site.kind and agree(model.event, event, members)) then
      program, members = compile_watched(batch, unit, event)
      model = site.kind and site
    end
    return program
  end
end
