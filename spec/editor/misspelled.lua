-- Slips that an editor must point out, among calls that it must accept. See tools/check-editor.
local hp = require "hookperf"
local report = require "hookperf.report"
local testing = require "hookperf.testing"

local function ignore() end

hp.kernel("cpu-clock", function(s) print(s.comm, s.fields.any) end, { everyone = true })
hp.kernal("cpu-clock", ignore) -- wrong
hp.kernel("cpu-clock", function(s) print(s.com) end) -- wrong
hp.kernel("cpu-clock", ignore, { everyon = true }) -- wrong

hp.span("kprobe:vfs_read", ignore, { everyone = true, stack = true, ctx = {} })
hp.span("kprobe:vfs_read", ignore, { stak = true }) -- wrong

hp.hist("sizes", { unit = "bytes", step = 1, max = 8, keys = hp.stack }):by(1):add(2)
hp.sum({ unit = "ns" }):add()
hp.hist("sizes", { unti = "bytes" }) -- wrong
hp.sum("calls"):ad() -- wrong
hp.map { sise = 1 } -- wrong

hp.on("sample", function(s) s:stack { source = true } end, { event = "cycles" })
hp.on("sampel", ignore) -- wrong
hp.on("sample", ignore, { evnt = "cycles" }) -- wrong
hp.on("sample", function(s) s:stack { sorce = true } end) -- wrong
hp.event("cycles", { frq = 99 }) -- wrong

hp.state.object = hp.bpf.load("a.bpf.c", { cflags = "-O2" })
hp.bpf.load("a.bpf.c", { cflag = "-O2" }) -- wrong
report.byts(1) -- wrong
testing.load("a.lua", { strct = true }) -- wrong
