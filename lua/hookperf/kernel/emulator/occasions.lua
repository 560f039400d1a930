--- What a hook is given where there is no kernel. An *occasion* is one event: `member` and `field`
--- give what the hook may read of it.
local ffi = require "ffi"
local frames = require "hookperf.runtime.frames"
local native = require "hookperf.runtime.native"
local sample = require "hookperf.runtime.sample"
local stack_ids = require "hookperf.runtime.stack_ids"

local C, shared, stream, cast = native.C, native.shared, native.stream, ffi.cast

---@class hookperf.Occasion
---@field event hookperf.EventInfo
---@field exit hookperf.EventInfo? of a span, whose `event` is its entry
---@field ends table? stands for those two together
---@field is_arrow boolean? then it has the fields of both
---@field member fun(name: string): any
---@field field fun(name: string): any
---@field field_names string[]
---@field describe (fun(self: any, site: any, unit: hookperf.Unit): hookperf.KernelEvent)? if saved
---@field helpers hookperf.Helpers? likewise
---@field is_fed boolean? by a spec, so that its values are all that tells their types

local occasions = {}

--- The one that hooks are running for, if it is fed or the end of a span.
---@type hookperf.Occasion
occasions.present = nil

local RECORDED = { time = true, pid = true, tid = true, cpu = true, comm = true }
RECORDED.ip, RECORDED.stack_id, RECORDED.cgroup = true, true, true

--- Whether each half of a stack is the kernel's.
local HALVES = { kernel_stack_id = true, user_stack_id = false }

---@param name string a key of HALVES
---@param id integer?
---@return integer?
local function half_of(name, id)
  return id and stack_ids.half(id, frames.of_id(id) or {}, HALVES[name])
end

---@param name string
---@return any
local function recorded_member(name)
  if HALVES[name] ~= nil then
    return half_of(name, recorded_member "stack_id")
  end
  return RECORDED[name] and cast(sample.View, shared.serial)[name] or nil
end

--- The sample at the cursor, of a replay.
---@param event hookperf.EventInfo
---@return hookperf.Occasion
function occasions.recorded(event)
  local fields = event.fields
  local function field(name)
    if name == "syscall" and fields.id and not fields.syscall then
      local id, pid = field "id", stream.samples[stream.cursor].pid
      return id >= 0 and C.hp_is_32_bit(native.run, pid) and id + C.HP_SYSCALL_32 or id
    end
    return fields[name] and fields[name]:read(stream.samples[stream.cursor])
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
    is_fed = true,
    field_names = names,
    member = function(name)
      return HALVES[name] ~= nil and half_of(name, given.stack_id) or given[name]
    end,
    field = function(name)
      return fields[name == "syscall" and not fields.syscall and "id" or name]
    end,
  }
end

--- What a span keeps of its entry.
---@param entry hookperf.Occasion
---@param keeps_stack boolean?
---@return table
function occasions.save(entry, keeps_stack)
  local saved = { event = entry.event, time = entry.member "time", fields = {} }
  saved.stack_id, saved.keeps_stack = keeps_stack and entry.member "stack_id" or nil, keeps_stack
  for _, name in ipairs(entry.field_names) do
    saved.fields[name] = entry.field(name)
  end
  saved.fields.syscall = entry.field "syscall"
  return saved
end

---@type table<hookperf.EventInfo, table<hookperf.EventInfo, table>>
local all_ends = {}

---@param entry hookperf.EventInfo
---@param exit hookperf.EventInfo
---@return table
local function ends_of(entry, exit)
  all_ends[entry] = all_ends[entry] or {}
  all_ends[entry][exit] = all_ends[entry][exit] or {}
  return all_ends[entry][exit]
end

--- An end, with what was saved at its entry.
---@param saved table
---@param exit hookperf.Occasion
---@return hookperf.Occasion
function occasions.span(saved, exit)
  local function member(name)
    if name == "duration" then
      return saved.time and exit.member "time" - saved.time
    elseif name == "entry" or name == "stack_id" and saved.keeps_stack then
      return saved[name]
    elseif HALVES[name] ~= nil and saved.keeps_stack then
      return half_of(name, saved.stack_id)
    end
    return exit.member(name)
  end
  local function field(name)
    local own, is_result = saved.fields[name], name == "retval"
    if saved.is_arrow and type(own) ~= "nil" or not (saved.is_arrow or is_result) then
      return own
    end
    local other = exit.field(name)
    if is_result and type(other) == "nil" then
      return exit.field "ret"
    end
    return other
  end
  return {
    event = saved.event,
    exit = exit.event,
    ends = ends_of(saved.event, exit.event),
    is_arrow = saved.is_arrow,
    is_fed = exit.is_fed,
    member = member,
    field = field,
  }
end

--- The threads that a spec has shown to be the target's.
local target_threads = {}

---@param occasion hookperf.Occasion
function occasions.note_thread(occasion)
  if occasion.member "pid" == native.target_pid and occasion.member "tid" then
    target_threads[occasion.member "tid"] = true
  end
end

--- All that was recorded is of the target.
---@param tid integer? by default, the present one
---@return boolean
function occasions.is_target(_, tid)
  if native.has_kernel or native.info.is_replay or not native.target_pid then
    return true
  end
  tid = tid or occasions.present.member "tid"
  return tid == native.target_pid or target_threads[tid] == true
end

return occasions
