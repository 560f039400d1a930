--- Collects weighted stacks, and writes them. docs/profiles.md is its manual.
local arguments = require "hookperf.runtime.arguments"
local cgroups = require "hookperf.profile.cgroups"
local entries = require "hookperf.profile.entries"
local folding = require "hookperf.profile.folding"
local functions = require "hookperf.profile.functions"
local hp = require "hookperf"
local ranking = require "hookperf.profile.ranking"
local report = require "hookperf.report"
local scripts = require "hookperf.runtime.scripts"
local sleeps = require "hookperf.profile.sleeps"
local stacks = require "hookperf.profile.stacks"
local tally = require "hookperf.profile.tally"
local wall = require "hookperf.profile.wall"
local weights = require "hookperf.profile.weights"

local profile = {}

local NO_SAMPLES = "there are no samples"
local NO_ACTIVITY = "no thread ran, and a wait that began before the recording is not seen"

profile.frames_of = entries.frames_of
profile.functions, profile.name_of = functions.new, functions.name_of
profile.rank, profile.share = ranking.of, ranking.share
profile.tally = tally.new
profile.folded_name = folding.safe
profile.sleeps = sleeps.collect

--- Writes the page of a flame graph, and commits the file.
---@param file hookperf.Output
---@param about flame.About
---@param profiles (flame.Profile|profile.Profile)[]
---@param most number? how many distinct stacks to draw
---@return boolean is_whole false if the rarest stacks were merged
function profile.flame_graph(file, about, profiles, most)
  return require("hookperf.profile.flame").write(file, about, profiles, most)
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

---@param measure profile.Measure
---@param weight number
---@return string
function profile.amount(measure, weight)
  return measure.is_time and report.duration(weight) or measure.is_bytes and report.bytes(weight)
    or ("%.0f"):format(weight)
end

--- Writes one line for each distinct stack, in order: `thread;main;work 1250000`.
---@param list profile.Entry[]
---@param kernel_suffix string
---@param file { write: function }
function profile.fold(list, kernel_suffix, file)
  folding.write(list, profile.frames_of, kernel_suffix, file)
end

--- The profile of one event, for a format that has room for no more. Says which it left out.
---@param profiles profile.Profile[]
---@param event string? by default the first
---@return profile.Profile?
function profile.choose(profiles, event)
  local names, chosen = {}, not event and profiles[1] or nil
  for i, one in ipairs(profiles) do
    names[i], chosen = one.name, one.name == event and one or chosen
  end
  if #names > (chosen and 1 or 0) and not (chosen and event) then
    local text = "used %s; choose with --set event=NAME among: %s"
    hp.notice(text, chosen and chosen.name or "no event", table.concat(names, ", "))
  end
  return chosen
end

--- Calls `write` at the end of the run, and on each SIGUSR1 before that.
---@param write fun(is_final: boolean)
---@param file hookperf.Output? of a kind that stdout has room for only once
function profile.on_report(write, file)
  hp.on("status", function()
    if file and file.path == "-" then
      hp.notice "stdout gets the profile only at the end; name a file with -o"
    else
      write(false)
    end
  end)
  hp.on("record_end", function()
    if file then
      file:discard() -- what a report left that ran out of time
    end
    write(true)
  end)
end

--- A script that is reloaded, as by `.set`, gets no `record_start`.
---@param fn fun(rec: hookperf.Run)
local function on_start(fn)
  if scripts.current().predecessor then
    fn(arguments.run())
  else
    hp.on("record_start", fn)
  end
end

---@param field string?
---@return fun(s: hookperf.Sample): profile.Measure measure_of
local function measures(field)
  local by_event, ranks, last_rank = {}, {}, 0
  on_start(function(rec)
    for i, name in ipairs(rec.events) do
      ranks[name], last_rank = ranks[name] or i, i
    end
  end)
  return function(s)
    local event = s.event
    if not by_event[event] then
      local is_clock = event:find "^cpu%-clock" or event:find "^task%-clock"
      last_rank = last_rank + 1
      by_event[event] = {
        name = event,
        rank = ranks[event] or last_rank,
        field = field,
        is_time = is_clock ~= nil and s.period ~= nil and not field,
        is_bytes = field and (field:find "size" or field:find "bytes") ~= nil,
      }
    end
    return by_event[event]
  end
end

