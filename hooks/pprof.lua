-- A gzipped profile for go tool pprof, Pyroscope and Parca
--
--   hookperf record -s pprof -- COMMAND
--   hookperf replay -s pprof -i perf.data
--
-- The profile holds its own names, so reading it needs no binaries. Each event is a sample type,
-- and each sample has its thread's name as the label `comm`.
local gzip = require "shelf.gzip"
local hp = require "hookperf"
local memo = require "shelf.memo"
local output = require "shelf.output"
local profile = require "shelf.profile"
local protobuf = require "shelf.protobuf"
local report = require "hookperf.report"

local path = hp.option("output", "profile.pb.gz", "the file to write; - is stdout")

local file = assert(output.file(path))
local profiles = profile.collect()

local integer, bytes, packed = protobuf.integer, protobuf.bytes, protobuf.packed

-- The fields of Profile in pprof's profile.proto. Those of smaller messages are named where used.
local SAMPLE_TYPE, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING = 1, 2, 3, 4, 5, 6
local TIME, DURATION, PERIOD_TYPE, PERIOD, DEFAULT_SAMPLE_TYPE = 9, 10, 11, 12, 14

local fields = { bytes(STRING, "") }
local last_ids = memo.table(function() return 0 end)

---@param field string
local function add(field)
  fields[#fields + 1] = field
end

---@param kind integer
---@return integer
local function next_id(kind)
  last_ids[kind] = last_ids[kind] + 1
  return last_ids[kind]
end

local strings = memo.table(function(text)
  add(bytes(STRING, report.escape(text)))
  return next_id(STRING)
end)

local functions = memo.table(function(name)
  local id = next_id(FUNCTION)
  -- id, name. With a system_name too, pprof would demangle the name again.
  add(bytes(FUNCTION, integer(1, id), integer(2, strings[name])))
  return id
end)

-- A script is not told where a file was mapped, so a mapping spans the addresses that were seen.
local mappings = {}
local mapping_of = memo.table(function(dso)
  local locations = memo.table(function() return {} end)
  mappings[#mappings + 1] = { id = #mappings + 1, dso = dso, locations = locations }
  return mappings[#mappings]
end)

---@param frame hookperf.Frame
---@return integer id
local function location_of(frame)
  local mapping, name = mapping_of[frame.dso or "[unknown]"], profile.name_of(frame)
  local ids, address = mapping.locations[name], frame.addr or 0
  if not ids[address] then
    ids[address] = next_id(LOCATION)
    mapping.low = mapping.low and mapping.low < address and mapping.low or address
    mapping.high = mapping.high and mapping.high > address and mapping.high or address
    -- id, mapping_id, address, line { function_id }
    local place = integer(2, mapping.id) .. integer(3, address)
    add(bytes(LOCATION, integer(1, ids[address]), place, bytes(4, integer(1, functions[name]))))
  end
  return ids[address]
end

--- pprof takes the first mapping for the program.
local function add_mappings()
  local function rank(mapping)
    local is_program = not (mapping.dso:find "^%[" or mapping.dso:find "%.so")
    return mapping.id + (is_program and 0 or #mappings)
  end
  table.sort(mappings, function(a, b) return rank(a) < rank(b) end)
  for _, mapping in ipairs(mappings) do
    -- id, memory_start, memory_limit, filename, has_functions
    local span = integer(2, mapping.low) .. integer(3, mapping.high + 1)
    local name = integer(5, strings[mapping.dso])
    add(bytes(MAPPING, integer(1, mapping.id), span, name, integer(7, 1)))
  end
end

--- A sample's values are its count, and then a weight for each event.
---@param index integer of the event
---@return number mean_period
local function add_samples(index)
  local weight, samples = 0, 0
  for _, entry in ipairs(profiles[index].entries) do
    local locations, values = {}, { entry.samples }
    for i, frame in ipairs(profile.frames_of(entry)) do
      locations[i] = location_of(frame)
    end
    for i = 1, #profiles do
      values[i + 1] = i == index and entry.weight or 0
    end
    -- location_id, value, label { key, str }
    local label = bytes(3, integer(1, strings.comm), integer(2, strings[entry.comm]))
    add(bytes(SAMPLE, packed(1, locations), packed(2, values), label))
    weight, samples = weight + entry.weight, samples + entry.samples
  end
  return math.floor(weight / samples)
end

---@param field integer
---@param name string
---@param unit string
local function add_value_type(field, name, unit)
  add(bytes(field, integer(1, strings[name]), integer(2, strings[unit])))
end

hp.on("record_end", function(rec)
  if #profiles == 0 then
    return
  end
  add_value_type(SAMPLE_TYPE, "samples", "count")
  for i, one in ipairs(profiles) do
    -- Servers know a CPU profile by the name that Go gives it.
    local name = one.is_time and #profiles == 1 and "cpu" or one.name
    local unit, period = one.is_time and "nanoseconds" or "count", add_samples(i)
    add_value_type(SAMPLE_TYPE, name, unit)
    if i == 1 then
      add_value_type(PERIOD_TYPE, name, unit)
      add(integer(PERIOD, period) .. integer(DEFAULT_SAMPLE_TYPE, strings[name]))
    end
  end
  add_mappings()
  add(integer(TIME, rec.live and os.time() * 1e9 - rec.duration or 0))
  add(integer(DURATION, rec.duration))
  file:write(gzip(table.concat(fields)))
  file:deliver "open it with go tool pprof"
end)
