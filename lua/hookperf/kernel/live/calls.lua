--- Takes the calls that kernel hooks have sent to their functions in user space.
local Unit = require "hookperf.kernel.common.unit"
local arrivals = require "hookperf.kernel.common.arrivals"
local bind = require "hookperf.kernel.common.bind"
local ffi = require "ffi"
local users = require "hookperf.kernel.common.users"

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

--- A saved event has no performer.
---@param call any
local function perform(call)
  local performer = performers[tonumber(call.number)]
  if performer then
    performer(cast(Words, call))
  end
end

function calls.deliver() arrivals(perform) end

return calls
