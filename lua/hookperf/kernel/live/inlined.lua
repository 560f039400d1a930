--- At an inlined call, the compiler may have kept no trace of an argument that a hook reads. The
--- hook cannot run there, so it gets a program that only counts those calls as lost.
local alike = require "hookperf.kernel.live.alike"
local compiler = require "hookperf.kernel.compiler"
local losses = require "hookperf.kernel.common.losses"
local value = require "hookperf.kernel.compiler.value"

local inlined = {}

--- Loaded as a script's code is, since hookperf's own cannot be kernel code.
local read_nothing = assert(loadstring("return function(s) return s.fields.nothing end", "=lost"))()

---@param code hookperf.Code
---@return hookperf.Value
local function lose(code)
  code:lose(losses.counters.unreadable_calls)
  return value.NIL
end

--- The programs of a unit, one for each site. If it can run at none, that is a refusal.
---@param batch hookperf.Batch
---@param unit hookperf.Unit
---@param sites hookperf.Site[]
---@return hookperf.Program[]
function inlined.compile_all(batch, unit, sites)
  local programs, refusals, compile = {}, {}, alike(batch, unit)
  for i, site in ipairs(sites) do
    site.event.lacks_argument = false
    local ok, result = pcall(compile, site)
    if not ok and not site.event.lacks_argument then
      error(result, 0)
    elseif not ok then
      table.insert(refusals, result)
      local stand_in = setmetatable({ fn = read_nothing, saving = false }, { __index = unit })
      local own = { fields = { nothing = lose }, begins = false, ends = false }
      local event = value.with(site.event, own)
      result = compiler.hook(batch, stand_in, event)
    end
    programs[i] = result
  end
  if refusals[1] and #refusals == #sites then
    error(refusals[1], 0)
  end
  return programs
end

return inlined
