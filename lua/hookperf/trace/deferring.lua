--- A string in a page that the program has not touched cannot be read at a system call's entry, but
--- the call brings the page in. So code that would miss one is *deferred* to the call's return.
--- A hook decides that, and a span that runs right after it follows only those calls.
local builtins = require "hookperf.kernel.compiler.builtins"
local dry_run = require "hookperf.kernel.compiler.dry_run"
local event_names = require "hookperf.kernel.common.event_names"
local hp = require "hookperf"
local native = require "hookperf.runtime.native"
local notes = require "hookperf.runtime.notes"
local schema = require "hookperf.base.schema"
local tasks = require "hookperf.kernel.compiler.tasks"
local value = require "hookperf.kernel.compiler.value"

local deferring = {}

--- The members of `s` that deferred code finds in `s.entry`. An exec changes even `comm` and `tid`.
deferring.KEPT = { comm = true, cpu = true, tid = true, time = true, uid = true }

local NEW, FOLLOWED = "new", "followed"

--- A function for kernel code. A replay takes its result from the file.
---@param fact string its name there
---@param write fun(code: hookperf.Code, argument: hookperf.Value): hookperf.Value
---@return function
local function saved_builtin(fact, write)
  local function stand_in() return fact end
  builtins.by_function[stand_in] = function(code, argument)
    return code.event.global and code.event.global(code, fact)
      or code:observe(fact, function() return write(code, argument) end)
  end
  return stand_in
end

local would_miss = saved_builtin(
  "is_deferred",
  function(code, fn) return dry_run(code, fn.object) end
)

-- `s.tid` is 0 for all the threads outside hookperf's PID namespace.
local thread = saved_builtin(
  "kernel_tid",
  function(code) return value.integer(tasks.own_id(code, "pid")) end
)

--- A function's return may be refused or never come, and costs a second trap, so it is not used.
---@param spec string
---@return boolean
local function has_only_system_calls(spec)
  local patterns = event_names.patterns_of(spec)
  for _, pattern in ipairs(patterns or {}) do
    if not (pattern:find "^syscalls:sys_enter_" or pattern == "raw_syscalls:sys_enter") then
      return false
    end
  end
  return patterns ~= nil
end

--- In a replay, only if the run that saved the file did so.
---@param spec string
---@return boolean
function deferring.is_possible(spec)
  local function ask() return native.has_kernel and has_only_system_calls(spec) end
  return notes.answer("trace defers " .. spec, ask, schema.flag) == true
end

---@param deferred table
local function count_unreturned(deferred)
  local count = 0
  for _ in pairs(deferred) do
    count = count + 1
  end
  if count > 0 then
    local why = "their strings were not in memory at the entry, and they had not returned by the "
      .. "end; to see such calls, read no string"
    native.C.hp_lose(native.run, count, "call", why)
  end
end

--- Runs one of two functions for each call.
---@param spec string
---@param at_entry function
---@param at_return function
---@param has_stacks boolean?
function deferring.add_hooks(spec, at_entry, at_return, has_stacks)
  local deferred = hp.map()
  hp.kernel(spec, function(s)
    if would_miss(at_entry) then
      deferred[thread()] = NEW
    else
      at_entry(s)
    end
  end)
  local function entry(s)
    local key = thread()
    if deferred[key] ~= NEW then
      return false
    end
    -- If a pause hides the return, the thread's next call must not be taken for this one.
    deferred[key] = FOLLOWED
    return { key = key, comm = s.comm, cpu = s.cpu, tid = s.tid, time = s.time, uid = s.uid }
  end
  hp.span(spec, function(s)
    deferred[s.entry.key] = nil
    at_return(s)
  end, { entry = entry, stack = has_stacks })
  hp.on("record_end", function() count_unreturned(deferred) end)
end

return deferring
