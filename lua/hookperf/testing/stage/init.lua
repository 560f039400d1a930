--- The spec harness inside `hookperf test --stage`: turns a spec's requests into steps of the fed
--- source. It is a coroutine, which yields to let the run take each step.
local calls = require "hookperf.runtime.calls"
local channel = require "hookperf.testing.channel"
local check = require "hookperf.base.check"
local clock = require "hookperf.runtime.clock"
local copy_of = require "hookperf.base.copy_of"
local ffi = require "ffi"
local hooks = require "hookperf.runtime.hooks"
local maps = require "hookperf.testing.stage.maps"
local members = require "hookperf.testing.members"
local native = require "hookperf.runtime.native"
local samples = require "hookperf.testing.stage.samples"
local scripts = require "hookperf.runtime.scripts"

local C, run, stream, counts = native.C, native.run, native.stream, native.info.counts
local fed, stdout, yield = C.hp_fed(run), io.stdout, coroutine.yield

local faults, actions, closed_events, is_paused = {}, {}, {}, false

---@diagnostic disable-next-line: duplicate-set-field -- it is there to be replaced
function scripts.observe(kind, details)
  if kind == "fault" then
    table.insert(faults, details)
  elseif kind == "close" then
    closed_events[details] = true
  else
    table.insert(actions, copy_of(details, { kind = kind, time = clock.now() }))
    is_paused = kind == "pause" or is_paused and kind ~= "resume"
  end
end

--- What hookperf.testing can ask for.
local requests = {
  faults = function() return faults end,
  actions = function() return actions end,
  find_map = maps.find,
  get_global = function(...) return require("hookperf.testing.stage.globals").get(...) end,
  set_global = function(...) require("hookperf.testing.stage.globals").set(...) end,
}

--- The first request, whose answer says that the top level has run.
function requests.load()
  if native.shared.own_runtimes > 0 then
    require("hookperf.testing.stage.runtimes").compile_walks()
  end
end

function requests.stacks(path) return require("hookperf.testing.stage.runtimes").stacks(path) end

function requests.scribble(...) require("hookperf.testing.stage.runtimes").scribble(...) end

local OUT_OF_TURN = {
  loaded = "the run has not started; call run:start() first",
  running = "the run has started already",
  cancelled = "the script has cancelled the run",
  finished = "the run has finished; load the script again for another",
}
local phase, output = "loaded", nil

---@param wanted string
local function expect(wanted)
  if phase ~= wanted then
    check.fail("%s", OUT_OF_TURN[phase])
  end
end

--- Delivers what is queued, and moves the clock. Tick by tick, so that none counts as missed.
---@param time number
local function advance_to(time)
  while not stream.stopped do
    local next_tick = native.shared.next_timer
    local step = next_tick > stream.now and math.min(next_tick, time) or time
    fed.step, fed.time = C.HP_FED_ADVANCE, math.max(step, stream.now)
    yield()
    if step == time then
      break
    end
  end
end

---@param time number?
---@param what string
---@return number
local function present_or_later(time, what)
  if time and time < stream.now then
    local text = "%s is %d ns, but the clock is at %d; scripts see everything in time order"
    check.fail(text, what, time, stream.now)
  end
  return time or stream.now
end

---@param rec { live: boolean?, output: string?, origin: hookperf.Int? }
---@return boolean started
---@return string? reason
local function start(rec)
  phase = "cancelled"
  if stream.stopped then
    return false, "the script stopped at its top level"
  end
  output = rec.output
  fed.live, fed.output, fed.origin = rec.live ~= false, output, rec.origin or 0
  fed.step = C.HP_FED_START
  yield()
  if not fed.has_started then
    return false, native.failure()
  end
  phase = "running"
  advance_to(0)
  return true
end

function requests.start(rec)
  expect "loaded"
  return start(members.checked(rec, members.START, "rec"))
end

