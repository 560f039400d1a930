--- Hash maps that grow. The first tier is allocated up front, so it works wherever a hook runs. The
--- second takes the keys that do not fit there, and the kernel allocates each of those as it comes.

---@class hookperf.Tiers
---@field first hookperf.MapReference
---@field second hookperf.MapReference? nil if the map is not to grow, or the kernel cannot do that
---@field has_grown hookperf.Global?

local tiers = {}

tiers.ANY, tiers.ONLY_IF_NEW = 0, 1

local FULL = -7 -- E2BIG

--- Makes the key's value the "entry".
---@param code hookperf.Code
---@param map hookperf.Tiers
---@param key hookperf.Cell
---@param if_absent hookperf.Operation
function tiers.look_up(code, map, key, if_absent)
  if not map.second then
    return code:look_up(map.first, key, if_absent)
  end
  local further, found = code.label(), code.label()
  code:look_up(map.first, key, further)
  code:jump(found)
  code:add(further)
  code:jump_if(code:load { global = map.has_grown }, "==", 0, if_absent)
  code:look_up(map.second, key, if_absent)
  code:add(found)
end

---@param code hookperf.Code
---@param map hookperf.Tiers
---@param key hookperf.Cell
---@param entry hookperf.Cell
---@param flags integer
---@return hookperf.Word failure zero, or a negated errno
function tiers.put(code, map, key, entry, flags)
  local function update(tier)
    local result =
      code:call("map_update_elem", { map = tier }, { address = key }, { address = entry }, flags)
    return code:narrow(result, 32, true) -- older kernels set only that much
  end
  if not map.second then
    return update(map.first)
  end
  local failure, in_first, in_second, done = code:word(0), code.label(), code.label(), code.label()
  code:jump_if(code:load { global = map.has_grown }, "==", 0, in_first)
  code:look_up(map.second, key, in_first)
  code:jump(in_second)
  code:add(in_first)
  code:jump_if(code:move(failure, update(map.first)), "~=", FULL, done)
  code:store({ global = map.has_grown }, 1)
  code:add(in_second)
  code:move(failure, update(map.second))
  code:add(done)
  return failure
end

---@param code hookperf.Code
---@param map hookperf.Tiers
---@param key hookperf.Cell
---@return hookperf.Word failure zero if the key was there
function tiers.delete(code, map, key)
  local function delete(tier)
    return code:narrow(code:call("map_delete_elem", { map = tier }, { address = key }), 32, true)
  end
  local failure = code:word(delete(map.first))
  if map.second then
    local done = code.label()
    code:jump_if(code:load { global = map.has_grown }, "==", 0, done)
    code:move(failure, code:compute(failure, "&", delete(map.second)))
    code:add(done)
  end
  return failure
end

--- Counts an update that has failed, under its cause.
---@param code hookperf.Code
---@param failure hookperf.Word
---@param if_full hookperf.Global
function tiers.count_failure(code, failure, if_full)
  local is_busy, done = code.label(), code.label()
  code:jump_if(failure, "==", 0, done)
  code:jump_if(failure, "~=", FULL, is_busy)
  code:lose(if_full)
  code:jump(done)
  code:add(is_busy)
  code:lose(code.batch.machine.losses.busy_maps)
  code:add(done)
end

return tiers
