--- Builds what hooks are given, for each kind of argument in src/script/points.h.
local events = require "hookperf.runtime.events"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"

local info, stream = native.info, native.stream

---@class hookperf.Counts
---@field samples integer kept
---@field dropped integer by filters
---@field lost integer
---@field skipped integer kept, but not seen by hooks
---@field duration number nanoseconds

---@class hookperf.Run
---@field events string[]
---@field output string?
---@field live boolean
---@field origin hookperf.Int the raw clock at time 0
---@field start number? where the records begin, if that is after time 0

---@class hookperf.Result: hookperf.Run, hookperf.Counts
---@field exit_status integer? the workload's, if it ended by itself

---@class hookperf.TaskEvent
---@field pid integer
---@field tid integer
---@field ppid integer?
---@field comm string?
---@field time number

---@class hookperf.Switch
---@field pid integer?
---@field tid integer?
---@field comm string?
---@field cpu integer?
---@field time number
---@field out boolean
---@field preempt boolean

---@class hookperf.Blocked
---@field pid integer
---@field tid integer
---@field kernel_tid integer? its id in the fields of tracepoints, which differs in a container
---@field comm string?
---@field time number from which its wait counts
---@field stack_id integer?
---@field futex hookperf.Int? the address that it waits on
---@field futex_op integer? these are the arguments of that call
---@field futex_value integer?

---@class hookperf.Loss
---@field count integer
---@field cpu integer?
---@field time number
---@field reason "ring"|"bpf"|"skipped"

local arguments = {}

---@param into table
---@param duration number
---@return table into
function arguments.add_counts(into, duration)
  for _, name in ipairs { "samples", "dropped", "lost", "skipped" } do
    into[name] = int.unsigned(info.counts[name])
  end
  into.duration = duration
  return into
end

---@return hookperf.Run
function arguments.run()
  return {
    events = events.names(),
    output = native.string(info.output),
    live = info.live,
    origin = int.unsigned(stream.origin),
    start = info.start > 0 and info.start or nil,
  }
end

---@return hookperf.Result
function arguments.result()
  local result = arguments.add_counts(arguments.run(), stream.now)
  result.exit_status = native.id(info.exit_status)
  return result
end

---@return hookperf.Counts
function arguments.counts()
  return arguments.add_counts({}, stream.now)
end

function arguments.none() end

---@param pointer lightuserdata
---@return { path: string, samples: integer }
function arguments.file(pointer)
  local file = ffi.cast("const struct hp_file *", pointer) --[[@as any]]
  return { path = ffi.string(file.path), samples = int.unsigned(file.samples) }
end

local TaskEvent = ffi.typeof "const struct hp_task_event *"
local Switch = ffi.typeof "const struct hp_switch_event *"
local Loss = ffi.typeof "const struct hp_loss *"

---@param pointer lightuserdata
---@return hookperf.TaskEvent
function arguments.task(pointer)
  local task = ffi.cast(TaskEvent, pointer) --[[@as any]]
  return {
    pid = native.id(task.pid),
    tid = native.id(task.tid),
    ppid = native.id(task.ppid),
    comm = native.string(task.comm),
    time = stream.now,
  }
end

---@param pointer lightuserdata
---@return hookperf.Switch
function arguments.switch(pointer)
  local switch = ffi.cast(Switch, pointer) --[[@as any]]
  return {
    pid = native.id(switch.pid),
    tid = native.id(switch.tid),
    comm = native.string(switch.comm),
    cpu = native.id(switch.cpu),
    time = stream.now,
    out = switch.out,
    preempt = switch.preempt,
  }
end

---@param pointer lightuserdata
---@return hookperf.Blocked
function arguments.blocked(pointer)
  local thread = ffi.cast("const struct hp_blocked_event *", pointer) --[[@as any]]
  return {
    pid = thread.pid,
    tid = thread.tid,
    kernel_tid = native.id(thread.kernel_tid),
    comm = native.string(thread.comm),
    time = stream.now,
    stack_id = thread.stack_id > 0 and thread.stack_id or nil,
    futex = thread.futex > 0 and int.unsigned(thread.futex) or nil,
    futex_op = thread.futex > 0 and thread.futex_op or nil,
    futex_value = thread.futex > 0 and thread.futex_value or nil,
  }
end

---@param pointer lightuserdata
---@return hookperf.Loss
function arguments.loss(pointer)
  local loss = ffi.cast(Loss, pointer) --[[@as any]]
  return {
    count = int.unsigned(loss.count) --[[@as integer]],
    cpu = native.id(loss.cpu),
    time = stream.now,
    reason = ffi.string(loss.reason),
  }
end

return arguments
