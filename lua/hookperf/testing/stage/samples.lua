--- Finds the event of a spec's sample, and lays the sample out for the fed source to encode.
local buffer = require "string.buffer"
local check = require "hookperf.base.check"
local events = require "hookperf.runtime.events"
local ffi = require "ffi"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"

local C, run = native.C, native.run

local samples = {}

---@param index integer of an event that has just been added
---@param is_seen fun(event: hookperf.EventInfo): boolean? whether it is among those of the script
---@return hookperf.EventInfo
local function added(index, is_seen)
  events.all()
  hooks.revise()
  local declared = scripts.all[1].events
  if declared then
    declared[index] = is_seen(events.by_index[index]) or nil
  end
  return events.by_index[index]
end

---@param test fun(event: hookperf.EventInfo): any
---@return hookperf.EventInfo? event the last that passes
local function find(test)
  local found
  for _, event in ipairs(events.all()) do
    found = test(event) and event or found
  end
  return found
end

---@param name string
---@return hookperf.EventInfo?
local function named(name)
  return find(function(event) return not event.is_hidden and event.name == name end)
end

---@param event hookperf.EventInfo
---@return boolean
local function matches_a_declaration(event)
  return nil ~= find(function(other)
    return scripts.all[1].events[other.index] and events.matches(event, other.name)
  end)
end

--- The event of that name, with or without its terms and modifiers. An unknown one is added.
---@param name string? nil for the one that `hookperf record` would choose, or the script's first
---@return hookperf.EventInfo
function samples.event(name)
  local has_default = find(function(event) return event.name == "*" end) and named "cpu-clock"
  name = name or has_default and "cpu-clock"
    or events.names()[1]
    or check.fail "the script declares no event by its name; give the sample an `event`"
  ---@cast name string
  return named(name)
    or not name:find "[*?[]" and find(function(event)
      return not event.is_hidden and events.matches(event, name)
    end)
    or added(C.hp_fed_add_event(run, name), matches_a_declaration)
end

--- Takes in the events of a file.
---@param names string[]
---@param selected table<string, true> those that the script's declarations select
---@param only boolean whether they take the place of all others
function samples.adopt(names, selected, only)
  if only then
    C.hp_fed_hide_events(run)
  end
  for _, name in ipairs(names) do
    if only or not named(name) then
      added(C.hp_fed_add_event(run, name), function() return selected[name] end)
    end
  end
end

---@param frame { kernel: boolean?, generated: boolean?, runtime: string? }
---@return integer
local function kind_of(frame)
  return frame.kernel and C.HP_FRAME_KERNEL or frame.runtime and C.HP_FRAME_RUNTIME
    or frame.generated and C.HP_FRAME_GENERATED or C.HP_FRAME_NATIVE
end