function requests.finish(rec)
  expect "running"
  fed.exit_status = members.checked(rec, members.FINISH, "rec").exit_status or -1
  fed.step, phase = C.HP_FED_FINISH, "finished"
  yield()
end

function requests.advance(seconds)
  expect "running"
  if type(seconds) ~= "number" or seconds ~= seconds or seconds < 0 then
    check.fail("the time must be in seconds, 0 or more, not %s", check.describe(seconds))
  end
  advance_to(members.time(stream.now + seconds * 1e9, "the clock, in nanoseconds,"))
end

---@param event hookperf.EventInfo
---@param sample table
---@return boolean kept
local function deliver(event, sample)
  local before = counts.samples
  if not stream.stopped then
    samples.queue(event, sample)
    advance_to(stream.now)
  end
  return counts.samples > before
end

--- Its module loads the compiler, so a script without kernel hooks does without.
---@return table?
local function kernel_side()
  return native.shared.has_kernel_hooks and require "hookperf.testing.stage.kernel" or nil
end

---@param event hookperf.EventInfo
---@param fields table?
---@param ends string[]? of a span
local function check_fields(event, fields, ends)
  if native.info.is_strict then
    require "hookperf.testing.stage.strict"(event.name, fields, ends)
  end
end

--- Checks a sample, and moves the clock to it.
---@param given any
---@param default_event string?
---@return hookperf.EventInfo
---@return table sample
local function arrive(given, default_event)
  expect "running"
  local sample = members.of_sample(given, native.target_pid)
  local event = samples.event(sample.event or default_event)
  sample.time = sample.time ~= false and present_or_later(sample.time, "the sample's time") or nil
  sample.stack_id = sample.stack and samples.add_stack(sample.stack, sample.stack_id)
    or sample.stack_id
  if type(sample.cgroup) == "string" then
    sample.cgroup = samples.add_cgroup(sample.cgroup --[[@as string]])
  end
  advance_to(sample.time or stream.now)
  return event, sample
end

function requests.sample(given)
  local kernel, own, default_event = kernel_side(), nil, nil
  if kernel then
    given, own = kernel.split(given)
    default_event = not given.event and not scripts.all[1].events
      and (kernel.default_event(nil) or kernel.default_event(true)) or nil
  end
  local event, sample = arrive(given, default_event)
  check_fields(event, (own or sample).fields)
  -- The kernel takes no sample of an event that is paused or closed.
  if is_paused or closed_events[event.index] then
    return false
  elseif kernel and not kernel.take(event, sample, own, true) then
    advance_to(stream.now)
    return false
  end
  return deliver(event, sample)
end

function requests.span(given)
  local kernel = kernel_side() or check.fail "the script has no span"
  local call, own = kernel.split(given)
  local duration = members.time(call.duration or 0, "the call's duration")
  call.duration, call.event = nil, call.event or kernel.default_event(true)
  local event, sample = arrive(call, nil)
  check_fields(event, own.fields, kernel.ends_of(event))
  sample.time = sample.time or stream.now
  if not is_paused then
    kernel.take_span(event, sample, own, duration)
    advance_to(stream.now)
  end
end

local C_ARGUMENTS = {
  task = "struct hp_task_event",
  switch = "struct hp_switch_event",
  blocked = "struct hp_blocked_event",
  loss = "struct hp_loss",
  file = "struct hp_file",
}

---@param point hookperf.Point
---@param argument table
local function fire(point, argument)
  if point == hooks.points.fault then
    return calls.fire(point, function() return copy_of(argument) end)
  end
  local ids = { pid = -1, tid = -1, ppid = -1, cpu = -1, kernel_tid = argument.tid }
  argument.stack_id = argument.stack and samples.add_stack(argument.stack)
  local struct = C_ARGUMENTS[point.argument]
  local value = struct and ffi.new(struct, copy_of(argument, ids))
  fed.step, fed.point, fed.argument = C.HP_FED_FIRE, point.id, value
  yield(value, argument) -- which keeps both from being collected meanwhile
