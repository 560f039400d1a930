--- The entries of stack-trace maps.
local check = require "hookperf.base.check"
local composites = require "hookperf.bpf.composites"
local ffi = require "ffi"
local frames = require "hookperf.runtime.frames"
local native = require "hookperf.runtime.native"
local scalars = require "hookperf.bpf.scalars"

local Addresses = ffi.typeof "const uint64_t *"

local traces = {}

--- The kernel takes no BTF for these maps, and most objects declare none.
---@param size integer of a value
---@param key string names it in messages
---@param value string likewise
---@return hookperf.Codec key
---@return hookperf.Codec value
function traces.codecs(size, key, value)
  local address = scalars.integer(8, false, value)
  return scalars.integer(4, false, key), composites.array(address, math.ceil(size / 8), value)
end

--- `bpf_get_stackid` returns a negative errno, which programs store with or without a sign.
---@param id any
---@param label string
---@return integer? key nil for a failure
function traces.index(id, label)
  if type(id) == "cdata" and ffi.istype("uint64_t", id) then
    id = ffi.cast("int64_t", id)
  end
  id = check.integer(id, -2 ^ 31, 2 ^ 32 - 1, label .. ": the stack id")
  return id >= 0 and id < 2 ^ 31 and id or nil
end

---@param pid any
---@param label string
---@return integer
function traces.process(pid, label)
  return check.integer(pid or native.info.target_pid, -1, 2 ^ 31 - 1, label .. ": the pid")
end

---@param bytes any addresses, of which the unused ones are zero
---@param room integer
---@param pid integer
---@return hookperf.Frame[]?
function traces.name(bytes, room, pid)
  local addresses, count = ffi.cast(Addresses, bytes), 0
  while count < room and addresses[count] ~= 0 do
    count = count + 1
  end
  return frames.list(native.C.hp_locate_stack(native.run, addresses, count, pid))
end

---@param list hookperf.Frame[]
---@return hookperf.Frame[]
function traces.copy(list)
  local copy = {}
  for i, frame in ipairs(list) do
    copy[i] = {}
    for name, value in pairs(frame) do
      copy[i][name] = value
    end
  end
  return copy
end

return traces
