--- Sets the JIT up for hooks.
local ffi = require "ffi"
local util = require "jit.util" --[[@as any]]

local jit_tuning = {}

--- LuaJIT before April 2022, as in Debian 12, may follow its call for `next` or `pairs` with
--- `xchg eax, edx`, which cuts the result's address to 32 bits (LuaJIT/LuaJIT#829).
---@param trace integer
---@return boolean
local function cuts_an_address(trace)
  local code, start = util.tracemc(trace)
  for after_call in code:gmatch "\xe8....()\x92" do
    local distance = ffi.cast("const int32_t *", ffi.cast("const char *", code) + after_call - 5)[0]
    for index, name in pairs(require("jit.vmdef").ircall) do
      if name == "lj_vm_next" and util.ircalladdr(index) == start + after_call - 1 + distance then
        return true
      end
    end
  end
  return false
end

--- Such a trace is thrown away before it has run, and its function left to the interpreter.
local function inspect_traces()
  local first_function
  ---@diagnostic disable-next-line: undefined-field
  jit.attach(function(step, trace, fn)
    if step == "start" then
      first_function = fn
    elseif step == "stop" and cuts_an_address(trace) then
      jit.off(first_function)
      jit.flush()
    end
  end, "trace")
end

function jit_tuning.apply()
  -- A hook that branches on its samples needs many side traces, and all scripts share these limits.
  jit.opt.start("maxtrace=8000", "maxmcode=16384", "maxrecord=16000")
  -- LuaJIT crashes if it meets this limit in a C call that gives a bool, so `maxrecord` is lower.
  jit.opt.start "maxsnap=17000"
  -- Each read of a sample's member is a tail call, and those count against `loopunroll`.
  jit.opt.start("maxirconst=2000", "loopunroll=400")
  if jit.arch == "x64" and jit.version == "LuaJIT 2.1.0-beta3" then
    inspect_traces()
  end
end

return jit_tuning
