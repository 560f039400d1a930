-- The hottest functions or lines: a refreshing view on a terminal, and a table at the end
--
--   hookperf top -- COMMAND
--   hookperf top --by line -p PID
--   hookperf top --by cgroup
--   hookperf top --callers malloc -i perf.data
--   hookperf record -s top -- COMMAND    # keeps perf.data too
--
-- The view covers the last interval, and the table the whole run. `self` is the share of the event
-- that fell in a function's own code, and `total` includes what it called.
local callers = require "callers"
local hp = require "hookperf"
local panel = require "panel"
local profile = require "hookperf.profile"
local report = require "hookperf.report"

local KINDS = { "function", "line", "file", "process", "cgroup", "dso", "comm", "symbol" }
local IDLE_TASK = "swapper"

local most = math.ceil(hp.option("rows", 20, "how many rows to show", { min = 1, max = 1e9 }))
local interval =
  hp.option("interval", 1, "seconds between refreshes of the view", { min = 0.0001, max = 1e9 })
local by = hp.option("by", "function", "what a row is", { choices = KINDS })
local order = hp.option("sort", nil, "by self or total; the default is self, and with wall total", {
  choices = { "self", "total" },
})
local callee = hp.option("callers", nil, "show who calls the function of this name")
local as_json = hp.prints_json

---@param path string?
---@return string
local function base_name(path)
  return (path or "?"):match "[^/]*$"
end

---@param frame hookperf.Frame
---@return string
local function line_of(frame)
  if frame.file and frame.line then
    return ("%s:%d"):format(base_name(frame.file), frame.line)
  end
  return frame.kernel and "[kernel]" or "?"
end

--- For each kind of row: its headings, and what makes the cells of a frame's row. Frames of one row
--- have the same list of cells, in which a function stands for its name.
---@type table<string, { headings: string[], new: fun(): function }>
local kinds = {}

kinds["function"] = {
  headings = { "file", "function" },
  new = function()
    local function_of = profile.functions()
    local cells = report.memo(function(found) return { base_name(found.dso), found } end)
    return function(frame) return cells[function_of(frame)] end
  end,
}
kinds.symbol = kinds["function"]

kinds.line = {
  headings = { "line", "function" },
  new = function()
    local function_of = profile.functions()
    local files = report.memo(function() return report.memo(function() return {} end) end)
    return function(frame)
      local found, line = function_of(frame), frame.line or 0
      local lines = files[found][frame.file or ""]
      lines[line] = lines[line] or { line_of(frame), found }
      return lines[line]
    end
  end,
}

---@param heading string
---@param cell_of fun(frame: hookperf.Frame, entry: profile.Entry): string
local function of_one_cell(heading, cell_of)
  return {
    headings = { heading },
    new = function()
      local cells = report.memo(function(text) return { text } end)
      return function(frame, entry) return cells[cell_of(frame, entry)] end
    end,
  }
end

kinds.file = of_one_cell("file", function(frame) return frame.file or frame.dso or "?" end)
kinds.dso = of_one_cell("file", function(frame) return frame.dso or "?" end)
kinds.comm = of_one_cell("thread", function(_, entry) return entry.comm end)

local has_cgroups = false

kinds["cgroup"] = of_one_cell("cgroup", function(_, entry)
  has_cgroups = has_cgroups or entry.cgroup_path ~= nil
  return entry.cgroup_path or "[unknown]"
end)

kinds.process = {
  headings = { "pid", "process" },
  new = function()
    local cells = report.memo(function(pid) return { pid } end)
    return function(_, entry)
      local row = cells[entry.pid or "?"]
      -- Entries come in the order of their first sample, so the last program gives the name.
      row[2] = entry.tid == entry.pid and entry.comm or row[2] or entry.comm
      return row
    end
  end,
}

local kind = kinds[by]
local is_of_task = by == "process" or by == "comm" or by == "cgroup"

