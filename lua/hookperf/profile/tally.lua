--- Weights added up by event, thread and stack.
local activity = require "hookperf.profile.activity"
local ffi = require "ffi"
local report = require "hookperf.report"

---@alias profile.Stack integer|hookperf.Frame[] a `stack_id`, or frames with the leaf first
---@alias profile.Wait "waiting"|"preempted"
---@alias profile.Who { comm: string?, pid: integer?, tid: integer? }|hookperf.Sample

---@class profile.Entry
---@field comm string
---@field pid integer? only where threads or processes are kept apart
---@field tid integer? likewise
---@field cgroup_path string? only where cgroups are kept apart, and it is known
---@field wait profile.Wait? nil for time on a CPU
---@field stack profile.Stack
---@field weight number
---@field samples number
---@field activity profile.Activity? only where times are kept
---@field last_cell integer? in that

---@class profile.Measure what is being added up
---@field name string
---@field is_time boolean? whether the weights are nanoseconds
---@field is_bytes boolean?
---@field is_wall boolean? whether they include waiting
---@field field string? that the samples are weighed by
---@field rank number? its place among the others

---@class profile.Profile: profile.Measure
---@field entries profile.Entry[]

---@alias profile.Add fun(measure: profile.Measure, who: profile.Who, stack: profile.Stack,
---  weight: number, samples: integer, wait: profile.Wait?, time: number?, is_span: boolean?,
---  cgroup_path: string?)

local tally = {}

-- A group is what the entries of one thread have in common.
local groups, last_group = setmetatable({}, { __mode = "v" }), 0

-- A quarter of the size of a table, and a profile may have a million.
local NumberedEntry = ffi.metatype(
  ffi.typeof "struct { double weight, samples; uint32_t stack, group, last_cell; }",
  { __index = function(entry, name) return groups[entry.group][name] end }
) --[[@as function]]

local function new_table()
  return {}
end

--- Groups by cgroup, wait, thread name and identity.
local function new_index()
  return report.memo(function()
    return report.memo(function() return report.memo(new_table) end)
  end)
end

---@param comm string
---@param who profile.Who
---@param wait profile.Wait?
local function new_group(comm, who, wait)
  local group = { comm = comm, pid = who.pid, tid = who.tid, wait = wait, by_stack = {} }
  last_group = last_group % 2 ^ 31 + 1
  group.number, group.__index, groups[last_group] = last_group, group, group
  return group
end

---@class profile.Tally
---@field profiles profile.Profile[] one for each measure that has come up, by rank
---@field add profile.Add
---@field clear fun() empties the profiles, and keeps them in the list
---@field cover fun(from: number, to: number) makes the times that are kept reach that far

local MOST_COPIED = 1000

--- Takes out the entries that hold their own frames.
---@param one profile.Profile
---@return profile.Entry[]
local function take_copied(one)
  local taken, left = {}, {}
  for _, entry in ipairs(one.entries) do
    if type(entry) == "table" then
      taken[#taken + 1], getmetatable(entry).by_stack[entry.stack] = entry, nil
    else
      left[#left + 1] = entry
    end
  end
  one.entries = left
  return taken
end

---@alias profile.Absorb fun(one: profile.Profile, entries: profile.Entry[])

--- Threads of one name are added together, unless `identify` gives them different numbers.
---@param identify (fun(who: profile.Who): integer?)?
---@param absorb profile.Absorb? takes over the entries that hold their own frames, if many
---@param has_times boolean? keeps when the weight of each entry fell
---@return profile.Tally
function tally.new(identify, absorb, has_times)
  local profiles, activities, copied = {}, {}, 0
  local function new_activity(one)
    return has_times and activity.new(one) or nil
  end
  local by_measure = report.memo(function(measure)
    local one = setmetatable({ entries = {}, index = new_index() }, { __index = measure })
    profiles[#profiles + 1], activities[one] = one, new_activity(one)
    table.sort(profiles, function(a, b) return a.rank < b.rank end)
    return one
  end)

  local function add(measure, who, stack, weight, samples, wait, time, is_span, cgroup_path)
    local one, comm = by_measure[measure], who.comm or "[unknown]"
    local namesakes = one.index[cgroup_path or ""][wait or ""][comm]
    local identity = identify and identify(who) or -1
    local group = namesakes[identity]
    if not group then
      group = new_group(comm, identity ~= -1 and who or {}, wait)
      namesakes[identity], group.activity, group.cgroup_path = group, activities[one], cgroup_path
    end
    local entry = group.by_stack[stack]
    if not entry then
      entry = type(stack) == "number" and NumberedEntry(0, 0, stack, group.number)
        or setmetatable({ stack = stack, weight = 0, samples = 0 }, group)
      group.by_stack[stack], one.entries[#one.entries + 1] = entry, entry
      copied = copied + (type(entry) == "table" and 1 or 0)
    end
    entry.weight, entry.samples = entry.weight + weight, entry.samples + samples
    if has_times then
      group.activity:add(entry, weight, samples, time, is_span)
    end
    if absorb and copied >= MOST_COPIED then
      copied = 0
      for _, each in ipairs(profiles) do
        absorb(each, take_copied(each))
      end
    end
  end

  local function clear()
    copied = 0
    for _, one in ipairs(profiles) do
      one.entries, one.index, activities[one] = {}, new_index(), new_activity(one)
    end
  end

  local function cover(from, to)
    for _, kept in pairs(activities) do
      kept:cover(from, to)
    end
  end

  return { profiles = profiles, add = add, clear = clear, cover = cover }
end

return tally
