--- The entries through which C calls Lua; see src/script/interpreter.h. Each takes a number and a
--- pointer. Those that can fail leave a message with `refuse` and return false.
local arguments = require "hookperf.runtime.arguments"
local calls = require "hookperf.runtime.calls"
local dispatch = require "hookperf.runtime.dispatch"
local environment = require "hookperf.runtime.environment"
local ffi = require "ffi"
local hooks = require "hookperf.runtime.hooks"
local loader = require "hookperf.runtime.loader"
local native = require "hookperf.runtime.native"
local options = require "hookperf.runtime.options"
local scripts = require "hookperf.runtime.scripts"
local timers = require "hookperf.runtime.timers"

local runtime = {}

environment.install()

-- A hook that branches on its samples needs many side traces, and all scripts share these limits.
jit.opt.start("maxtrace=8000", "maxmcode=16384", "maxrecord=16000", "maxsnap=4000")
-- Each read of a sample's member is a tail call, and those count against `loopunroll`.
jit.opt.start("maxirconst=2000", "loopunroll=400")

---@param format string
---@param ... any
---@return false
local function refuse(format, ...)
  native.C.hp_fail(format:format(...))
  return false
end

---@param setting lightuserdata a `const char *`
function runtime.set(_, setting)
  options.set(ffi.string(setting))
end

---@param pointer lightuserdata a `const struct hp_script *`
---@return boolean
function runtime.load(_, pointer)
  local given = ffi.cast("const struct hp_script *", pointer) --[[@as any]]
  local path, dir = ffi.string(given.path), ffi.string(given.directory)
  local script = loader.new(path, dir, {
    source = ffi.string(given.source, given.size),
    file = native.string(given.file),
    is_inline = given.is_inline,
    object = native.string(given.object),
    source_path = native.string(given.source_path),
  })
  table.insert(scripts.all, script)
  local problem = loader.run(script)
  -- A script may well refuse to run without a target or a setting, and still have options to show.
  return not problem or (native.shared.describing and #script.options > 0) or refuse("%s", problem)
end

---@return boolean
function runtime.finish_loading()
  scripts.loaded = true
  local problem = options.find_unknown()
  return not problem or refuse("%s", problem)
end

--- The REPL is loaded only for a run that has one.
function runtime.prepare_prompt()
  scripts.loaded = true
  runtime.serve = require("hookperf.repl").serve
end

runtime.print_options = options.print
runtime.advance = timers.advance
runtime.dispatch = dispatch.deliver
runtime.skip = dispatch.skip
runtime.started = dispatch.warn_of_idle_hooks

---@param deadline number
---@param pointer lightuserdata a `struct hp_bpf_records *`
function runtime.deliver(deadline, pointer)
  require("hookperf.bpf.buffers").deliver(pointer, deadline)
end

---@param id integer
---@param pointer lightuserdata the point's C argument
---@return boolean
function runtime.fire(id, pointer)
  local point = hooks.points_by_id[id]
  local breaker = calls.fire(point, arguments[point.argument], pointer)
  if not breaker then
    return true
  end
  return refuse("%s returned false, which cancels the run", breaker.label)
end

return runtime
