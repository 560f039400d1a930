-- A gzipped profile for go tool pprof, Pyroscope and Parca, once or every few seconds
--
--   hookperf pprof -- COMMAND
--   hookperf pprof --interval 10 --command './upload {}' -p PID
--   hookperf pprof -i perf.data
--   hookperf record -s pprof -- COMMAND    # keeps perf.data too
--
-- The profile holds its own names and lines, so reading it needs no binaries. Each event is a
-- sample type, and each sample has the labels `comm` and `cgroup`. With an interval it samples at
-- 99 Hz, and each profile has the time of its start in its name.
local handoff = require "handoff"
local hp = require "hookperf"
local new_writer = require "writer"
local profile = require "hookperf.profile"
local series_of = require "series"

local path = hp.option("output", "profile.pb.gz", "the file to write; - is stdout")
local interval = hp.option("interval", 0, "write a new profile every so many seconds; 0 for one")
local keep = hp.option("keep", nil,
  "delete all but this many profiles, earlier runs' too; 0 keeps all (default: 360 of this run's)",
  { min = 0 })
local command = hp.option("command", nil, "run this on each finished profile; {} is its path")

assert(interval == 0 or interval >= 0.01 and interval <= 1e9,
  "--interval: give 0.01 seconds or more")
assert((keep or 0) % 1 == 0, "--keep: give a number of profiles, or 0 for all")
assert(path ~= "-" or interval == 0 and not command,
  "--interval or --command needs a file; name one with -o")

local USUAL_KEEP = 360

local hand_over = command and assert(handoff.new(command)) or function(_) end
local file = assert(hp.output(path, { required = true }))
local writer, since = new_writer(), hp.now()
local profiles, settle, clear = profile.collect {
  has_cgroups = true,
  is_endless = interval > 0,
  absorb = function(one, entries) writer:absorb(one, entries) end,
}

hp.on("record_start", function(rec)
  since = rec.start or 0
  if interval > 0 and rec.live and rec.output then
    hp.notice("%s will grow for as long as this runs; --no-output leaves it out", rec.output)
  end
end)

local function write_whole()
  if #profiles > 0 then
    writer:write(file, profiles, hp.unix_time(since), hp.now() - since)
    if file:commit() and path ~= "-" then
      hp.notice("wrote %s; open it with go tool pprof", path)
      hand_over(path)
    end
  end
end

local series, loaded_at, has_written = series_of(path), os.time(), false

hp.state.written = hp.state.written or {}

--- Only --keep deletes what this run has not written.
---@param latest string
local function prune(latest)
  local written = hp.state.written
  if not keep then
    written[#written + 1] = written[#written] ~= latest and latest or nil
    while #written > USUAL_KEEP do
      os.remove(table.remove(written, 1))
    end
  elseif keep > 0 then
    series:prune(keep, latest)
  end
end

---@param is_final boolean?
local function write_next(is_final)
  local now, began = hp.now(), hp.unix_time(since)
  -- Names count milliseconds, so a shorter profile would share its name with the next.
  if now - since < (is_final and 0 or 1e6) then
    return
  end
  settle()
  local name = series:path(began or loaded_at + since / 1e9)
  local next_file = hp.output(name, { required = true })
  if not next_file then
    return
  end
  writer:write(next_file, profiles, began, now - since)
  if next_file:commit() then
    prune(name)
    hand_over(name)
    if not has_written then
      hp.notice("wrote %s; the next profiles go beside it", name)
    end
  end
  clear()
  writer, since, has_written = new_writer(), now, true
end

if interval > 0 then
  hp.every(interval, function() write_next(false) end)
end
profile.on_report(interval > 0 and write_next or write_whole, file)
hp.on("record_end", handoff.await)
