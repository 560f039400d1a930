--- A value that is kept in words for later: by a span until its end, or in a file for a replay.
--- A shape has its layout, but has forgotten what its pointers point to.
local bit = require "bit"
local packing = require "hookperf.kernel.compiler.packing"
local pointers = require "hookperf.kernel.compiler.pointers"
local shapes = require "hookperf.stores.shape"
local types = require "hookperf.types"
local value = require "hookperf.kernel.compiler.value"

---@class hookperf.Kept
---@field shape hookperf.Shape
---@field pointees table<any, hookperf.CType|false> of its members, and under `WHOLE` its own
---@field loose table<any, true> those of them that have no C type, as in a spec

local T, WHOLE = value.tags, shapes.WHOLE

local kept = {}

---@return hookperf.Kept
function kept.new() return { shape = shapes.EMPTY, pointees = {}, loose = {} } end

--- Where its values disagree about what a pointer points to, it is only an address.
---@param item hookperf.Kept
---@param part any
---@param new hookperf.CType?
local function note_pointee(item, part, new)
  local old = item.pointees[part]
  if old == nil then
    item.pointees[part] = new
  elseif old and new and old ~= new then
    item.pointees[part] = types.are_same(old, new) and old
  end
end

--- Makes room in the item for that value too.
---@param code hookperf.Code
---@param item hookperf.Kept
---@param found hookperf.Value
---@return boolean has_grown
function kept.admit(code, item, found)
  local shape = packing.shape_of(packing.plain(code, found))
  local has_grown = not shapes.holds(item.shape, shape)
  item.shape = shapes.join(item.shape, shape)
  for part, inner in pairs(value.with(found.members or {}, { [WHOLE] = found })) do
    note_pointee(item, part, inner.pointee)
    item.loose[part] = item.loose[part] or inner.is_loose
  end
  return has_grown
end

--- Makes pointers again of what were pointers when they were saved.
---@param code hookperf.Code
---@param item hookperf.Kept
---@param found hookperf.Value
---@param part any
---@return hookperf.Value
function kept.restore(code, item, found, part)
  for name, member in pairs(found.members or {}) do
    found.members[name] = kept.restore(code, item, member, name)
  end
  local pointee = item.pointees[part or WHOLE]
  if not pointee or bit.band(found.tags, bit.bnot(T.NIL)) ~= T.INTEGER then
    return value.with(found, { is_loose = item.loose[part or WHOLE] })
  end
  return value.if_so(code, pointers.new(code, found.bits, pointee), value.is(found, T.INTEGER))
end

return kept
