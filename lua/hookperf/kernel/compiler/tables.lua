--- Tables: the flat ones that kernel code makes, and the script's own, which are constants.
local complaints = require "hookperf.kernel.common.complaints"
local lists = require "hookperf.kernel.compiler.lists"
local packing = require "hookperf.kernel.compiler.packing"
local shapes = require "hookperf.stores.shape"
local strings = require "hookperf.kernel.compiler.strings"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

local tables = {}

local ONLY_NIL = { tags = T.NIL } ---@type hookperf.Shape

--- Looks in constants by a key that is not constant.
---@param code hookperf.Code
---@param constants table
---@param key hookperf.Value
---@param name string?
---@return hookperf.Value
function tables.look_up(code, constants, key, name)
  key = packing.plain(code, key)
  local shape = ONLY_NIL
  for entry_key, entry in pairs(constants) do
    if shapes.of(entry_key, true) then
      shape = shapes.join(
        shape,
        shapes.of(entry)
          or value.fixed(
            code,
            key,
            (
              "kernel code can look in %s by a key that varies only if its values "
              .. "are integers, strings, booleans or flat tables of those; choose with an if"
            ):format(name and "'" .. name .. "'" or "a table")
          )
      )
    end
  end
  return shape == ONLY_NIL and value.NIL
    or code.effects.look_up(code, constants, key, shape)
end

--- The key that a table of names has for a value: an enum is its name, and a `char *` its text.
---@param code hookperf.Code
---@param entries table
---@param key hookperf.Value
---@return table entries
---@return hookperf.Value key
local function by_names(code, entries, key)
  local longest, reachable = nil, {} ---@type integer?, table
  for name, entry in pairs(entries) do
    longest = type(name) == "string" and math.max(longest or 0, #name) or longest
    if type(name) ~= "string" or key.words then
      reachable[name] = entry
    end
  end
  if not (longest and value.has_name(key)) then
    return entries, key
  elseif key.had_name or key.pointee and key.words then
    code:refuse("%s", value.NAME_IS_LOST)
  elseif key.pointee then
    return entries, strings.read_text(code, key.bits, longest + 1)
  end
  for name, number in pairs(key.enum.constants) do
    if type(reachable[number]) == "nil" then
      reachable[number] = entries[name]
    end
  end
  return reachable, key
end

local COMPUTED = "kernel code cannot call the __index of '%s' for a key that varies; fill in the "
  .. "table before"

--- The same in a table of the script's.
---@param code hookperf.Code
---@param subject hookperf.Value
---@param key hookperf.Value
---@return hookperf.Value
function tables.look_up_in_script(code, subject, key)
  local entries = code.unit:entries(subject.object)
    or value.fixed(code, key, COMPUTED:format(subject.name or "this table"))
  entries, key = by_names(code, entries, key)
  return tables.look_up(code, entries, key, subject.name)
end

--- The item of a list at a position that is not constant.
---@param code hookperf.Code
---@param list hookperf.Value
---@param key hookperf.Value
---@return hookperf.Value
local function item_at(code, list, key)
  local items, shape = {}, ONLY_NIL
  local may_be_name = shapes.allows(key, T.STRING) and not key.is_unknown or value.has_name(key)
  for position, member in pairs(list.members) do
    if type(position) == "string" and may_be_name then
      code:refuse "the name of a table's member must be constant in kernel code; use an hp.map"
    end
    items[position] = type(position) == "number" and packing.plain(code, member, true) or nil
    shape = items[position] and shapes.join(shape, packing.shape_of(items[position])) or shape
  end
  local words = packing.pack(code, value.NIL, shape)
  key = packing.plain(code, key)
  local index = key.bits and code:choose(key.tag, "==", T.INTEGER, key.bits, -1) or -1
  for _, position in ipairs(shapes.names(items)) do
    for i, word in ipairs(packing.pack(code, items[position], shape)) do
      words[i] = code:choose(index, "==", position, word, words[i])
    end
  end
  return packing.unpack(code, shape, words)
end

---@param code hookperf.Code
---@param subject hookperf.Value
---@param key hookperf.Value
---@return hookperf.Value
function tables.get(code, subject, key)
  subject = value.expect(code, subject, T.TABLE, complaints.INDEX)
  local name = value.key(key)
  if not name then
    return item_at(code, subject, key)
  end
  return subject.members[name] or value.with(value.NIL, { name = tostring(name) })
end

--- The table with one member set.
---@param code hookperf.Code
---@param subject hookperf.Value
---@param key hookperf.Value
---@param member hookperf.Value
---@return hookperf.Value
function tables.set(code, subject, key, member)
  local owner, name = subject.owner, value.key(key)
  local needs_list = owner and owner.is_shared or not name or member.members
  if not owner then
    return code:refuse "this table is a read-only copy in kernel code; make a new one with { ... }"
  elseif needs_list and owner.site and shapes.allows(key, T.NUMBER) then
    lists.convert(code, subject)
  elseif owner.is_shared then
    code:refuse(
      "kernel code cannot change a table that has a second name or was passed to a function, "
        .. "unless it is a list; make a new one with { ... }"
    )
  elseif not name then
    code:refuse "the name of a table's member must be constant in kernel code; use an hp.map"
  end
  if member.members or member.special then
    packing.plain(code, member, true)
  end
  return value.with(subject, { members = value.with(subject.members, { [name] = member }) })
end

---@param code hookperf.Code
---@param list hookperf.Value
---@return hookperf.Word
function tables.length(code, list)
  local length = #list.members ---@type hookperf.Word
  for position = #list.members, 1, -1 do
    local a, test, b = value.is(list.members[position] or value.NIL, T.NIL)
    length = code:choose(a, test, b, position - 1, length)
  end
  return length
end

return tables
