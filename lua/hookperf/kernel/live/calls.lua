--- Takes the calls that kernel hooks have sent to their functions in user space.
local Unit = require "hookperf.kernel.common.unit"
local bind = require "hookperf.kernel.common.bind"
local clock = require "hookperf.runtime.clock"
local ffi = require "ffi"
local native = require "hookperf.runtime.native"
local users = require "hookperf.kernel.common.users"

local shared, stream = native.shared, native.stream
local cast, Words = ffi.cast, ffi.typeof "const int64_t *"

local calls = {}

--- By the number of a call. Each reads the arguments from a record, and makes the call.
---@type table<integer, fun(words: any)>
local performers = {}

---@param unit hookperf.Unit
function calls.expect(unit)
  for i, call in ipairs(unit.calls) do
    local number = unit.id * Unit.MOST_CALLS + i
    -- Most programs of a glob never make their calls.
    performers[number] = function(words)
      performers[number] = bind(users.deliver, call.user or users.printer(unit), call.arguments)
      return performers[number](words)
    end
  end
end

---@param unit hookperf.Unit
function calls.forget(unit)
  for i = 1, #unit.calls do
    performers[unit.id * Unit.MOST_CALLS + i] = nil
  end
end

--- Delivers the call at the cursor, and those after it up to the next timer or interruption.
function calls.deliver()
  local call = stream.calls[stream.call_cursor]
  repeat
    local perform = performers[tonumber(call.number)]
    stream.now = math.max(stream.now, clock.from_raw(call.time))
    stream.call_cursor = stream.call_cursor + 1
    if perform then
      perform(cast(Words, call))
    end
    if stream.call_cursor == stream.call_count or stream.interrupted ~= 0 then
      break
    end
    call = stream.calls[stream.call_cursor]
  until clock.from_raw(call.time) >= shared.next_timer
end

return calls
