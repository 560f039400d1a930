--- The hooks of ring buffers and perf buffers, and the loop that takes records to them.
local bit = require "bit"
local calls = require "hookperf.calls"
local check = require "hookperf.check"
local ffi = require "ffi"
local hooks = require "hookperf.hooks"
local native = require "hookperf.native"
local scripts = require "hookperf.scripts"

local C, engine, shared = native.C, native.engine, native.shared
local band, cast, point = bit.band, ffi.cast, hooks.record_point

local Letter = ffi.typeof "const struct hp_letter *"
local Letters = ffi.typeof "struct hp_letters *"
local HEADER_SIZE = ffi.sizeof "struct hp_letter"

---@class hookperf.RecordHook: hookperf.Hook
---@field map hookperf.MapState
---@field type hookperf.RecordType
---@field stream integer? nil without a kernel

local streams = {}

---@param map hookperf.MapState of a buffer that is not closed
---@param type hookperf.RecordType
---@param fn function
---@return hookperf.HookHandle
function streams.add(map, type, fn)
  local stream = shared.inbox ~= nil and C.hp_map_listen(map.handle, shared.inbox) or nil
  if stream == -1 then
    check.fail("%s: %s", map.label, native.failure())
  end
  return hooks.add {
    point = point,
    script = scripts.current(),
    fn = fn,
    map = map,
    type = type,
    stream = stream,
  }
end

---@type table<integer, hookperf.RecordHook[]>
local by_stream = {}
---@type hookperf.Hook[]? the list that `by_stream` was made from
local sorted

local function sort_hooks()
  by_stream, sorted = {}, point.hooks
  for _, hook in ipairs(sorted) do
    ---@cast hook hookperf.RecordHook
    by_stream[hook.stream] = by_stream[hook.stream] or {}
    table.insert(by_stream[hook.stream], hook)
  end
end

--- Each hook gets a copy of its own.
---@param hook hookperf.RecordHook
---@param at any
---@param length integer
local function call(hook, at, length)
  if not hook.map.owner.handle then
    hooks.remove(hook)
  elseif hook.live then
    local ok, result = calls.protect(hook, hook.type.read(at, length))
    if not ok then
      calls.fail(hook, result)
    end
  end
end

--- Delivers at least one letter. Stops at the deadline, and before a letter that is for C.
---@param pointer lightuserdata a `struct hp_letters *`
---@param deadline number on the recording's clock
function streams.deliver(pointer, deadline)
  local letters = cast(Letters, pointer) --[[@as any]]
  local bytes, size, offset = letters.bytes, tonumber(letters.size), tonumber(letters.next)
  repeat
    local letter = cast(Letter, bytes + offset) --[[@as any]]
    local stream, at, length = letter.stream, bytes + offset + HEADER_SIZE, letter.size
    if stream == 0 then
      break
    elseif sorted ~= point.hooks then
      sort_hooks()
    end
    offset = offset + HEADER_SIZE + band(length + 7, -8)
    local list = by_stream[stream]
    if list then
      -- The usual single hook stays out of the inner loop, which would be a trace of its own.
      call(list[1], at, length)
      for i = 2, #list do
        call(list[i], at, length)
      end
    end
  until offset >= size or shared.stopped or C.hp_wall_clock(engine) >= deadline
  letters.next = offset
end

--- Delivers a record at once, as if a program had sent it. Not from inside a hook.
---@param map hookperf.MapState
---@param record any a value of the hooks' type, or its bytes
function streams.emit(map, record)
  for _, hook in ipairs(point.hooks) do
    ---@cast hook hookperf.RecordHook
    if hook.map == map and not shared.stopped then
      local bytes = type(record) == "string" and record or hook.type.encode(record)
      call(hook, ffi.new("uint8_t[?]", #bytes + 1, bytes), #bytes)
    end
  end
end

return streams
