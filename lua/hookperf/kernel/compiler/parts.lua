--- The functions of a hook: its own, and a span's `entry` and `key`.
local infer = require "hookperf.kernel.compiler.infer"

---@class hookperf.Results
---@field [integer] hookperf.Value
---@field is_muted hookperf.Value? of a saved `entry`: true if it has passed over the call in truth

local parts = {}

--- Writes a call of one. A run that saves nothing does not even load what saving takes.
---@param code hookperf.Code
---@param part "fn"|"entry"|"key"
---@return hookperf.Results results
function parts.call(code, part)
  if code.unit.saving then
    return require "hookperf.kernel.compiler.taping"(code, part)
  end
  return infer.hook(code, code.unit[part])
end

return parts
