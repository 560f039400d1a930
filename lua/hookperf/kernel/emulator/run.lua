--- Runs a hook's program in Lua, and then the calls that it has made to user space.
local calls = require "hookperf.runtime.calls"
local native = require "hookperf.runtime.native"
local occasions = require "hookperf.kernel.emulator.occasions"
local programs = require "hookperf.kernel.emulator.programs"
local sent = require("hookperf.kernel.emulator.effects").sent
local users = require "hookperf.kernel.common.users"

local stream = native.stream

local run = {}

--- Raises the fault that a program has ended with, if it has.
---@param unit hookperf.Unit
---@param occasion hookperf.Occasion
---@param part hookperf.SpanPart?
---@return integer result
function run.program(unit, occasion, part)
  local result = programs.of(unit, occasion, part)()
  if result > 0 then
    error(unit:thrown(unit.faults[result].message, unit.faults[result].place), 0)
  end
  return result
end

function run.deliver_sent()
  if not sent[1] then
    return
  end
  for i, call in ipairs(sent) do
    sent[i] = nil
    if not stream.stopped then
      users.deliver(call.user, unpack(call, 1, call.n))
    end
  end
end

---@param unit hookperf.Unit
---@param occasion hookperf.Occasion
---@param part hookperf.SpanPart?
---@return boolean ok
---@return any result
function run.once(unit, occasion, part)
  occasions.present = occasion
  local ok, result = calls.protect(unit.stand_in, unit, occasion, part)
  run.deliver_sent()
  if not ok then
    calls.fail(unit.hook, result)
  end
  return ok, result
end

return run
