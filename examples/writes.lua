-- hookperf record -s writes.lua --set min=4096 -- make
local hp = require "hookperf"

local min = hp.option("min", 0, "ignore writes smaller than this many bytes")
local obj = hp.bpf.load("writes.bpf.c")
local by_comm = {}

hp.event("syscalls:sys_enter_write")
hp.on("record_start", function() obj.maps.config:set(0, { min_bytes = min }) end)
hp.on("filter", function(s) return s.fields.count >= min end)
hp.on("sample", function(s) by_comm[s.comm] = (by_comm[s.comm] or 0) + 1 end)
hp.on("record_end", function(rec)
  for key, bytes in obj.maps.bytes:pairs() do print(key.comm, key.fd, bytes) end
  print(rec.samples .. " kept, " .. rec.dropped .. " dropped, " .. rec.lost .. " lost")
end)
