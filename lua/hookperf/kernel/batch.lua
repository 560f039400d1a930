--- Compiles hooks that may share maps. A map's types come from all its uses, so they are compiled
--- again and again, until nothing new is learnt.
local shapes = require "hookperf.stores.shape"

local T = shapes.tags

--- What the hooks do with a map or an aggregation.
---@class hookperf.Use
---@field key hookperf.Shape
---@field value hookperf.Shape
---@field arity (integer|"any")? how many keys an aggregation's rows have
---@field is_settled boolean? it is in the kernel already, so the shapes cannot change
---@field units table<hookperf.Unit, true> that use it
---@field main hookperf.MapReference
---@field spare hookperf.MapReference

---@class hookperf.Batch
---@field machine hookperf.Machine
---@field uses table<hookperf.Store, hookperf.Use>
---@field unit hookperf.Unit the one that is being compiled
---@field has_changed boolean? that unit has taught it something, and has to be compiled again
local Batch = {}
Batch.__index = Batch

--- For a map that kernel code only reads, and that user space has yet to fill.
---@type hookperf.Shape
local USUAL_VALUE =
  { tags = T.FALSE + T.TRUE + T.INTEGER + T.STRING, is_wide = true, capacity = 64 }

---@param store hookperf.Store
---@return hookperf.Use
function Batch:use(store)
  if not self.uses[store] then
    local use = { key = shapes.EMPTY, value = shapes.EMPTY }
    use.main, use.spare = { name = store.label }, { name = store.label .. " (spare)" }
    for key, value in pairs(store.entries or {}) do
      use.key = shapes.join(use.key, shapes.of(key) --[[@as hookperf.Shape]])
      use.value = shapes.join(use.value, shapes.of(value) --[[@as hookperf.Shape]])
    end
    self.uses[store] = store.backing and setmetatable({}, { __index = store.backing.use }) or use
    self.uses[store].units = {}
  end
  self.uses[store].units[self.unit] = true
  return self.uses[store]
end

---@param self hookperf.Batch
---@param stale table<hookperf.Unit, true> gets those that have to be compiled again
local function assume_values(self, stale)
  for store, use in pairs(self.uses) do
    if store.kind == "map" and use.value.tags == 0 then
      use.value = USUAL_VALUE
      for unit in pairs(use.units) do
        stale[unit] = true
      end
    end
  end
end

---@param self hookperf.Batch
---@param unit hookperf.Unit
---@param stale table<hookperf.Unit, true>
---@return hookperf.Thrown? refusal
local function compile(self, unit, stale)
  self.unit, self.has_changed = unit, false
  unit:begin_round()
  local ok, result = pcall(unit.attachment.compile, unit.attachment, self, unit)
  if not ok and not (type(result) == "table" and result.is_refusal) then
    error(result, 0)
  end
  stale[unit] = self.has_changed or nil
  if self.has_changed then
    for _, use in pairs(self.uses) do
      if use.units[unit] then
        for other in pairs(use.units) do
          stale[other] = true
        end
      end
    end
  end
  return not ok and unit:thrown(result.message, result.place) or nil
end

--- Gives each unit its programs, or raises the first refusal.
---@param machine hookperf.Machine
---@param units hookperf.Unit[]
---@return hookperf.Batch
return function(machine, units)
  local batch, stale, refusals = setmetatable({ machine = machine, uses = {} }, Batch), {}, {}
  for _, unit in ipairs(units) do
    stale[unit] = true
  end
  while next(stale) do
    for _, unit in ipairs(units) do
      if stale[unit] then
        refusals[unit] = compile(batch, unit, stale)
      end
    end
    if not next(stale) then
      assume_values(batch, stale)
    end
  end
  for _, unit in ipairs(units) do
    if refusals[unit] then
      error(refusals[unit], 0)
    end
  end
  return batch
end
