--- The sample that hooks are given. It is a view: it holds nothing but the serial of the call it
--- was made for, and each member is read from the batch when it is asked for. So the JIT never
--- has to allocate it, and a view that outlives its call raises instead of showing another sample.
local check = require "hookperf.base.check"
local clear = require "table.clear"
local clock = require "hookperf.runtime.clock"
local events = require "hookperf.runtime.events"
local ffi = require "ffi"
local fields_json = require "hookperf.runtime.fields_json"
local frames = require "hookperf.runtime.frames"
local int = require "hookperf.base.int"
local json = require "hookperf.base.json"
local native = require "hookperf.runtime.native"

local C, run, shared, stream = native.C, native.run, native.shared, native.stream
local samples, by_index, id_of = stream.samples, events.by_index, native.id

---@class hookperf.Sample
---@field event string
---@field time number? nanoseconds since the recording began
---@field pid integer?
---@field tid integer?
---@field cpu integer?
---@field period hookperf.Int?
---@field ip hookperf.Int?
---@field addr hookperf.Int?
---@field kernel boolean
---@field comm string?
---@field cgroup hookperf.Int? an id, for `hp.cgroup_path`
---@field symbol string?
---@field dso string?
---@field fields table<string, any>
---@field stack_id integer?
---@field truncated boolean
---@field partial boolean whether the user stack is known to stop short of its root
---@field stack fun(self: any, opts: hookperf.StackOptions?, list: table?): hookperf.Frame[]?
---@field path_id fun(self: hookperf.Sample): integer?
---@field copy fun(self: hookperf.Sample): hookperf.Sample

-- A view is the serial itself, as a pointer to nothing: the JIT tracks that across C calls.
local View, FieldsView = ffi.typeof "struct hp_view *", ffi.typeof "struct hp_fields_view *"
local cast, intptr, tonumber = ffi.cast, ffi.typeof "intptr_t", tonumber

---@param view any
---@return boolean
local function is_current(view)
  return tonumber(cast(intptr, view)) == shared.serial
end

---@param view any
---@return any sample the `struct hp_sample` that the view stands for
local function current(view)
  if not is_current(view) then
    check.fail "this sample expired when its hook returned; keep s:copy() instead"
  end
  return samples[stream.cursor]
end

local function leaf(sample)
  return C.hp_locate(run, sample.ip, sample.pid, sample.kernel, C.HP_NAMES).items
end

---@type table<string, fun(sample: any): any>
local members = {
  event = function(sample) return by_index[sample.event].name end,
  pid = function(sample) return id_of(sample.pid) end,
  tid = function(sample) return id_of(sample.tid) end,
  cpu = function(sample) return id_of(sample.cpu) end,
  kernel = function(sample) return sample.kernel end,
  truncated = function(sample) return sample.truncated end,
  partial = function(sample) return (C.hp_sample_is_partial(run, sample)) end,
  symbol = function(sample) return native.string(leaf(sample).symbol) end,
  dso = function(sample) return native.string(leaf(sample).dso) end,
}

--- By tid. No name changes within a batch, and a lookup here is far cheaper than making a string.
---@type table<integer, string?>
local comms = {}

function members.comm(sample)
  local comm = comms[sample.tid]
  if not comm then
    comm = native.string(C.hp_comm(run, sample.tid))
    comms[sample.tid] = comm
  end
  return comm
end

function members.time(sample)
  return by_index[sample.event].has_time and clock.from_raw(sample.time) or nil
end

function members.period(sample)
  return by_index[sample.event].has_period and int.unsigned(sample.period) or nil
end

function members.ip(sample)
  return by_index[sample.event].has_ip and int.unsigned(sample.ip) or nil
end

function members.addr(sample)
  return by_index[sample.event].has_addr and int.unsigned(sample.addr) or nil
end

---@param sample any
---@param is_asked_for boolean else it is only copied, and its absence needs no notice
---@return hookperf.Int?
local function cgroup_of(sample, is_asked_for)
  local id = C.hp_sample_cgroup(run, sample, is_asked_for)
  return id ~= 0 and int.unsigned(id) or nil
