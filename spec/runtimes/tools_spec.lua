-- A runtime's frames go wherever stacks go. Python stands for all.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local suite = require "spec.runtimes.suite"

local PYTHON = "/usr/bin/python3"
local KNOWN = { PYTHON, suite.PROGRAMS .. "known.py" }
local CHORES = { PYTHON, suite.PROGRAMS .. "shapes.py", "chores" }
local HEAVY = "known.py:" .. suite.line_of("known.py", "heavy")

describe("Python's frames", function()
  local box = sandbox.each(before_each, after_each)

  local function hookperf(...)
    needs.bpf()
    return expect.status(0, box:hookperf(...))
  end

  -- Runs a tool from the wait of `chores` to its end.
  local function watch_chores(...)
    needs.bpf()
    local process = suite.start(box, CHORES)
    local release = "sleep 0.2; echo go >go; while [ -d /proc/%d ]; do sleep 0.1; done"
    return hookperf(
      shell.words(...),
      "-p",
      process.pid,
      "--",
      "sh",
      "-c",
      release:format(process.pid)
    ).stdout
  end

  it("lead in top, with nothing to remark", function()
    local result = hookperf("top", "--by", "line", "--", KNOWN, 0.5)
    expect.contains(shell.lines(result.stdout)[3], HEAVY, "heavy")
    assert.not_matches("hookperf:", result.stderr)
  end)

  it("tell locks the GIL and a Lock from an Event and a join", function()
    local report = hookperf("locks", "--rows", 100, "--", PYTHON, CHORES[2], "contend").stdout
    expect.contains(report, " GIL\n", "for GIL, from\n")
    local waiters = {}
    for lock, stack in (report .. "\n"):gmatch " for (%S+)[^\n]*, from\n(.-)\n\n" do
      local caller = stack:match "([%w_.]+) %(%a+%.py:"
      if caller and lock ~= "GIL" and not stack:find "pthread_mutex" then
        waiters[caller] = true
      end
    end
    assert.is_true(waiters.queue_up)
    assert.is_nil(waiters["Condition.wait"] or waiters["Thread._wait_for_tstate_lock"])
  end)

  it("stand without the interpreter's, unless that is asked for", function()
    local function folded(...) return hookperf("folded", { ... }, "--", KNOWN, 0.3).stdout end
    assert.matches("%f[^\n%z]python3;<module>;work;heavy %d+\n", folded())
    assert.matches(
      ";Py_BytesMain;[^\n]*;<module>;work;heavy;_PyEval_EvalFrameDefault",
      folded "--native"
    )
    assert.not_matches("heavy", folded "--no-runtimes")
  end)

  it("are said to be missing from stacks that are only copied", function()
    local result = hookperf("folded", "--call-graph", "auto,16K", "--", KNOWN, 0.3)
    assert.matches("^[^\n]*has copied stacks, without python's", result.stderr:match "hookperf:.*")
  end)

  it("are said to be missing from a Python with another name", function()
    shell.output { "cp", "-L", PYTHON, box:path "service" }
    local result = hookperf("folded", "--", "./service", KNOWN[2], 0.3)
    expect.contains(result.stderr, "service is a Python, but is not named like one")
  end)

  it("are said to be missing from a process that may not be read", function()
    needs.root()
    needs.bpf()
    local nobody = { "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups" }
    local limited = { "setpriv", "--bounding-set=-sys_ptrace", sandbox.binary }
    local work = { PYTHON, "-c", "for _ in range(5000000): pass" }
    local result = expect.status(0, box:run(limited, "folded", "--", nobody, work))
    expect.contains(result.stderr, "no permission to read the frames of", "CAP_SYS_PTRACE")
  end)

  it("have their lines in a flame graph, a pprof file and JSON", function()
    local tools = { "-s", "flamegraph", "-s", "pprof", "--set", "source=true" }
    hookperf("record", tools, "--", KNOWN, 0.3)
    expect.contains(box:read "flamegraph.html", '["runtime","heavy"', "# at: heavy")
    expect.contains(shell.output { "sh", "-c", 'zcat "$0"/*.pb.gz', box.dir }, "heavy", "known.py")
    local frame = '"symbol":"heavy",[^}]*"runtime":"python","file":"[^"]*known.py","line":%d+}'
    assert.matches(frame, hookperf("jsonl", "-i", "perf.data").stdout)
  end)

  it("are in waits, also in one that began before the run", function()
    local shown = watch_chores "offcpu"
    assert.matches("pause:%d+ < chores", shown)
    assert.matches(("nap:%d < chores"):format(suite.line_of("shapes.py", "nap")), shown)
  end)

  it("are in the heading of a thread", function()
    needs.root()
    local shown = hookperf("threads", "-p", suite.start(box, CHORES).pid).stdout
    assert.matches("^python3 %d+: sleeping in [%w_]+, under pause %(shapes%.py:%d+%)\n", shown)
  end)

  it("are in the waits of --wall", function()
    local shown = watch_chores("folded", "--wall")
    assert.matches(";chores;pause;[^\n]*%[waiting%]", shown)
    assert.matches(";chores;nap;[^\n]*%[waiting%]", shown)
  end)

  it("are in memleak", function()
    local hoard = "hoard %(shapes.py:" .. suite.line_of("shapes.py", "hoard")
    assert.matches("20971540 bytes in 20 blocks from\n[^\n]*\n *" .. hoard, watch_chores "memleak")
  end)

  it("are in a saved run", function()
    local trace = { "trace", "syscalls:sys_enter_clock_nanosleep", "count(ustack)" }
    local shown = watch_chores(trace, "--save", "saved.data")
    expect.contains(shown, "nap (shapes.py:")
    expect.output(shown, box:hookperf(trace, "-i", "saved.data"))
  end)

  it("are in a one-liner that is added at the prompt", function()
    needs.bpf()
    local process, release = suite.start(box, CHORES)
    local recorder = box:spawn(sandbox.binary, "record", "--listen", "socket", "-p", process.pid)
    shell.wait_until(function() return box:exists "perf.data" end, "the recording")
    local trace = ".trace syscalls:sys_enter_clock_nanosleep count(ustack)"
    hookperf("attach", "socket", "-e", trace)
    hookperf("attach", "socket", "-e", "1")
    release()
    expect.contains(recorder:wait().stdout, "nap (shapes.py:")
  end)

  local function expect_names_in_each(pattern, fewest)
    local paths = shell.lines(shell.output({ "sh", "-c", "ls " .. pattern }, { cwd = box.dir }))
    local named = 0
    for _, path in ipairs(paths) do
      local stacks = hookperf("folded", "-i", path).stdout
      assert.not_matches("work;%[unknown", stacks)
      named = named + (stacks:find ";work;heavy" and 1 or 0)
    end
    assert.is_true(named >= fewest, named .. " files have the names")
  end

  it("are in each rotated file", function()
    hookperf("record", "--call-graph", "auto", "--switch-output=200ms", "--", KNOWN, 1)
    expect_names_in_each("perf.data.*", 4)
  end)

  it("are in a snapshot that is taken long after they were named", function()
    box:write(
      "late.lua",
      [[
      local hp, count = require "hookperf", 0
      hp.on("sample", function()
        count = count + 1
        return count == 800 and hp.snapshot "late.data"
      end)
    ]]
    )
    local flags = { "--call-graph", "auto", "-F", 999, "--keep-last", "300ms", "-s", "late.lua" }
    hookperf("record", flags, "--", KNOWN, 1)
    expect_names_in_each("late.data", 1)
  end)

  it("are told apart for several versions in one run", function()
    local other = { needs.python_with_perf(), suite.PROGRAMS .. "shapes.py", "letters" }
    local both = ("%s 0.3 & %s; wait"):format(shell.quote(KNOWN), shell.quote(other))
    local stacks = hookperf("folded", "--", "sh", "-c", both).stdout
    expect.contains(stacks, "python3;<module>;work;heavy", "python3.13;<module>;letters;")
  end)

  it("are found in a container, whose Python the host lacks", function()
    needs.root()
    local enter = [[mount -t tmpfs none /mnt && cp -L "$0" /mnt/python && exec /mnt/python "$@"]]
    local container = { "unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", enter }
    shell.output { "mkfifo", box:path "go" }
    local process = box:spawn(container, KNOWN, 0.5, "go")
    process:wait_for "ready"
    local release = ("echo go >go; while [ -d /proc/%d ]; do sleep 0.1; done"):format(process.pid)
    local stacks = hookperf("folded", "-p", process.pid, "--", "sh", "-c", release).stdout
    expect.contains(stacks, "python;<module>;work;heavy")
  end)
end)
