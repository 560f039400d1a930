--- A kernel hook's function, and what the compiler has learnt of it: the variables and tables that
--- it takes from its script, its faults, and its calls to user space.
local int = require "hookperf.base.int"
local origins = require "hookperf.kernel.common.origins"
local traceback = require "hookperf.runtime.traceback"

--- A variable of the script's that kernel code reads.
---@class hookperf.Capture
---@field name string
---@field read fun(): any gives what the variable holds now
---@field value any what kernel code has for it
---@field is_global boolean
---@field is_fixed boolean? else it is a setting
---@field sources hookperf.Capture[]? the settings that it is worked out from, if it is no variable
---@field global hookperf.Global
---@field written any the setting as the kernel last got it
---@field noticed any the last value that a warning was for

--- A table of the script's, as it was when the hook was compiled.
---@class hookperf.Snapshot
---@field values table
---@field entries table? see `Unit:entries`
---@field keys table<any, true>? those that were asked for, unless all were

---@class hookperf.Unit
---@field id integer
---@field fn function
---@field key function? of a span
---@field entry function? likewise
---@field ctx any
---@field hook hookperf.Hook
---@field place hookperf.Place
---@field attachment hookperf.Attachment
---@field is_filter boolean?
---@field is_fixed boolean? it has no settings
---@field is_for_everyone boolean?
---@field is_compiled boolean?
---@field revision integer? see emulator/programs.lua
---@field companions hookperf.Unit[]? one for each extension of its attachment
---@field captures table<any, hookperf.Capture>
---@field snapshots table<table, hookperf.Snapshot>
---@field faults { message: string, place: hookperf.Place }[]
---@field identity hookperf.HookIdentity
---@field traits hookperf.Traits? if it is saved, or may be replayed
---@field saving ("all"|"reads"|"nothing")? if it is saved: as much as its programs have room for
---@field site_notes (fun(): table)[] each gives the note on one of its saved sites
---@field calls { user: hookperf.UserHook?, arguments: hookperf.Argument[] }[]
---@field own_texts table<string, true> the constant strings that it sends
---@field unrolls table<hookperf.Block, true> the loops that have to be unrolled,
---@field unrolled_for table? and what was refused before the last of them was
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
  members.captures, members.snapshots, members.own_texts, members.unrolls = {}, {}, {}, {}
  members.state = { name = "state" }
  return setmetatable(members, Unit)
end

--- Forgets what the last round of compiling has numbered.
function Unit:begin_round()
  self.faults, self.calls, self.site_notes = {}, {}, {}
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

local LESS_SAVING = { all = "reads", reads = "nothing" }

--- For a hook that is too much for the kernel, since saving must never keep one from running.
---@return boolean is_worth_another_try
function Unit:save_less()
  local less = LESS_SAVING[self.saving]
  self.saving = less or self.saving
  return less ~= nil
end

--- Saved events travel among the calls, so their sites take numbers that no call has.
---@param describe fun(number: integer): table
---@return integer number
function Unit:number_site(describe)
  local number = (self.id + 1) * Unit.MOST_CALLS - #self.site_notes - 1
  table.insert(self.site_notes, function() return describe(number) end)
  return number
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
  elseif key and type(rawget(constants, key)) == "nil" and not snapshot.keys then
    return { [key] = constants[key] }
  end
  return snapshot.values
end

--- A copy that has what `__index` would give too, also in the tables that it holds.
---@param original any
---@param depth integer
---@return any copy
---@return boolean is_whole false if a function would have to be asked
local function flatten(original, depth)
  if type(original) ~= "table" or depth == 0 then
    return original, true
  end
  local copy, is_whole, is_seen = {}, true, {}
  while type(original) == "table" and not is_seen[original] do
    is_seen[original] = true
    for key, member in next, original do
      key = int.normalize(key) or key
      if type(copy[key]) == "nil" then
        local has_all
        copy[key], has_all = flatten(member, depth - 1)
        is_whole = is_whole and has_all
      end
    end
    original = rawget(debug.getmetatable(original) or {}, "__index")
  end
  return copy, is_whole and type(original) ~= "function"
end

--- All that indexing the table can give; nil if that cannot be listed.
---@param constants table
---@return table?
function Unit:entries(constants)
  self:snapshot(constants)
  local snapshot = self.snapshots[constants]
  if not snapshot.entries then
    local entries, is_whole = flatten(constants, 2)
    snapshot.entries = is_whole and entries or nil
  end
  return snapshot.entries
end

--- A function that reads an upvalue of another. It has an assignment, or the JIT would take the
--- variable for a constant.
local READER = "local value; return function() return value end, function() value = nil end"

---@param value any
---@return boolean
local function is_setting(value)
  return type(value) == "boolean"
    or type(value) == "number" and value == value and value < 2 ^ 63
    or value == math.huge
end

---@param fn function
---@param which integer|string the index of an upvalue, or the name of a global
---@return hookperf.Capture
function Unit:capture(fn, which)
  local key = type(which) == "number" and debug.upvalueid(fn, which)
    or ("%p %s"):format(getfenv(fn), which)
  if not self.captures[key] then
    local capture, globals = { name = which, is_global = type(which) == "string" }, getfenv(fn)
    capture.read = function() return globals[which] end
    if type(which) == "number" then
      capture.name = debug.getupvalue(fn, which)
      capture.read = assert(loadstring(READER, "=[hookperf.kernel]"))()
      debug.upvaluejoin(capture.read, 1, fn, which)
    end
    capture.value = capture.read()
    capture.is_fixed = self.is_fixed or not is_setting(capture.value)
    capture.global = { name = capture.name }
    self.captures[key] = capture
  end
  return self.captures[key]
end

--- A setting that is worked out from others.
---@param text string the same for the same calculation
---@param read fun(): number
---@return hookperf.Capture
function Unit:formula(text, read)
  self.captures[text] = self.captures[text]
    or { name = text, read = read, value = read(), global = { name = "formula" }, sources = {} }
  return self.captures[text]
end

--- What kernel code is to have for a variable. A setting keeps its type.
---@param capture hookperf.Capture
---@return any
function Unit.current(capture)
  if not capture.is_fixed then
    local value = capture.read()
    if type(value) == type(capture.value) and (is_setting(value) or capture.sources) then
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
  -- Where the hook is hookperf's own, and only calls the user's code, it explains nothing.
  if #places > 1 and origins.is_own(places[#places].info) then
    places[#places] = nil
  end
  return traceback.at(message, places)
end

return Unit