---@param stack_of fun(s: hookperf.Sample): profile.Stack
---@param add profile.Add
---@return fun() settle
local function watch_wall(stack_of, add)
  local WALL = { name = "wall", is_time = true, is_wall = true, rank = 0 }
  local settle, time_of = wall.watch(stack_of, function(thread, nanoseconds, is_new)
    add(WALL, thread, thread.stack, nanoseconds, is_new and 1 or 0, thread.wait, thread.since, true)
  end)

  local clock -- the one event whose samples say where threads run
  on_start(function(rec)
    for _, event in ipairs(rec.events) do
      clock = clock or not wall.is_switch(event) and event ~= "*" and event
    end
  end)
  hp.on("sample", function(s)
    if s.event == clock then
      add(WALL, s, stack_of(s), time_of(s), 1, nil, s.time)
    end
  end)
  hp.on("status", settle)
  return settle
end

--- Times include the start and the end of the run, even if nothing happened then.
---@param whole profile.Tally
local function cover_run(whole)
  local start = 0
  local function cover()
    whole.cover(start, hp.now())
  end
  on_start(function(rec)
    start = rec.start or 0
  end)
  hp.on("status", cover)
  hp.on("record_end", cover)
end

---@class profile.Collecting
---@field identify (fun(who: profile.Who): integer?)? as for `tally.new`
---@field is_endless boolean? samples at 99 Hz, and keeps nothing of what has been cleared
---@field is_flat boolean? whether the tool has an answer without stacks too
---@field has_no_lines boolean? whether the tool never shows lines
---@field has_cgroups boolean? keeps cgroups apart, and gives entries their `cgroup_path`
---@field has_times boolean? keeps when each stack was seen, for the page
---@field absorb profile.Absorb? keeps some entries in a smaller form, so that a long run stays flat
---@field also profile.Add? is given all that the profiles are

--- Declares the shared options, asks for stacks on whatever the user samples, and adds them up.
---@param opts profile.Collecting?
---@return profile.Profile[] profiles one for each event with samples; up to date in `on_report`
---@return fun() settle brings them up to date at any other time
---@return fun() clear empties them
function profile.collect(opts)
  opts = opts or {}
  local is_wall = hp.option("wall", false, "count the time that threads wait as well")
  local field = hp.option("weigh_by", nil, "size stacks by this field of the event, such as size")
  entries.choose_detail(hp.option("inline", true, "show inlined functions"), not opts.has_no_lines)
  if is_wall and field then
    error("--wall and --weigh-by each say what a stack weighs; choose one", 0)
  end

  if scripts.current().predecessor then
    hp.notice "the profile starts afresh"
  end

  -- An event with fields has few stacks, and may be too frequent to copy them.
  local absorb = not field and opts.absorb or nil
  local whole = tally.new(opts.identify, absorb, opts.has_times)
  local also, has_stacks = opts.also, false
  local add = also and function(...)
    whole.add(...)
    also(...)
  end or whole.add
  if opts.has_cgroups then
    local path_of, add_within = cgroups.follow(is_wall), add
    function add(measure, who, stack, weight, samples, wait, time, is_span)
      add_within(measure, who, stack, weight, samples, wait, time, is_span, path_of(who))
    end
  end
  local kept_stack = opts.is_endless and stacks.copied or stacks.numbered
  on_start(function(rec)
    if absorb and rec.live and not opts.is_endless then
      kept_stack = stacks.bounded
    end
  end)
  local function stack_of(s)
    local stack, has_stack = kept_stack(s)
    has_stacks = has_stacks or has_stack
    return stack
  end

  hp.event("default", { call_graph = "auto", freq = opts.is_endless and 99 or 999 })

  local settle = is_wall and watch_wall(stack_of, add)
  if not is_wall then
    local measure_of = measures(field)
    local weight_of = field and weights.by_field(field) or weights.period_of
    hp.on("sample", function(s)
      local weight = weight_of(s)
      if weight then
        add(measure_of(s), s, stack_of(s), weight, 1, nil, s.time)
      end
    end)
  end

  if opts.has_times then
    cover_run(whole)
  end

  hp.on("record_end", function(rec)
    if #whole.profiles == 0 and not (field and rec.samples > 0) then
      hp.notice(is_wall and NO_ACTIVITY or NO_SAMPLES)
    elseif #whole.profiles > 0 and not has_stacks and not opts.is_flat and not is_wall then
      hp.notice "the samples have no stacks, so callers are missing; record with -g"
    elseif rec.live and rec.lost > rec.samples / 100 and not hp.call_graph then
      hp.notice "stacks fill the rings; for a busy event, add -c 100, -m 64M or -g"
    end
  end)

  return whole.profiles, settle or function() end, whole.clear
end

return profile
