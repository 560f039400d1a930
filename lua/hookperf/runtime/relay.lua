--- Hands each sample of a batch from hook to hook, in a shape that LuaJIT compiles hook by hook.
---
--- In a plain loop, the JIT puts all the hooks into one trace. That trace soon outgrows its
--- registers, the hooks' branches multiply each other, and one construct that cannot be compiled
--- sends every hook to the interpreter. So each hook gets a *leg*: a function that calls it, and
--- ends in a tail call of the next leg. The last leg leads back to the first, with the next sample.
---
--- The JIT would inline those calls too, unless the function that is called has a trace that does
--- not return. So each leg is *primed*: made to call itself until that idle loop is compiled. Its
--- real work then grows as side traces of that loop, which end in a jump to the next leg's. Where
--- a side trace cannot be compiled, the interpreter takes over only up to the next leg.
local calls = require "hookperf.runtime.calls"
local ffi = require "ffi"
local funcbc = require("jit.util").funcbc
local native = require "hookperf.runtime.native"
local sample = require "hookperf.runtime.sample"
local scripts = require "hookperf.runtime.scripts"

local loadstring = loadstring

---@class hookperf.Leg
---@field hook hookperf.Hook?
---@field perform fun()? in place of a hook
---@field fn function? is called in place of the hook's own,
---@field after fun()? and this after it
---@field wants table<integer, boolean> by event index
---@field wants_all boolean?

local relay = {}

local CHUNK = "=[hookperf.runtime.relay]"

-- Compiling a leg costs about as much as interpreting it this many times.
local SAMPLES_INTERPRETED = 256

-- More than the JIT ever waits before it compiles a function.
local PRIMING_TURNS = 2 ^ 16

--- What a leg works with. A copy of `make_leg` has no upvalues, so these come as an argument.
local kit = {
  shared = native.shared,
  stream = native.stream,
  scripts = scripts,
  calls = calls,
  View = sample.View,
  DROPPED = native.C.HP_DROPPED,
  cast = ffi.cast,
  xpcall = xpcall,
}

-- Without names or lines, so that a hook's traceback is the same as in a compiled leg.
local call = assert(loadstring(string.dump(function(fn, ...) return (fn(...)) end, true), CHUNK))
jit.off(call)

--- For the legs that are not compiled. The JIT cannot compile a function that returns straight to
--- `xpcall`, and after some tries would ban the hook for good, from the compiled legs too.
local interpreted_kit = setmetatable({
  xpcall = function(fn, handler, view, ctx) return xpcall(call, handler, fn, view, ctx) end,
}, { __index = kit })
jit.off(interpreted_kit.xpcall)

---@param with table the kit
---@param leg hookperf.Leg
---@param following function|false the next leg, unless this is the last
---@param ring { first: function }
---@return fun(turns: integer?) run with `turns`, it only primes itself
---@return fun() run_alone for the only hook: a plain loop, out of which the JIT hoists its checks
local function make_leg(with, leg, following, ring)
  local shared, stream, samples, state = with.shared, with.stream, with.stream.samples, with.scripts
  local handler, fail, print_to = with.calls.handler, with.calls.fail, with.calls.print_to
  local View, DROPPED, cast, protect = with.View, with.DROPPED, with.cast, with.xpcall
  local hook, wants = leg.hook or { point = {} }, leg.wants
  -- The JIT takes these for constants, unless they are nil.
  local label, client, wants_all = hook.label, hook.client or false, leg.wants_all or false
  local is_filter, has_ctx = hook.point.breakable, hook.ctx ~= nil

  -- These steps are functions so that they are compiled even where the hook between them is not.
  local function begin_call()
    if not wants_all and not wants[samples[stream.cursor].event] then
      return nil
    end
    if client then
      print_to(client)
    end
    if shared.has_moved then
      with.calls.enter_directory(hook.script)
    end
    local serial = shared.serial + 1
    hook.calls = hook.calls + 1
    state.running, shared.running, shared.serial = hook, label, serial
    return (cast(View, serial))
  end

  local function end_call(ok, result)
    shared.serial = shared.serial + 1
    if shared.has_moved then
      with.calls.leave_directory(hook.script)
    end
    if client then
      print_to(0)
    end
    if not ok or shared.overrun ~= 0 then
      fail(hook, not ok and result)
    elseif is_filter and result == false then
      samples[stream.cursor].verdict = DROPPED
      return false
    end
    return true
  end

  local function next_sample()
    stream.cursor = stream.cursor + 1
    return stream.cursor < stream.limit and stream.interrupted == 0
  end

  --- This is calls.call, unrolled. A hook that has just been removed has an empty `fn`.
  local function keeps_sample()
    local view, ctx = begin_call(), nil
    if not view then
      return true
    elseif has_ctx then
      ctx = hook.ctx
    end
    local ok, result = protect(hook.fn, handler, view, ctx)
    return (end_call(ok, result))
  end

  local fn, after = leg.fn or false, leg.after or false
  if fn and after then
    function keeps_sample()
      if begin_call() then
        end_call(protect(fn, handler))
        after()
      end
      return true
    end
  elseif leg.perform then
    function keeps_sample()
      if wants[samples[stream.cursor].event] then
        leg.perform()
      end
      return true
    end
  end

  local function run(turns)
    if turns then
      if turns > 0 then
        return run(turns - 1)
      end
    elseif keeps_sample() and following then
      return following(nil)
    elseif next_sample() then
      return ring.first(nil)
    end
  end

  local function run_alone()
    repeat
      keeps_sample()
    until not next_sample()
  end
  return run, run_alone
end

-- Without line numbers, because the time budget puts a test into a trace at each change of line.
local MAKE_LEG = string.dump(make_leg, true)

jit.off(make_leg, true)

--- Traces belong to a function's code, not to its closures, so a compiled leg needs its own copy.
---@return function
local function copy_of_make_leg()
  return (assert(loadstring(MAKE_LEG, CHUNK)))
end

---@param legs hookperf.Leg[]
---@param compiled boolean
---@return function first
local function link(legs, compiled)
  local ring, run_alone = { first = false }, nil
  for i = #legs, 1, -1 do
    local make = compiled and copy_of_make_leg() or make_leg
    ring.first, run_alone = make(compiled and kit or interpreted_kit, legs[i], ring.first, ring)
    if compiled and #legs > 1 then
      ring.first(PRIMING_TURNS)
    end
  end
  return #legs > 1 and ring.first or run_alone
end

--- Makes a function that delivers at least one sample, from the cursor on.
---@param legs hookperf.Leg[] at least one
---@return fun()
function relay.new(legs)
  local stream, first, delivered = kit.stream, link(legs, false), 0
  -- A compiled function's first instruction names its trace, until the JIT flushes all traces.
  local primed_as ---@type integer?

  return function()
    local start = stream.cursor
    if delivered < SAMPLES_INTERPRETED then
      stream.limit = math.min(stream.limit, start + SAMPLES_INTERPRETED)
    elseif not primed_as or #legs > 1 and funcbc(first, 0) ~= primed_as then
      first = link(legs, true)
      primed_as = funcbc(first, 0)
    end
    first(nil)
    delivered = delivered + stream.cursor - start
  end
end

return relay
