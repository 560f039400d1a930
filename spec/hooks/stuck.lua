-- Starts spec/workloads/stuck.c, for the specs of threads that are blocked before a run.
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local stuck = {}

stuck.PROGRAM = sandbox.workload "stuck"

-- Returns the process, once all its threads are blocked. The arguments are its command.
function stuck.spawn(box, ...)
  local process = box:spawn(...)
  process:wait_for "ready\n"
  shell.wait_until(function()
    return shell.read(("/proc/%d/stat"):format(process.pid)):find "%) S "
  end, "the main thread to block")
  return process
end

function stuck.start(box, ...)
  return stuck.spawn(box, stuck.PROGRAM, ...)
end

return stuck
