-- A script that prints each sample's stack as a line of Lua, for suite.lua to read.
local hp = require "hookperf"

local FRAME =
  "{ symbol = %q, dso = %q, runtime = %s, file = %q, line = %s, kernel = %s, inlined = %s }"

hp.event("default", { call_graph = "auto", freq = 999 })

hp.on("record_start", function() print "recording" end)

hp.on("sample", function(s)
  local frames = {}
  for i, frame in ipairs(s:stack() or {}) do
    frames[i] = FRAME:format(
      frame.symbol or "",
      frame.dso or "",
      frame.runtime and ("%q"):format(frame.runtime),
      frame.file or "",
      frame.line,
      frame.kernel,
      frame.inlined
    )
  end
  print(("stack { pid = %d, tid = %d, partial = %s, %s }"):format(
    s.pid,
    s.tid,
    s.partial,
    table.concat(frames, ", ")
  ))
end)
