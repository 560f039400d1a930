local expect = require "spec.support.expect"
local ffi = require "ffi"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"

describe("-g on aarch64 #arm64", function()
  local box = sandbox.each(before_each, after_each)
  local nested = sandbox.workload "nested"
  local WHOLE = "spin;inner;outer;main;"

  local function needs_link_register()
    if ffi.arch ~= "arm64" then
      needs.skip "needs aarch64 (make test-arm64)"
    end
    needs.perf_events()
  end

  it("has the caller of a leaf, for us and for perf, in the files of both", function()
    needs_link_register()
    local options = { "-g", "-e", "cpu-clock:u", "-F", 99, "--", nested, "loop", 500 }
    local live = names.mostly(WHOLE, box:record(names.STACKS, options))
    expect.output(live.stdout, box:hookperf("replay", names.STACKS))
    expect.contains(table.concat(names.perf_stacks(box), "\n"), WHOLE)

    box:perf("record", options)
    names.mostly(WHOLE, box:hookperf("replay", names.STACKS))
  end)

  it("has it below a system call, and adds nothing to other functions", function()
    needs_link_register()
    local options = { "-g", "-e", "cpu-clock", "-F", 199, "--", nested, "kernel", 500 }
    local result = box:record(names.STACKS, options)
    names.mostly("getppid;inner;outer;main;", result)
    names.never("inner;inner", result)
  end)
end)
