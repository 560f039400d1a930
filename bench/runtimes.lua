-- The row of `make bench` for a language's own frames.
local rig = require "bench.rig"
local sandbox = require "spec.support.sandbox"
local sheet = require "bench.sheet"
local shell = require "spec.support.shell"

-- Python's own tokenizer, over its library. py-spy fails now and then where threads come and go.
local function work_of(rounds)
  local folders = (" /usr/lib/python3.*"):rep(rounds)
  return { "sh", "-c", "exec /usr/bin/python3 -m tabnanny -q" .. folders }
end

-- A side that gives `command` the program, once that is under way. Both end together.
local function attaching(rounds, command, check)
  return function()
    local program = shell.spawn(work_of(rounds), { cwd = rig.dir })
    rig.sh "sleep 0.2"
    local figures = rig.side({ command, program.pid }, check)()
    program:wait()
    return figures
  end
end

local function has_stacks()
  local found = tonumber(rig.sh "grep -c process_tokens stacks")
  assert(found > 0, "the profile lacks Python's functions")
end

sheet.row("runtimes", function()
  local spy = shell.output { sandbox.root .. "/tools/conda-program", "py-spy=0.4", "py-spy" }
  local spying = { spy:match "[^\n]+", "record", "--rate", 999, "--format", "raw", "-o", "stacks" }
  for _, rounds in ipairs { 1, 10 } do
    local ours, theirs = rig.in_turn(
      rounds == 1 and 5 or 1,
      attaching(rounds, { rig.hookperf, "folded", "--output", "stacks", "-p" }, has_stacks),
      attaching(rounds, { spying, "-p" }, has_stacks)
    )
    local work = ("CPU time to profile %.1f s of Python at 999 Hz"):format(ours.wall)
    sheet.compare(work, ours.cpu, "py-spy", theirs.cpu)
    sheet.compare("  until the program has ended", ours.wall, "", theirs.wall)
  end
end)