end

local METHODS = { run = "run:start", sample = "run:sample", result = "run:finish" }

function requests.fire(name, given)
  local point = hooks.points[name]
  if not point then
    local known = check.names(hooks.points)
    check.fail("unknown hook point %s; the points are: %s", check.describe(name), known)
  elseif METHODS[point.argument] then
    check.fail("'%s' is fired by %s", name, METHODS[point.argument])
  elseif name ~= "test" then
    expect "running"
  end
  local argument = members.of_point(name, point.argument, given, native.target_pid)
  if argument.time then
    advance_to(present_or_later(argument.time, ("the %s argument's time"):format(name)))
  end
  if not stream.stopped then
    fire(point, argument)
  end
end

--- The script's calls of `hp.event`, for hookperf.testing.transcript to make again.
function requests.declarations()
  expect(phase == "loaded" and phase or "running")
  local declarations = {}
  for _, holding in ipairs(scripts.all[1].held) do
    -- A script also holds maps and BPF objects, which need not be tables.
    if type(holding.value) == "table" then
      declarations[#declarations + 1] = rawget(holding.value, "declaration")
    end
  end
  return declarations
end

--- The clock at a replayed file's time 0, and the run's stack ids by the file's.
local offset, stack_ids = 0, {}

--- Plays what hookperf.testing.transcript has read.
---@param page [string, table][]
function requests.feed(page)
  for _, item in ipairs(page) do
    local kind, entry = unpack(item) --[[@as any]]
    entry.time = entry.time and entry.time + offset
    if kind == "start" then
      offset, stack_ids = stream.now, {}
      samples.adopt(entry.events, entry.selected, phase == "loaded")
      if kernel_side() then
        kernel_side().forget_saved_hooks()
      end
      if phase == "loaded" then
        fed.date = entry.date
        assert(start { live = false, origin = entry.origin })
      end
    elseif kind == "end" then
      advance_to(offset + entry.duration)
    elseif kind == "notes" or kind == "names" or kind == "saved" then
      advance_to(entry.time or stream.now)
      if kernel_side() then
        kernel_side().feeders[kind](entry)
      end
    elseif kind == "sample" then
      if entry.stack then
        stack_ids[entry.stack_id] = samples.add_stack(members.frames(entry.stack))
      end
      if entry.cgroup_path then
        samples.add_cgroup(entry.cgroup_path, entry.cgroup)
      end
      entry.stack_id = stack_ids[entry.stack_id]
      advance_to(entry.time or stream.now)
      local event, kernel = samples.event(entry.event), kernel_side()
      if not kernel or kernel.take(event, entry, {}, false) then
        deliver(event, entry)
      end
    else
      entry.stack = entry.stack and members.frames(entry.stack)
      advance_to(entry.time)
      fire(hooks.points[kind], entry)
    end
  end
end

function requests.use_map(name, method, ...)
  if method ~= "emit" then
    return maps.use(name, method, ...)
  end
  expect "running"
  maps.use(name, method, ...)
  advance_to(stream.now)
end

---@param name string
---@param ... any
---@return table
local function perform(name, ...)
  if not requests[name] then
    check.fail "these modules are of another version than the program; use `hookperf test`"
  end
  return channel.pack(requests[name](...))
end

--- The entry that the fed source calls for each step. False once the spec has let go of the run.
return coroutine.wrap(function()
  local spec = channel.new(C.hp_fed_wait(run))
  for request in function() return spec:receive { fields = true, task = true } end do
    local earlier_faults = #faults
    local ok, reply = pcall(perform, channel.unpack(request))
    stdout:flush()
    if ok and native.info.is_strict then
      reply.fault = faults[earlier_faults + 1]
    end
    spec:send(ok and reply or { problem = tostring(reply) })
    yield()
    C.hp_fed_wait(run)
  end
  return false
end)
