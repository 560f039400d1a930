--- `hp.user`: the functions that kernel code calls, and `print`, which is one of them.
local calls = require "hookperf.runtime.calls"
local check = require "hookperf.base.check"
local format = require "hookperf.base.format"
local hooks = require "hookperf.runtime.hooks"
local keys = require "hookperf.stores.keys"
local registry = require "hookperf.kernel.common.registry"
local scripts = require "hookperf.runtime.scripts"
local tree = require "hookperf.stores.tree"

---@class hookperf.UserHook: hookperf.Hook
---@field original function its `fn`, which removing a hook takes away

local users = {}

---@generic F: function
---@param fn F
---@return F
function users.add(fn)
  check.type(fn, "function", "hp.user: the hook")
  local hook = { point = hooks.user_point, script = scripts.current(), fn = fn, original = fn }
  hooks.add(hook)
  local function caller(...) fn(...) end
  registry.users[caller] = hook
  return caller
end

--- One of hookperf's own, which does a part of the unit's work.
---@param unit hookperf.Unit
---@param fn function
---@return hookperf.UserHook
local function own_hook(unit, fn)
  local hook = unit.hook
  return {
    point = hooks.user_point,
    fn = fn,
    original = fn,
    live = true,
    script = hook.script,
    client = hook.client,
    label = hook.label,
    place = hook.place,
  }
end

local UNPRINTABLE = "[^ -~]"

--- The hook behind a unit's `print`. Text from the kernel can hold anything, so it is escaped.
---@param unit hookperf.Unit
---@return hookperf.UserHook
function users.printer(unit)
  local own_texts, stdout = unit.own_texts, io.stdout
  local function text_of(value)
    local text = type(value) == "string" and value or keys.text(value)
    return not own_texts[text] and text:find(UNPRINTABLE) and format.escape(text) or text
  end
  local function print(...)
    local count = select("#", ...)
    for i = 1, count do
      stdout:write(text_of((select(i, ...))), i < count and "\t" or "")
    end
    stdout:write "\n"
  end
  unit.printer = unit.printer or own_hook(unit, print)
  return unit.printer
end

--- The hook that takes the updates for which an aggregation has no room in the kernel.
---@param unit hookperf.Unit
---@param store hookperf.Store
---@return hookperf.UserHook
function users.spill_taker(unit, store)
  return own_hook(unit, function(amount, key)
    local arity = key.n or store.backing.use.arity --[[@as integer]]
    tree.take_spill(store --[[@as hookperf.Aggregate]], amount, unpack(key, 1, arity))
  end)
end

--- Makes a call. One that was on its way during a reload goes to the function that it was for.
---@param user hookperf.UserHook
---@param ... any
function users.deliver(user, ...)
  if not user.live and user.script.successor and not user.last_fault then
    user.fn = user.original
  elseif not user.live then
    return
  end
  local ok, result = calls.protect(user, ...)
  if not ok then
    calls.fail(user, result)
  end
end

return users
