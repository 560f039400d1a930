--- What happens in a run on the stage: samples, the other points, and the passing of time.
local catalog = require "hookperf.testing.stage.catalog"
local check = require "hookperf.base.check"
local given = require "hookperf.testing.stage.given"
local hooks = require "hookperf.runtime.hooks"
local int = require "hookperf.base.int"
local life = require "hookperf.testing.stage.life"
local names = require "hookperf.testing.stage.names"
local native = require "hookperf.runtime.native"
local runtime = require "hookperf.runtime"

local C, shared = native.C, native.shared
local target_pid = shared.target_pid > 0 and shared.target_pid or nil

local stream = {}

--- Tick by tick, so that a snapshot is announced in its turn.
---@param time number
function stream.advance_to(time)
  while shared.next_timer <= time and not shared.stopped do
    runtime.advance(shared.next_timer)
    life.announce_snapshots()
  end
  if not shared.stopped then
    shared.now = math.max(shared.now, time)
  end
end

---@param seconds any
function stream.advance(seconds)
  life.expect "running"
  if type(seconds) ~= "number" or seconds ~= seconds or seconds < 0 then
    check.fail("the time must be in seconds, 0 or more, not %s", check.describe(seconds))
  end
  stream.advance_to(given.time(shared.now + seconds * 1e9, "the clock, in nanoseconds,"))
end

---@type hookperf.Checker
local function present_or_later(value, what)
  local time = given.time(value, what)
  if time < shared.now then
    local text = "%s is %d ns, but the clock is at %d; scripts see everything in time order"
    check.fail(text, what, time, shared.now)
  end
  return time
end

