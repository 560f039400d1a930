local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("a recording of many tracepoints", function()
  local box = sandbox.each(before_each, after_each)

  it("leaves the wait for the kernel to a process that then ends #guest", function()
    needs.guest()
    local record = { sandbox.binary, "record", "-e", "syscalls:sys_enter_*", "true" }
    -- If that process held stdout, cat would wait for its end.
    local piped = box:run("sh", "-c", '"$@" | cat; pgrep -xr D,R,S hookperf-closer', "sh", record)
    local closer = expect.status(0, piped).stdout:match "%d+"
    assert.is_true(box:perf_count() > 0)
    shell.wait_until(function() return not recipes.is_running(closer) end, "its end")
  end)
end)
