--- Writes profiles as pprof's profile.proto describes them.
local gzip = require "gzip"
local profile = require "hookperf.profile"
local protobuf = require "protobuf"
local report = require "hookperf.report"

local integer, bytes = protobuf.integer, protobuf.bytes

-- The fields of Profile. Those of smaller messages are named where they are used.
local SAMPLE_TYPE, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING = 1, 2, 3, 4, 5, 6
local TIME, DURATION, PERIOD_TYPE, PERIOD, DEFAULT_SAMPLE_TYPE = 9, 10, 11, 12, 14

local LARGEST_VALUE = 2 ^ 63 - 1024

---@class pprof.Writer
---@field members string[] the start of `tables`, compressed
---@field tables gzip.Stream the strings and the locations, which every version of the profile has
---@field strings table<string, integer>
---@field function_of fun(frame: hookperf.Frame): profile.Function
---@field functions { found: profile.Function, source: string }[]
---@field function_ids table<profile.Function, table<string, integer>> and then by source file
---@field mappings table[]
---@field mappings_of table by path, build id and offset
---@field lines integer[] of each location
---@field others (integer|false)[] for each location, an earlier one of its function and address
---@field by_frame table<hookperf.Frame, string> locations, for as long as the frame lasts
---@field absorbed table<profile.Profile, string[]> compressed
local Writer = {}
Writer.__index = Writer

local function new_table()
  return {}
end

