--- Takes the calls that kernel hooks have sent to their functions in user space.
local Unit = require "hookperf.kernel.common.unit"
local clock = require "hookperf.runtime.clock"
local ffi = require "ffi"
local native = require "hookperf.runtime.native"
local shapes = require "hookperf.stores.shape"
local users = require "hookperf.kernel.common.users"

local shared, stream = native.shared, native.stream
local cast, Words = ffi.cast, ffi.typeof "const int64_t *"

local calls = {}

--- By the number of a call. Each reads the arguments from a record, and makes the call.
---@type table<integer, fun(words: any)>
local performers = {}

local PERFORMER = "local deliver, read, user, parts = ...; return function(words) deliver(%s) end"

--- Written out for each call, so that the JIT compiles each with its own types.
---@param user hookperf.UserHook
---@param arguments hookperf.Argument[]
---@return fun(words: any)
local function performer_of(user, arguments)
  local texts, parts = { "user" }, {}
  for i, argument in ipairs(arguments) do
    parts[i] = argument.shape or argument.constant
    texts[i + 1] = (argument.shape and "(read(parts[%d], words + %d))" or "parts[%d]"):format(
      i,
      argument.at
    )
  end
  local source = PERFORMER:format(table.concat(texts, ", "))
  return assert(loadstring(source, "=[hookperf.kernel]"))(users.deliver, shapes.read, user, parts)
end

---@param unit hookperf.Unit
function calls.expect(unit)
  for i, call in ipairs(unit.calls) do
    local number = unit.id * Unit.MOST_CALLS + i
    -- Most programs of a glob never make their calls.
    performers[number] = function(words)
      performers[number] = performer_of(call.user or users.printer(unit), call.arguments)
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
