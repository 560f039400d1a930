-- The script of bench/soak: it uses what a long-running script would, and keeps nothing itself.
local hp = require "hookperf"

local frames, processes, snapshots = 0, 0, 0

hp.keep_last(5)
hp.event("cpu-clock", { freq = 999, call_graph = "fp" })
hp.event("page-faults", { period = 1 })

hp.on("sample", function(s)
  frames = frames + #s:stack() + #(s.comm or "")
end, { event = "cpu-clock" })

hp.on("exec", function()
  processes = processes + 1
end)

hp.every(2, function()
  assert(hp.snapshot "soak.data")
  snapshots = snapshots + 1
end)

hp.on("record_end", function(rec)
  local summary = "%d samples, %d lost; %d programs run; %d snapshots"
  print(summary:format(rec.samples, rec.lost, processes, snapshots))
end)
