local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local steps, GETPPID, ACCOUNTANT = recipes.steps, recipes.GETPPID, recipes.ACCOUNTANT

describe("the exit status", function()
  local box = sandbox.each(before_each, after_each)
  local FAULT = "hp.on('record_start', error); "
  local SHOW = "hp.on('record_end', function(rec) print(rec.exit_status) end); "

  it("is the workload's, ahead of a fault's", function()
    needs.perf_events()
    assert.equal("3\n", expect.status(3, box:script(FAULT .. SHOW, steps "exit 3")).stdout)
    assert.equal("138\n", expect.status(138, box:script(SHOW, steps "raise 10")).stdout)
    assert.equal("0\n", expect.status(123, box:script(FAULT .. SHOW, steps "exit 0")).stdout)
  end)

  it("is that of hp.stop, ahead of the workload's", function()
    needs.perf_events()
    expect.status(9, box:script("hp.on('exit', function() hp.stop(9) end)", steps "exit 3"))
    expect.status(4, box:script("hp.on('record_end', function() os.exit(4) end)", steps "exit 3"))
  end)

  it("is 127 or 126 for a command that cannot run, which touches no file", function()
    needs.perf_events()
    box:write("perf.data", "earlier")
    expect.contains(expect.status(127, box:record "no-such-command").stderr, "command not found")
    expect.contains(expect.status(126, box:record "./perf.data").stderr, "Permission denied")
    assert.same({ "perf.data" }, recipes.files(box, "^perf"))
    assert.equal("earlier", box:read "perf.data")
  end)

  it("is 127 also where a directory of PATH is closed to the user", function()
    needs.ordinary_user()
    expect.status(0, box:run("mkdir", "-m", "0", "closed"))
    local shut_out = { "sh", "-c", 'PATH=$PWD/closed:$PATH exec "$@"', "-" }
    expect.status(127, box:run(shut_out, box:unprivileged(), "record", "no-such-command"))
  end)

  it("is 0 after --duration, which ends the workload", function()
    needs.perf_events()
    local result = box:script(SHOW, "--duration", "200ms", steps "tid pid sleep 600000")
    assert.matches("\nnil\n$", expect.status(0, result).stdout)
    assert.is_false(recipes.is_running(result.stdout:match "pid (%d+)"))
  end)

  it("is that of os.exit before the start, which starts nothing", function()
    needs.perf_events()
    expect.status(5, box:script("os.exit(5); print 'after'", "touch", "started"))
    expect.output(
      "",
      box:script("hp.on('record_start', function() os.exit(true) end)", "touch", "started")
    )
    assert.same({ "script.lua" }, recipes.files(box, "^%a"))
  end)
end)

describe("a recording that ends", function()
  local box = sandbox.each(before_each, after_each)

  for _, signal in ipairs { "INT", "TERM", "HUP" } do
    it("by SIG" .. signal .. " first delivers and writes its last three events", function()
      needs.tracepoints()
      local workload = steps "getppid 3 tid pid sleep 600000"
      local process = box:spawn(sandbox.binary, "record", ACCOUNTANT, GETPPID, workload)
      process:wait_for "pid"
      process:signal(signal)
      local result = expect.status(0, process:wait())
      assert.equal(3, recipes.accounts(result).seen)
      assert.equal(3, box:perf_count())
      assert.is_false(recipes.is_running(result.stdout:match "pid (%d+)"))
    end)
  end

  it("by itself has finished the file before record_end", function()
    needs.tracepoints()
    local script =
      "hp.on('record_end', function(rec) os.execute('cp ' .. rec.output .. ' copy') end)"
    expect.status(0, box:script(script, GETPPID, steps "getppid 3"))
    assert.equal(3, box:perf_count "copy")
  end)

  it("by Ctrl-C, which the workload gets too, has status 0", function()
    needs.perf_events()
    local process = box:spawn("setsid", sandbox.binary, "record", steps "say ready sleep 600000")
    process:wait_for "ready"
    shell.output { "kill", "-INT", "--", "-" .. process.pid }
    expect.status(0, process:wait())
  end)

  it("by hp.stop delivers and writes no later sample", function()
    needs.tracepoints()
    local script =
      "hp.on('filter', function() if hp.stats().samples == 1499 then hp.stop() end end)"
    local result = box:script(script, ACCOUNTANT, GETPPID, steps "getppid 5000 sleep 600000")
    assert.equal(1500, recipes.accounts(expect.status(0, result)).seen)
    assert.equal(1500, box:perf_count())
  end)

  it("kills a workload that ignores SIGTERM, and says so", function()
    needs.perf_events()
    local process = box:spawn(sandbox.binary, "record", steps "ignore 15 say ready sleep 600000")
    process:wait_for "ready"
    process:signal "TERM"
    expect.contains(expect.status(0, process:wait()).stderr, "after SIGTERM; killing it")
  end)

  it("by SIGKILL during set-up leaves no held child, and the command never runs", function()
    needs.perf_events()
    local stall = "print(hp.target.pid); io.stdout:flush(); while true do end"
    local process = box:spawn(sandbox.binary, "record", "--lua", stall, "touch", "started")
    process:wait_for "\n"
    local child = process:output():match "%d+"
    process:signal "KILL"
    shell.wait_until(function() return not recipes.is_running(child) end, "the end of the child")
    assert.same({}, recipes.files(box, "^%a"))
  end)

  it("leaves the workload its signals, limits and descriptors", function()
    needs.perf_events()
    local inspect =
      { "sh", "-c", "grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/self/fd" }
    expect.output(box:run(inspect).stdout, box:record("--lua", "", inspect))
  end)
end)

