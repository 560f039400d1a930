--- Starts the programs that unwind the samples of `--call-graph auto`: see src/bpf/load/riders.h.
local check = require "hookperf.base.check"
local interpreted = require "hookperf.kernel.common.interpreted"
local live = require "hookperf.kernel.live"
local native = require "hookperf.runtime.native"

local C = native.C

---@param kind integer
local function start(kind)
  local machine = live.machine()
  local program = require("hookperf.kernel.compiler").rider(machine, kind)
  local fd = machine.load(program, C.hp_rider_type(kind), "hp_unwind")
  local result = C.hp_rider_start(native.info.bpf, kind, fd)
  C.hp_program_close(fd)
  if result < 0 then
    check.fail("%s", native.failure())
  end
end

---@param kind integer an `enum hp_rider_kind`
---@return string? problem
return function(kind)
  local ok, problem = pcall(interpreted, start, kind)
  return not ok and (type(problem) == "table" and problem.message or tostring(problem)) or nil
end
