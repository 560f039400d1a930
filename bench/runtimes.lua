-- The row of `make bench` for a language's own frames.
local rig = require "bench.rig"
local sandbox = require "spec.support.sandbox"
local sheet = require "bench.sheet"
local shell = require "spec.support.shell"

-- With a file in place of its FIFO, it has Python's library work for some seconds.
local LIBRARY = sandbox.root .. "/spec/runtimes/programs/library.py"
local WORK = { "/usr/bin/python3", LIBRARY, "/dev/null" }

-- A side that gives `command` the program, once that is under way. Both end together.
local function attaching(command, check)
  return function()
    local program = shell.spawn(WORK, { cwd = rig.dir })
    program:wait_for "ready"
    local figures = rig.side({ command, program.pid }, check)()
    program:wait()
    return figures
  end
end

local function has_stacks()
  local found = tonumber(rig.sh "grep -c unified_diff stacks")
  assert(found > 10, "the profile lacks Python's functions")
end

sheet.row("runtimes", function()
  local spy = shell.output { sandbox.root .. "/tools/conda-program", "py-spy=0.4", "py-spy" }
  local spying = { spy:match "[^\n]+", "record", "--rate", 999, "--format", "raw", "-o", "stacks" }
  local alone, ours, theirs, racing = rig.in_turn(
    3,
    attaching { "tail", "-f", "-s", 0.05, "/dev/null", "--pid" },
    attaching({ rig.hookperf, "folded", "--output", "stacks", "-p" }, has_stacks),
    attaching({ spying, "-p" }, has_stacks),
    attaching({ spying, "--nonblocking", "-p" }, has_stacks)
  )
  local work = ("CPU time to profile %.1f s of Python at 999 Hz"):format(alone.wall)
  sheet.compare(work, ours.cpu, "py-spy", theirs.cpu)
  sheet.compare("", ours.cpu, "py-spy --nonblocking", racing.cpu)
  sheet.compare("  until the program has ended", ours.wall, "py-spy", theirs.wall)
  sheet.compare("", ours.wall, "py-spy --nonblocking", racing.wall)
end)