describe("stdout", function()
  local box = sandbox.each(before_each, after_each)
  local PRINTER = { "--lua", "hp.on('sample', function(s) print(('x'):rep(100), s.time) end)" }

  local function record_into(consumer, ...)
    local producer = shell.quote(shell.words(sandbox.binary, "record", ...))
    return box:spawn("bash", "-c", producer .. consumer .. '; exit "${PIPESTATUS[0]}"')
  end

  it("closing stops the recording quietly, with the file finished", function()
    needs.tracepoints()
    local workload = steps "rate 1000 getppid 600000"
    local result = expect.status(0, record_into(" | head -1", PRINTER, GETPPID, workload):wait())
    assert.equal("", result.stderr)
    assert.is_true(box:perf_count() > 0)
  end)

  it("gets a line when it is printed, not at the end", function()
    needs.tracepoints()
    local process = record_into(" | cat", PRINTER, GETPPID, steps "getppid 1 await go")
    process:wait_for "xxx"
    box:write("go", "")
    expect.status(0, process:wait())
  end)

  it("blocking is not charged to the hook", function()
    needs.tracepoints()
    local slow = " | { sleep 1; wc -l; }"
    local timeout = { "--hook-timeout", "200ms" }
    expect.output(
      "5000\n",
      record_into(slow, PRINTER, timeout, GETPPID, steps "getppid 5000"):wait()
    )
  end)

  it("blocking does not keep a stopped recording from its file, and loses no line", function()
    needs.tracepoints()
    local stalled = " | { until [ -e go ]; do sleep 0.05; done; wc -l; }"
    local finished = { "--lua", "hp.on('record_end', function() io.open('go', 'w'):close() end)" }
    local workload = steps "getppid 5000 sleep 600000"
    local process = record_into(stalled, PRINTER, finished, GETPPID, "--duration", "1s", workload)
    expect.output("5000\n", process:wait())
    assert.equal(5000, box:perf_count())
  end)

  it("being full is an error, and the file is finished", function()
    needs.tracepoints()
    local process = record_into(" >/dev/full", PRINTER, GETPPID, steps "getppid 5")
    expect.refusal(process:wait(), "No space left on device")
    assert.equal(5, box:perf_count())
  end)
end)

describe("a write error", function()
  local box = sandbox.each(before_each, after_each)
  local endless = steps "rate 200000 getppid 100000000"

  for _, compression in ipairs { {}, { "-z" } } do
    it(
      "from a full disk stops with the cause and a readable file " .. (compression[1] or ""),
      function()
        needs.root()
        needs.tracepoints()
        local small =
          'mkdir d && mount -t tmpfs -o size=200k none d && "$@"; s=$?; cp d/* .; exit $s'
        local record =
          { sandbox.binary, "record", GETPPID, compression, "-o", "d/perf.data", endless }
        local result = box:run("unshare", "-m", "sh", "-c", small, "sh", record)
        expect.refusal(result, "d/perf.data: No space left on device", "free some space")
        assert.is_true(box:perf_count() > 2000)
      end
    )
  end

  it("from a file size limit does the same", function()
    needs.tracepoints()
    local limit = { "prlimit", "--fsize=1000000" }
    local result = box:run(limit, sandbox.binary, "record", ACCOUNTANT, GETPPID, endless)
    expect.refusal(result, "File too large", "ulimit -f")
    assert.is_true(box:perf_count() > 10000)
    assert.is_true(recipes.accounts(result).seen > 10000)
  end)
end)
