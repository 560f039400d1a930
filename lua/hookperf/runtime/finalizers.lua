--- Finalizers run wherever the collector happens to be: in another script's hook, or in the
--- runtime. Each therefore gets a protected call and a time limit of its own.
local calls = require "hookperf.runtime.calls"
local ffi = require "ffi"
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"
local traceback = require "hookperf.runtime.traceback"

local C, shared = native.C, native.shared
local create, resume = coroutine.create, coroutine.resume

local finalizers = {}

local LABEL = "a finalizer"
local POINT = { name = "finalizer", hooks = {} }

--- By script, the finalizers that have failed.
---@type table<hookperf.Script, table<any, true>>
local disabled = setmetatable({}, { __mode = "k" })

--- `fault` hooks cannot run inside the collector.
---@type hookperf.Fault[]
local unfired = {}

local last_id = 0

--- Where it is defined, since each object often has a closure of its own.
---@param hook hookperf.Hook
---@return string?
local function place_of(hook)
  return type(hook.fn) == "function" and traceback.definition(hook.fn) or nil
end

---@param hook hookperf.Hook
---@param result any
---@param overrun integer
local function fail(hook, result, overrun)
  local thrown, kind = calls.explain(result, overrun)
  if not thrown then
    return
  end
  local script, place = hook.script, place_of(hook)
  disabled[script] = disabled[script] or {}
  disabled[script][place or hook.fn] = true
  -- No traceback: the frames below the finalizer are those of whatever it interrupted.
  place = place and (thrown.place or place) or script.path
  C.hp_log(true, ("finalizer (%s) disabled: %s"):format(place, thrown.message))
  unfired[#unfired + 1] =
    { point = POINT.name, script = script.path, kind = kind, message = thrown.message }
  shared.faulted, shared.has_unfired_faults = true, true
end

---@param hook hookperf.Hook
---@param object any
local function run(hook, object)
  if disabled[hook.script] and disabled[hook.script][place_of(hook) or hook.fn] then
    return
  end
  local running, label, outer = scripts.running, shared.running, shared.finalizer
  last_id = last_id + 1
  scripts.running, shared.running, shared.finalizer = hook, LABEL, last_id
  if type(hook.fn) ~= "cdata" then
    -- LuaJIT suspends the debug hook, by which the limits work, until a coroutine ends in an error.
    resume(create(error))
  end
  local ok, result = xpcall(hook.fn, calls.handler, object)
  local overrun = C.hp_finalizer_overrun()
  if not ok or overrun ~= C.HP_OVERRUN_NONE then
    fail(hook, not ok and result, overrun)
  end
  scripts.running, shared.running, shared.finalizer = running, label, outer
end

--- Only so that a function which serves many objects is not given a new guard for each.
local guards = setmetatable({}, { __mode = "kv" })

---@param fn any
---@return function?
local function guard(fn)
  if rawequal(fn, nil) or not scripts.running then
    return fn
  elseif not guards[fn] then
    local hook = { point = POINT, script = scripts.running.script, fn = fn }
    local guarded = function(object) run(hook, object) end
    guards[fn], guards[guarded] = guarded, guarded
    return guarded
  end
  return guards[fn]
end

--- Catches the `__gc` that is put into the metatable of a new proxy.
local WATCHED = {
  __newindex = function(metatable, key, value)
    rawset(metatable, key, key == "__gc" and guard(value) or value)
  end,
}

--- Guards each way to make a finalizer.
---@param globals table
---@param own_ffi table
function finalizers.install(globals, own_ffi)
  function own_ffi.gc(object, fn)
    return ffi.gc(object, guard(fn))
  end

  function own_ffi.metatype(ctype, metatable)
    if type(metatable) == "table" then
      rawset(metatable, "__gc", guard(rawget(metatable, "__gc")))
    end
    return ffi.metatype(ctype, metatable)
  end

  function globals.newproxy(...)
    local proxy = newproxy(...)
    if ... == true then
      setmetatable(getmetatable(proxy), WATCHED)
    end
    return proxy
  end

  function globals.debug.setmetatable(object, metatable)
    if type(object) == "userdata" and type(metatable) == "table" then
      rawset(metatable, "__gc", guard(rawget(metatable, "__gc")))
    end
    return debug.setmetatable(object, metatable)
  end

  -- Collecting a file of io.popen would wait for its command, at the cost of some other call.
  local file_metatable = debug.getmetatable(io.stdout)
  local close = file_metatable.__gc
  function file_metatable.__gc(file)
    shared.is_dropping_file = true
    pcall(close, file)
    shared.is_dropping_file = false
  end
end

--- Tells `fault` hooks of the finalizers that have failed.
function finalizers.fire_faults()
  local faults = unfired
  unfired, shared.has_unfired_faults = {}, false
  for _, fault in ipairs(faults) do
    calls.announce(fault)
  end
end

return finalizers
