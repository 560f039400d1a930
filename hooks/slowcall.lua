-- A snapshot of the last seconds, when a function takes too long
--
--   hookperf slowcall --function ./server:handle --ms 50 -p PID
--
-- Samples with stacks are held in memory, and only snapshots are written. Each is an ordinary
-- perf.data, named OUTPUT-TIME-N.data: `hookperf flamegraph -i SNAPSHOT` draws it.
-- Slow calls come in bursts, so snapshots are at least one window apart.
local calls = require "shelf.calls"
local hp = require "hookperf"
local output = require "shelf.output"
local report = require "hookperf.report"
local setting = require "shelf.setting"

local target = hp.option("function", nil, calls.HELP)
local limit = assert(setting.positive("ms", 100, "the milliseconds that a call may take")) * 1e6
local window = assert(setting.positive("seconds", 5, "how much a snapshot holds"))
local most = assert(setting.positive("snapshots", 10, "stop after this many"))
local prefix = hp.option("output", "slowcall", "how the snapshots' paths begin")

assert(output.file(prefix .. "-TIME-N.data"))

local slow, snapshots, last_snapshot = 0, 0, -math.huge

hp.keep_last(window)
hp.event("default", { freq = 999, call_graph = "fp" })

local name = assert(calls.watch(target, function(took, s)
  if took <= limit then
    return
  end
  slow = slow + 1
  if s.time - last_snapshot >= window * 1e9 then
    local path = hp.snapshot(("%s-%s-%d.data"):format(prefix, os.date "%Y%m%d%H%M%S", slow))
    local who = ("%s (%d)"):format(report.escape(s.comm or "[unknown]"), s.tid)
    print(("%s in %s: %s"):format(report.duration(took), who, path or "no snapshot"))
    last_snapshot, snapshots = s.time, snapshots + (path and 1 or 0)
    if snapshots >= most then
      hp.stop()
    end
  end
end))

hp.on("record_end", function()
  local text = "calls of %s slower than %s: %d; snapshots: %d"
  output.say(text, name, report.duration(limit), slow, snapshots)
end)
