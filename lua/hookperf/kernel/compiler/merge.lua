--- Where paths meet: one value from those that a variable has on each of them.
local bit = require "bit"
local packing = require "hookperf.kernel.compiler.packing"
local registry = require "hookperf.kernel.common.registry"
local shapes = require "hookperf.stores.shape"
local types = require "hookperf.types"
local value = require "hookperf.kernel.compiler.value"

local T, allows = value.tags, shapes.allows

local merge = {}

--- A path that has not yet arrived.
---@class hookperf.Edge
---@field label hookperf.Operation
---@field slots table<integer, hookperf.Value>
---@field known table
---@field reach number?

--- Gives the word that is to hold one of these on each path.
---@alias hookperf.Joiner fun(sources: hookperf.Word[]): hookperf.Word

--- One for each path; false where the table that has it is absent.
---@alias hookperf.Values (hookperf.Value|false)[]

local TWO_OBJECTS = "kernel code must know which table, list, function or map this is; choose "
  .. "with an if, and use each in its own branch"
local TWO_LISTS = "kernel code must know which list this is; use each in a branch of its own, or "
  .. "empty one for a new round: for i = #list, 1, -1 do list[i] = nil end"

--- What all the values that have one of `tags` agree on.
---@param values hookperf.Values
---@param tags integer
---@param name string
---@param are_same (fun(a: any, b: any): boolean)?
---@return any
local function agreed(values, tags, name, are_same)
  local common = nil
  for _, one in ipairs(values) do
    if one and allows(one, tags) then
      local own = one[name]
      if
        type(own) == "nil" or type(common) ~= "nil" and not (are_same or rawequal)(common, own)
      then
        return nil
      end
      common = type(common) == "nil" and own or common
    end
  end
  return common
end