end

function members.cgroup(sample) return (cgroup_of(sample, true)) end

function members.stack_id(sample)
  local id = C.hp_sample_stack_id(run, nil, sample, C.HP_BY_ADDRESSES)
  return id > 0 and id or nil
end

function members.fields()
  return (cast(FieldsView, shared.serial))
end

local function copy_fields(sample)
  local event, copy = by_index[sample.event], {}
  for _, name in ipairs(event.field_names) do
    copy[name] = event.fields[name]:read(sample)
  end
  return copy
end

---@type table<string, function>
local methods = {}

local function fail_member(name)
  local known = check.names(members) .. ", " .. check.names(methods)
  check.fail("a sample has no member %s; it has: %s", check.describe(name), known)
end

local Copy = {}

function Copy.__index(_, name)
  return methods[name] or (not members[name] and fail_member(name)) or nil
end

--- Whether `self` is a copy rather than a view.
local function is_copy(self, method)
  -- In this order, because LuaJIT cannot compile `getmetatable` of a view.
  if ffi.istype(View, self) then
    return false
  elseif getmetatable(self) ~= Copy then
    check.fail("%s is a method: call it as s:%s()", method, method)
  end
  return true
end

function methods.stack(self, opts, list)
  local source = frames.wants_source(opts, "s:stack")
  frames.check_list(list, "s:stack")
  if is_copy(self, "stack") then
    local id = self.stack_id
    if type(id) ~= "number" then
      return nil
    end
    return frames.list(C.hp_stack(run, nil, id, source and C.HP_SOURCE or C.HP_NAMES), list, source)
  end
  return frames.list(C.hp_sample_stack(run, current(self), source), list, source)
end

function methods.path_id(self)
  if is_copy(self, "path_id") then
    return self.stack_id
  end
  local id = C.hp_sample_stack_id(run, nil, current(self), C.HP_BY_PATH)
  return id > 0 and id or nil
end

---@param self any
function methods.copy(self)
  local is_view = not is_copy(self, "copy")
  local copy = {} ---@type table<string, any>
  for name in pairs(members) do
    if is_view and name == "cgroup" then
      copy[name] = cgroup_of(current(self), false)
    else
      copy[name] = self[name]
    end
  end
  copy.fields = {}
  for name, value in pairs(self.fields) do
    copy.fields[name] = value
  end
  return setmetatable(copy, Copy)
end

local function refuse_change()
  check.fail "a sample cannot be changed; change s:copy() instead"
end

--- The time budget puts a test into a trace at each change of line or function. So the members
--- that most hooks read are spelled out here, where the JIT folds the comparisons away.
local function index(view, name)
  if name == "tid" or name == "pid" or name == "cpu" then
    local id = tonumber(cast(intptr, view)) == shared.serial and samples[stream.cursor][name] or -1
    if id >= 0 then
      return id
    end
  end
  local member = members[name]
  if member then
    return member(current(view))
  end
  return methods[name] or fail_member(name)
end

ffi.metatype("struct hp_view", {
  __index = index,
  __newindex = refuse_change,
  __pairs = function(view) return pairs(view:copy()) end,
  __tostring = function(view)
    return is_current(view) and "sample: " .. view.event or "sample: expired"
  end,
})

ffi.metatype("struct hp_fields_view", {
  __index = function(view, name)
    local sample = current(view)
    local field = by_index[sample.event].fields[name]
    return field and field:read(sample)
  end,
  __newindex = refuse_change,
  __pairs = function(view) return pairs(copy_fields(current(view))) end,
  __tostring = function() return "fields" end,
})

function json.of_view(view)
  if ffi.istype(FieldsView, view) then
    local sample = current(view)
    return (fields_json(by_index[sample.event], sample))
  end
  return nil
end

return {
  View = View,
  begin_batch = function() clear(comms) end,
}
