--- Writes profiles as pprof's profile.proto describes them.
local functions = require "shelf.functions"
local gzip = require "shelf.gzip"
local memo = require "shelf.memo"
local profile = require "shelf.profile"
local protobuf = require "shelf.protobuf"
local report = require "hookperf.report"

local integer, bytes = protobuf.integer, protobuf.bytes

-- The fields of Profile. Those of smaller messages are named where they are used.
local SAMPLE_TYPE, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING = 1, 2, 3, 4, 5, 6
local TIME, DURATION, PERIOD_TYPE, PERIOD, DEFAULT_SAMPLE_TYPE = 9, 10, 11, 12, 14

-- A larger profile is several gzip members, so that it is never in memory as a whole.
local MEMBER_SIZE = 4 * 2 ^ 20
local LARGEST_VALUE = 2 ^ 63 - 1024

---@class pprof.Writer
---@field file shelf.File
---@field fields string[] encoded, and not yet written
---@field size integer their bytes
---@field strings table<string, integer>
---@field function_of fun(frame: hookperf.Frame): shelf.Function
---@field functions { found: shelf.Function, source: string }[]
---@field function_ids table<shelf.Function, table<string, integer>> and then by source file
---@field mappings table[]
---@field mappings_of table by path, build id and offset
---@field by_number table<integer, string> the locations of frames that have a number
---@field last_location integer
local Writer = {}
Writer.__index = Writer

local function new_table()
  return {}
end

