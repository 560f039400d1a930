--- What kernel code can do with maps and aggregations. The machine's effects carry it out.
local complaints = require "hookperf.kernel.common.complaints"
local numbers = require "hookperf.kernel.compiler.numbers"
local packing = require "hookperf.kernel.compiler.packing"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

local T, allows = value.tags, shapes.allows

--- Where a table was read from.
---@class hookperf.Home
---@field map hookperf.Store
---@field key hookperf.Value
---@field token table `code.known[map]`, for as long as nothing else has been stored there
---@field members table<any, table> each is in `code.known` until another copy sets that member

local stores = {}

local MOST_KEYS = require("hookperf.stores.keys").MOST

--- Makes room for a shape among a store's keys or values.
---@param code hookperf.Code
---@param store hookperf.Store
---@param part "key"|"value"
---@param shape hookperf.Shape
---@return hookperf.Shape
function stores.widen(code, store, part, shape)
  local use = code.batch:use(store)
  local wider = shapes.join(use[part], shapes.signed(shape))
  if use.is_settled and shapes.spell(wider, true) ~= shapes.spell(use[part], true) then
    code:refuse(
      "%s is in the kernel already, where each %s is %s, and this is %s; use another "
        .. "map, or another name",
      store.label,
      part,
      shapes.describe(use[part]),
      shapes.describe(shape)
    )
  elseif shapes.spell(wider) ~= shapes.spell(use[part]) then
    use[part], code.batch.has_changed = wider, true
  end
  return use[part]
end

---@param code hookperf.Code
---@param key hookperf.Value
---@return hookperf.Value plain
local function map_key(code, key)
  key = packing.plain(code, key)
  for name in pairs(key.members or {}) do
    if type(name) ~= "number" or name < 1 or name > MOST_KEYS then
      code:refuse(
        "a map's key is an integer or a string, or a list of up to %d of those",
        MOST_KEYS
      )
    end
  end
  return key
end

---@param code hookperf.Code
---@param map hookperf.Store
---@param key hookperf.Value
---@return hookperf.Value
function stores.get(code, map, key)
  if key.tags == T.NIL then
    return value.NIL
  elseif value.has_name(key) and not key.words and allows(code.batch:use(map).key, T.STRING) then
    code:refuse(
      "%s has strings as keys, and would look this up as a number; write hp.str(p) for a pointer, "
        .. "or use a table of the script's for an enum",
      map.label
    )
  end
  code.known[map] = code.known[map] or {}
  local home = { map = map, key = map_key(code, key), token = code.known[map], members = {} }
  local result = code.effects.get(code, map, home.key)
  if result.members then
    result.owner, result.home, result.is_home = {}, home, 1
    for name in pairs(result.members) do
      home.members[name] = { member_of = map, name = name }
      code.known[home.members[name]] = true
    end
  end
  return result
end

---@param code hookperf.Code
---@param map hookperf.Store
---@param key hookperf.Value
---@param new hookperf.Value
function stores.set(code, map, key, new)
  if allows(key, T.NIL) then
    key = value.expect(code, key, key.tags == T.NIL and T.INTEGER or -1 - T.NIL, complaints.KEY)
  end
  key, new = map_key(code, key), packing.plain(code, new)
  if new.tags ~= T.NIL then
    stores.widen(code, map, "value", packing.shape_of(value.narrow(new, -1 - T.NIL)))
  end
  code.effects.set(code, map, key, new)
  code.known[map] = nil
end

