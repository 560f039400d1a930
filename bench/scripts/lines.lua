local hp = require "hookperf"

hp.event "syscalls:sys_enter_getppid"

hp.on("sample", function(s)
  print(("%s %d"):format(s.comm, s.tid))
end)
