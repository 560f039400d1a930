--- Compiles hooks that may share maps. A map's types come from all its uses, so they are compiled
--- again and again, until nothing new is learnt.
local Batch = require "hookperf.kernel.compiler.batch"
local Code = require "hookperf.kernel.compiler.code"
local shapes = require "hookperf.stores.shape"

local T = shapes.tags

--- For a map that kernel code only reads, and that user space has yet to fill.
---@type hookperf.Shape
local USUAL_VALUE =
  { tags = T.FALSE + T.TRUE + T.INTEGER + T.STRING, is_wide = true, capacity = 64 }

---@param self hookperf.Batch
local function assume_values(self)
  for store, use in pairs(self.uses) do
    if store.kind == "map" and use.value.tags == 0 then
      use.value = USUAL_VALUE
      self:outdate_users(use)
    end
  end
end

---@param self hookperf.Batch
---@param unit hookperf.Unit
---@return hookperf.Thrown? refusal
local function compile(self, unit)
  self.unit, self.has_changed = unit, false
  unit:begin_round()
  local ok, result = pcall(unit.attachment.compile, unit.attachment, self, unit)
  if not ok and not Code.refusal_in(result) then
    error(result, 0)
  end
  self.stale[unit] = nil
  self:spread_change()
  return not ok and Code.explain(result, unit) or nil
end

--- Gives each unit its programs, or raises the first refusal.
---@param machine hookperf.Machine
---@param units hookperf.Unit[]
---@return hookperf.Batch
return function(machine, units)
  local batch, refusals = Batch.new(machine), {}
  local stale = batch.stale
  for _, unit in ipairs(units) do
    stale[unit] = true
  end
  while next(stale) do
    for _, unit in ipairs(units) do
      if stale[unit] then
        refusals[unit] = compile(batch, unit)
      end
    end
    if not next(stale) then
      assume_values(batch)
    end
  end
  for _, unit in ipairs(units) do
    if refusals[unit] then
      error(refusals[unit], 0)
    end
  end
  return batch
end
