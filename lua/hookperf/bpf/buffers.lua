--- The hooks of ring buffers and perf buffers, and the loop that takes records to them.
local bit = require "bit"
local calls = require "hookperf.runtime.calls"
local check = require "hookperf.base.check"
local ffi = require "ffi"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"

local C, run, info, stream = native.C, native.run, native.info, native.stream
local band, cast, point = bit.band, ffi.cast, hooks.record_point

local Record = ffi.typeof "const struct hp_bpf_record *"
local Records = ffi.typeof "struct hp_bpf_records *"
local HEADER_SIZE = ffi.sizeof "struct hp_bpf_record"

---@class hookperf.RecordHook: hookperf.Hook
---@field map hookperf.MapState
---@field type hookperf.RecordType
---@field buffer_id integer? nil without a kernel

local buffers = {}

---@param map hookperf.MapState of a buffer that is not closed
---@param type hookperf.RecordType
---@param fn function
---@return hookperf.HookHandle
function buffers.add(map, type, fn)
  local buffer_id = info.poller ~= nil and C.hp_map_listen(map.handle, info.poller) or nil
  if buffer_id == -1 then
    check.fail("%s: %s", map.label, native.failure())
  end
  return hooks.add {
    point = point,
    script = scripts.current(),
    fn = fn,
    map = map,
    type = type,
    buffer_id = buffer_id,
  }
end

---@type table<integer, hookperf.RecordHook[]>
local by_buffer = {}
---@type hookperf.Hook[]? the list that `by_buffer` was made from
local sorted

local function sort_hooks()
  by_buffer, sorted = {}, point.hooks
  for _, hook in ipairs(sorted) do
    ---@cast hook hookperf.RecordHook
    by_buffer[hook.buffer_id] = by_buffer[hook.buffer_id] or {}
    table.insert(by_buffer[hook.buffer_id], hook)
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

--- Delivers at least one record. Stops at the deadline, and before a record that is for C.
---@param pointer lightuserdata a `struct hp_bpf_records *`
---@param deadline number on the recording's clock
function buffers.deliver(pointer, deadline)
  local records = cast(Records, pointer) --[[@as any]]
  local bytes, size, offset = records.bytes, tonumber(records.size), tonumber(records.next)
  repeat
    local record = cast(Record, bytes + offset) --[[@as any]]
    local buffer_id, at, length = record.buffer_id, bytes + offset + HEADER_SIZE, record.size
    if buffer_id == 0 then
      break
    elseif sorted ~= point.hooks then
      sort_hooks()
    end
    offset = offset + HEADER_SIZE + band(length + 7, -8)
    local list = by_buffer[buffer_id]
    if list then
      -- The usual single hook stays out of the inner loop, which would be a trace of its own.
      call(list[1], at, length)
      for i = 2, #list do
        call(list[i], at, length)
      end
    end
  until offset >= size or stream.stopped or C.hp_wall_clock(run) >= deadline
  records.next = offset
end

--- Delivers a record at once, as if a program had sent it. Not from inside a hook.
---@param map hookperf.MapState
---@param record any a value of the hooks' type, or its bytes
function buffers.emit(map, record)
  for _, hook in ipairs(point.hooks) do
    ---@cast hook hookperf.RecordHook
    if hook.map == map and not stream.stopped then
      local bytes = type(record) == "string" and record or hook.type.encode(record)
      call(hook, ffi.new("uint8_t[?]", #bytes + 1, bytes), #bytes)
    end
  end
end

return buffers
