--- The public interface. docs/lua.md is its manual.
local added_events = require "hookperf.runtime.added_events"
local arguments = require "hookperf.runtime.arguments"
local check = require "hookperf.base.check"
local clock = require "hookperf.runtime.clock"
local hooks = require "hookperf.runtime.hooks"
local int = require "hookperf.base.int"
local lookups = require "hookperf.runtime.lookups"
local native = require "hookperf.runtime.native"
local notes = require "hookperf.runtime.notes"
local options = require "hookperf.runtime.options"
local output = require "hookperf.runtime.output"
local schema = require "hookperf.base.schema"
local scripts = require "hookperf.runtime.scripts"
local timers = require "hookperf.runtime.timers"

local C, run, info, stream = native.C, native.run, native.info, native.stream

---@class hookperf
---@field state table the running script's own table
---@field arch string the recording's architecture, as `uname -m` gives it
---@field bpf hookperf.Bpf
---@field call_graph string? what -g or --call-graph chose, as `hp.event` takes it
---@field prints_json boolean whether --json was given. A top level that reads it accepts that flag
local hp = {}

---@type { pid: integer? }
hp.target = { pid = native.target_pid }

--- No value has this type, so an editor objects to any option that is not declared.
---@class hookperf.NoSuchOption

---@class hookperf.Options
---@field [string] hookperf.NoSuchOption

---@class hookperf.HookOptions: hookperf.Options
---@field ctx any passed to the hook as its second argument
---@field event string? a name or glob that narrows `filter` and `sample`
---@field name string? a later hook of this name on the point replaces this one

---@alias hookperf.HookOf<T> fun(argument: T, ctx: any): any

--- Registers a hook. Hooks run in the order of registration.
---@param point "snapshot"|"test"
---@param fn fun(argument: any, ctx: any): any
---@param opts hookperf.HookOptions?
---@return hookperf.HookHandle
---@overload fun(point: "filter", fn: hookperf.HookOf<hookperf.Sample>, opts: hookperf.HookOptions?): hookperf.HookHandle
---@overload fun(point: "sample", fn: hookperf.HookOf<hookperf.Sample>, opts: hookperf.HookOptions?): hookperf.HookHandle
---@overload fun(point: "record_start", fn: hookperf.HookOf<hookperf.Run>, opts: hookperf.HookOptions?): hookperf.HookHandle
---@overload fun(point: "record_end", fn: hookperf.HookOf<hookperf.Result>, opts: hookperf.HookOptions?): hookperf.HookHandle
---@overload fun(point: "fork", fn: hookperf.HookOf<hookperf.TaskEvent>, opts: hookperf.HookOptions?): hookperf.HookHandle
---@overload fun(point: "exec", fn: hookperf.HookOf<hookperf.TaskEvent>, opts: hookperf.HookOptions?): hookperf.HookHandle
---@overload fun(point: "exit", fn: hookperf.HookOf<hookperf.TaskEvent>, opts: hookperf.HookOptions?): hookperf.HookHandle
---@overload fun(point: "switch", fn: hookperf.HookOf<hookperf.Switch>, opts: hookperf.HookOptions?): hookperf.HookHandle
---@overload fun(point: "blocked", fn: hookperf.HookOf<hookperf.Blocked>, opts: hookperf.HookOptions?): hookperf.HookHandle
---@overload fun(point: "lost", fn: hookperf.HookOf<hookperf.Loss>, opts: hookperf.HookOptions?): hookperf.HookHandle
---@overload fun(point: "fault", fn: hookperf.HookOf<hookperf.Fault>, opts: hookperf.HookOptions?): hookperf.HookHandle
---@overload fun(point: "status", fn: hookperf.HookOf<hookperf.Counts>, opts: hookperf.HookOptions?): hookperf.HookHandle
function hp.on(point, fn, opts)
  local known = hooks.point(point, "hp.on")
  check.type(fn, "function", "hp.on: the hook")
  opts = check.options(opts, { ctx = "any", event = "string", name = "string" }, "hp.on")
  if opts.event and known.argument ~= "sample" then
    check.fail("hp.on: option 'event' is for 'filter' and 'sample', not for '%s'", point)
  end
  if point == "switch" and scripts.loaded and native.has_kernel and not info.has_switches then
    native.notice "context switches are not being recorded; start with --switch-events"
  elseif point == "blocked" then
    C.hp_list_blocked(run)
  end
  return hooks.add {
    point = known,
    script = scripts.current(),
    fn = fn,
    ctx = opts.ctx,
    name = opts.name,
    pattern = opts.event and check.text(opts.event, "hp.on: option 'event'"),
  }
end

