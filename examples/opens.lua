-- sudo hookperf record -s opens.lua -- ls
local hp = require "hookperf"

hp.bpf.load("opens.bpf.c").maps.openings:on("struct opening", function(opening)
  print(opening.comm, opening.path)
end)