---@param row profile.Row
---@return string
local function text_of(row)
  local first, last = row.key[1], row.key[#row.key]
  return ("%s %s"):format(type(last) == "table" and last.name or last, first)
end

---@param rows profile.Row[]
---@param column "self"|"total"
local function sort(rows, column)
  table.sort(rows, function(a, b)
    if a[column] ~= b[column] then
      return a[column] > b[column]
    elseif a.total + a.self ~= b.total + b.self then
      return a.total + a.self > b.total + b.self
    end
    return text_of(a) < text_of(b)
  end)
end

---@param one profile.Profile
---@param ranked top.Ranked
---@param elapsed number the nanoseconds that the profile covers
---@return string
local function heading_of(one, ranked, elapsed)
  local sums = ranked.sums
  local text = ("%s: %d samples"):format(report.escape(one.name), sums.samples)
  if one.is_wall then
    local waiting = profile.share(sums.waiting, sums.weight)
    return ("%s, %s, %s of it waiting"):format(text, report.duration(sums.weight), waiting)
  elseif one.field then
    return ("%s, %s of %s"):format(text, profile.amount(one, sums.weight), report.escape(one.field))
  elseif one.is_time and elapsed > 0 then
    -- As `perf stat` has it. With a percent sign, a script could take this line for a row.
    local cpus = (sums.weight - ranked.idle) / elapsed
    return ("%s, %.3f CPUs utilized over %s"):format(text, cpus, report.duration(elapsed))
  end
  return text
end

---@param frame hookperf.Frame
---@param found profile.Function
---@return string
local function describe_caller(frame, found)
  return by == "line" and ("%s (%s)"):format(found.name, line_of(frame)) or found.name
end

-- For each profile, the rows of the entries that a long run has let go.
local absorbed = {}

---@class top.Ranked
---@field rows profile.Row[]
---@field sums profile.Sums
---@field idle number the weight of the idle task, which a clock samples under -a
---@field has_totals boolean
---@field key_of function

---@param one profile.Profile
---@param entries profile.Entry[]
---@return top.Ranked
local function rank(one, entries)
  local earlier = absorbed[one]
  local has_totals = earlier and earlier.has_totals or false
  local key_of = earlier and earlier.key_of or kind.new()
  local rows, sums = profile.rank(entries, function(entry)
    local frames = is_of_task and {} or profile.frames_of(entry)
    for i = 1, has_totals and 0 or #frames - 1 do
      has_totals = has_totals or not frames[i].inlined
    end
    return frames
  end, key_of, earlier)
  local idle = earlier and earlier.idle or 0
  for _, entry in ipairs(entries) do
    idle = idle + (entry.comm == IDLE_TASK and entry.weight or 0)
  end
  return { rows = rows, sums = sums, idle = idle, has_totals = has_totals, key_of = key_of }
end

---@param cell any
---@return any
local function shown(cell)
  return type(cell) == "table" and cell.name or cell
end

---@param one profile.Profile
---@param rows profile.Row[]
---@param whole number
---@return string
local function json_lines(one, rows, whole)
  local lines = {}
  for i = 1, math.min(most, #rows) do
    local row = rows[i]
    local line = { event = one.name, samples = row.samples, whole = whole }
    line.self, line.total, line.waiting = row.self, row.total, row.waiting
    for column, heading in ipairs(kind.headings) do
      line[heading] = shown(row.key[column])
    end
    lines[i] = report.json(line)
  end
  return table.concat(lines, "\n")
end

---@param one profile.Profile
---@param elapsed number
---@return string
local function format_rows(one, elapsed)
  local ranked = rank(one, one.entries)
  local rows, sums, has_totals = ranked.rows, ranked.sums, ranked.has_totals
  -- Waits all end in the same few system calls, so it is their callers that tell them apart.
  sort(rows, has_totals and (order or one.is_wall and "total") or "self")
  if as_json then
    return json_lines(one, rows, sums.weight)
  end
  local heading = heading_of(one, ranked, elapsed)
  -- The calls of a probed function, such as malloc, are told apart by their callers too.
  local probed = one.field and has_totals and not order and rows[1].self == sums.weight
    and rows[1].key[2]
  if type(probed) == "table" then
    return heading .. "\n" .. callers.format(one, probed.name, describe_caller, most)
  end

  local function arrange(self, samples, total, waiting, cells)
    local line = { self, samples }
    if has_totals then
      line[#line + 1] = total
    end
    if one.is_wall then
      line[#line + 1] = waiting
    end
    for _, cell in ipairs(cells) do
      line[#line + 1] = shown(cell)
    end
    return line
  end
  local lines = {}
  for i = 1, math.min(most, #rows) do
    local row, whole = rows[i], sums.weight
    local total, waiting = profile.share(row.total, whole), profile.share(row.waiting, whole)
    if has_totals or row.samples > 0 or row.self > 0 then
      local self = profile.share(row.self, whole)
      lines[#lines + 1] = arrange(self, row.samples, total, waiting, row.key)
    end
  end
  local own = has_totals and "self" or "share"
  local header = arrange(own, "samples", "total", "waiting", kind.headings)
  return heading .. "\n" .. report.table(lines, header)
end

---@param profiles profile.Profile[]
---@param since number the time at which they began
---@return string
local function format(profiles, since)
  local texts = {}
  for _, one in ipairs(profiles) do
    local text = callee and callers.format(one, callee, describe_caller, most)
      or format_rows(one, hp.now() - since)
    texts[#texts + 1] = text ~= "" and text or nil
  end
  return table.concat(texts, as_json and "\n" or "\n\n")
end

local identify = by == "process" and function(who) return who.pid end or nil
local recent, state = profile.tally(identify), hp.state

local profiles, settle = profile.collect {
  identify = identify,
  has_cgroups = by == "cgroup",
  is_flat = not callee,
  absorb = not callee and function(one, entries) absorbed[one] = rank(one, entries) end or nil,
  also = function(...)
    if state.has_panel then
      recent.add(...)
    end
  end,
}

local function start_panel()
  if state.has_panel then
    local since = hp.now()
    hp.every(interval, function()
      settle()
      panel.show(#recent.profiles > 0 and format(recent.profiles, since) or "no samples", most + 2)
      recent.clear()
      since = hp.now()
    end)
  end
end

local began = hp.now() -- a reload starts the profile afresh

hp.on("record_start", function(rec)
  began = math.max(began, rec.start or 0)
  state.has_panel = rec.live and not as_json and panel.is_possible()
  start_panel()
end)

-- After a reload, whose view may have another height.
panel.hide()
start_panel()

profile.on_report(function()
  panel.hide()
  local text = format(profiles, began)
  if text ~= "" then
    print(text)
  end
  if by == "cgroup" and #profiles > 0 and not (has_cgroups or callee) then
    hp.notice "the samples have no cgroups; --all-cgroups records them, or says why it cannot"
  end
end)