--- The live hooks of a point. Kernel hooks are at "kernel", and those of `hp.user` at "user".
---@param point string
---@return hookperf.HookHandle[]
function hp.hooks(point)
  local handles = {}
  local known = point == "kernel" and hooks.kernel_point or point == "user" and hooks.user_point
  for i, hook in ipairs((known or hooks.point(point, "hp.hooks")).hooks) do
    handles[i] = hook.handle
  end
  return handles
end

--- Registers a timer, which is given the seconds since its last call.
---@param seconds number
---@param fn fun(elapsed: number)
---@return hookperf.HookHandle
function hp.every(seconds, fn)
  timers.check_interval(seconds, "hp.every")
  return timers.add(scripts.current(), seconds, check.type(fn, "function", "hp.every: the hook"))
end

--- Adds an event, as -e would. "default" is the events of -e, or else cycles or cpu-clock, and in
--- replay all. Its `opts` give way to the command line, and a rate is never forced on an -e.
---@param spec string
---@param opts hookperf.EventOptions?
---@return hookperf.Event
function hp.event(spec, opts)
  options.need_event_flags()
  local given, filter = check.options(opts, added_events.OPTIONS, "hp.event"), nil
  if type(given.filter) == "function" and spec ~= "default" then
    local fn = given.filter
    given.filter = nil
    filter = require("hookperf.kernel").add_filter(spec, fn, given)
  end
  return added_events.add(spec, given, filter)
end

---@class hookperf.KernelSample
---@field event string
---@field time integer nanoseconds since the recording began
---@field pid integer
---@field tid integer
---@field ppid integer
---@field uid integer
---@field gid integer
---@field cgroup hookperf.Int for `hp.cgroup_path`
---@field cpu integer
---@field comm string
---@field ip hookperf.Int
---@field stack_id integer? for `hp.stack`
---@field user_stack_id integer? the same for its user frames alone
---@field kernel_stack_id integer? and for its kernel frames
---@field fields table<string, any>
---@field task any a pointer to the kernel's `struct task_struct`

---@class hookperf.SpanSample: hookperf.KernelSample
---@field duration integer nanoseconds from the entry to the return
---@field entry any what the option `entry` has returned

---@class hookperf.KernelOptions: hookperf.Options
---@field everyone boolean? runs for every task and in interrupts, not only for the target
---@field record boolean? its events go into the run's file; without BPF it runs on their samples
---@field optional boolean? does without the probes that are missing or refused
---@field name string? a later kernel hook of this name replaces this one
---@field ctx any passed to the hook as its second argument

---@class hookperf.SpanOptions: hookperf.KernelOptions
---@field stack boolean? `s.stack_id` is that of the entry
---@field key (fun(s: hookperf.KernelSample, ctx: any): any)? pairs the ends, in place of the thread
---@field entry (fun(s: hookperf.KernelSample, ctx: any): any)? gives `s.entry`; false passes over

--- Runs a function in the kernel at each event, and records nothing. See docs/kernel.md.
---@param spec string events, as for -e
---@param fn fun(s: hookperf.KernelSample, ctx: any)
---@param opts hookperf.KernelOptions?
---@return hookperf.HookHandle
function hp.kernel(spec, fn, opts)
  return require("hookperf.kernel").add("hp.kernel", spec, fn, opts, hp.event)
end

--- Runs a function in the kernel when a call returns, with its entry's fields and `retval`. With
--- "A -> B" it runs at each B that follows an A, with the fields of both.
---@param spec string "A -> B", or entries: `syscalls:sys_enter_*`, `kprobe:` or `uprobe:`
---@param fn fun(s: hookperf.SpanSample, ctx: any)
---@param opts hookperf.SpanOptions?
---@return hookperf.HookHandle
function hp.span(spec, fn, opts)
  return require("hookperf.kernel").add("hp.span", spec, fn, opts, hp.event)
end

--- Gives a function that kernel code can call. Its arguments travel to `fn`, in user space.
---@generic F: function
---@param fn F
---@return F
function hp.user(fn)
  return require("hookperf.kernel.common.users").add(fn)
end

--- A table that kernel code and user space both index.
---@param opts hookperf.MapOptions?
---@return table<any, any>
function hp.map(opts)
  return require("hookperf.stores.map").new(opts)
end

--- Adds up values by key. With a name, it is printed at the end.
---@param name string?
---@param opts hookperf.AggregationOptions?
---@return hookperf.Aggregation
---@overload fun(opts: hookperf.AggregationOptions): hookperf.Aggregation
function hp.sum(name, opts)
  return require("hookperf.stores.aggregation").new("sum", name, opts)
end

