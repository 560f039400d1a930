-- Runs and times commands for bench/run.lua, in a scratch directory.
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local rig = {}

rig.dir = sandbox.build .. "/bench/scratch"
rig.hookperf = sandbox.binary
rig.getppid, rig.steps = sandbox.workload "getppid", sandbox.workload "steps"

rig.PERF_RECORD = { "perf", "record", "-q", "-B", "-N", "--no-bpf-event" }
rig.RECORD, rig.REPLAY = { rig.hookperf, "record", "-q" }, { rig.hookperf, "replay", "-q" }

function rig.program(name) return sandbox.build .. "/bench/" .. name end

function rig.source(name) return sandbox.root .. "/bench/" .. name end

function rig.script(name) return { "-s", rig.source("scripts/" .. name .. ".lua") } end

-- A line of shell in the scratch directory. Returns what it prints.
function rig.sh(line, ...)
  local pipe =
    io.popen(("cd %s && { %s\n} 2>&1; echo $?"):format(shell.quote { rig.dir }, line:format(...)))
  local output, status = pipe:read("*a"):match "^(.-)(%d+)\n$"
  pipe:close()
  assert(status == "0", line:format(...) .. " failed:\n" .. output)
  return output
end

function rig.clear()
  os.execute(("rm -rf %s && mkdir %s"):format(shell.quote { rig.dir }, shell.quote { rig.dir }))
end

-- Runs once, with stdout in the file `out`, or wherever `redirection` says.
function rig.measure(words, redirection)
  local command = shell.quote(shell.words(rig.program "measure", "times", words))
  rig.sh(
    "rm -f out perf.data; HOME=. %s %s 2>err || { cat err; false; }",
    command,
    redirection or ">out"
  )
  local wall, cpu, memory, total = shell.read(rig.dir .. "/times"):match "(%S+) (%S+) (%S+) (%S+)"
  return {
    wall = tonumber(wall),
    cpu = tonumber(cpu),
    memory = tonumber(memory) / 1024,
    total = tonumber(total),
  }
end

function rig.median(values)
  table.sort(values)
  return values[math.ceil(#values / 2)]
end

-- Calls the functions in turn, `rounds` times. Returns for each the medians of what it returns.
function rig.in_turn(rounds, ...)
  local sides, series = { ... }, {}
  for _ = 1, rounds do
    for i, side in ipairs(sides) do
      series[i] = series[i] or {}
      for name, value in pairs(side()) do
        series[i][name] = series[i][name] or {}
        table.insert(series[i][name], value)
      end
    end
  end
  for _, figures in ipairs(series) do
    for name, values in pairs(figures) do
      figures[name] = rig.median(values)
    end
  end
  return unpack(series)
end

-- A side for `in_turn`. `check` is called after each run, and may add figures.
function rig.side(words, check, redirection)
  return function()
    local figures = rig.measure(words, redirection)
    if check then
      check(figures)
    end
    return figures
  end
end

-- A second after the last event has closed, the kernel unhooks perf from its scheduler.
function rig.after_pause(side)
  return function() return rig.sh "sleep 1.5" and side() end
end

-- A check that every run which uses it prints the same lines.
function rig.same_lines()
  local expected
  return function()
    local lines = rig.sh "sort out"
    expected = expected or lines
    assert(
      lines ~= "" and lines == expected,
      "the answers differ:\n" .. expected .. "and\n" .. lines
    )
  end
end

function rig.samples_in(file)
  return tonumber(rig.sh("perf report --stats -i %s", file):match "%sSAMPLE events:%s+(%d+)")
end

-- Returns the number of samples.
function rig.record_with_perf(file, ...)
  rig.measure { rig.PERF_RECORD, "-m", "4M", "-o", file, ... }
  return rig.samples_in(file)
end

return rig
