--- Checks and completes what a spec gives, so that a script sees only what a run could hold.
local check = require "hookperf.base.check"
local copy_of = require "hookperf.base.copy_of"
local int = require "hookperf.base.int"

---@alias hookperf.Checker fun(value: any, what: string): any

local members = {}

local text = check.text

---@type hookperf.Checker
local function boolean(value, what)
  return check.type(value, "boolean", what)
end

--- A pid, a CPU, a status.
---@type hookperf.Checker
local function id(value, what)
  return check.integer(value, 0, 2 ^ 31 - 1, what)
end

---@type hookperf.Checker
local function unsigned(value, what)
  local whole = int.normalize(value)
  if not whole or whole < 0 then
    check.fail("%s must be a whole number, 0 or more, not %s", what, check.describe(value))
  end
  return whole
end

--- Nanoseconds, which arithmetic on seconds may have left with a fraction.
---@type hookperf.Checker
local function time(value, what)
  local whole = type(value) == "number" and math.floor(value + 0.5) or value
  return check.integer(whole, 0, 2 ^ 53, what)
end
members.time = time

---@param ... string
---@return hookperf.Checker
local function one_of(...)
  local choices = table.concat({ ... }, ", ")
  return function(value, what)
    return (", " .. choices .. ","):find(", " .. tostring(value) .. ",", 1, true) and value
      or check.fail("%s is one of %s, not %s", what, choices, check.describe(value))
  end
end

--- A copy of the table with each member checked.
---@param value any a table, or nil for an empty one
---@param checkers table<string, hookperf.Checker>
---@param noun string such as "sample"
---@return table
local function checked(value, checkers, noun)
  local copy = {}
  for name, member in pairs(value == nil and {} or check.type(value, "table", "the " .. noun)) do
    if not checkers[name] then
      local known = check.names(checkers)
      check.fail("the %s has no member %s; it has: %s", noun, check.describe(name), known)
    end
    copy[name] = checkers[name](member, ("the %s's %s"):format(noun, name))
  end
  return copy
end

local FRAME = {
  addr = unsigned, offset = unsigned, symbol = text, dso = text, kernel = boolean,
  inlined = boolean, file = text, line = id, signature = text, generated = boolean,
  file_offset = unsigned, function_start = unsigned, build_id = text,
  map_start = unsigned, map_end = unsigned, map_offset = unsigned, runtime = text,
}

--- What an inlined frame has in common with the function that it is in.
local SHARED = {
  "addr", "offset", "dso", "kernel", "generated", "file_offset", "function_start", "build_id",
  "map_start", "map_end", "map_offset",
}

-- Where frames without an address are put, in user space and in the kernel.
local FIRST_ADDRESS = { [false] = 0x7e0000000000, [true] = 0xffffffffe0000000ULL }
local FUNCTION_SIZE = 0x100
local addresses, address_count = {}, 0

---@param frame table
---@param inlined table[] the calls that are inlined there
---@return hookperf.Int?
local function invent_address(frame, inlined)
  local key = ("%s\0%s\0%s"):format(frame.dso or "", frame.kernel, frame.function_start)
  key = frame.runtime and ("%s\0%s\0%s"):format(key, frame.runtime, frame.inlined) or key
  for _, one in ipairs { frame, unpack(inlined) } do
    key = ("%s\0%s\0%s\0%s"):format(key, one.signature or one.symbol or "", one.file, one.line)
  end
  if not addresses[key] then
    addresses[key] = FIRST_ADDRESS[frame.kernel] + address_count * FUNCTION_SIZE
    address_count = address_count + 1
  end
  return int.normalize(addresses[key] + frame.offset)
end

---@param frame table
---@param inlined table[]
local function complete(frame, inlined)
  frame.kernel, frame.offset = frame.kernel or false, frame.offset or 0
  frame.addr = frame.addr or invent_address(frame, inlined)
  for _, call in ipairs(inlined) do
    for _, name in ipairs(SHARED) do
      call[name] = call[name] or frame[name]
    end
  end
end

