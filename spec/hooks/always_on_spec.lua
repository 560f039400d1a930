-- The profile tools in runs that are long.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local parse = require "spec.hooks.protobuf"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.hooks.support"

local PROFILE = "^profile%-%d+T%d+%.%d+Z%.pb%.gz$"

describe("a profile tool", function()
  local box = sandbox.each(before_each, after_each)

  local function read(name)
    local profile, samples = parse(shell.output { "gzip", "-dc", box:path(name) }), 0
    for _, sample in ipairs(profile[2] or {}) do
      samples = samples + parse("\8" .. parse(sample)[2][1]:match "^[\128-\255]*.")[1][1]
    end
    return { start = tonumber(profile[9][1]), duration = profile[10][1], samples = samples }
  end

  local function every(seconds, ...)
    return { "-s", "pprof", "--set", "interval=" .. seconds, ... }
  end

  -- Each profile begins where the one before it ended. Returns their sums.
  local function add_up(names)
    local whole = read(names[1])
    for i = 2, #names do
      local one = read(names[i])
      assert.near(whole.start + whole.duration, one.start, 5e7)
      whole.duration, whole.samples = whole.duration + one.duration, whole.samples + one.samples
    end
    return whole
  end

  it("writes a profile each interval, and they add up to the run", function()
    needs.perf_events()
    local before, work = os.time(), recipes.steps "spin 150 sleep 250 spin 150"
    local result = expect.status(0, box:record(every(0.1), work))
    expect.contains(result.stderr, "--no-output leaves it out")
    local names = recipes.files(box, PROFILE)
    local whole = add_up(names)
    assert.is_true(#names > 1 and whole.samples > 0)
    assert.equal(box:perf_count(), whole.samples)
    assert.is_true(whole.start / 1e9 >= before and whole.start / 1e9 <= os.time() + 1)
    assert.equal(os.date("!%Y%m%dT%H", whole.start / 1e9), names[1]:match "%d+T%d%d")
    expect.status(0, box:hookperf("replay", "-s", "pprof"))
    local replayed = read "profile.pb.gz"
    assert.near(whole.start, replayed.start, 5e7)
    assert.same({ whole.duration, whole.samples }, { replayed.duration, replayed.samples })
  end)

  it("gives a rotated file its own start and duration", function()
    needs.perf_events()
    local work = recipes.steps "spin 30 sleep 400 spin 30"
    expect.status(0, box:record("-e", "cpu-clock:u", "--switch-output", "300ms", work))
    local files = recipes.files(box, "^perf%.data%.%d")
    local function profile_of(name)
      expect.status(0, box:hookperf("replay", "-i", name, every(0.1)))
      local names = recipes.files(box, PROFILE)
      local whole = add_up(names)
      box:run("rm", names)
      return whole
    end
    local first, second = profile_of(files[1]), profile_of(files[2])
    assert.near(first.start + first.duration, second.start, 1e4)
    assert.equal(box:perf_count(files[2]), second.samples)
  end)

  it("keeps the last profiles, counting those of earlier runs, and no other file", function()
    local others = { "profile-20200101T000000.000Z.pb.gz.bak", "profile-notes.pb.gz" }
    for _, name in ipairs { "profile-20200101T000000.000Z.pb.gz", unpack(others) } do
      box:write(name, "")
    end
    local settings = { output = box:path "profile.pb.gz", interval = 1, keep = 3 }
    local run = support.start("pprof", settings)
    run:advance(2.5)
    assert.equal(3, #recipes.files(box, PROFILE))
    run:sample { stack = { "f" } }
    support.finish(run)
    local names = recipes.files(box, PROFILE)
    assert.same({ 3, 1, 0.5e9 }, { #names, read(names[3]).samples, read(names[3]).duration })
    assert.is_nil(names[1]:find "2020")
    assert.is_true(box:exists(others[1]) and box:exists(others[2]))
  end)

  it("deletes only its own profiles, unless it is told how many to keep", function()
    local earlier = "profile-20200101T000000.000Z.pb.gz"
    box:write(earlier, "")
    local run = support.start("pprof", { output = box:path "profile.pb.gz", interval = 1 })
    run:advance(362.5)
    support.finish(run)
    local names = recipes.files(box, PROFILE)
    assert.same({ 361, earlier }, { #names, names[1] })
  end)

  it("reports a failure of the command that has the last profile, also under -q", function()
    needs.perf_events()
    local flags = { "-q", "--command", "sh -c 'sleep 0.1; exit 3'", recipes.steps "spin 30" }
    for _, interval in ipairs { 0, 1000 } do
      local result = expect.status(0, box:hookperf("pprof", "--interval", interval, flags))
      expect.contains(result.stderr, ".pb.gz was not handed over: the command ended with status 3")
    end
  end)

  it("hands each profile to a command, with no shell and no waiting", function()
    box:write("send", [[
      while [ -d "$1" ] && [ ! -e "$1/go" ]; do sleep 0.02; done; echo "$2|$3" >>"$1/sent"
    ]])
    local command = ("sh '%s' '%s' '$HOME; *' to={}"):format(box:path "send", box.dir)
    local settings = { output = box:path "a b.gz", interval = 1, command = command }
    local run = support.start("pprof", settings)
    run:advance(9.5)
    expect.contains(run:output "stderr", "8 commands are still running")
    box:write("go", "")
    local lines = shell.wait_until(function()
      local sent = shell.lines(box:read "sent" or "")
      return #sent == 8 and sent
    end, "the commands")
    table.sort(lines)
    assert.equal("$HOME; *|to=" .. box:path(recipes.files(box, "^a b")[1]), lines[1])
  end)

  it("goes on when that command fails or is missing", function()
    for command, cause in pairs { ["false"] = "with status 1", absent = "cannot run absent" } do
      local run = support.start("pprof", { output = box:path "p", interval = 1, command = command })
      shell.wait_until(function()
        run:advance(1)
        return run:output("stderr"):find(cause)
      end, cause)
      support.finish(run)
    end
    expect.refusal(box:record(every(1), "--set", "command='a", "true"), "close each quote")
    expect.refusal(box:record(every(1), "--set", "output=-", "true"), "needs a file")
  end)

  it("writes what it has on SIGUSR1, and goes on", function()
    needs.perf_events()
    local tools = { "-s", "top", "-s", "flamegraph", "-s", "pprof" }
    local work = recipes.steps "spin 100 await done spin 100"
    local process = box:spawn(sandbox.binary, "record", tools, "--lua", [[
      hp.on("sample", function(s) if s.symbol == "burn" then io.stderr:write "burning\n" end end)
    ]], work)
    process:wait_for("burning", "stderr")
    process:signal "USR1"
    process:wait_for("wrote profile.pb.gz", "stderr")
    process:wait_for "burn"
    expect.contains(box:read "flamegraph.html", '"burn"')
    local so_far = read("profile.pb.gz").samples
    box:write("done", "")
    expect.status(0, process:wait())
    assert.is_true(so_far > 0 and so_far < read("profile.pb.gz").samples)
    assert.equal(box:perf_count(), read("profile.pb.gz").samples)
  end)

  it("keeps one location for a place in a program that is run again and again", function()
    needs.perf_events()
    local command = { "sh", "-c", 'for i in $(seq 20); do "$0" spin 10; done' }
    expect.status(0, box:record("-s", "pprof", command, sandbox.workload "steps"))
    local profile = parse(shell.output { "gzip", "-dc", box:path "profile.pb.gz" })
    local places, of_steps = {}, 0
    for _, mapping in ipairs(profile[3]) do
      of_steps = of_steps + (profile[6][parse(mapping)[5][1] + 1]:find "/steps$" and 1 or 0)
    end
    for _, sample in ipairs(profile[2]) do
      assert.is_nil(places[parse(sample)[1][1] .. parse(sample)[3][1]])
      places[parse(sample)[1][1] .. parse(sample)[3][1]] = true
    end
    assert.equal(1, of_steps)
  end)

  it("loses nothing of the stacks that it lets go in a long run", function()
    local pprof, top = support.start("pprof", { output = box:path "p" }), support.start("top", {})
    for _, run in ipairs { pprof, top } do
      for i = 1, 5600 do
        local leaf = { symbol = i % 4 == 0 and "fourth" or "other", addr = i, file_offset = i }
        run:sample { period = 2, stack = { leaf, "main" } }
      end
      run:fire "status"
      run:sample { event = "late", period = 7, stack = { "main" } }
    end
    support.finish(pprof)
    local profile, sums = parse(shell.output { "gzip", "-dc", box:path "p" }), { 0, 0, 0 }
    for _, sample in ipairs(profile[2]) do
      for i, value in ipairs { parse(sample)[2][1]:byte(1, -1) } do
        sums[i] = sums[i] + value
      end
    end
    assert.same({ 5601, 11200, 7 }, sums)
    assert.equal(5601, #profile[4])
    local final = support.finish(top):match ".*(cpu%-clock: .*)"
    assert.same({ "25.00%", "1400", "25.00%", "?", "fourth" }, support.row(final, "fourth"))
  end)

  it("has a systemd unit whose command line hookperf takes", function()
    local unit = sandbox.root .. "/examples/hookperf-pprof.service"
    local line = shell.read(unit):gsub("\\\n", ""):match "\nExecStart=%S+ hookperf ([^\n]*)"
    needs.perf_events()
    line = line:gsub("%-%-all%-cpus", "") .. " -- true"
    expect.status(0, box:run("sh", "-c", '"$0" ' .. line, sandbox.binary))
    assert.equal(1, #recipes.files(box, PROFILE))
  end)
end)
