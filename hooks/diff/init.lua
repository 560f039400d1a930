-- What has changed since an earlier profile, as a table and a differential flame graph
--
--   hookperf folded -o before.txt -- ./old
--   hookperf diff --base before.txt -- ./new
--   hookperf diff --base before.txt -i perf.data
--   hookperf record -s diff --set base=before.txt -- COMMAND    # keeps perf.data too
--
-- Functions are matched by name, so the two may be different builds. Each is compared by its share
-- of its own profile, and the one that has grown the most comes first.
local ffi = require "ffi"
local hp = require "hookperf"
local profile = require "hookperf.profile"
local read_folded = require "read_folded"
local report = require "hookperf.report"

local base_path = hp.option("base", nil, "the earlier profile, as folded stacks")
local path = hp.option("output", "diff.html", "the flame graph to write; - is stdout, and no table")
local event = hp.option("event", nil, "which event, of several (default: the first with a sample)")
local most = math.ceil(hp.option("rows", 20, "how many functions to show", { min = 1, max = 1e9 }))
local is_absolute = hp.option("absolute", false, "compare weights, for two runs of the same work")
local as_json = hp.prints_json

assert(not (as_json and path == "-"), "--json and -o - both want stdout; name a file for the page")

local file = assert(hp.output(path, { required = true }))
local profiles = profile.collect { has_no_lines = true }

-- What the compiler adds to the name of a copy or a piece of a function changes with each build.
local COPIES = { "cold", "constprop", "isra", "llvm", "lto_priv", "part", "__uniq" }

---@param name string as folded stacks have it
---@return string name as any build and any folding tool would have it
local function lasting(name)
  name = name:gsub("_%[[kijw]%]$", ""):gsub("^(%[.*)%+0x%x+%]$", "%1]")
  for _, copy in ipairs(COPIES) do
    name = name:gsub("^(.+)%." .. copy .. "%.%d+", "%1")
  end
  return profile.name_of { symbol = name:gsub("%.cold$", "") }
end

-- One frame stands for all that have its name.
local frames_named = report.memo(function(name) return { symbol = name } end)

local base_stacks ---@type diff.Stacks?
local base_frames, base_names = {}, {} -- by the number of a name there; the set of their symbols

---@return boolean
local function read_base()
  if not base_path then
    io.stderr:write "hookperf: say what to compare with: --base FILE, from the tool folded\n"
    return false
  end
  local stacks, problem = read_folded(base_path)
  if not stacks then
    io.stderr:write("hookperf: ", report.escape(problem), "\n")
    return false
  end
  base_stacks = stacks
  for number, name in ipairs(stacks.names) do
    base_frames[number] = frames_named[lasting(name)]
    base_names[base_frames[number].symbol] = name ~= "" or nil
  end
  hp.state.has_started = true
  return true
end

-- Not at the first top level, which also runs for --help. A reload has no `record_start`.
hp.on("record_start", read_base)
assert(not hp.state.has_started or read_base(), "there is nothing to compare with")

