--- Starts the programs that unwind the samples of `--call-graph auto`: see src/bpf/load/riders.h.
local check = require "hookperf.base.check"
local interpreted = require "hookperf.kernel.common.interpreted"
local live = require "hookperf.kernel.live"
local native = require "hookperf.runtime.native"

local C = native.C

local riders = {}

---@type table<integer, hookperf.Program>
local programs = {}

---@param kind integer an `enum hp_rider_kind`
local function load(kind)
  local fd = live.machine().load(programs[kind], C.hp_rider_type(kind), "hp_unwind")
  local result = C.hp_rider_start(native.info.bpf, kind, fd)
  C.hp_program_close(fd)
  if result < 0 then
    check.fail("%s", native.failure())
  end
end

---@param kind integer
local function start(kind)
  if not programs[kind] then
    programs[kind] = require("hookperf.kernel.compiler").rider(live.machine(), kind)
    load(kind)
  end
end

---@param kind integer
---@return string? problem
function riders.start(kind)
  local ok, problem = pcall(interpreted, start, kind)
  return not ok and (type(problem) == "table" and problem.message or tostring(problem)) or nil
end

---@param kind integer
function riders.start_if_used(kind)
  if C.hp_rider_is_used(native.info.bpf, kind) then
    start(kind)
  end
end

--- After a routine has changed.
function riders.reload()
  for kind in pairs(programs) do
    load(kind)
  end
end

return riders
