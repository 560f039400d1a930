--- The runtime of `hookperf test --stage`: hookperf.runtime, with a spec in place of the kernel.
local native = require "hookperf.runtime.native"

-- The modules of the stage stand in for some C functions, and a C namespace cannot be changed.
local real = native.C
native.C = setmetatable({}, { __index = function(_, name) return real[name] end })

local channel = require "hookperf.testing.channel"
local check = require "hookperf.base.check"
local life = require "hookperf.testing.stage.life"
local maps = require "hookperf.testing.stage.maps"
local replay = require "hookperf.testing.stage.replay"
local runtime = require "hookperf.runtime"
local stream = require "hookperf.testing.stage.stream"

local stdout = io.stdout

--- What hookperf.testing can ask for.
local requests = {
  start = life.start,
  finish = life.finish,
  faults = function() return life.faults end,
  actions = function() return life.actions end,
  sample = stream.sample,
  advance = stream.advance,
  fire = stream.fire,
  declarations = replay.declarations,
  feed = replay.feed,
  find_map = maps.find,
  use_map = maps.use,
}

---@param name string
---@param ... any
---@return table
local function perform(name, ...)
  if not requests[name] then
    check.fail "these modules are of another version than the program; use `hookperf test`"
  end
  return channel.pack(requests[name](...))
end

--- Waits for a request, and answers it. Returns false once the spec has let go of the run.
---@param fd integer
---@return boolean
function runtime.answer(fd)
  local spec = channel.new(fd)
  local request = spec:receive()
  if not request then
    return false
  end
  local ok, reply = pcall(perform, channel.unpack(request))
  native.shared.dispatching = false
  stdout:flush()
  return spec:send(ok and reply or { problem = tostring(reply) })
end

return runtime
