-- The row of `make bench` for a language's own frames.
local rig = require "bench.rig"
local sandbox = require "spec.support.sandbox"
local sheet = require "bench.sheet"
local shell = require "spec.support.shell"

-- With a file in place of its FIFO, it has Python's library work for some seconds.
local LIBRARY = sandbox.root .. "/spec/runtimes/programs/library.py"
local WORK = { "/usr/bin/python3", LIBRARY, "/dev/null" }

-- Both must have seen the same function.
local function has_stacks()
  local found = tonumber(rig.sh "grep -c unified_diff stacks")
  assert(found > 10, "the profile lacks Python's functions")
end

sheet.row("python", function()
  local spy = shell.output { sandbox.root .. "/tools/conda-program", "py-spy=0.4", "py-spy" }
  local spying = { spy:match "[^\n]+", "record", "--rate", 999, "--format", "raw", "-o", "stacks" }
  local alone, ours, theirs = rig.in_turn(
    5,
    rig.side(WORK),
    rig.side({ rig.hookperf, "folded", "--output", "stacks", "--", WORK }, has_stacks),
    rig.side({ spying, "--", WORK }, has_stacks)
  )
  local work = ("CPU time to profile %.1f s of Python at 999 Hz"):format(alone.wall)
  sheet.compare(work, ours.cpu, "py-spy", theirs.cpu)
  sheet.compare("  from start to exit", ours.wall, "", theirs.wall)
  sheet.say("  the program's own CPU time", sheet.time(ours.total - ours.cpu), "without a profiler",
    sheet.time(alone.total))
end)