---@param value any
---@param what string
---@return any
local function field_value(value, what)
  if type(value) == "string" then
    return value
  end
  local function whole(number)
    local text = "%s must be a whole number, a list of them or a string, not %s"
    return int.normalize(number) or check.fail(text, what, check.describe(number))
  end
  if type(value) ~= "table" then
    return whole(value)
  end
  local list = {}
  for _ in pairs(value) do
    list[#list + 1] = whole(value[#list + 1])
  end
  return list
end

---@param field { value: any }
local function read_field(field)
  return field_value(field.value, "a field") -- a list is new each time, as in a recording
end

--- A tracepoint has one format for all its samples. Here each sample brings its own.
---@param event hookperf.EventInfo
---@param sample table
local function describe(event, sample)
  event.has_time, event.has_period = sample.time ~= nil, sample.period ~= nil
  event.has_ip, event.has_addr = sample.ip ~= nil, sample.addr ~= nil
  event.fields, event.field_names = {}, {}
  for name, value in pairs(sample.fields or {}) do
    event.fields[name] = { value = value, read = read_field } --[[@as any]]
    event.field_names[#event.field_names + 1] = not name:find "^common_" and name or nil
  end
end

local is_counted = false

--- The batch is one sample.
---@param settled integer
function C.hp_settle(_, settled)
  if settled > 0 and not is_counted then
    local count = shared.samples[0].verdict == C.HP_DROPPED and "dropped" or "samples"
    shared.counts[count], is_counted = shared.counts[count] + 1, true
  end
end

---@param event hookperf.EventInfo
---@param sample table with all the members that it is to have
---@return boolean kept
function stream.deliver(event, sample)
  if shared.stopped then
    return false
  end
  describe(event, sample)
  names.enter(sample)
  shared.samples[0] = {
    event = event.index,
    time = shared.origin + (0LL + (sample.time or shared.now)),
    ip = sample.ip or 0,
    addr = sample.addr or 0,
    period = sample.period or 0,
    pid = sample.pid or -1,
    tid = sample.tid or -1,
    cpu = sample.cpu or -1,
    kernel = sample.kernel or false,
    truncated = sample.truncated or false,
  }
  shared.cursor, shared.limit, shared.count, is_counted = 0, 1, 1, false
  shared.dispatching = true
  runtime.dispatch()
  shared.dispatching = false
  C.hp_settle(nil, 1)
  life.announce_snapshots()
  return shared.samples[0].verdict ~= C.HP_DROPPED
end

local SAMPLE = {
  event = given.text,
  time = function(value, what) return value and present_or_later(value, what) end,
  pid = given.id,
  tid = given.id,
  cpu = given.id,
  period = given.unsigned,
  ip = given.unsigned,
  addr = given.unsigned,
  kernel = given.boolean,
  comm = given.text,
  symbol = given.text,
  dso = given.text,
  truncated = given.boolean,
  stack = names.frames,
  stack_id = function(value, what) return check.integer(value, 1, 2 ^ 31 - 1, what) end,
  fields = function(fields, what)
    for name, value in pairs(given.table(fields, what)) do
      field_value(value, ("the field '%s'"):format(given.text(name, "a field's name")))
    end
    return fields
  end,
}

---@param sample table
local function fill_in_defaults(sample)
  local leaf = sample.stack and sample.stack[1] or {}
  local defaults = {
    time = shared.now,
    pid = target_pid,
    ip = leaf.addr,
    symbol = leaf.symbol,
    dso = leaf.dso,
    kernel = leaf.kernel,
  }
  for name, default in pairs(defaults) do
    if sample[name] == nil then
      sample[name] = default
    end
  end
  sample.time, sample.tid = sample.time or nil, sample.tid or sample.pid
  if sample.stack then
    sample.stack_id = names.add_stack(sample.stack, sample.stack_id)
  end
end

---@param members any
---@return boolean kept
function stream.sample(members)
  life.expect "running"
  local sample = given.members(members, SAMPLE, "sample")
  local event = catalog.event(sample.event)
  fill_in_defaults(sample)
  stream.advance_to(sample.time or shared.now)
  -- The kernel takes no sample of an event that is paused or closed.
  return not life.paused and not catalog.closed[event.index] and stream.deliver(event, sample)
end

---@param point string
---@param argument table?
function stream.notify(point, argument)
  if shared.stopped then
    return
  elseif argument and point == "lost" then
    local count = argument.reason == "skipped" and "skipped" or "lost"
    shared.counts[count] = shared.counts[count] + argument.count
  end
  life.fire(point, argument)
  life.announce_snapshots()
end

---@param choices string[]
---@return hookperf.Checker
local function one_of(choices)
  return function(value, what)
    for _, choice in ipairs(choices) do
      if value == choice then
        return value
      end
    end
    check.fail("%s is one of %s, not %s", what, table.concat(choices, ", "), check.describe(value))
  end
end

local id, text, boolean, time = given.id, given.text, given.boolean, present_or_later

--- By the kind of a point's argument: its members, and the defaults of those that it always has.
local ARGUMENTS = {
  task = { { pid = id, tid = id, ppid = id, comm = text, time = time }, {} },
  switch = {
    { pid = id, tid = id, cpu = id, time = time, out = boolean, preempt = boolean },
    { out = false, preempt = false },
  },
  loss = {
    { count = given.unsigned, cpu = id, time = time, reason = one_of { "ring", "bpf", "skipped" } },
    { count = 1, reason = "ring" },
  },
  file = { { path = text, samples = given.unsigned }, { path = "perf.data", samples = 0 } },
  fault = {
    {
      point = text, name = text, script = text, message = text,
      kind = one_of { "error", "timeout", "memory" },
    },
    { kind = "error" },
  },
  none = { {}, {} },
}

local METHODS = { run = "run:start", sample = "run:sample", result = "run:finish" }

---@param name any
---@param members any
function stream.fire(name, members)
  local point = hooks.points[name]
  if not point then
    local known = check.names(hooks.points)
    check.fail("unknown hook point %s; the points are: %s", check.describe(name), known)
  elseif METHODS[point.argument] then
    check.fail("'%s' is fired by %s", name, METHODS[point.argument])
  elseif name ~= "test" then
    life.expect "running"
  end
  local checkers, defaults = unpack(ARGUMENTS[point.argument])
  local argument = given.members(members, checkers, name .. " argument")
  for member, default in pairs(defaults) do
    argument[member] = argument[member] or default
  end
  if checkers.pid then
    argument.pid = argument.pid or argument.tid or target_pid
    argument.tid = argument.tid or argument.pid
  end
  if checkers.time then
    argument.time = argument.time or shared.now
    stream.advance_to(argument.time)
  end
  stream.notify(name, point.argument ~= "none" and argument or nil)
end

return stream
