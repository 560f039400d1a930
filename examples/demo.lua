-- hookperf record -s demo.lua -- COMMAND
-- Where the time goes, from samples in Lua; and what is written, added up by BPF in the kernel.
local hp = require "hookperf"
local report = require "hookperf.report"

local hot = report.counter()
local has_bpf, obj = pcall(hp.bpf.load, "writes.bpf.c")

hp.event("cpu-clock", { freq = 999, call_graph = "fp" })

hp.on("sample", function(s)
  hot:add((s.comm or "?") .. ": " .. (s.symbol or s.dso or "?"))
end)

hp.on("record_end", function(rec)
  local rows = {}
  for i, entry in ipairs(hot:top(8)) do
    rows[i] = { ("%.1f%%"):format(100 * entry.count / hot.total), entry.key }
  end
  print(("\n%d samples in %s\n"):format(rec.samples, report.duration(rec.duration)))
  print(report.table(rows, { "share", "function" }) .. "\n")

  if not has_bpf then
    print("The BPF half of this demo was left out: " .. tostring(obj) .. "\n")
    return
  end
  local written = report.counter()
  for key, bytes in obj.maps.bytes:pairs() do
    written:add(key.comm, bytes)
  end
  rows = {}
  for i, entry in ipairs(written:top(8)) do
    rows[i] = { report.bytes(entry.count), entry.key }
  end
  print(report.table(rows, { "written", "program" }) .. "\n")
end)