---@param list any names or frames
---@return hookperf.Frame[]
function members.frames(list)
  local frames, inlined = {}, {}
  for _ in pairs(check.type(list, "table", "a stack")) do
    local item = list[#frames + 1]
    if type(item) ~= "string" and type(item) ~= "table" then
      check.fail "a stack is a list of names or frames, leaf first"
    end
    local frame = checked(type(item) == "table" and item or { symbol = item }, FRAME, "frame")
    frames[#frames + 1] = frame
    if frame.inlined and not frame.runtime then -- a runtime gives each frame an address
      inlined[#inlined + 1] = frame
    else
      complete(frame, inlined)
      inlined = {}
    end
  end
  if #inlined > 0 then
    check.fail "a stack ends with an inlined frame; add the function that it was inlined into"
  end
  return frames
end

--- A stack as it is without `source = true`.
---@param frames hookperf.Frame[]
---@return hookperf.Frame[]
function members.without_source(frames)
  local plain = {}
  for _, frame in ipairs(frames) do
    plain[#plain + 1] = frame.runtime and frame or not frame.inlined and {
      addr = frame.addr, offset = frame.offset, symbol = frame.symbol, dso = frame.dso,
      kernel = frame.kernel,
    } or nil
  end
  return plain
end

---@type hookperf.Checker
local function fields(all, what)
  for name, value in pairs(check.type(all, "table", what)) do
    local problem = "the field '%s' must be a whole number, a list of them or a string, not %s"
    local list, count = type(value) == "table" and value or { value }, 0
    text(name, "a field's name")
    for _ in pairs(type(value) == "string" and {} or list) do
      count = count + 1
      list[count] = int.normalize(list[count])
        or check.fail(problem, name, check.describe(list[count]))
    end
    all[name] = list == value and list or list[1]
  end
  return all
end

--- An id, or a path.
---@type hookperf.Checker
local function cgroup(value, what)
  return type(value) == "string" and text(value, what) or check.integer(value, 1, 2 ^ 53, what)
end

local SAMPLE = {
  event = text, pid = id, tid = id, cpu = id, period = unsigned, ip = unsigned, addr = unsigned,
  kernel = boolean, comm = text, symbol = text, dso = text, truncated = boolean, fields = fields,
  time = function(value, what) return value and time(value, what) end,
  stack = members.frames, partial = boolean, cgroup = cgroup,
  stack_id = function(value, what) return check.integer(value, 1, 2 ^ 31 - 1, what) end,
}

---@param given any
---@param target_pid integer?
---@return table
function members.of_sample(given, target_pid)
  local sample = checked(given, SAMPLE, "sample")
  local leaf = members.without_source(sample.stack or {})[1] or {}
  return copy_of(sample, {
    pid = target_pid, tid = sample.pid or target_pid,
    ip = leaf.addr, symbol = leaf.symbol, dso = leaf.dso, kernel = leaf.kernel,
  })
end

--- By the kind of a point's argument: its members, and the defaults of those that it always has.
local ARGUMENTS = {
  task = { { pid = id, tid = id, ppid = id, comm = text, time = time }, {} },
  switch = {
    { pid = id, tid = id, comm = text, cpu = id, time = time, out = boolean, preempt = boolean },
    {},
  },
  blocked = {
    {
      pid = id, tid = id, kernel_tid = id, comm = text, time = time, futex = unsigned,
      futex_op = unsigned, futex_value = unsigned, stack = members.frames,
    },
    {},
  },
  loss = {
    { count = unsigned, cpu = id, time = time, reason = one_of("ring", "bpf", "skipped") },
    { count = 1, reason = "ring" },
  },
  file = { { path = text, samples = unsigned }, { path = "perf.data" } },
  fault = {
    {
      point = text, name = text, script = text, message = text,
      kind = one_of("error", "timeout", "memory"),
    },
    { kind = "error" },
  },
  counts = { {}, {} },
  none = { {}, {} },
}

---@param point string
---@param kind string? of its argument
---@param given any
---@param target_pid integer?
---@return table
function members.of_point(point, kind, given, target_pid)
  local checkers, defaults = unpack(ARGUMENTS[kind])
  local noun = point .. " argument"
  local argument = copy_of(checked(given, checkers, noun), copy_of(defaults))
  if checkers.pid then
    argument.pid = argument.pid or argument.tid or target_pid
    argument.tid = argument.tid or argument.pid
  end
  return argument
end

members.START, members.FINISH = { live = boolean, output = text }, { exit_status = id }
members.KERNEL = {
  uid = unsigned,
  gid = unsigned,
  ppid = id,
  task = function(value, what) return check.type(value, "table", what) end,
  globals = function(value, what) return check.type(value, "table", what) end,
}
members.checked = checked

return members
