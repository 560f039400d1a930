--- What is learnt from compiling hooks that may share maps.
local shapes = require "hookperf.stores.shape"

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
---@field lists table<hookperf.Instruction, hookperf.ListType> by the instruction that makes them
---@field stale table<hookperf.Unit, true> were compiled for types that have grown since
---@field unit hookperf.Unit the one that is being compiled
---@field has_changed boolean? that unit has taught it something, and has to be compiled again
local Batch = {}
Batch.__index = Batch

---@param machine hookperf.Machine
---@return hookperf.Batch
function Batch.new(machine)
  return setmetatable({ machine = machine, uses = {}, lists = {}, stale = {} }, Batch)
end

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

---@param use hookperf.Use
function Batch:outdate_users(use)
  for unit in pairs(use.units) do
    self.stale[unit] = true
  end
end

--- Ends a compilation. What its unit has taught matters to those that share a store with it.
function Batch:spread_change()
  if not self.has_changed then
    return
  end
  self.stale[self.unit] = true
  for _, use in pairs(self.uses) do
    if use.units[self.unit] then
      self:outdate_users(use)
    end
  end
end

return Batch