---@return pprof.Writer
local function new_writer()
  local self = setmetatable({ members = {}, functions = {}, mappings = {} }, Writer)
  local last_string = 0
  self.tables = gzip.stream(function(member) table.insert(self.members, member) end)
  self.tables:add(bytes(STRING, ""))
  self.strings = report.memo(function(text)
    self.tables:add(bytes(STRING, report.escape(text)))
    last_string = last_string + 1
    return last_string
  end)
  self.function_of, self.lines, self.others = profile.functions(), {}, {}
  self.by_frame = setmetatable({}, { __mode = "k" })
  self.function_ids = report.memo(function(found)
    return report.memo(function(source)
      self.functions[#self.functions + 1] = { found = found, source = source }
      return #self.functions
    end)
  end)
  self.mappings_of = report.memo(function() return report.memo(new_table) end)
  self.absorbed = report.memo(new_table)
  return self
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
      locations = report.memo(new_table), count = 0,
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
  local key, line = tonumber(address % 2 ^ 48) or 0, frames[first].line or 0
  local known = ids[key]
  while known and self.lines[known] ~= line do
    known = self.others[known]
  end
  if known then
    return protobuf.varint(known)
  end

  local location = #self.lines + 1
  self.lines[location], self.others[location] = line, ids[key] or false
  ids[key], mapping.count = location, mapping.count + 1
  -- id, mapping_id, address, and each line { function_id, line }
  local members = { integer(1, location), integer(2, mapping.id), integer(3, address) }
  for i = first, last do
    local frame = frames[i]
    local id = self.function_ids[self.function_of(frame)][frame.file or ""]
    members[#members + 1] = bytes(4, integer(1, id), frame.line and integer(2, frame.line) or "")
    mapping.has_lines = mapping.has_lines or frame.line ~= nil
  end
  self.tables:add(bytes(LOCATION, table.concat(members)))
  return protobuf.varint(location)
end

--- Stacks share their frames, so each is looked up once.
---@param frames hookperf.Frame[]
---@return string ids encoded
function Writer:locations_of(frames)
  local ids, first = {}, 1
  for i = 1, #frames do
    if not frames[i].inlined or i == #frames then
      local id = self.by_frame[frames[first]] or self:location_of(frames, first, i)
      self.by_frame[frames[first]], ids[#ids + 1], first = id, id, i + 1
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

---@param one profile.Profile
---@param entry profile.Entry
---@return string fields of a Sample, all but its values: location_id and label
function Writer:stack_of(one, entry)
  return bytes(1, self:locations_of(profile.frames_of(entry))) .. self:label("comm", entry.comm)
    .. (entry.cgroup_path and self:label("cgroup", entry.cgroup_path) or "")
    .. (one.is_wall and self:label("state", entry.wait or "running") or "")
end

--- Keeps entries in a few bytes each. Their values are encoded later, once the events are known.
---@param one profile.Profile
---@param entries profile.Entry[]
function Writer:absorb(one, entries)
  local rows = {}
  for i, entry in ipairs(entries) do
    local stack = self:stack_of(one, entry)
    rows[i] = ("%.0f %.17g %d:"):format(entry.samples, entry.weight, #stack) .. stack
  end
  local text = table.concat(rows)
  table.insert(self.absorbed[one], report.gzip(text))
  self.tables:join()
end

--- A sample's values are its count, and then a weight for each event.
---@param out gzip.Stream
---@param profiles profile.Profile[]
---@param index integer of the event
---@return number mean_period
function Writer:add_samples(out, profiles, index)
  local all_weight, all_samples, one, values = 0, 0, profiles[index], {}
  local function add(stack, samples, weight)
    values[1], all_weight, all_samples = samples, all_weight + weight, all_samples + samples
    for i = 1, #profiles do
      values[i + 1] = i == index and math.floor(math.min(weight, LARGEST_VALUE)) or 0
    end
    out:add(bytes(SAMPLE, stack, protobuf.packed(2, values)))
  end

  for _, entry in ipairs(one.entries) do
    add(self:stack_of(one, entry), entry.samples, entry.weight)
  end
  for _, part in ipairs(self.absorbed[one]) do
    local text, at = assert(report.gunzip(part)), 1
    while at <= #text do
      local samples, weight, length, start = text:match("^(%d+) (%S+) (%d+):()", at)
      at = start + length
      add(text:sub(start, at - 1), tonumber(samples), tonumber(weight))
    end
  end
  return math.floor(math.min(all_weight / math.max(all_samples, 1), LARGEST_VALUE))
end

---@param out gzip.Stream
function Writer:add_functions(out)
  for id, one in ipairs(self.functions) do
    -- id, name, filename. With a system_name too, pprof would demangle the name again.
    local source = one.source ~= "" and integer(4, self.strings[one.source]) or ""
    out:add(bytes(FUNCTION, integer(1, id), integer(2, self.strings[one.found.name]), source))
  end
end

--- pprof takes the first mapping for the program.
---@param out gzip.Stream
function Writer:add_mappings(out)
  for _, mapping in ipairs(self.mappings) do
    local dso = mapping.dso
    local is_program = not (dso:find "^%[" or dso:find "%.so" or dso:find "%.map$")
    mapping.rank = is_program and -mapping.count or mapping.id
  end
  table.sort(self.mappings, function(a, b)
    return a.rank < b.rank or a.rank == b.rank and a.id < b.id
  end)
  for _, mapping in ipairs(self.mappings) do
    out:add(bytes(MAPPING,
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
---@return string
function Writer:value_type(field, name, unit)
  return bytes(field, integer(1, self.strings[name]), integer(2, self.strings[unit]))
end

--- Writes the profiles' entries and all that it has absorbed. It can do so again later.
---@param file hookperf.Output which the caller commits
---@param profiles profile.Profile[]
---@param began number? seconds since 1970
---@param duration number nanoseconds
function Writer:write(file, profiles, began, duration)
  local out = gzip.stream(function(member) file:write(member) end)
  out:add(self:value_type(SAMPLE_TYPE, "samples", "count"))
  for i, one in ipairs(profiles) do
    -- Servers know a CPU profile by the name that Go gives it.
    local name = one.is_time and not one.is_wall and #profiles == 1 and "cpu"
      or one.field and ("%s:%s"):format(one.name, one.field) or one.name
    local unit = one.is_time and "nanoseconds" or one.is_bytes and "bytes" or "count"
    local period = self:add_samples(out, profiles, i)
    out:add(self:value_type(SAMPLE_TYPE, name, unit))
    if i == 1 then
      out:add(self:value_type(PERIOD_TYPE, name, unit))
      out:add(integer(PERIOD, period) .. integer(DEFAULT_SAMPLE_TYPE, self.strings[name]))
    end
  end
  self:add_functions(out)
  self:add_mappings(out)
  out:add(integer(TIME, math.floor((began or 0) * 1e9)))
  out:add(integer(DURATION, math.max(math.floor(duration), 0)))
  for _, member in ipairs(self.members) do
    file:write(member)
  end
  out:add(self.tables:join())
  out:flush()
end

return new_writer
