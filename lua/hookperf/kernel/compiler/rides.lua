--- What a rider does at each sample: see src/bpf/load/riders.h.
local ffi = require "ffi"
local pieces = require "hookperf.kernel.compiler.pieces"
local ring = require "hookperf.kernel.compiler.ring"
local sample = require "hookperf.kernel.compiler.sample"
local stacks = require "hookperf.kernel.compiler.stacks"
local structs = require "hookperf.kernel.compiler.structs"

local C = require("hookperf.runtime.native").C

local rides = {}

local SAMPLE_TIME = 4

--- From Linux 6.3, a sample has its time before the program runs. The ride has to come before that.
---@param code hookperf.Code
---@return hookperf.Word
local function time_before_sample(code)
  if not structs.member_of(code, "perf_sample_data", "sample_flags") then
    return code.time
  end
  local data = structs.read(code, code:address(), "bpf_perf_event_data_kern", "data")
  local flags = structs.read(code, data, "perf_sample_data", "sample_flags")
  local time = code:compute(structs.read(code, data, "perf_sample_data", "time"), "-", 1)
  return code:choose(flags, "any", SAMPLE_TIME, time, code.time)
end

---@param code hookperf.Code
---@param kind integer an `enum hp_rider_kind`
function rides.send(code, kind)
  local record, member = pieces.struct(code, "struct hp_ride_record")
  code:move(member "tid", sample.member(code, "tid").bits --[[@as hookperf.Word]])
  code:move(member "kind", kind)
  code:move(
    member "id",
    stacks.of_sample(code, sample.member(code, "pid").bits --[[@as hookperf.Word]])
  )
  code.time = kind == C.HP_RIDER_ON_SAMPLES and time_before_sample(code) or code.time
  local size = ffi.sizeof "struct hp_ride_record" --[[@as integer]]
  local failure, sent = ring.send(code, C.HP_RECORD_RIDE, record, size), code.label()
  code:jump_if(code:choose(failure, "==", 0, member "id", 0), "~=", 0, sent)
  code:lose(code.batch.machine.losses.unsent_rides)
  code:add(sent)
end

return rides
