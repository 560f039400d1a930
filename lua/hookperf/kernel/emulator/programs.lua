--- A hook's programs in Lua, one for each of its events. One is compiled when its event first
--- comes, and again whenever a type that it took has grown.
local Batch = require "hookperf.kernel.compiler.batch"
local Code = require "hookperf.kernel.compiler.code"
local bit = require "bit"
local effects = require "hookperf.kernel.emulator.effects"
local fed = require "hookperf.kernel.emulator.fed"
local ffi = require "ffi"
local host = require "hookperf.kernel.emulator.host"
local infer = require "hookperf.kernel.compiler.infer"
local inputs = require "hookperf.kernel.emulator.inputs"
local int = require "hookperf.base.int"
local interpreted = require "hookperf.kernel.common.interpreted"
local kept = require "hookperf.kernel.compiler.kept"
local named_types = require "hookperf.kernel.common.named_types"
local native = require "hookperf.runtime.native"
local packing = require "hookperf.kernel.compiler.packing"
local prune = require "hookperf.kernel.backend.prune"
local saving = require "hookperf.kernel.compiler.saving"
local value = require "hookperf.kernel.compiler.value"
local write_lua = require "hookperf.kernel.backend.lua"

--- A span's `key` or `entry`. It has programs of its own, which leave their result here.
---@class hookperf.SpanPart
---@field fn function
---@field sites table<any, hookperf.EmulatedSite>
---@field kept hookperf.Kept? the type of `s.entry`
---@field result any

local programs = {}

--- What a program gives, unless that is the number of a fault.
programs.KEEPS, programs.DROPS = 0, -1

local EFAULT, COMPILING_TIME = -14, 30e9

---@type hookperf.Helpers
local helpers = {}

function helpers.copy(to, size, from)
  ffi.copy(to, ffi.cast("const char *", from), size)
  return 0
end

---@param address any
---@param size integer?
---@return string?
local function bytes_at(address, size)
  inputs.tell_of_memory()
  return fed.bytes_at(int.unsigned(ffi.cast("uint64_t", address)), size)
end

function helpers.probe_read(to, size, address)
  size = tonumber(size) --[[@as integer]]
  local bytes = size == 0 and "" or bytes_at(address, size)
  ffi.fill(to, size)
  ffi.copy(to, bytes or "", math.min(#(bytes or ""), size))
  return bytes and 0 or EFAULT
end

function helpers.probe_read_str(to, size, address)
  local bytes = bytes_at(address)
  local text = bytes and bytes:match "^%Z*":sub(1, tonumber(size) - 1)
  ffi.copy(to, text or "")
  return text and #text + 1 or EFAULT
end

---@type hookperf.Machine
---@diagnostic disable-next-line: missing-fields
local machine = {
  effects = effects,
  index = inputs.index,
  find_type = named_types.find,
  was_fed = function(name) return fed.types[name] ~= nil end,
}

local batch = Batch.new(machine)

---@param part hookperf.SpanPart
---@param result any
local function leave_result(part, result) part.result = result end

---@param code hookperf.Code
---@param part hookperf.SpanPart
---@param result hookperf.Value
local function hand_over(code, part, result)
  if part.kept then
    local has_grown = kept.admit(code, part.kept, saving.unless_false(result))
    batch.has_changed = batch.has_changed or has_grown
  else
    result = value.if_so(code, result, value.is(result, bit.bnot(value.tags.FALSY)))
  end
  host.call(code, leave_result, part, { packing.plain(code, result) })
end

---@param unit hookperf.Unit
---@param site hookperf.EmulatedSite
---@return hookperf.Code
local function write_code(unit, site)
  local occasion = site.occasion
  local event = occasion.describe and occasion:describe(site, unit)
    or inputs.describe(site, machine.find_type)
  local code = Code.new { batch = batch, unit = unit, event = event, effects = event.effects }
  code:move(code.turns, Code.MOST_TURNS)
  local result = infer.hook(code, (site.part or unit).fn)[1] or value.NIL
  if site.part then
    hand_over(code, site.part, result)
  end
  local a, test, b = value.is(result, value.tags.FALSE)
  code:add { op = "exit", inputs = { code:choose(a, test, b, programs.DROPS, programs.KEEPS) } }
  code:add { op = "exit", inputs = { code:gather_faults() } }
  return code
end

local NEEDS_KERNEL = "this reads memory, which a sample does not hold, and the hook has to run on "
  .. "samples because %s"

--- Live, nil in place of all memory would pass for an answer.
---@param unit hookperf.Unit
---@param operations hookperf.Operation[]
local function refuse_reads(unit, operations)
  for _, operation in ipairs(unit.attachment.obstacle and operations or {}) do
    if operation.is_read then
      error(unit:thrown(NEEDS_KERNEL:format(unit.attachment.obstacle), operation.place), 0)
    end
  end
end

---@param unit hookperf.Unit
---@param site hookperf.EmulatedSite
---@return fun(): integer
local function compile(unit, site)
  local ok, code ---@type boolean, any
  repeat
    local revision = fed.revision
    batch.unit, batch.has_changed = unit, false
    ok, code = pcall(write_code, unit, site)
    batch:spread_change()
  until not batch.has_changed and fed.revision == revision
  if not ok then
    error(Code.explain(code, unit), 0)
  end
  local operations = prune(code.operations)
  refuse_reads(unit, operations)
  return write_lua(operations, value.with(helpers, value.with(site.occasion.helpers or {}, {})))
end

--- Compiling has a longer time limit than a hook, and takes none of the hook's time.
---@param unit hookperf.Unit
---@param site hookperf.EmulatedSite
---@return fun(): integer
local function compile_aside(unit, site)
  local shared = native.shared
  local limit = shared.time_limit
  shared.time_limit = limit + COMPILING_TIME
  local ok, result = pcall(interpreted, compile, unit, site)
  shared.serial, shared.time_limit = shared.serial + 2, limit
  return ok and result or error(result, 0)
end

--- It grows with the types that the unit's programs depend on.
---@param unit hookperf.Unit
---@return integer
local function revision_of(unit)
  if batch.stale[unit] then
    unit.revision, batch.stale[unit] = (unit.revision or 0) + 1, nil
  end
  return (unit.revision or 0) + fed.revision
end

--- The program for the present occasion. It raises what the types there make the compiler refuse.
---@param unit hookperf.Unit
---@param occasion hookperf.Occasion
---@param part hookperf.SpanPart?
---@return fun(): integer
function programs.of(unit, occasion, part)
  local sites, ends = (part or unit).sites, occasion.ends or occasion.event
  local site = sites[ends]
  if not site then
    site = { occasion = occasion, part = part, members = {}, fields = {} }
    sites[ends] = site
  elseif occasion.is_fed and inputs.learn(site) then
    site.revision = nil
  end
  if site.revision ~= revision_of(unit) then
    site.program = compile_aside(unit, site)
    site.revision = revision_of(unit)
  end
  return site.program
end

return programs
