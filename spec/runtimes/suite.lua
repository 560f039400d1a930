-- What every runtime has to do. Each has a program, programs/known.*, that is run as
-- `known SECONDS [FIFO]`:
--
-- 1. With a FIFO, its function `waiting` prints "ready", and opens and reads that. Then its
--    function `opening` opens /dev/null a hundred times.
-- 2. Its function `work` calls `heavy`, `medium` and `light` in turn, until those have had SECONDS
--    of CPU time. Each spends all its time on one line.
-- 3. It prints "spent NAME SECONDS" for the three on stderr.
--
-- The comment "at: NAME" marks the line of each of those five functions.
local assert = require "luassert"
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local testing = require "hookperf.testing"

local suite = {}

suite.PROGRAMS = sandbox.root .. "/spec/runtimes/programs/"
suite.SCRIPT = sandbox.root .. "/spec/runtimes/stacks.lua"

-- Under `make test-versions`.
suite.is_thorough = os.getenv "HOOKPERF_SPEC_SCOPE" == "versions"

-- The builds to try, each with a `title` and a function `path`, which is called inside `it`. First
-- comes Debian's program. The others are conda-forge's packages, such as "python=3.9".
function suite.builds(debian_path, packages, program)
  local builds = { { title = "Debian's" } }
  builds[1].path = function()
    needs.program(debian_path)
    return debian_path
  end
  for _, package in ipairs(suite.is_thorough and packages or {}) do
    local function path() return needs.conda_program(package, program, "--fetch") end
    table.insert(builds, { title = package, path = path })
  end
  return builds
end

