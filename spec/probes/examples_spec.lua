local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"

describe("the example", function()
  local box = sandbox.each(before_each, after_each)
  local examples = sandbox.root .. "/examples/"

  it("mallocs.lua finds the largest request", function()
    needs.tracepoints()
    local allocate = [[
      local ffi = require "ffi"; ffi.cdef "void *malloc(size_t);"; ffi.C.malloc(7e7)
    ]]
    local run = box:record("-s", examples .. "mallocs.lua", "--", "luajit", "-e", allocate)
    expect.output(box:perf_count() .. " calls, the largest for 70000000 bytes\n", run)
  end)

  it("far_seeks.bpf.c keeps the 20 seeks to offsets 101 to 110", function()
    needs.bpf()
    needs.tracepoints()
    local workload = { sandbox.workload "probed", "seek" }
    expect.status(0, box:record("-g", "-e", examples .. "far_seeks.bpf.c", "--", workload))
    assert.equal(20, box:perf_count())
  end)
end)
