-- The rows that show cost growing with the work and no faster. Times here are CPU times.
local build = require "spec.replay.build"
local crowds = require "spec.replay.crowds"
local rig = require "bench.rig"
local sheet = require "bench.sheet"
local shell = require "spec.support.shell"

local in_turn, side, row, say, time = rig.in_turn, rig.side, sheet.row, sheet.say, sheet.time
local REPLAY = { rig.hookperf, "replay", "-q" }

local function mebibytes(size) return ("%.0f MiB"):format(size) end

local function save(name, records) shell.write(rig.dir .. "/" .. name, build.file(records)) end

-- For `--symfs .` to find.
local function save_maps(processes, map)
  rig.sh "mkdir -p tmp"
  for i = 1, processes do
    shell.write(("%s/tmp/perf-%d.map"):format(rig.dir, build.TID + i), map)
  end
end

row("scaling hooks", function()
  local SAMPLES, COUNTS = 500000, { 1, 5, 20, 32, 100 }
  local function hooks(count, shape, slow)
    local settings = { "--set", "hooks=" .. count, "--set", "shape=" .. shape }
    return side { REPLAY, "-i", "in", rig.script "many_hooks", settings, slow or {} }
  end
  rig.sh("%s 4 %d >in", shell.quote { rig.program "rings" }, SAMPLES)
  local none = in_turn(5, hooks(0, "trivial")).cpu
  local function each(figures, count) return (figures.cpu - none) / count / SAMPLES * 1e9 end

  for _, shape in ipairs { "trivial", "branchy" } do
    local sides, costs = {}, {}
    for i, count in ipairs(COUNTS) do
      sides[i] = hooks(count, shape)
    end
    for i, figures in ipairs { in_turn(3, unpack(sides)) } do
      costs[COUNTS[i]] = each(figures, COUNTS[i])
    end
    for _, count in ipairs(COUNTS) do
      local work = ("Each of %d %s hooks, for each sample"):format(count, shape)
      say(work, ("%.0f ns"):format(costs[count]), "against 5", nil, costs[count] / costs[5])
    end
  end

  local SLOW = { "--set", "slow=true" }
  local few, many, plain =
    in_turn(3, hooks(1, "trivial", SLOW), hooks(21, "trivial", SLOW), hooks(20, "trivial"))
  local beside = (many.cpu - few.cpu) / 20 / SAMPLES * 1e9
  local work = "Each of 20 hooks beside one that is interpreted"
  say(work, ("%.0f ns"):format(beside), "against none beside", nil, beside / each(plain, 20))
end)

row("scaling tools", function()
  local tree = { rig.program "tree", 1 }
  rig.measure { rig.hookperf, "record", "-o", "in", "-e", "cpu-clock", "-g", "-c", 20000, tree }
  local function tools(...)
    local flags = {}
    for i, name in ipairs { ... } do
      flags[i] = { "-s", name }
    end
    return side({ REPLAY, "-i", "in", flags }, nil, ">/dev/null")
  end
  local TOOLS, sum = { "top", "folded", "flamegraph", "pprof", "metrics" }, 0
  for _, name in ipairs(TOOLS) do
    sum = sum + in_turn(3, tools(name)).cpu
  end
  local together = in_turn(3, tools(unpack(TOOLS))).cpu
  say(table.concat(TOOLS, ", "), time(together), "their sum", time(sum), together / sum)
end)

-- `prepare(size)` returns a side. `how` turns its figures into a number and that number's text.
local function at_two_sizes(work, size, prepare, how)
  how = how or function(figures) return figures.cpu, time(figures.cpu) end
  local small, small_text = how(in_turn(3, prepare(size)))
  local large, large_text = how(in_turn(1, prepare(10 * size)))
  say(work:format(size), small_text, "at ten times the size", large_text, large / small)
end

local function memory(figures) return figures.memory, mebibytes(figures.memory) end

-- A replay of `records` in which `expression` must hold for each sample.
local function checking(records, expression, ...)
  save("in", records)
  local script = ("hp.on('sample', function(s) assert(%s) end)"):format(expression)
  return side { REPLAY, "-i", "in", "--lua", script, { ... } }
end

row("scaling names", function()
  at_two_sizes("%d processes, each with 10,000 JIT names", 16, function(processes)
    local records, map = crowds.jit(processes, 10000, 100)
    save_maps(processes, map)
    return checking(records, "s.symbol", "--symfs", ".")
  end)
  at_two_sizes("%d mappings, each with a sample", 60000, function(count)
    return checking(crowds.mappings(count, { samples = count }), "s.dso")
  end)
  at_two_sizes("%d memfds of one name", 50000, function(count)
    return checking(crowds.mappings(count, { path = "/memfd:code (deleted)" }), "s.dso")
  end)
  at_two_sizes("%d forks of a process with 2,000 mappings", 8000, function(count)
    return checking(crowds.forks(count, 2000), "s.dso")
  end, memory)
end)

row("scaling rotation", function()
  at_two_sizes("--switch-output 1M, %d mappings: bytes written", 12000, function(count)
    save("in", crowds.mappings(count, { samples = 20000 }))
    return side({ REPLAY, "-i", "in", "-o", "part", "--switch-output", "1M" }, function(figures)
      figures.written = tonumber(rig.sh "cat part.* | wc -c; rm part.*") / 2 ^ 20
    end)
  end, function(figures) return figures.written, ("%.1f MiB"):format(figures.written) end)
end)

row("scaling timers", function()
  save("in", { build.sample(0), build.sample(1e9) })
  at_two_sizes("%d timers that each fire 3 times", 8000, function(count)
    local script = "for i = 1, %d do hp.every(0.3 + i %% 97 / 1e4, function() end) end"
    return side { REPLAY, "-i", "in", "--lua", script:format(count) }
  end)
end)

row("scaling programs", function()
  at_two_sizes("Peak memory of pprof over %d programs", 1000, function(count)
    local loop = ("for _ in $(seq %d); do /bin/true; done"):format(count)
    return side { rig.hookperf, "record", "-q", "--no-output", "-s", "pprof", "sh", "-c", loop }
  end, memory)
end)

row("scaling flame", function()
  at_two_sizes("A flame graph of %d stacks, under --hook-memory 100M", 20000, function(count)
    local records, map = crowds.stacks(count)
    save("in", records)
    rig.sh "mkdir -p tmp"
    shell.write(("%s/tmp/perf-%d.map"):format(rig.dir, build.TID), map)
    return side { REPLAY, "-i", "in", "-s", "flamegraph", "--symfs", ".", "--hook-memory", "100M" }
  end)
end)
