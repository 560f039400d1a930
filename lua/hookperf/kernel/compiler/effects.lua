--- All that kernel code does outside its own frame, as the kernel does it. emulator/effects.lua
--- has the same for a replay or a spec, where the stores are those of user space.
local maps = require "hookperf.kernel.compiler.maps"
local ring = require "hookperf.kernel.compiler.ring"
local rows = require "hookperf.kernel.compiler.rows"
local tasks = require "hookperf.kernel.compiler.tasks"
local value = require "hookperf.kernel.compiler.value"

--- Keys and values are plain: see packing.plain.
---@class hookperf.Effects
---@field setting fun(code: hookperf.Code, capture: hookperf.Capture): hookperf.Word, hookperf.Word
---@field is_target fun(code: hookperf.Code, tid: hookperf.Value?): hookperf.Value
---@field send fun(code: hookperf.Code, user: hookperf.UserHook?, arguments: hookperf.Value[])
---@field look_up fun(code: hookperf.Code, constants: table, key: any, shape: any): hookperf.Value
---@field get fun(code: hookperf.Code, map: hookperf.Store, key: hookperf.Value): hookperf.Value
---@field set fun(code: hookperf.Code, map: hookperf.Store, key: any, new: hookperf.Value)
---@field set_member fun(code: hookperf.Code, map: hookperf.Store, key: any, name: any, new: any)
---@field add fun(code: hookperf.Code, store: hookperf.Store, keys: hookperf.Value[], amount: any)
---@field delete fun(code: hookperf.Code, store: hookperf.Store, keys: hookperf.Value[])
local effects = {
  send = ring.call,
  look_up = maps.look_up,
  get = maps.get,
  set = maps.set,
  set_member = maps.set_member,
  add = rows.add,
  delete = rows.delete,
}

--- There are two copies, so that the kernel never sees half of a change.
function effects.setting(code, capture)
  local copy = code:load { global = capture.global }
  local function part(offset)
    return code:load { global = capture.global, offset = offset, index = copy, at_most = 2 }
  end
  return part(8), part(16)
end

function effects.is_target(code, tid)
  local answer, done = code:word(0), code.label()
  tasks.unless_target(code, tid and tid.bits, done)
  code:move(answer, 1)
  code:add(done)
  return value.boolean(code, answer, "~=", 0)
end

return effects