local comms = {}
local number_of_comm = report.memo(function(comm)
  comms[#comms + 1] = comm
  return #comms
end)

-- A quarter of the size of a table. `index` is that of what it stands for.
local Entry = ffi.metatype(
  ffi.typeof "struct { double weight, samples; int32_t index, thread, first_frame; }",
  { __index = function(entry, name) return name == "comm" and comms[entry.thread] or nil end }
) --[[@as function]]

---@param list any[]
---@param count integer
---@return any[] list
local function cut_to(list, count)
  for i = #list, count + 1, -1 do
    list[i] = nil
  end
  return list
end

--- The run's profile, with frames that are named as the base names them.
---@param one profile.Profile
---@return flame.Profile
local function rename(one)
  local function_of = report.memo(profile.functions(), { weak = true })
  local thread_of = report.memo(function(comm) return number_of_comm[profile.folded_name(comm)] end)
  local entries = {}
  for i, entry in ipairs(one.entries) do
    for _, frame in ipairs(profile.frames_of(entry)) do
      local _ = function_of[frame] -- finds the overloads
    end
    entries[i] = Entry(entry.weight, entry.samples, i, thread_of[entry.comm])
  end
  local renamed = report.memo(function(found)
    local long, short =
      profile.folded_name(found.signature or ""), lasting(profile.folded_name(found.plain))
    return frames_named[base_names[long] and long or base_names[short] and short
      or lasting(profile.folded_name(found.name))]
  end)
  local frames = {}
  local function frames_of(entry)
    local original = one.entries[entry.index]
    local own, waits = profile.frames_of(original), original.wait and 1 or 0
    frames[1] = original.wait and frames_named["[" .. original.wait .. "]"] or frames[1]
    for i = 1, #own do
      frames[waits + i] = renamed[function_of[own[i]]]
    end
    return cut_to(frames, waits + #own)
  end
  local copy = setmetatable({ entries = entries, frames_of = frames_of }, { __index = one })
  return copy --[[@as flame.Profile]]
end

--- A line of the base starts with its thread, unless that is a function of this run, as in the
--- files of some other profilers. If no thread has kept its name, threads are not told apart.
---@param stacks diff.Stacks
---@param after flame.Profile
---@param after_rows table<string, profile.Row>
---@return flame.Profile
local function align_base(stacks, after, after_rows)
  local threads, entries, shares_a_thread = {}, {}, false
  for _, entry in ipairs(after.entries) do
    threads[entry.comm] = true
  end
  for i, weight in ipairs(stacks.weights) do
    local numbers, count = stacks:get(i)
    local root, as_frame = stacks.names[numbers[0]], base_frames[numbers[0]]
    local is_thread = threads[root] or root == "" or count > 1 and not after_rows[as_frame.symbol]
    entries[i] = Entry(weight, 0, i, number_of_comm[root], is_thread and 1 or 0)
    shares_a_thread = shares_a_thread or threads[root]
  end
  for _, list in ipairs(shares_a_thread and {} or { entries, after.entries }) do
    for _, entry in ipairs(list) do
      entry.thread = number_of_comm["[all threads]"]
    end
  end
  local frames = {}
  local function frames_of(entry)
    local numbers, count = stacks:get(entry.index)
    for i = 1, count - entry.first_frame do
      frames[i] = base_frames[numbers[count - i]]
    end
    return cut_to(frames, count - entry.first_frame)
  end
  return { name = "base", entries = entries, frames_of = frames_of }
end

---@param one flame.Profile
---@return table<string, profile.Row> rows
---@return number weight
local function rows_of(one)
  local by_name = {}
  local rows, sums = profile.rank(one.entries, one.frames_of, profile.name_of)
  for _, row in ipairs(rows) do
    by_name[row.key] = row
  end
  return by_name, sums.weight
end

local HEADINGS = { "self was", "is", "change", "total was", "is", "change", "function" }
local ABSENT = { self = 0, total = 0 }

---@alias diff.Change { was: number, is: number, percent_was: number, percent_is: number }

--- A slower function gains in self, or in total if the time is in what it calls, so both count.
---@param before table<string, profile.Row>
---@param after table<string, profile.Row>
---@param before_unit number the weight that is 100%
---@param after_unit number
---@return { name: string, score: number, self: diff.Change, total: diff.Change }[] to be shown
local function list_changes(before, after, before_unit, after_unit)
  local changes = {}
  local function add(name)
    local change = { name = name, score = 0 }
    for _, member in ipairs { "self", "total" } do
      local was, is = (before[name] or ABSENT)[member], (after[name] or ABSENT)[member]
      local old, new = 100 * was / before_unit, 100 * is / after_unit
      change[member] = { was = was, is = is, percent_was = old, percent_is = new }
      change.score = change.score + new - old
    end
    changes[#changes + 1] = change
  end
  for name in pairs(after) do
    add(name)
  end
  for name in pairs(before) do
    if not after[name] then
      add(name)
    end
  end

  local function sort(list, size_of)
    table.sort(list, function(a, b)
      local first, second = size_of(a.score), size_of(b.score)
      return first > second or first == second and a.name < b.name
    end)
  end
  sort(changes, math.abs)
  local lines = {}
  for i = 1, math.min(most, #changes) do
    lines[i] = changes[i]
  end
  sort(lines, tonumber)
  return lines
end

---@param changes table[]
---@return string
local function format_changes(changes)
  local lines = {}
  for i, change in ipairs(changes) do
    lines[i] = { [#HEADINGS] = change.name }
    for first, part in pairs { [1] = change.self, [4] = change.total } do
      lines[i][first] = ("%.2f%%"):format(part.percent_was)
      lines[i][first + 1] = ("%.2f%%"):format(part.percent_is)
      lines[i][first + 2] = ("%+7.2f"):format(part.percent_is - part.percent_was)
    end
  end
  return report.table(lines, HEADINGS)
end

profile.on_report(function()
  local chosen = base_stacks and profile.choose(profiles, event)
  if not base_stacks or not chosen then
    return
  end
  local after = rename(chosen)
  local after_rows, after_weight = rows_of(after)
  local base = align_base(base_stacks, after, after_rows)
  local base_rows, base_weight = rows_of(base)
  if base_weight == 0 or after_weight == 0 then
    hp.notice("%s weighs nothing", base_weight == 0 and base_path or "this run")
    return
  end

  local unit = is_absolute and base_weight or after_weight
  local changes = list_changes(base_rows, after_rows, base_weight, unit)
  if as_json then
    for _, change in ipairs(changes) do
      local name, self, total = change.name, change.self, change.total
      print(report.json { event = chosen.name, ["function"] = name, self = self, total = total })
    end
  elseif path ~= "-" then
    local now, was = profile.amount(chosen, after_weight), profile.amount(chosen, base_weight)
    print(report.escape(("%s: %s, against %s in %s"):format(chosen.name, now, was, base_path)))
    print(format_changes(changes))
  end
  after.base, after.by_share = base, not is_absolute
  profile.flame_graph(file, { title = "Change from " .. base_path, counted = "sample" }, { after })
end, file)
