--- Goes through a batch of what has come from kernel hooks: their calls, and their saved events.
local clock = require "hookperf.runtime.clock"
local native = require "hookperf.runtime.native"

local shared, stream = native.shared, native.stream

--- Delivers the record at the cursor, and those after it up to the next timer or interruption.
---@param take fun(record: any, time: number) is given a `const struct hp_call_record *`
return function(take)
  local record = stream.calls[stream.call_cursor]
  repeat
    local time = clock.from_raw(record.time)
    stream.now = math.max(stream.now, time)
    stream.call_cursor = stream.call_cursor + 1
    take(record, time)
    if stream.call_cursor == stream.call_count or stream.interrupted ~= 0 then
      break
    end
    record = stream.calls[stream.call_cursor]
  until clock.from_raw(record.time) >= shared.next_timer
end
