--- The recording's clock: nanoseconds since it began, at the point that the stream has reached.
local ffi = require "ffi"
local native = require "hookperf.runtime.native"

local stream = native.stream
local cast, int64, tonumber = ffi.cast, ffi.typeof "int64_t", tonumber

local clock = {}

---@param raw any a CLOCK_MONOTONIC time, as a uint64_t
---@return number
function clock.from_raw(raw)
  return (tonumber(cast(int64, raw - stream.origin))) --[[@as number]]
end

---@return number
function clock.now()
  if stream.dispatching then
    return math.max(stream.now, clock.from_raw(stream.samples[stream.cursor].time))
  end
  return stream.now
end

--- Seconds since 1970, with a fraction; nil for a recording that has no date.
---@param time number of the recording
---@return number?
function clock.unix_time(time)
  local origin = native.C.hp_unix_origin(native.run)
  return origin > 0 and (origin + time) / 1e9 or nil
end

return clock
