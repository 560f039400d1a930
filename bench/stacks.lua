-- The rows of `make bench` for recording, unwinding, naming and folding stacks.
local rig = require "bench.rig"
local sandbox = require "spec.support.sandbox"
local sheet = require "bench.sheet"
local shell = require "spec.support.shell"

local hookperf, side, in_turn = rig.hookperf, rig.side, rig.in_turn
local row, say, compare, growth = sheet.row, sheet.say, sheet.compare, sheet.growth
local PERF_RECORD, RECORD, REPLAY = rig.PERF_RECORD, rig.RECORD, rig.REPLAY
local NO_INLINE = { "--set", "inline=false" }

-- The weight under each chain of the workload's functions, from lines of `CHAIN WEIGHT`.
local function weights_of(lines)
  local weights = {}
  for chain, weight in lines:gmatch "work(%a*) (%d+)" do
    weights[chain] = (weights[chain] or 0) + tonumber(weight)
  end
  return weights
end

-- Both sides must agree, but for the few stacks that perf's unwinder gives up on at a `ret`.
local function check_folded(file, flags)
  local chains_of_perf = [[perf script -i %s %s -F period,ip,sym 2>/dev/null | awk -v RS= '{
    for (i = NF; i > 2; i--) if ($i ~ /^(work|left|right)$/) printf "%%s", $i
    print "", $1
  }']]
  local our_chains = [[%s replay -q -i %s -s folded --set inline=false | awk -F '[; ]' '{
    for (i = 1; i < NF; i++) if ($i ~ /^(work|left|right)$/) printf "%%s", $i
    print "", $NF
  }']]
  local theirs = weights_of(rig.sh(chains_of_perf, file, flags))
  local ours = weights_of(rig.sh(our_chains, shell.quote { hookperf }, file))
  local shared, total = 0, 0
  for chain, weight in pairs(theirs) do
    assert(weight <= (ours[chain] or 0), "perf has stacks that hookperf lacks")
    shared = shared + weight
  end
  for _, weight in pairs(ours) do
    total = total + weight
  end
  assert(shared > 0.95 * total, "the stacks differ")
end

local function folding(file, ...)
  return side({ REPLAY, "-i", file, "-s", "folded", ... }, nil, ">/dev/null")
end

local function scripting(file, flags)
  return side({ "perf", "script", "-i", file, flags }, nil, ">/dev/null")
end

local function record_tree(file, seconds, ...)
  return rig.record_with_perf(file, "-e", "cpu-clock", { ... }, rig.program "tree", seconds)
end

local function compare_memory(ours, theirs)
  local small, large = ("%.0f MiB"):format(ours.memory), ("%.0f MiB"):format(theirs.memory)
  say("  peak memory", small, "", large, theirs.memory / ours.memory)
end

row("fold fp", function()
  local samples = record_tree("small", 4, "-g", "-c", 20000)
  check_folded("small", "")
  local ours, theirs = in_turn(5, folding("small", NO_INLINE), scripting("small", {}))
  compare(("Fold the fp stacks of %d samples"):format(samples), ours.wall, "perf script",
    theirs.wall)
  record_tree("large", 40, "-g", "-c", 20000)
  growth(ours.wall, in_turn(3, folding("large", NO_INLINE)).wall)
end)

-- samply unwinds, but leaves the names to its viewer. It is spared compressing its result.
local function importing(file, samples)
  local samply = shell.output { sandbox.root .. "/tools/conda-program", "samply=0.13", "samply" }
  return side({ samply:match "[^\n]+", "import", "--save-only", "-o", "out.json", file }, function()
    local found = tonumber(rig.sh "jq '[.threads[].samples.length] | add' out.json")
    assert(found > 0.99 * samples, "samply has not read the samples")
  end)
end

row("fold dwarf", function()
  local sampling = { "--call-graph", "dwarf", "-c", 100000 }
  local samples = record_tree("small", 1.5, sampling)
  check_folded("small", "--no-inline")
  local ours, perf, samply = in_turn(
    9,
    folding("small", NO_INLINE),
    scripting("small", "--no-inline"),
    importing("small", samples)
  )
  local work = ("Fold the DWARF stacks of %d samples"):format(samples)
  compare(work, ours.wall, "perf script --no-inline", perf.wall)
  compare("", ours.wall, "samply import", samply.wall)
  samples = record_tree("large", 15, sampling)
  local large, samply_large = in_turn(3, folding("large", NO_INLINE), importing("large", samples))
  growth(ours.wall, large.wall)
  compare("", large.wall, "samply import", samply_large.wall)
end)

-- perf leaves a few inlined calls out, and gives up on a few stacks.
local function check_inlined(file)
  local theirs = tonumber(rig.sh("perf script -i %s --inline 2>/dev/null | grep -c '^\t'", file))
  local hook = [[local n = 0
    hp.on("sample", function(s) n = n + #s:stack { source = true } end)
    hp.on("record_end", function() print(n) end)]]
  local ours = tonumber(rig.sh("%s", shell.quote(shell.words(REPLAY, "-i", file, "--lua", hook))))
  assert(math.abs(ours - theirs) < 0.1 * ours, ("%d frames, and perf has %d"):format(ours, theirs))
end

-- In this program, offsets in the file are also the addresses that llvm-symbolizer wants.
local function compare_with_llvm(program)
  local places = { REPLAY, "-i", "chains", rig.script "places", "--set", "program=" .. program }
  rig.measure({ RECORD, "-e", "cpu-clock:u", "-c", 250000, "--call-graph", "auto", "-o", "chains",
    program, 2 })
  rig.measure(places, ">places")
  rig.sh "cut -d ' ' -f 1 places >addresses"
  local llvm = { "llvm-symbolizer", "--addresses", "--output-style=JSON", "-e", program }
  local all = tonumber(rig.sh "wc -l <places")
  local ours, theirs = in_turn(9, side(places), side(llvm, function()
    local lines = [[jq -r '[.Address, .Symbol[].Line] | join(" ")' out | grep -cFxf places]]
    assert(tonumber(rig.sh(lines)) >= 0.999 * all, "the lines differ")
  end, "<addresses >out"))
  compare(("Replay, and find the lines of %d addresses"):format(all), ours.wall,
    "llvm-symbolizer, given them", theirs.wall)
  compare_memory(ours, theirs)
end

row("fold inlined", function()
  local program, sampling = rig.program "logs", { "--call-graph", "dwarf", "-c", 250000 }
  local samples = rig.record_with_perf("small", "-e", "cpu-clock", sampling, program, 2)
  check_inlined "small"
  local ours, theirs = in_turn(3, folding "small", scripting("small", "--inline"))
  local work = ("Fold %d samples with inlined frames"):format(samples)
  compare(work, ours.wall, "perf script --inline", theirs.wall)
  compare_memory(ours, theirs)
  compare_with_llvm(program)
end)

-- Unlike Debian's, this Python has DWARF of its own.
row("fold python", function()
  local finder = { sandbox.root .. "/tools/conda-program", "python=3.13", "python3.13" }
  local python = shell.output(finder):match "[^\n]+"
  local sampling = { "-e", "cpu-clock", "--call-graph", "dwarf", "-c", 250000 }
  local samples = rig.record_with_perf("small", sampling, python, rig.source "parse.py")
  local ours, perf, plain, samply = in_turn(
    3,
    folding "small",
    scripting("small", "--inline"),
    folding("small", NO_INLINE),
    importing("small", samples)
  )
  local work = ("Fold %d samples of Python with inlined frames"):format(samples)
  compare(work, ours.wall, "perf script --inline", perf.wall)
  compare("  without them", plain.wall, "samply import", samply.wall)
end)

-- The workload does a fixed amount of work, and its CPU time is counted with the recorder's.
row("stacks", function()
  local work = { "/usr/bin/python3", rig.source "parse.py" }
  local rate = { "-e", "cpu-clock", "-F", 999, "--call-graph" }
  local function recording(words, mode)
    local function check(figures)
      figures.size = tonumber(rig.sh "wc -c <perf.data") / rig.samples_in "perf.data"
    end
    return side({ words, rate, mode, "--", work }, check), side { words, rate, mode, "true" }
  end
  local auto, auto_start = recording({ RECORD, "--no-runtimes" }, "auto")
  local dwarf, dwarf_start = recording(PERF_RECORD, "dwarf")
  local bare, bare_start = recording(RECORD, "no")
  local alone, ours, ours_start, theirs, theirs_start, least, least_start =
    in_turn(5, side(work), auto, auto_start, dwarf, dwarf_start, bare, bare_start)
  local function added(with, start) return 100 * ((with.total - start.total) / alone.total - 1) end
  local small, large = added(ours, ours_start), added(theirs, theirs_start)
  local peer = "perf record --call-graph dwarf"
  say("CPU time that --call-graph auto adds at 999 Hz", ("%.1f%%"):format(small), peer,
    ("%.1f%%"):format(large))
  local stacks_alone = small - added(least, least_start)
  say("  of which the stacks, beside samples without", ("%.1f%%"):format(stacks_alone), "", "")
  compare("  the recorder's own part", ours.cpu - ours_start.cpu, "", theirs.cpu - theirs_start.cpu)
  say("  bytes in the file for each sample", ("%d"):format(ours.size), "",
    ("%d"):format(theirs.size), theirs.size / ours.size)
end)

-- perf gets a probe of its own, and a ring that is large enough to lose little.
row("stacks_in_kernel", function()
  local program, calls = rig.program "nested", 200000
  local event = ("hookperf_bench_%d:leaf"):format(os.time())
  local function check_count()
    local out = rig.sh "cat out"
    assert(select(2, out:gsub("%(%S+%)\n", "")) == 20 and out:find("\n" .. calls .. "\n$"), out)
  end
  local trace = { hookperf, "trace", ("uprobe:%s:leaf"):format(program), "count(stack)" }
  local record = { PERF_RECORD, "-e", event, "-m", "256M", "--call-graph", "dwarf", "-o", "calls" }
  shell.output { "perf", "probe", "-q", "-x", program, "--add", event .. "=leaf" }
  local ok, ours, recorded, scripted = pcall(
    in_turn,
    3,
    side({ trace, "--", program, calls }, check_count),
    side({ record, "--", program, calls }),
    scripting("calls", "--no-inline")
  )
  shell.output { "perf", "probe", "-q", "--del", event }
  assert(ok, ours)
  compare("CPU time to count 200,000 stacks of 20 frames at a uprobe", ours.total,
    "perf record and perf script", recorded.total + scripted.total)
end)