--- A count that starts from a map's value stays one update through `or 0`.
---@param values hookperf.Values
---@return hookperf.Update?
local function update_of(values)
  local reads = {}
  for _, one in ipairs(values) do
    if one and value.key(one) ~= 0 then
      reads[#reads + 1] = one
    end
  end
  return agreed(reads, T.NUMBER, "update")
end

--- An amount stays one through `or 0`.
---@param values hookperf.Values
---@return boolean?
local function is_amount(values)
  local variables = {}
  for _, one in ipairs(values) do
    if one and not value.key(one) then
      variables[#variables + 1] = one
    end
  end
  return agreed(variables, T.NUMBER, "is_amount")
end

---@param join hookperf.Joiner
---@param values hookperf.Values
---@param name string
---@param index integer?
---@return hookperf.Word
local function word_of(join, values, name, index)
  local sources = {}
  for i, one in ipairs(values) do
    local part = one and one[name]
    sources[i] = (index and part and part[index]) or (not index and part) or 0
  end
  return join(sources)
end

---@param join hookperf.Joiner
---@param values hookperf.Values
---@param merged hookperf.Value
local function merge_numbers(join, values, merged)
  local most, forms, has_name = 0, 0, false ---@type number?, integer, boolean
  for _, one in ipairs(values) do
    if one and one.bits then
      most, forms = most and one.most and math.max(most, one.most), bit.bor(forms, one.forms)
      merged.misread = merged.misread or one.misread
      has_name = has_name or value.has_name(one)
    end
  end
  merged.most, merged.forms = most, forms
  merged.unsigned = most and (most >= 2 ^ 63 and 1 or 0) or word_of(join, values, "unsigned")
  merged.bits, merged.fraction = word_of(join, values, "bits"), word_of(join, values, "fraction")
  merged.form = agreed(values, T.NUMBER, "form", function(a, b) return a == b end)
  merged.form = type(merged.form) ~= "table" and merged.form or word_of(join, values, "form")
  merged.pointee = agreed(values, T.NUMBER, "pointee", types.are_same)
  merged.enum, merged.update = agreed(values, T.NUMBER, "enum", types.are_same), update_of(values)
  merged.is_amount = is_amount(values)
  merged.had_name = has_name and not (merged.enum or merged.pointee) or nil
end

--- A table may be changed if it has no other name on any path, and is a copy of at most one entry.
---@param join hookperf.Joiner
---@param values hookperf.Values
---@param merged hookperf.Value
local function merge_owners(join, values, merged)
  local owner, home = nil, nil
  for _, one in ipairs(values) do
    if one and one.members then
      local is_alone = one.owner and not one.owner.is_shared
      if
        not (is_alone or agreed(values, T.TABLE, "owner"))
        or home and one.home and one.home ~= home
      then
        return
      end
      owner, home = owner or one.owner, home or one.home
    end
  end
  merged.owner, merged.home = owner, home
  merged.is_home = home and word_of(join, values, "is_home")
end

--- Those of one kind can stand for each other.
---@param join hookperf.Joiner
---@param values hookperf.Values
---@param merged hookperf.Value
local function merge_aggregations(join, values, merged)
  local by_id, ids, kind = {}, {}, nil
  for i, one in ipairs(values) do
    local store = one and type(one.object) ~= "nil" and registry.stores[one.object]
    local choices = one and one.choices or { store or nil }
    if one and allows(one, T.OBJECT) and not choices[1] then
      return
    end
    for _, choice in ipairs(choices) do
      kind, by_id[choice.id] = kind or choice.kind, choice
      if choice.kind ~= kind or kind == "map" then
        return
      end
    end
    ids[i] = one and one.choice or store and store.id or 0
  end
  merged.choices, merged.choice = {}, join(ids)
  for i, id in ipairs(shapes.names(by_id)) do
    merged.choices[i] = by_id[id]
  end
end

---@param join hookperf.Joiner
---@param values hookperf.Values
---@param merged hookperf.Value
local function merge_objects(join, values, merged)
  merged.name, merged.object = agreed(values, T.OBJECT, "name"), agreed(values, T.OBJECT, "object")
  merged.special = agreed(values, T.OBJECT, "special")
  merged.misuse = agreed(values, T.OBJECT, "misuse") or TWO_OBJECTS
  for _, one in ipairs((merged.members or not merged.special) and values or {}) do
    merged.misuse = one and one.special and one.special.list and TWO_LISTS or merged.misuse
  end
  if type(merged.object) == "nil" and not merged.special then
    merge_aggregations(join, values, merged)
  end
end

--- The one value that they all are, or are narrowed from; else nil.
---@param values hookperf.Values
---@return hookperf.Value?
local function rejoin(values)
  local widest, tags, is_same = value.wider[values[1]] or values[1], 0, true
  for _, one in ipairs(values) do
    if not one or (value.wider[one] or one) ~= widest then
      return nil
    end
    tags, is_same = bit.bor(tags, one.tags), is_same and one == values[1]
  end
  return is_same and values[1] or value.narrow(widest --[[@as hookperf.Value]], tags)
end

--- Where each string was read from an array, the pointers to those.
---@param values hookperf.Values
---@return hookperf.Values?
local function arrays_of(values)
  local arrays = {}
  for i, one in ipairs(values) do
    if one and not one.array and allows(one, T.STRING + T.TABLE + T.OBJECT) then
      return nil
    end
    arrays[i] = one and (one.array or one)
  end
  return arrays
end

--- The script's flat tables become values where they meet other tables.
---@param code hookperf.Code
---@param values hookperf.Values
---@return hookperf.Values
local function with_flat_tables(code, values)
  local tags, copies = 0, {}
  for _, one in ipairs(values) do
    tags = bit.bor(tags, one and one.tags or 0)
  end
  local is_one_object = not allows({ tags = tags }, T.TABLE) and agreed(values, T.OBJECT, "object")
  if is_one_object or not allows({ tags = tags }, T.OBJECT) then
    return values
  end
  for i, one in ipairs(values) do
    copies[i] = one and packing.flat(code, one) or one
  end
  return copies
end

---@param code hookperf.Code
---@param join hookperf.Joiner
---@param values hookperf.Values
---@return hookperf.Value
function merge.values(code, join, values)
  local merged = rejoin(values)
  if merged then
    return merged
  end
  local tags, capacity, names = 0, 0, {}
  values, merged = with_flat_tables(code, values), {} ---@diagnostic disable-line: missing-fields
  for _, one in ipairs(values) do
    if one then
      tags, capacity = bit.bor(tags, one.tags), math.max(capacity, one.capacity or 0)
      merged.is_binary = merged.is_binary or one.is_binary
      merged.is_loose = merged.is_loose or one.is_loose
      merged.is_unknown = merged.is_unknown or one.is_unknown
      for name in pairs(one.members or {}) do
        names[name] = true
      end
    end
  end
  merged.tags = tags
  merged.tag = shapes.has_tag(merged) and word_of(join, values, "tag") or tags
  merged.is_bool = agreed(values, -1 - T.NIL, "is_bool")
  if allows(merged, T.NUMBER) then
    merge_numbers(join, values, merged)
  end
  if allows(merged, T.STRING) then
    merged.capacity, merged.length, merged.words = capacity, word_of(join, values, "length"), {}
    merged.text = agreed(values, T.STRING, "text")
    for index = 1, math.ceil(capacity / 8) do
      merged.words[index] = word_of(join, values, "words", index)
    end
    local arrays = arrays_of(values)
    merged.array = arrays and merge.values(code, join, arrays)
  end
  if allows(merged, T.TABLE) then
    merged.members = {}
    merge_owners(join, values, merged)
    for _, name in ipairs(shapes.names(names)) do
      local members = {}
      for i, one in ipairs(values) do
        members[i] = one and one.members and (one.members[name] or value.NIL) or false
      end
      merged.members[name] = merge.values(code, join, members)
    end
  end
  if allows(merged, T.OBJECT) then
    merge_objects(join, values, merged)
  end
  return merged
end

--- A slot that one of the edges lacks is no longer in use.
---@param code hookperf.Code
---@param join hookperf.Joiner
---@param edges { slots: table<integer, hookperf.Value> }[]
---@return table<integer, hookperf.Value>
function merge.slots(code, join, edges)
  local slots = {}
  for _, slot in ipairs(shapes.names(edges[1].slots)) do
    local values = {}
    for _, edge in ipairs(edges) do
      values[#values + 1] = edge.slots[slot]
    end
    slots[slot] = #values == #edges and merge.values(code, join, values) or nil
  end
  return slots
end

--- What is known on every one of the edges.
---@param edges { known: table }[]
---@return table
function merge.known(edges)
  local known = {}
  for name, fact in pairs(edges[1].known) do
    for _, edge in ipairs(edges) do
      fact = edge.known[name] == fact and fact or nil
    end
    known[name] = fact
  end
  return known
end

--- A word to be set on each path, and what to.
---@alias hookperf.Join { word: any, sources: hookperf.Word[] }

---@param code hookperf.Code
---@param joins hookperf.Join[] gets those that it makes
---@param is_own table<hookperf.Word, true>? a first source among these stays the word
---@return hookperf.Joiner
function merge.joiner(code, joins, is_own)
  return function(sources)
    local word, is_same = is_own and is_own[sources[1]] and sources[1], true
    for _, source in ipairs(sources) do
      is_same = is_same and source == sources[1]
    end
    if is_same then
      return sources[1]
    end
    joins[#joins + 1] = { word = word or code:word(), sources = sources }
    return joins[#joins].word
  end
end

--- Continues where all the edges lead.
---@param code hookperf.Code
---@param edges hookperf.Edge[]
---@return table<integer, hookperf.Value> slots
function merge.edges(code, edges)
  local joins, meeting = {}, code.label()
  local slots = merge.slots(code, merge.joiner(code, joins), edges)
  code.reach = code.reach and 0
  for i, edge in ipairs(edges) do
    code.reach = code.reach and code.reach + (edge.reach or 0)
    code:add(edge.label)
    for _, join in ipairs(joins) do
      code:move(join.word, join.sources[i])
    end
    code:jump(meeting)
  end
  code:add(meeting)
  code.known = merge.known(edges)
  return slots
end

return merge