---@param file shelf.File
---@return pprof.Writer
local function new_writer(file)
  local self = setmetatable({ file = file, fields = { bytes(STRING, "") }, size = 0 }, Writer)
  local last_string = 0
  self.strings = memo.table(function(text)
    self:add(bytes(STRING, report.escape(text)))
    last_string = last_string + 1
    return last_string
  end)
  self.function_of, self.functions, self.mappings, self.last_location = functions.new(), {}, {}, 0
  self.function_ids = memo.table(function(found)
    return memo.table(function(source)
      self.functions[#self.functions + 1] = { found = found, source = source }
      return #self.functions
    end)
  end)
  self.mappings_of = memo.table(function() return memo.table(new_table) end)
  self.by_number = {}
  return self
end

function Writer:flush()
  self.file:write(gzip(table.concat(self.fields)))
  self.fields, self.size = {}, 0
end

---@param field string
function Writer:add(field)
  if self.size >= MEMBER_SIZE then
    self:flush()
  end
  self.fields[#self.fields + 1], self.size = field, self.size + #field
end

--- A part of a file is one mapping, at the place where the first process had it.
---@param frame hookperf.Frame
---@return table mapping
---@return hookperf.Int address of the frame in it
function Writer:mapping_of(frame)
  local dso, address = frame.dso or "[unknown]", frame.addr or 0
  local is_mapped = frame.map_start and not frame.kernel and not frame.generated
  local parts = self.mappings_of[dso][frame.build_id or ""]
  local offset = is_mapped and frame.map_offset or 0
  local mapping = parts[offset]
  if not mapping then
    mapping = {
      id = #self.mappings + 1, dso = dso, build_id = frame.build_id, offset = offset,
      start = is_mapped and frame.map_start or address,
      limit = is_mapped and frame.map_end or address,
      locations = memo.table(new_table), count = 0,
    }
    self.mappings[mapping.id], parts[offset] = mapping, mapping
  end
  address = is_mapped and mapping.start + (frame.file_offset - offset) or address
  if address < mapping.start then
    mapping.start = address
  elseif address >= mapping.limit then
    mapping.limit = address + 1
  end
  return mapping, address
end

--- A location is a frame with those that were inlined into it.
---@param frames hookperf.Frame[]
---@param first integer
---@param last integer
---@return string id encoded
function Writer:location_of(frames, first, last)
  local mapping, address = self:mapping_of(frames[last])
  -- An address is in another function, or on another line, when a call returns to it.
  local ids = mapping.locations[self.function_of(frames[first])]
  local key = type(address) == "number" and address or tostring(address)
  local known = ids[key]
  while known and known.line ~= frames[first].line do
    known = known.other
  end
  if known then
    return known.id
  end

  self.last_location, mapping.count = self.last_location + 1, mapping.count + 1
  -- id, mapping_id, address, and each line { function_id, line }
  local members = { integer(1, self.last_location), integer(2, mapping.id), integer(3, address) }
  for i = first, last do
    local frame = frames[i]
    local id = self.function_ids[self.function_of(frame)][frame.file or ""]
    members[#members + 1] = bytes(4, integer(1, id), frame.line and integer(2, frame.line) or "")
    mapping.has_lines = mapping.has_lines or frame.line ~= nil
  end
  self:add(bytes(LOCATION, table.concat(members)))
  local id = protobuf.varint(self.last_location)
  ids[key] = { id = id, line = frames[first].line, other = ids[key] }
  return id
end

--- A frame with a number is shared by all the stacks that have it, and so is looked up once.
---@param frames hookperf.Frame[]|table[]
---@return string ids encoded
function Writer:locations_of(frames)
  local ids, first = {}, 1
  for i = 1, #frames do
    if not frames[i].inlined or i == #frames then
      local number = frames[first].number
      local id = self.by_number[number] or self:location_of(frames, first, i)
      if number then
        self.by_number[number] = id
      end
      ids[#ids + 1], first = id, i + 1
    end
  end
  return table.concat(ids)
end

---@param key string
---@param text string
---@return string
function Writer:label(key, text)
  return bytes(3, integer(1, self.strings[key]), integer(2, self.strings[text]))
end

--- A sample's values are its count, and then a weight for each event.
---@param profiles shelf.Profile[]
---@param index integer of the event
---@return number mean_period
function Writer:add_samples(profiles, index)
  local weight, samples, one = 0, 0, profiles[index]
  for _, entry in ipairs(one.entries) do
    local locations, values = self:locations_of(profile.frames_of(entry)), { entry.samples }
    for i = 1, #profiles do
      values[i + 1] = i == index and math.floor(math.min(entry.weight, LARGEST_VALUE)) or 0
    end
    local labels = self:label("comm", entry.comm)
      .. (one.is_wall and self:label("state", entry.wait or "running") or "")
    -- location_id, value, label
    self:add(bytes(SAMPLE, bytes(1, locations), protobuf.packed(2, values), labels))
    weight, samples = weight + entry.weight, samples + entry.samples
  end
  return math.floor(math.min(weight / math.max(samples, 1), LARGEST_VALUE))
end

function Writer:add_functions()
  for id, one in ipairs(self.functions) do
    -- id, name, filename. With a system_name too, pprof would demangle the name again.
    local source = one.source ~= "" and integer(4, self.strings[one.source]) or ""
    self:add(bytes(FUNCTION, integer(1, id), integer(2, self.strings[one.found.name]), source))
  end
end

--- pprof takes the first mapping for the program.
function Writer:add_mappings()
  for _, mapping in ipairs(self.mappings) do
    local dso = mapping.dso
    local is_program = not (dso:find "^%[" or dso:find "%.so" or dso:find "%.map$")
    mapping.rank = is_program and -mapping.count or mapping.id
  end
  table.sort(self.mappings, function(a, b)
    return a.rank < b.rank or a.rank == b.rank and a.id < b.id
  end)
  for _, mapping in ipairs(self.mappings) do
    self:add(bytes(MAPPING,
      -- id, memory_start, memory_limit, file_offset, filename, build_id
      integer(1, mapping.id), integer(2, mapping.start), integer(3, mapping.limit),
      integer(4, mapping.offset), integer(5, self.strings[mapping.dso]),
      mapping.build_id and integer(6, self.strings[mapping.build_id]) or "",
      -- has_functions; has_filenames, has_line_numbers, has_inline_frames
      integer(7, 1), mapping.has_lines and integer(8, 1) .. integer(9, 1) .. integer(10, 1) or ""))
  end
end

---@param field integer
---@param name string
---@param unit string
function Writer:add_value_type(field, name, unit)
  self:add(bytes(field, integer(1, self.strings[name]), integer(2, self.strings[unit])))
end

---@param file shelf.File which the caller commits
---@param profiles shelf.Profile[]
---@param began number? seconds since 1970
---@param duration number nanoseconds
return function(file, profiles, began, duration)
  local writer = new_writer(file)
  writer:add_value_type(SAMPLE_TYPE, "samples", "count")
  for i, one in ipairs(profiles) do
    -- Servers know a CPU profile by the name that Go gives it.
    local name = one.is_time and not one.is_wall and #profiles == 1 and "cpu"
      or one.field and ("%s:%s"):format(one.name, one.field) or one.name
    local unit = one.is_time and "nanoseconds" or one.is_bytes and "bytes" or "count"
    local period = writer:add_samples(profiles, i)
    writer:add_value_type(SAMPLE_TYPE, name, unit)
    if i == 1 then
      writer:add_value_type(PERIOD_TYPE, name, unit)
      writer:add(integer(PERIOD, period) .. integer(DEFAULT_SAMPLE_TYPE, writer.strings[name]))
    end
  end
  writer:add_functions()
  writer:add_mappings()
  writer:add(integer(TIME, math.floor((began or 0) * 1e9)))
  writer:add(integer(DURATION, math.max(math.floor(duration), 0)))
  writer:flush()
end
