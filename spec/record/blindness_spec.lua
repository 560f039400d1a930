-- Where hookperf cannot see, it says so, and gives no name that it cannot stand behind.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local steps, GETPPID = recipes.steps, recipes.GETPPID

describe("a ring that overflows", function()
  local box = sandbox.each(before_each, after_each)
  local NOTICE = "may have lost the record of an exec"
  -- Prints the program and the file of the samples whenever those change.
  local NAMES = { "--lua", [[
    local last
    hp.on("exec", function(task) print("exec", task.comm) end)
    hp.on("sample", function(s)
      local names = ("%s %s"):format(s.comm, s.dso and s.dso:match "[^/]*$")
      if names ~= last then print(names) end
      last = names
    end)
  ]] }

  -- Runs `go` while hookperf stands still, up to the moment when the workload prints `word`.
  local function overflow(ready, word, ...)
    local process = box:spawn(sandbox.binary, "record", "-m", 4, GETPPID, ...)
    process:wait_for(ready)
    recipes.freeze(process)
    box:write("go", "")
    process:wait_for(word)
    process:signal "CONT"
    box:write("resume", "")
    return expect.status(0, process:wait())
  end

  it("at an exec gives the new program its own names, or none #guest #oldest", function()
    needs.tracepoints()
    shell.output { "cp", sandbox.workload "succession", box:path "old" }
    shell.output { "cp", sandbox.workload "succession", box:path "new" }
    -- On one CPU, so that the exec's records go to the full ring; and at the same addresses.
    local cpu = shell.read("/proc/self/status"):match "Cpus_allowed_list:%s*(%d+)"
    local workload = { "--", "taskset", "-c", cpu, "setarch", "-R", "./old", "./new" }
    local result = overflow("first", "second", "-g", workload)
    expect.contains(result.stderr, NOTICE)

    local script = [[
      local last
      hp.on("exec", function(task) assert(task.comm ~= "new" and task.comm) end)
      hp.on("sample", function(s)
        local file
        for _, frame in ipairs(s:stack()) do
          file = file or frame.dso and (frame.dso:match "/(old)$" or frame.dso:match "/(new)$")
        end
        local names = ("%s %s"):format(s.comm, file)
        if names ~= last and (file or not s.comm) then print(names) end
        last = names
      end)
    ]]
    local names = expect.status(0, box:hookperf("replay", "--lua", script)).stdout
    assert.equal("old old\nnew new\n", (names:gsub("nil nil\n", "")))
    local comms = box:perf("script", "-F", "comm", "-G"):gsub(" ", ""):gsub(":%d+\n", "")
    assert.matches("^[old\n]+[new\n]+$", comms)
    assert.is_true(select(2, comms:gsub("old", "")) <= 16384 / 64)
  end)

  it("costs no name if the process has stayed as it was", function()
    needs.tracepoints()
    local workload = steps "say ready await go getppid 5000 fork 1 sleep 0 say full sleep 500 \z
      getppid 9"
    local result = overflow("ready", "full", NAMES, workload)
    local names = result.stdout:gsub("ready\n", ""):gsub("full\n", "")
    assert.equal("exec\tsteps\nsteps libc.so.6\n", names)
  end)
end)

describe("an exec of a setuid program", function()
  local box = sandbox.each(before_each, after_each)
  local CAUSE = "setuid, setgid or unreadable"

  before_each(function() shell.output { "cp", sandbox.workload "steps", box:path "raised" } end)

  -- Root's own would change nothing for root, so the program belongs to another user.
  local function make_setuid()
    needs.root()
    needs.perf_events()
    shell.output { "chown", 65534, box:path "raised" }
    shell.output { "chmod", "u+s", box:path "raised" }
    if shell.output({ "findmnt", "-no", "OPTIONS", "-T", box.dir }):find "nosuid" then
      needs.skip "needs a temporary directory that is not mounted nosuid"
    end
  end

  it("is named as the reason for no samples, once #guest #oldest", function()
    make_setuid()
    for _, command in ipairs { "exec ./raised spin 20", "./raised; ./raised; true" } do
      local result = expect.status(0, box:record("--", "sh", "-c", command))
      assert.matches("raised %(%d+%) and its children are not recorded", result.stderr)
      assert.equal(1, select(2, result.stderr:gsub(CAUSE, "")))
    end
    expect.contains(box:record("--", "./raised").stderr, CAUSE)
  end)

  it("is named as the reason why -p ends early", function()
    make_setuid()
    local command = "until [ -e go ]; do sleep 0.01; done; exec ./raised sleep 600000"
    local target = box:spawn("sh", "-c", command)
    local script = "hp.every(0.01, function() io.open('go', 'w'):close() end)"
    expect.contains(expect.status(0, box:script(script, "-p", target.pid)).stderr, CAUSE)
  end)

  it("is not claimed of other programs, nor of a thread's exec", function()
    needs.perf_events()
    local command = { "sh", "-c", './raised; (true); "$0" --exec true', sandbox.workload "family" }
    assert.is_nil(expect.status(0, box:record("--", command)).stderr:find(CAUSE))
  end)
end)

describe("what is asked for and not used", function()
  local box = sandbox.each(before_each, after_each)

  it("is pointed out: an event of -e, beside a script that declares its own", function()
    needs.perf_events()
    local function remarks(more)
      local script = "hp.event 'task-clock'; hp.on('sample', function() end); " .. more
      return expect.status(0, box:script(script, "-e", "page-faults", "true")).stderr
    end
    expect.contains(remarks "", "script.lua declares its own events", "not see page-faults")
    assert.is_nil(remarks("hp.event 'default'"):find "declares")
    assert.is_nil(remarks("hp.on('sample', type, { event = 'page-faults*' })"):find "declares")
  end)

  it("is pointed out: the first of two inputs", function()
    needs.tracepoints()
    expect.status(0, box:record("-o", "b", GETPPID, steps "getppid 2"))
    local script = "hp.on('record_end', function(rec) print(rec.samples) end)"
    local result = box:hookperf("replay", "-i", "a", "-i", "b", "--lua", script)
    expect.contains(expect.output("2\n", result).stderr, "reads b and not a")
  end)
end)
