--- A kernel hook's function, and what the compiler has learnt of it: the variables and tables that
--- it takes from its script, its faults, and its calls to user space.
local int = require "hookperf.base.int"
local traceback = require "hookperf.runtime.traceback"

--- A variable of the script's that kernel code reads.
---@class hookperf.Capture
---@field name string
---@field read fun(): any gives what the variable holds now
---@field value any what kernel code has for it
---@field is_global boolean
---@field is_fixed boolean? else it is a setting
---@field global hookperf.Global
---@field written any the setting as the kernel last got it
---@field noticed any the last value that a warning was for

--- A table of the script's, as it was when the hook was compiled.
---@class hookperf.Snapshot
---@field values table
---@field keys table<any, true>? those that were asked for, unless all were

---@class hookperf.Unit
---@field id integer
---@field fn function
---@field ctx any
---@field hook hookperf.Hook
---@field place hookperf.Place
---@field attachment hookperf.Attachment
---@field is_filter boolean?
---@field is_for_everyone boolean?
---@field is_compiled boolean?
---@field captures table<any, hookperf.Capture>
---@field snapshots table<table, hookperf.Snapshot>
---@field faults { message: string, place: hookperf.Place }[]
---@field calls { user: hookperf.UserHook?, arguments: hookperf.Argument[] }[]
---@field own_texts table<string, true> the constant strings that it sends
---@field lenient table<hookperf.Instruction, boolean?> those that may be given what is a
---  fault elsewhere: a bad pointer, or math.huge to negate
---@field state hookperf.Global zero, or else the number of its fault
---@field runs hookperf.MapReference
---@field printer hookperf.UserHook?
---@field [string] any what its attachment keeps here
local Unit = {}
Unit.__index = Unit

Unit.MOST_CALLS = 2 ^ 16

local last_id = 0

---@param fn function
---@param members table
---@return hookperf.Unit
function Unit.new(fn, members)
  local info = debug.getinfo(fn, "S")
  last_id = last_id + 1
  members.id, members.fn, members.place = last_id, fn, { info = info, line = info.linedefined }
  members.captures, members.snapshots, members.own_texts, members.lenient = {}, {}, {}, {}
  members.state = { name = "state" }
  return setmetatable(members, Unit)
end

--- Forgets what the last round of compiling has numbered.
function Unit:begin_round()
  self.faults, self.calls = {}, {}
end

---@param message string
---@param place hookperf.Place?
---@return integer
function Unit:number_fault(message, place)
  local last = self.faults[#self.faults]
  if not (last and last.message == message and last.place == place) then
    self.faults[#self.faults + 1] = { message = message, place = place or self.place }
  end
  return #self.faults
end

---@param user hookperf.UserHook?
---@param arguments hookperf.Argument[]
---@return integer number that no other call in the run has
function Unit:number_call(user, arguments)
  self.calls[#self.calls + 1] = { user = user, arguments = arguments }
  for _, argument in ipairs(arguments) do
    if type(argument.constant) == "string" then
      self.own_texts[argument.constant] = true
    end
  end
  return self.id * Unit.MOST_CALLS + #self.calls
end

--- The table's entry for one key, or without a key all of them, as of the first time that it asks.
---@param constants table
---@param key any
---@return table
function Unit:snapshot(constants, key)
  local snapshot = self.snapshots[constants] or { values = {}, keys = {} }
  self.snapshots[constants] = snapshot
  if key and snapshot.keys and not snapshot.keys[key] then
    snapshot.values[key], snapshot.keys[key] = constants[key], true
  elseif not key and snapshot.keys then
    snapshot.keys = nil
    for name, member in next, constants do
      snapshot.values[int.normalize(name) or name] = member
    end
  end
  return snapshot.values
end

--- A function that reads an upvalue of another. It has an assignment, or the JIT would take the
--- variable for a constant.
local READER = "local value; return function() return value end, function() value = nil end"

---@param value any
---@return boolean
function Unit.is_setting(value)
  return type(value) == "boolean"
    or type(value) == "number" and value == value and value < 2 ^ 63
    or value == math.huge
end

---@param fn function
---@param which integer|string the index of an upvalue, or the name of a global
---@return any
function Unit.key_of(fn, which)
  return type(which) == "number" and debug.upvalueid(fn, which)
    or ("%p %s"):format(getfenv(fn), which)
end

---@param fn function
---@param which integer|string
---@return hookperf.Capture
function Unit:capture(fn, which)
  local key = Unit.key_of(fn, which)
  if not self.captures[key] then
    local capture, globals = { name = which, is_global = type(which) == "string" }, getfenv(fn)
    capture.read = function() return globals[which] end
    if type(which) == "number" then
      capture.name = debug.getupvalue(fn, which)
      capture.read = assert(loadstring(READER, "=[hookperf.kernel]"))()
      debug.upvaluejoin(capture.read, 1, fn, which)
    end
    capture.value = capture.read()
    capture.is_fixed, capture.global = not Unit.is_setting(capture.value), { name = capture.name }
    self.captures[key] = capture
  end
  return self.captures[key]
end

--- What kernel code is to have for a variable. A setting keeps its type.
---@param capture hookperf.Capture
---@return any
function Unit.current(capture)
  if not capture.is_fixed then
    local value = capture.read()
    if type(value) == type(capture.value) and Unit.is_setting(value) then
      capture.value = value
    end
  end
  return capture.value
end

---@param a any
---@param b any
---@return boolean
local function is_same(a, b)
  return rawequal(a, b)
    or a ~= a and b ~= b
    or int.is_wide(a) and rawequal(int.normalize(a), int.normalize(b))
end

---@param constants table
---@param snapshot hookperf.Snapshot
---@return boolean
local function has_changed(constants, snapshot)
  for key in next, snapshot.keys or snapshot.values do
    if not is_same(snapshot.values[key], constants[key]) then
      return true
    end
  end
  for key in next, snapshot.keys and {} or constants do
    if type(snapshot.values[int.normalize(key) or key]) == "nil" then
      return true
    end
  end
  return false
end

--- The names of what the script has changed since the last call, and kernel code cannot follow.
---@return string[]
function Unit:unseen_changes()
  local names = {}
  for _, capture in pairs(self.captures) do
    local value, snapshot = capture.read(), self.snapshots[capture.value]
    if not is_same(value, Unit.current(capture)) then
      names[#names + 1] = not (capture.noticed and is_same(capture.noticed[1], value))
          and capture.name
        or nil
      capture.noticed = { value }
    elseif snapshot and not capture.noticed and has_changed(value, snapshot) then
      names[#names + 1], capture.noticed = capture.name, { value }
    end
  end
  table.sort(names)
  return names
end

--- A fault or a refusal, in the form in which the runtime reports an error.
---@param message string
---@param place hookperf.Place?
---@return hookperf.Thrown
function Unit:thrown(message, place)
  local places = {}
  place = place or self.place
  while place do
    places[#places + 1], place = place, place.caller
  end
  return traceback.at(message, places)
end

return Unit