--- Counts values in buckets that double, or in even ones.
---@param name string?
---@param opts hookperf.HistOptions?
---@return hookperf.Aggregation
---@overload fun(opts: hookperf.HistOptions): hookperf.Aggregation
function hp.hist(name, opts)
  return require("hookperf.stores.aggregation").new("hist", name, opts)
end

--- Keeps the count, total, minimum, maximum and mean of values.
---@param name string?
---@param opts hookperf.AggregationOptions?
---@return hookperf.Aggregation
---@overload fun(opts: hookperf.AggregationOptions): hookperf.Aggregation
function hp.summary(name, opts)
  return require("hookperf.stores.aggregation").new("summary", name, opts)
end

--- Keeps the count and the maximum of values, and any percentile within 3%.
---@param name string?
---@param opts hookperf.AggregationOptions?
---@return hookperf.Aggregation
---@overload fun(opts: hookperf.AggregationOptions): hookperf.Aggregation
function hp.percentiles(name, opts)
  return require("hookperf.stores.aggregation").new("percentiles", name, opts)
end

--- Keeps the named aggregations in a Prometheus text file. The path of --prometheus wins.
---@param path string
---@param opts hookperf.PrometheusOptions?
function hp.prometheus(path, opts)
  require("hookperf.prometheus").keep(path, opts)
end

--- Whether a probe, an event, or `fentry:NAME` works here. Without a kernel, everything does.
---@param spec string
---@return boolean
---@return string? reason why not
function hp.can_attach(spec)
  local function obstacle()
    return C.hp_bpf_try_target(native.bpf, spec) < 0 and native.failure() or ""
  end
  local question = "hp.can_attach " .. check.text(spec, "hp.can_attach: the event")
  local problem = notes.answer(question, obstacle, schema.text)
  if problem ~= "" then
    return false, problem
  end
  return true
end

--- Declares an option, and returns its `--set` value as the type of `default`, or else `default`.
---@generic T
---@param name string
---@param default T
---@param help string?
---@param limits hookperf.OptionLimits? a value outside them is a usage error
---@return T
function hp.option(name, default, help, limits)
  return options.declare(name, default, help, limits)
end

--- Says something on stderr, as hookperf does: escaped, and not under -q.
---@param format string for `string.format`; without more arguments, the text itself
---@param ... any
function hp.notice(format, ...)
  check.type(format, "string", "hp.notice: the format")
  io.stdout:flush()
  -- Only an indented line goes on with a message. The newlines of the arguments are escaped.
  format = format:gsub("\n$", ""):gsub("\n", "\n  ")
  native.notice("%s", select("#", ...) > 0 and format:format(...) or format)
end

---@class hookperf.ColumnOptions: hookperf.Options
---@field time boolean? puts the time of day before each row; in JSON, the seconds since 1970

--- Gives a function that prints one row: aligned and escaped, or under --json as a JSON line.
---@param names (string|hookperf.Column)[]
---@param opts hookperf.ColumnOptions?
---@return fun(...: any)
function hp.columns(names, opts)
  local has_time = check.options(opts, { time = "boolean" }, "hp.columns").time
  if has_time then
    names = { { "TIME", width = 12 }, unpack(check.type(names, "table", "hp.columns: the names")) }
  end
  local print_row, print_headings = require("hookperf.runtime.columns").new(names)
  hp.on("record_start", print_headings)
  if not has_time then
    return print_row
  end
  local date = require("hookperf.report").date
  return function(...)
    local now = clock.now()
    if info.prints_json then
      print_row(math.floor((clock.unix_time(now) or now / 1e9) * 1000) / 1000, ...)
    else
      print_row(date(now):match "%S+$", ...)
    end
  end
end

--- Ends the recording. No later sample is delivered or written.
---@param status integer? the exit status
function hp.stop(status)
  status = check.integer(status == nil and 0 or status, 0, 255, "hp.stop: the status")
  C.hp_stop(run, status)
  scripts.observe("stop", { status = status })
end

--- Disables the events, from now on; what has been captured still arrives.
function hp.pause()
  options.need_event_flags()
  C.hp_pause(run, true)
  scripts.observe("pause", {})
end

function hp.resume()
  options.need_event_flags()
  C.hp_pause(run, false)
  scripts.observe("resume", {})
end

--- The counts of `record_end`, so far.
---@return hookperf.Counts
function hp.stats()
  if stream.dispatching then
    local is_judged = scripts.running.point == hooks.points.sample
    C.hp_commit(run, stream.cursor + (is_judged and 1 or 0))
  end
  return arguments.add_counts({}, clock.now())
end

