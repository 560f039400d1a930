--- What a hook is given where there is no kernel. An *occasion* is one event: `member` and `field`
--- give what the hook may read of it.
local bit = require "bit"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"
local operations = require "hookperf.kernel.emulator.operations"
local pointer = require "hookperf.kernel.emulator.pointer"
local sample = require "hookperf.runtime.sample"
local scalars = require "hookperf.kernel.common.scalars"

local C, stream = native.C, native.stream

---@class hookperf.Occasion
---@field event hookperf.EventInfo
---@field member fun(name: string): any
---@field field fun(name: string): any
---@field field_names string[]

local occasions = {}

--- By event and field: what gives a recorded value the type that it has in the kernel.
---@type table<hookperf.EventInfo, table<string, fun(value: any): any>>
local converters = {}

---@param event hookperf.EventInfo
---@return table<string, fun(value: any): any>
local function converters_of(event)
  local info, by_name = C.hp_event_info(native.run, event.index), {}
  for i = 0, info.field_count - 1 do
    local field = info.fields[i]
    local text = field.kind == C.HP_FIELD_INTEGER and native.string(field.type) or ""
    local pointee, size, is_signed = scalars.pointee(text), scalars.of_argument(text)
    if pointee then
      local stride = pointer.stride_of(pointee)
      by_name[ffi.string(field.name)] = function(value) return pointer.new(value, stride) end
    elseif text ~= "" and event.name:find "^syscalls:" then
      by_name[ffi.string(field.name)] = function(value)
        local raised = bit.lshift(0LL + value, 64 - 8 * size)
        local bits = ffi.cast(is_signed and "int64_t" or "uint64_t", raised) --[[@as integer]]
        return is_signed and int.signed(bit.arshift(bits, 64 - 8 * size))
          or int.unsigned(bit.rshift(bits, 64 - 8 * size))
      end
    end
  end
  return by_name
end

local RECORDED = { event = true, time = true, pid = true, tid = true, cpu = true, comm = true }
RECORDED.ip, RECORDED.stack_id = true, true

---@param name string
---@return any
local function recorded_member(name)
  return RECORDED[name] and ffi.cast(sample.View, native.shared.serial)[name] or nil
end

--- The sample at the cursor, of a replay.
---@param event hookperf.EventInfo
---@return hookperf.Occasion
function occasions.recorded(event)
  converters[event] = converters[event] or converters_of(event)
  local convert, fields = converters[event], event.fields
  local function field(name)
    if name == "syscall" and fields.id and not fields.syscall then
      local id, pid = field "id", stream.samples[stream.cursor].pid
      return id >= 0 and C.hp_is_32_bit(native.run, pid) and id + C.HP_SYSCALL_32 or id
    end
    local value = fields[name] and fields[name]:read(stream.samples[stream.cursor])
    return value and convert[name] and convert[name](value) or operations.own(value)
  end
  return { event = event, member = recorded_member, field = field, field_names = event.field_names }
end

--- A sample of a spec's.
---@param event hookperf.EventInfo
---@param given table
---@return hookperf.Occasion
function occasions.given(event, given)
  local fields, names = given.fields or {}, {}
  for name in pairs(fields) do
    names[#names + 1] = name
  end
  return {
    event = event,
    field_names = names,
    member = function(name)
      return name == "event" and event.name or pointer.of_given(given[name])
    end,
    field = function(name)
      local is_id = name == "syscall" and not fields.syscall
      return operations.own(pointer.of_given(fields[is_id and "id" or name], true))
    end,
  }
end

--- What a span keeps of its entry.
---@param entry hookperf.Occasion
---@param keeps_stack boolean?
---@return table
function occasions.save(entry, keeps_stack)
  local saved = { event = entry.member "event", time = entry.member "time", fields = {} }
  saved.stack_id, saved.keeps_stack = keeps_stack and entry.member "stack_id" or nil, keeps_stack
  for _, name in ipairs(entry.field_names) do
    saved.fields[name] = entry.field(name)
  end
  saved.fields.syscall = entry.field "syscall"
  return saved
end

--- A return, with what was saved at its entry.
---@param saved table
---@param exit hookperf.Occasion
---@return hookperf.Occasion
function occasions.span(saved, exit)
  local function member(name)
    if name == "duration" then
      return saved.time and exit.member "time" - saved.time
    elseif name == "event" or name == "stack_id" and saved.keeps_stack then
      return saved[name]
    end
    return exit.member(name)
  end
  local function field(name)
    if name == "retval" then
      return exit.field "retval" or exit.field "ret"
    end
    return saved.fields[name]
  end
  return { event = exit.event, member = member, field = field, field_names = {} }
end

--- The hook's `s`.
---@param occasion hookperf.Occasion
---@return table
function occasions.view(occasion)
  local fields = operations.view(occasion.field)
  return operations.view(
    function(name) return name == "fields" and fields or occasion.member(name) end
  )
end

return occasions
