-- A snapshot of the last seconds, when a function takes too long
--
--   hookperf slowcall --function ./server:handle --ms 50 -p PID
--
-- Samples with stacks are held in memory, and only snapshots are written. Each is an ordinary
-- perf.data, named OUTPUT-TIME-N.data: `hookperf flamegraph -i SNAPSHOT` draws it.
-- Slow calls come in bursts, so snapshots are at least one window apart.
local hp = require "hookperf"
local report = require "hookperf.report"

local target = hp.option("function", nil, "FILE:NAME, as in libc:malloc; or NAME, in the kernel")
local limit =
  hp.option("ms", 100, "the milliseconds that a call may take", { min = 0.0001, max = 1e9 }) * 1e6
local window = hp.option("seconds", 5, "how much a snapshot holds", { min = 0.0001, max = 1e9 })
local most = hp.option("snapshots", 10, "stop after this many", { min = 1, max = 1e9 })
local prefix = hp.option("output", "slowcall", "how the snapshots' paths begin")

hp.output(prefix .. "-TIME-N.data", { required = true })
assert(target and target ~= "", "say which function, with --function or --set function=FILE:NAME")
local in_file = target:match "^[^:]+:(.+)$"
local entry, name = (in_file and "uprobe:" or "kprobe:") .. target, in_file or target

local slow, snapshots, last_snapshot = 0, 0, -math.huge
local as_json = hp.prints_json

---@param took integer
---@param comm string?
---@param tid integer
---@param path string? of the snapshot
---@return string
local function describe(took, comm, tid, path)
  if as_json then
    return report.json { time = hp.now(), duration = took, comm = comm, tid = tid, snapshot = path }
  end
  local who = ("%s (%d)"):format(report.escape(comm or "[unknown]"), tid)
  return ("%s in %s: %s"):format(report.duration(took), who, path or "no snapshot")
end

hp.keep_last(window)
hp.event("default", { freq = 999, call_graph = "auto" })

local on_slow = hp.user(function(took, comm, tid)
  slow = slow + 1
  if hp.now() - last_snapshot >= window * 1e9 then
    local path = hp.snapshot(("%s-%s-%d.data"):format(prefix, os.date "%Y%m%d%H%M%S", slow))
    print(describe(took, comm, tid, path))
    last_snapshot, snapshots = hp.now(), snapshots + (path and 1 or 0)
    if snapshots >= most then
      hp.stop()
    end
  end
end)

assert(pcall(hp.span, entry, function(s)
  if s.duration > limit then
    on_slow(s.duration, s.comm, s.tid)
  end
end, { record = true }))

hp.on("record_end", function()
  local text = "calls of %s slower than %s: %d; snapshots: %d"
  hp.notice(text, name, report.duration(limit), slow, snapshots)
end)
