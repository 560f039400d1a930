--- Where paths meet: one value from those that a variable has on each of them.
local bit = require "bit"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

local T, allows = value.tags, shapes.allows

--- A path that has not yet arrived. `moves` are what it must do on its way in.
---@class hookperf.Edge
---@field label hookperf.Operation
---@field slots table<integer, hookperf.Value>
---@field known table
---@field moves { [1]: hookperf.Word, [2]: hookperf.Word }[]?

local TWO_OBJECTS = "kernel code must know which table, function, map or aggregation this is; "
  .. "choose with an if, and use each in its own branch"

--- What all the values that have one of `tags` agree on.
---@param values (hookperf.Value|false)[]
---@param tags integer
---@param name string
---@return any
local function agreed(values, tags, name)
  local common, is_first = nil, true
  for _, one in ipairs(values) do
    if one and allows(one, tags) then
      if not is_first and not rawequal(one[name], common) then
        return nil
      end
      common, is_first = one[name], false
    end
  end
  return common
end

--- A count that starts from a map's value stays one update through `or 0`.
---@param values (hookperf.Value|false)[]
---@return table?
local function update_of(values)
  local reads = {}
  for _, one in ipairs(values) do
    if one and value.key(one) ~= 0 then
      reads[#reads + 1] = one
    end
  end
  return agreed(reads, T.NUMBER, "update")
end

---@param code hookperf.Code
---@param edges hookperf.Edge[]
---@param values (hookperf.Value|false)[] by edge; false where the table that has it is absent
---@return hookperf.Value
local function merge_values(code, edges, values)
  local function word(name, index)
    local sources, is_same = {}, true
    for i, one in ipairs(values) do
      local part = one and one[name]
      sources[i] = (index and part and part[index]) or (not index and part) or 0
      is_same = is_same and sources[i] == sources[1]
    end
    local result = is_same and sources[1] or code:word()
    for i, edge in ipairs(is_same and {} or edges) do
      table.insert(edge.moves, { result, sources[i] })
    end
    return result
  end

  local tags, capacity, names, merged = 0, 0, {}, {}
  for _, one in ipairs(values) do
    if one then
      tags, capacity = bit.bor(tags, one.tags), math.max(capacity, one.capacity or 0)
      merged.is_binary = merged.is_binary or one.is_binary
      merged.is_unknown = merged.is_unknown or one.is_unknown
      merged.misuse = merged.misuse or one.misuse
      for name in pairs(one.members or {}) do
        names[name] = true
      end
    end
  end
  merged.tags = tags
  merged.tag = shapes.has_tag(merged) and word "tag" or tags
  if allows(merged, T.NUMBER) then
    merged.bits, merged.form, merged.fraction = word "bits", word "form", word "fraction"
    merged.pointee, merged.update = agreed(values, T.NUMBER, "pointee"), update_of(values)
  end
  if allows(merged, T.STRING) then
    merged.capacity, merged.length, merged.words = capacity, word "length", {}
    merged.text = agreed(values, T.STRING, "text")
    for index = 1, math.ceil(capacity / 8) do
      merged.words[index] = word("words", index)
    end
  end
  if allows(merged, T.TABLE) then
    merged.members, merged.owner = {}, agreed(values, -1, "owner")
    for _, name in ipairs(shapes.names(names)) do
      local members = {}
      for i, one in ipairs(values) do
        members[i] = one and one.members and (one.members[name] or value.NIL) or false
      end
      merged.members[name] = merge_values(code, edges, members)
    end
  end
  if allows(merged, T.OBJECT) then
    merged.name, merged.object =
      agreed(values, T.OBJECT, "name"), agreed(values, T.OBJECT, "object")
    merged.special = agreed(values, T.OBJECT, "special")
    if type(merged.object) == "nil" and not merged.special then
      merged.misuse = agreed(values, T.OBJECT, "misuse") or TWO_OBJECTS
    end
  end
  return merged
end

--- The one value that they all are, or are narrowed from; else nil.
---@param values hookperf.Value[]
---@return hookperf.Value?
local function rejoin(values)
  local widest, tags, is_same = value.wider[values[1]] or values[1], 0, true
  for _, one in ipairs(values) do
    if (value.wider[one] or one) ~= widest then
      return nil
    end
    tags, is_same = bit.bor(tags, one.tags), is_same and one == values[1]
  end
  return is_same and values[1] or value.narrow(widest, tags)
end

--- Continues where all the edges lead. A slot that one of them lacks is no longer in use.
---@param code hookperf.Code
---@param edges hookperf.Edge[]
---@return table<integer, hookperf.Value> slots
return function(code, edges)
  local slots, known, meeting = {}, {}, code.label()
  for _, edge in ipairs(edges) do
    edge.moves = {}
  end
  for _, slot in ipairs(shapes.names(edges[1].slots)) do
    local values = {}
    for _, edge in ipairs(edges) do
      values[#values + 1] = edge.slots[slot]
    end
    slots[slot] = #values == #edges and (rejoin(values) or merge_values(code, edges, values)) or nil
  end
  for name, fact in pairs(edges[1].known) do
    for _, edge in ipairs(edges) do
      fact = edge.known[name] == fact and fact or nil
    end
    known[name] = fact
  end

  for _, edge in ipairs(edges) do
    code:add(edge.label)
    for _, move in ipairs(edge.moves) do
      code:move(move[1], move[2])
    end
    code:jump(meeting)
  end
  code:add(meeting)
  code.known = known
  return slots
end
