--- The recording's clock: nanoseconds since it began, at the point that the stream has reached.
local ffi = require "ffi"
local native = require "hookperf.runtime.native"

local shared, cast, int64, tonumber = native.shared, ffi.cast, ffi.typeof "int64_t", tonumber

local clock = {}

---@param raw any a CLOCK_MONOTONIC time, as a uint64_t
---@return number
function clock.from_raw(raw)
  return (tonumber(cast(int64, raw - shared.origin))) --[[@as number]]
end

---@return number
function clock.now()
  if shared.dispatching then
    return math.max(shared.now, clock.from_raw(shared.samples[shared.cursor].time))
  end
  return shared.now
end

return clock
