--- The loaded scripts, and which of them is running.
local check = require "hookperf.check"

---@class hookperf.Script
---@field path string
---@field dir string
---@field is_inline boolean
---@field object string? the BPF object that it came from
---@field state table
---@field events table<integer, true>? the indexes that it sees; nil for all
---@field options hookperf.Option[]

local scripts = {}

---@type hookperf.Script[]
scripts.all = {}

--- Whether every top level has run.
scripts.loaded = false

--- The hook being called, or the last one. A top level counts as a hook.
---@type hookperf.Hook?
scripts.running = nil

---@return hookperf.Script
function scripts.current()
  local hook = scripts.running
  if not hook then
    check.fail "no script is running"
  end
  ---@cast hook hookperf.Hook
  return hook.script
end

return scripts
