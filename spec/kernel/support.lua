-- What the specs of kernel hooks share.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"

local support = {}

function support.needs_kernel()
  needs.bpf()
  needs.tracepoints()
end

-- What a script prints in a recording that has to succeed, with single spaces for other gaps.
function support.printed(box, source, ...)
  support.needs_kernel()
  return (expect.status(0, box:script(source, ...)).stdout:gsub("[\t ]+", " "))
end

-- The script of the manual's first page.
support.SLOW_READS = require("spec.support.sandbox").root .. "/examples/slow_reads.lua"

return support
