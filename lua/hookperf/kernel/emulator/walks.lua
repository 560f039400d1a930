--- Compiles a runtime's walk without a kernel, to find what would be refused with one.
local Code = require "hookperf.kernel.compiler.code"
local Unit = require "hookperf.kernel.common.unit"
local emulator = require "hookperf.kernel.emulator"
local infer = require "hookperf.kernel.compiler.infer"
local interpreted = require "hookperf.kernel.common.interpreted"
local routine = require "hookperf.kernel.compiler.walks"

routine.inline = infer.call

-- The program never runs, so any place will do for what it reads of the kernel.
local ANY_MEMBER = setmetatable({}, { __index = function() return { bit_offset = 0 } end })
local LAYOUT = { pc = 0, sp = 0, fp = 0, page_size = 4096 }

local machine = setmetatable({
  find_type = function() return { size = 8, members = ANY_MEMBER } end,
  unwinder = function() return { layout = LAYOUT } end,
}, { __index = emulator.machine() })

--- Raises the refusal, if there is one.
---@param runtime hookperf.Runtime
---@return hookperf.Walker
return function(runtime)
  local unit = Unit.new(runtime.walk --[[@as function]], { hook = runtime.hook, is_fixed = true })
  local walker = { unit = unit, slots = {}, processes = { name = "walked" } }
  local ok, problem = pcall(interpreted, routine.compile_alone, machine, walker)
  if not ok then
    error(Code.explain(problem, unit), 0)
  end
  return walker
end