--- Changes the entry that a table is a copy of.
---@param code hookperf.Code
---@param table hookperf.Value
---@param key hookperf.Value
---@param new hookperf.Value
---@return hookperf.Value? member for the copy; nil if the key cannot be one's name
function stores.set_member(code, table, key, new)
  local home, name, done = assert(table.home), value.key(key), code.label()
  if not name then
    return nil
  end
  local own = home.members[name]
  if code.known[home.map] ~= home.token or own and not code.known[own] then
    code:refuse(
      "%s may have changed by now; read it again, as in m[k].%s = v",
      home.map.label,
      name
    )
  end
  for fact in pairs(code.known) do
    if
      fact ~= own
      and type(fact) == "table"
      and fact.member_of == home.map
      and fact.name == name
    then
      code.known[fact] = nil
    end
  end
  local plain, members = packing.plain(code, new, true), code.batch:use(home.map).value.members
  members = value.with(assert(members), { [name] = packing.shape_of(plain) })
  stores.widen(code, home.map, "value", { tags = T.TABLE, members = members })
  code:jump_if(table.is_home, "==", 0, done)
  code.effects.set_member(code, home.map, home.key, name, plain)
  code:add(done)
  local copy = value.with(new, {})
  copy.update = nil
  return copy
end

--- One aggregation, or one of several.
---@alias hookperf.Choice { choices: hookperf.Store[], choice: hookperf.Word }

--- Has `write` write its code for whichever aggregation it is.
---@param code hookperf.Code
---@param chosen hookperf.Choice
---@param keys hookperf.Value[]
---@param write fun(aggregation: hookperf.Store, keys: hookperf.Value[])
local function with_each(code, chosen, keys, write)
  local plains, done = {}, code.label()
  if #keys > MOST_KEYS then
    code:refuse("an aggregation takes up to %d keys, not %d", MOST_KEYS, #keys)
  end
  for i, key in ipairs(keys) do
    plains[i] = packing.plain(code, key)
  end
  for _, aggregation in ipairs(chosen.choices) do
    local other = code.label()
    code:jump_if(chosen.choice, "~=", aggregation.id, other)
    for i, key in ipairs(plains) do
      aggregation.key_enums[i] = key.enum or aggregation.key_enums[i]
    end
    write(aggregation, plains)
    code:jump(done)
    code:add(other)
  end
  code:add(done)
end

local NO_VALUE = "a method of an aggregation, or the result of :by, is no value in kernel code; "
  .. "call it at once, as in a:by(key):add(1)"

--- A method, which checks that it was called with a colon.
---@param name string
---@param perform fun(code: hookperf.Code, ...: hookperf.Value): hookperf.Value?
---@return hookperf.Value
local function method(name, perform)
  return value.special({
    call = function(code, self, ...)
      if not (self and allows(self, T.OBJECT)) then
        code:refuse("%s is a method: call it with a colon, as in a:%s(...)", name, name)
      end
      return unpack { perform(code, ...) }
    end,
  }, NO_VALUE)
end

--- A member of an aggregation, or with `keys` of one of its rows.
---@param code hookperf.Code
---@param chosen hookperf.Choice
---@param name any
---@param keys hookperf.Value[]?
---@return hookperf.Value
function stores.method(code, chosen, name, keys)
  local effects, first = code.effects, chosen.choices[1]
  if name == "add" then
    return method(name, function(_, amount)
      if not amount and first.kind ~= "sum" then
        code:refuse(":add of %s needs a value", first.label)
      end
      amount = numbers.whole(code, amount or value.integer(1), complaints.AMOUNT)
      with_each(
        code,
        chosen,
        keys or {},
        function(aggregation, plains) effects.add(code, aggregation, plains, amount) end
      )
    end)
  elseif name == "by" and not keys then
    return method(name, function(_, ...)
      local given = { ... }
      return value.special({
        get = function(_, key) return stores.method(code, chosen, value.key(key), given) end,
      }, NO_VALUE)
    end)
  elseif name == "delete" and not keys then
    return method(name, function(_, ...)
      with_each(code, chosen, { ... }, function(...) effects.delete(code, ...) end)
    end)
  end
  return code:refuse(
    "in kernel code %s has :add, :by(...):add and :delete, and no '%s'; read it "
      .. "in user space, or keep what the kernel must read in an hp.map",
    first.label,
    name
  )
end

return stores