---@param frames hookperf.Frame[]
---@param id integer zero if they are no stack
function samples.add_frames(frames, id)
  local items = ffi.new("struct hp_frame[?]", #frames, frames) ---@type any
  for i, frame in ipairs(frames) do
    items[i - 1].has_function_start = frame.function_start ~= nil
    items[i - 1].is_stepped = frame.runtime and frame.generated or false
    items[i - 1].kind = kind_of(frame)
  end
  C.hp_fed_add_frames(run, ffi.new("struct hp_frames", items, #frames), id)
end

local stack_ids, stack_keys, last_stack_id = {}, {}, 0

---@param frames hookperf.Frame[]
---@param id integer? the spec's choice
---@return integer id otherwise the same for equal stacks
function samples.add_stack(frames, id)
  local parts = {}
  for i, frame in ipairs(frames) do
    parts[i] = {
      frame.addr, frame.offset, frame.kernel, frame.symbol or false, frame.dso or false,
      frame.inlined or false, frame.signature or false, frame.file or false, frame.line or false,
      frame.runtime or false,
    }
  end
  local key = buffer.encode(parts)
  id = id or stack_ids[key] or last_stack_id + 1
  if (stack_keys[id] or key) ~= key then
    check.fail("stack_id %d is that of another stack", id)
  end
  stack_keys[id], stack_ids[key], last_stack_id = key, id, math.max(last_stack_id, id)
  samples.add_frames(frames, id)
  return id
end

-- Far from the ids that a spec is likely to choose.
local cgroup_ids, last_cgroup_id = {}, 2 ^ 40

---@param path string
---@param id hookperf.Int? by default, one is made up
---@return hookperf.Int id
function samples.add_cgroup(path, id)
  if not (id or cgroup_ids[path]) then
    last_cgroup_id = last_cgroup_id + 1
  end
  cgroup_ids[path] = id or cgroup_ids[path] or last_cgroup_id
  C.hp_fed_add_cgroup(run, cgroup_ids[path], path)
  return cgroup_ids[path]
end

---@param numbers hookperf.Int[]
---@return string bytes
---@return boolean is_signed
local function encode_integers(numbers)
  local words, is_signed = ffi.new("uint64_t[?]", #numbers), false ---@type any, boolean
  for i, number in ipairs(numbers) do
    words[i - 1], is_signed = 0LL + number, is_signed or number < 0
  end
  return ffi.string(words, 8 * #numbers), is_signed
end

--- As in a tracepoint's data: a word for each field, and then the strings and lists.
---@param fields table<string, any>
---@return table[] format each the members of a `struct hp_field`
---@return string data
local function encode_fields(fields)
  local format, words, rest = {}, {}, ""
  for name in pairs(fields) do
    format[#format + 1] = { name = name, width = 8, kind = C.HP_FIELD_INTEGER }
  end
  table.sort(format, function(a, b) return a.name < b.name end)
  for i, field in ipairs(format) do
    local value, bytes = fields[field.name], nil
    field.offset = 8 * (i - 1)
    if type(value) == "string" then
      field.kind, bytes = C.HP_FIELD_BYTES, value
    elseif type(value) == "table" then
      field.kind, bytes, field.is_signed = C.HP_FIELD_LIST, encode_integers(value)
    end
    if bytes then
      field.place, rest = C.HP_FIELD_DYNAMIC, rest .. bytes
      words[i] = encode_integers { #bytes * 2 ^ 16 + 8 * #format + #rest - #bytes }
    else
      words[i], field.is_signed = encode_integers { value }
    end
  end
  return format, table.concat(words) .. rest
end

---@type table<string, hookperf.EventInfo> by event, members and fields
local layouts = {}

---@param event hookperf.EventInfo
---@param sample table
---@param format table[]
---@return hookperf.EventInfo twin the event that has just those members and fields
local function layout_of(event, sample, format)
  local info = { field_count = #format } ---@type table<string, any>
  local key = { event.index } ---@type any[]
  for _, member in ipairs { "time", "ip", "addr", "period", "cgroup" } do
    info["has_" .. member], key[#key + 1] = sample[member] ~= nil, sample[member] ~= nil
  end
  for _, field in ipairs(format) do
    key[#key + 1] = { field.name, field.kind, field.is_signed or false }
  end
  local text = buffer.encode(key)
  if not layouts[text] then
    info.fields = ffi.new("struct hp_field[?]", #format, format)
    local index = C.hp_fed_add_layout(run, event.index, ffi.new("struct hp_event_info", info))
    layouts[text] = added(index, function() return scripts.all[1].events[event.index] end)
  end
  return layouts[text]
end

---@param event hookperf.EventInfo
---@param sample table with all the members that it is to have
function samples.queue(event, sample)
  local format, data = encode_fields(sample.fields or {})
  local cgroup = encode_integers { sample.cgroup }
  local record = ffi.new("struct hp_sample", {
    event = layout_of(event, sample, format).index,
    time = native.stream.origin + (0LL + (sample.time or 0)),
    ip = sample.ip, addr = sample.addr, period = sample.period,
    pid = sample.pid or -1, tid = sample.tid or -1, cpu = sample.cpu or -1,
    kernel = sample.kernel, truncated = sample.truncated, partial = sample.partial,
    raw = data, raw_size = #data, rest = cgroup,
  })
  local leaf = ffi.new("struct hp_frame", {
    addr = sample.ip, offset = sample.offset, kind = kind_of(sample),
    symbol = sample.symbol, dso = sample.dso,
  })
  if C.hp_fed_add_sample(run, record, leaf, sample.comm, sample.stack_id or 0) < 0 then
    check.fail("%s, with %d bytes of fields", native.failure(), #data)
  end
end

return samples