--- Holds a rolling window in memory, for snapshots. At top level, it also means no perf.data.
---@param window number|string seconds, or a time or size such as "500ms" or "64M"
function hp.keep_last(window)
  local text = type(window) == "number" and ("%.9f"):format(window) or window
  if C.hp_keep_last(run, check.text(text, "hp.keep_last: the window")) ~= 0 then
    check.fail("hp.keep_last: %s", native.failure())
  end
end

--- Writes the window, up to and including the current sample, as a file that stands alone.
---@param path string? by default, the output's name with the date and time
---@return string? path
---@return string? reason why it could not be written
function hp.snapshot(path)
  if path ~= nil and check.text(path, "hp.snapshot: the path") == "-" then
    check.fail "hp.snapshot: a snapshot is a file; name one"
  elseif not C.hp_keeps_window(run) then
    check.fail "hp.snapshot: there is no window; call hp.keep_last, or pass --keep-last"
  end
  local written = native.string(C.hp_snapshot(run, path))
  if not written then
    local reason = native.failure()
    C.hp_log(true, "no snapshot: " .. reason)
    return nil, reason
  end
  scripts.observe("snapshot", { path = path })
  return written
end

--- A file that appears whole at each `commit`, and is safe to write as root in a shared directory.
--- Finds out at once whether the path can be written, and leaves nothing there. "-" is stdout.
---@param path string
---@param opts hookperf.OutputOptions?
---@return hookperf.Output? file
---@return string? reason
function hp.output(path, opts)
  if check.options(opts, { required = "boolean" }, "hp.output").required then
    return output.require(path)
  end
  return output.open(path)
end

hp.now = clock.now

--- A BPF timestamp, from `bpf_ktime_get_ns`, on the recording's clock.
---@param ktime hookperf.Int
---@return number
function hp.time(ktime)
  return clock.from_raw(int.to_uint64(check.whole(ktime, "hp.time: the timestamp")))
end

--- A time of the recording as seconds since 1970; nil if the recording has no date.
---@param time number
---@return number?
function hp.unix_time(time)
  return clock.unix_time(check.type(time, "number", "hp.unix_time: the time"))
end

--- Brings the result of cdata arithmetic back to the form in which hookperf gives integers.
---@param value hookperf.Int
---@return hookperf.Int
function hp.int(value) return check.whole(value, "hp.int: the value") end

hp.syscall_name, hp.errno_name = lookups.syscall_name, lookups.errno_name
hp.cgroup_path, hp.variable_name = lookups.cgroup_path, lookups.variable_name
hp.symbolize, hp.stack = lookups.symbolize, lookups.stack

--- An enum's numbers by their names, and its names by their numbers.
---@param type string such as "enum skb_drop_reason"
---@param binary string? a program or a library, as a probe names it; by default, the kernel
---@return table<string|hookperf.Int, any>
function hp.enum(type, binary)
  return require("hookperf.types.enums").table_of(type, binary)
end

--- Puts a language's own frames into stacks.
---@param module hookperf.Runtime
---@return hookperf.HookHandle
function hp.runtime(module) return require("hookperf.runtimes").add(module) end

--- The target's threads as they are now, with the stacks of the blocked ones. None is stopped.
---@return hookperf.Thread[]?
---@return string? reason why there is no list
function hp.threads()
  if not native.has_kernel then
    return nil, "only a running target has threads to look at; name one with -p"
  end
  options.need_event_flags()
  return require("hookperf.runtime.threads").list()
end

--- Saves all that the modules of `hp.runtime` read of the blocked threads, for `run:stacks`.
---@param path string
---@return true? ok
---@return string? reason
function hp.save_memory(path)
  if not native.has_kernel then
    return nil, "only a running target has memory to save; name one with -p"
  end
  options.need_event_flags()
  return require "hookperf.runtimes.capture"(path)
end

-- Returned apart from this call, or an editor would take any name for a member of `hp`.
setmetatable(hp, {
  __index = function(_, name)
    if name == "state" then
      return scripts.current().state
    elseif name == "arch" then
      return native.string(C.hp_arch(run))
    elseif name == "call_graph" then
      options.need_event_flags()
      return native.string(info.call_graph)
    elseif name == "prints_json" then
      native.shared.can_print_json = true
      return info.prints_json
    elseif name == "bpf" then
      options.need_event_flags()
      -- Loaded on demand, to keep the start of other scripts short.
      rawset(hp, "bpf", require "hookperf.bpf")
      return hp.bpf
    end
    return require("hookperf.kernel.compiler.builtins").stand_ins[name]
  end,
  __newindex = function(_, name, value)
    if name == "state" then
      scripts.current().state = check.type(value, "table", "hp.state")
    else
      rawset(hp, name, value)
    end
  end,
})

return hp
