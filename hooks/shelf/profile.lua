--- Samples added up by event, thread name and stack. Names are looked up only at the end.
local hp = require "hookperf"
local memo = require "shelf.memo"
local output = require "shelf.output"
local report = require "hookperf.report"

---@class shelf.Entry
---@field comm string
---@field stack integer|hookperf.Frame[] a `stack_id`, or frames with the leaf first
---@field weight number
---@field samples number

---@class shelf.Profile
---@field name string
---@field is_time boolean whether the weights are nanoseconds
---@field entries shelf.Entry[]

local profile = {}

profile.NO_SAMPLES = "there are no samples; record for longer, or choose a busier event with -e"

local bracketed = memo.recent(function(path)
  local file = path:match "[^/]*$"
  return file:find "^%[" and file or ("[%s]"):format(file)
end)

---@param frame { symbol: string?, dso: string? }
---@return string name the function, or failing that its file in brackets
function profile.name_of(frame)
  return frame.symbol or bracketed(frame.dso or "unknown")
end

local reused = {}

---@param entry shelf.Entry
---@return hookperf.Frame[] frames leaf first, and good until the next call
function profile.frames_of(entry)
  local stack = entry.stack
  return type(stack) == "table" and stack or hp.stack(stack --[[@as integer]], reused) or {}
end

---@param s hookperf.Sample
---@return table<string, any>? fields a copy; nil if the event has none
function profile.fields_of(s)
  local fields
  for name, value in pairs(s.fields) do
    fields = fields or {}
    fields[name] = value
  end
  return fields
end

local function new_table()
  return {}
end

---@param s hookperf.Sample
---@return hookperf.Frame[]
local function leaf_only(s)
  return { { addr = s.ip or 0, symbol = s.symbol, dso = s.dso, kernel = s.kernel } }
end

---@param s hookperf.Sample
---@return shelf.Profile
local function new_profile(s)
  local is_clock = s.event:find "^cpu%-clock" or s.event:find "^task%-clock"
  return { name = s.event, is_time = is_clock ~= nil and s.period ~= nil, entries = {} }
end

--- Asks for stacks on whatever the user samples, and adds them up.
---@return shelf.Profile[] profiles one for each event with samples; complete by `record_end`
function profile.collect()
  local profiles, by_event, has_stacks = {}, {}, false
  -- Stands in for the id of a sample without a stack. Two files can use one address.
  local places = memo.table(function() return memo.table(new_table) end)

  hp.event("default", { call_graph = "fp" })

  hp.on("sample", function(s)
    local event, comm, id = by_event[s.event], s.comm or "[unknown]", s.stack_id
    if not event then
      event = { profile = new_profile(s), threads = memo.table(new_table), sums = {} }
      by_event[s.event], profiles[#profiles + 1] = event, event.profile
    end
    local indexes, key = event.threads[comm], id or places[s.symbol or s.dso or ""][s.ip or 0]
    -- Weights and counts lie in pairs in one list: a table for each would miss the cache.
    local index, sums = indexes[key], event.sums
    if not index then
      local entries = event.profile.entries
      index, has_stacks = #entries + 1, has_stacks or id ~= nil
      entries[index] = { comm = comm, stack = id or leaf_only(s), weight = 0, samples = 0 }
      indexes[key], sums[2 * index - 1], sums[2 * index] = index, 0, 0
    end
    sums[2 * index - 1] = sums[2 * index - 1] + (tonumber(s.period) or 1)
    sums[2 * index] = sums[2 * index] + 1
  end)

  hp.on("record_end", function(rec)
    for _, event in pairs(by_event) do
      for i, entry in ipairs(event.profile.entries) do
        entry.weight, entry.samples = event.sums[2 * i - 1], event.sums[2 * i]
      end
    end
    local ranks = {}
    for i, name in ipairs(rec.events) do
      ranks[name] = ranks[name] or i
    end
    table.sort(profiles, function(a, b) return ranks[a.name] < ranks[b.name] end)
    if #profiles == 0 then
      output.say(profile.NO_SAMPLES)
    elseif not has_stacks then
      output.say "the samples have no stacks, so callers are missing; record with -g"
    end
  end)
  return profiles
end

--- Writes one line for each distinct stack, in order: `thread;main;work 1250000`.
---@param entries shelf.Entry[]
---@param kernel_suffix string
---@param file { write: function }
function profile.fold(entries, kernel_suffix, file)
  local safe = memo.table(function(name)
    return (report.escape(name):gsub(";", ":"):gsub("^[ #]", "_"):gsub("^$", "_"))
  end)
  local marked = memo.table(function(name) return safe[name] .. kernel_suffix end)
  local weights, lines, names = {}, {}, {}
  for _, entry in ipairs(entries) do
    local frames = profile.frames_of(entry)
    names[1] = safe[entry.comm]
    for i = 1, #frames do
      local frame = frames[#frames + 1 - i]
      names[i + 1] = (frame.kernel and marked or safe)[profile.name_of(frame)]
    end
    local line = table.concat(names, ";", 1, #frames + 1)
    lines[#lines + 1] = not weights[line] and line or nil
    weights[line] = (weights[line] or 0) + entry.weight
  end
  table.sort(lines)
  for _, line in ipairs(lines) do
    file:write(line, (" %.0f\n"):format(weights[line]))
  end
end

return profile