-- What stacks.lua has printed: for each sample, its frames with the leaf first, and under `own`
-- those of runtimes.
function suite.stacks_in(result)
  local stacks = {}
  local function stack(frames)
    frames.own = {}
    for _, frame in ipairs(frames) do
      frames.own[#frames.own + 1] = frame.runtime and frame or nil
    end
    stacks[#stacks + 1] = frames
  end
  for line in expect.status(0, result).stdout:gmatch "%f[^\n%z]stack {[^\n]*" do
    setfenv(assert(loadstring(line)), { stack = stack })()
  end
  return stacks
end

-- A symbol may have a class or a module before the function's name.
function suite.is_named(frame, name)
  return frame ~= nil and frame.symbol:find("%f[%w_]" .. name .. "$") ~= nil
end

-- The first frame with that name, and its index.
function suite.find(frames, name)
  for i, frame in ipairs(frames) do
    if suite.is_named(frame, name) then
      return frame, i
    end
  end
end

function suite.share_with(stacks, has)
  local count = 0
  for _, stack in ipairs(stacks) do
    count = count + (has(stack) and 1 or 0)
  end
  return count / #stacks
end

-- The stacks that have that function of a runtime, which must be many.
function suite.with_function(stacks, name)
  local found = {}
  for _, stack in ipairs(stacks) do
    found[#found + 1] = suite.find(stack.own, name) and stack or nil
  end
  assert.is_true(#found >= 50, ("%d stacks have %s"):format(#found, name))
  return found
end

function suite.has_unknown(stack)
  for _, frame in ipairs(stack.own) do
    if frame.symbol:find "^%[unknown" then
      return true
    end
  end
  return false
end

-- Without the stacks of the runtime's start and end, when none of the program runs.
function suite.while_running(stacks)
  local first, last = 1, #stacks
  while first < last and not stacks[first].own[1] do
    first = first + 1
  end
  while last > first and not stacks[last].own[1] do
    last = last - 1
  end
  return table.move(stacks, first, last, 1, {})
end

-- The number of the line of a file in programs/ that has the comment "at: NAME".
function suite.line_of(program, name)
  local before = shell.read(suite.PROGRAMS .. program):match("^(.-)at: " .. name .. "\n")
  return select(2, before:gsub("\n", "")) + 1
end

-- Starts a program, with the path of a FIFO as its last argument, and waits until it has blocked on
-- that. Returns the process, and a function that lets it go on.
function suite.start(box, ...)
  shell.output { "mkfifo", "-m", "666", box:path "go" }
  local process = box:spawn(shell.words(...), box:path "go")
  process:wait_for "ready"
  shell.wait_until(function()
    local wchans = shell.run { "sh", "-c", ("cat /proc/%d/task/*/wchan"):format(process.pid) }
    return wchans.stdout:find "wait_for_partner" or wchans.stdout:find "fifo_open"
  end, "the program to block")
  return process, function() shell.write(box:path "go", "go\n") end
end

-- Runs hookperf with these words against such a program, from its wait to its end. Returns the
-- results of both.
function suite.watch(box, program, ...)
  local process, release = suite.start(box, program)
  local recorder = box:spawn(shell.words(...), "-s", suite.SCRIPT, "-p", process.pid)
  recorder:wait_for "recording"
  release()
  return recorder:wait(), process:wait()
end

local HOT = { "heavy", "medium", "light" }

local function check_shares(runtime, recorded, ended)
  local counts, total, spent, in_all, whole = {}, 0, {}, 0, 0
  for name, seconds in expect.status(0, ended).stderr:gmatch "spent (%a+) (%S+)" do
    spent[name], in_all = tonumber(seconds), in_all + tonumber(seconds)
  end
  for _, stack in ipairs(suite.stacks_in(recorded)) do
    for _, name in ipairs(HOT) do
      local frame, index = suite.find(stack.own, name)
      if frame then
        local place = ("%s:%s"):format(frame.file:match "[^/]*$", frame.line)
        local has_caller = select(2, suite.find(stack.own, "work")) or 0
        counts[place], total = (counts[place] or 0) + 1, total + 1
        whole = whole + (not stack.partial and has_caller > index and 1 or 0)
        assert.equal(runtime.name, frame.runtime)
      end
    end
  end
  assert.is_true(total > 700 * in_all, total .. " samples are in the three functions")
  assert.is_true(whole >= 0.98 * total, ("%d of %d are whole"):format(whole, total))
  for _, name in ipairs(HOT) do
    local place = ("%s:%d"):format(runtime.program, suite.line_of(runtime.program, name))
    assert.near(spent[name] / in_all, (counts[place] or 0) / total, 0.02, place)
  end
end

local function own_frames(stacks)
  local texts = {}
  for _, stack in ipairs(stacks) do
    for _, frame in ipairs(stack.own) do
      texts[#texts + 1] = ("%s %s:%s"):format(frame.symbol, frame.file, frame.line)
    end
  end
  return texts
end

local SHOW_FRAMES = [[
  for _, thread in ipairs(hp.threads()) do
    for _, f in ipairs(thread.stack or {}) do
      if f.runtime then
        print(("frame %d %s %s:%s"):format(thread.tid, f.symbol, f.file, f.line))
      end
    end
  end
]]

-- Declares the specs, inside a `describe` that has made `box`. `runtime` has its `name`, its
-- `program`, `steps` if it needs no root, and `command`, which gives the words that run the copy of
-- the program in the box.
function suite.declare(declare, box, runtime)
  -- A skip takes the `pending` of the caller's environment.
  local environment = getfenv(2)
  local function it(name, fn) declare(name, setfenv(fn, environment)) end
  local function command()
    needs.perf_events()
    if not runtime.steps then
      needs.bpf()
    end
    shell.output { "cp", suite.PROGRAMS .. runtime.program, box.dir }
    return runtime.command()
  end
  local function place_of(name)
    return ("%s (%s:%d)"):format(name, runtime.program, suite.line_of(runtime.program, name))
  end

  it("gives the shares and the lines of a program that is already running", function()
    local recorded, ended = suite.watch(box, { command(), 2 }, sandbox.binary, "record")
    check_shares(runtime, recorded, ended)
  end)

  it("names a short script, also in its file, which stock perf reads", function()
    local live = suite.stacks_in(box:record("-s", suite.SCRIPT, "--", command(), 0.2))
    local frames = own_frames(live)
    local _, named = table.concat(frames, "\n"):gsub("%f[%w_]work ", "")
    assert.is_true(named >= 100, named .. " samples have the name")
    assert.same(frames, own_frames(suite.stacks_in(box:hookperf("replay", "-s", suite.SCRIPT))))
    assert.equal(#live, box:perf_count())
  end)

  it("shows where a thread waits", function()
    local process = suite.start(box, command(), 0)
    expect.contains(box:hookperf("threads", "-p", process.pid).stdout, place_of "waiting")
  end)

  it("gives those frames from saved memory too, and survives scribbles over that", function()
    local process = suite.start(box, command(), 0)
    local words = { "threads", "--lua", SHOW_FRAMES, "--save-memory", "saved", "-p", process.pid }
    local shown = expect.status(0, box:hookperf(words)).stdout
    local run, waiting = testing.load(suite.SCRIPT), nil
    for _, thread in ipairs(run:stacks(box:path "saved")) do
      waiting = suite.find(thread.stack, "waiting") and thread or waiting
    end
    local live = {}
    for text in shown:gmatch(("frame %d ([^\n]*)"):format(assert(waiting, shown).tid)) do
      live[#live + 1] = text
    end
    assert.same(live, own_frames { { own = waiting.stack } })
    assert.equal("", run:output "stderr")

    run:scribble(box:path "saved", suite.is_thorough and 10000 or 1000)
    assert.same({}, run:faults(), run:output "stderr")
  end)

  it("says which line opens files, in a one-liner", function()
    needs.bpf()
    local process = suite.start(box, command(), 0.2)
    local code = 'if hp.str(filename) == "/dev/null" then count(stack) end'
    local words = { "trace", "syscalls:sys_enter_openat", code, "-p", process.pid }
    local release = ("echo go >go; while [ -d /proc/%d ]; do sleep 0.1; done"):format(process.pid)
    local result = expect.status(0, box:hookperf(words, "--", "sh", "-c", release))
    expect.contains(result.stdout, place_of "opening")
  end)

  it(runtime.steps and "needs no root" or "tells an ordinary user what root would add", function()
    needs.ordinary_user()
    local words = command()
    if words[1]:find "^/root/" then
      needs.excuse "needs a build that an ordinary user can run"
    end
    shell.output { "cp", suite.SCRIPT, box.dir }
    local result = box:run(box:unprivileged(), "record", "-s", "stacks.lua", "--", words, 0.3)
    if runtime.steps then
      assert.matches("heavy ", table.concat(own_frames(suite.stacks_in(result)), "\n"))
    else
      assert.equal(1, select(2, expect.status(0, result).stderr:gsub("as root", "")), result.stderr)
    end
  end)
end

return suite
