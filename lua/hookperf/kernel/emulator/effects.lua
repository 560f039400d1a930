--- What kernel code does outside its frame, where there is no kernel: see compiler/effects.lua.
local Unit = require "hookperf.kernel.common.unit"
local aggregation = require "hookperf.stores.aggregation"
local host = require "hookperf.kernel.emulator.host"
local list_of = require "hookperf.base.list_of"
local map = require "hookperf.stores.map"
local occasions = require "hookperf.kernel.emulator.occasions"
local settings = require "hookperf.kernel.compiler.settings"
local shapes = require "hookperf.stores.shape"
local tree = require "hookperf.stores.tree"
local users = require "hookperf.kernel.common.users"

local T = shapes.tags

---@class hookperf.EmulatedEffects: hookperf.Effects
local effects = {}

--- The calls to user space that the running hook has made.
---@type { user: hookperf.UserHook, n: integer }[]
effects.sent = {}

function effects.setting(code, capture)
  local cell, words = code:cell(2)
  local setting, bits, fraction
  local function perform(result)
    local current = Unit.current(capture)
    if current ~= setting then
      setting, bits, fraction = current, settings.encode(current)
    end
    result[0], result[1] = bits, fraction
  end
  host.fill(code, cell, perform)
  return words[1], words[2]
end

function effects.is_target(code, tid)
  return host.ask(code, { tags = T.TRUE + T.FALSE }, occasions.is_target, nil, { tid })
end

---@param user hookperf.UserHook
---@param ... any
local function send(user, ...)
  local call = list_of(...)
  call.user, call.n = user, select("#", ...)
  table.insert(effects.sent, call)
end

function effects.send(code, user, given)
  for _, one in ipairs(given) do
    if one.tags == T.STRING and one.text then
      code.unit.own_texts[one.text] = true
    end
  end
  host.call(code, send, user or users.printer(code.unit), given)
end

function effects.look_up(code, constants, key, shape)
  return host.ask(code, shape, rawget, constants, { key })
end

function effects.get(code, store, key)
  local use, batch = code.batch:use(store), code.batch
  -- User space may store a value of any type.
  function store.on_set(value)
    if type(value) ~= "nil" and not shapes.fits(use.value, value) then
      use.value = shapes.join(use.value, shapes.of(value) --[[@as hookperf.Shape]])
      batch:outdate_users(use)
    end
  end
  for _, value in pairs(store.entries) do
    store.on_set(value)
  end
  return host.ask(code, shapes.join(use.value, { tags = T.NIL }), map.get, store, { key })
end

function effects.set(code, store, key, new) host.call(code, map.set, store, { key, new }) end

---@param target { store: hookperf.Store, name: any }
---@param key any
---@param new any
local function set_member(target, key, new)
  local entry = map.get(target.store, key)
  if type(entry) == "table" then
    entry[target.name] = new
    map.set(target.store, key, entry)
  end
end

function effects.set_member(code, store, key, name, new)
  host.call(code, set_member, { store = store, name = name }, { key, new })
end

function effects.add(code, store, row, amount)
  host.call(code, tree.add, store, { amount, unpack(row) })
end

function effects.delete(code, store, row) host.call(code, aggregation.delete, store, row) end

return effects
