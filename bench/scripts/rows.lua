-- A sum with a row for each descriptor that is closed.
local hp = require "hookperf"

local closes = hp.sum("closes", {
  size = hp.option("rows", 1000, "how many there is room for"),
  silent = hp.option("silent", false, "do not print them"),
})

hp.kernel("syscalls:sys_enter_close", function(s) closes:by(s.fields.fd):add() end)
