local expect = require "spec.support.expect"
local lfs = require "lfs"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local steps, GETPPID = recipes.steps, recipes.GETPPID

describe("the file", function()
  local box = sandbox.each(before_each, after_each)

  local function piped(record, consumer)
    local producer = shell.quote(shell.words(sandbox.binary, "record", "-o", "-", record))
    return box:run("bash", "-c", "set -o pipefail; " .. producer .. " | " .. consumer)
  end

  it("gives stock perf symbols, stacks and build ids #guest", function()
    needs.perf_events()
    expect.status(0, box:record("-e", "cpu-clock", "-g", steps "spin 100"))
    assert.matches("steps +%[%.%] burn", box:perf("report", "--stdio", "--no-children"))
    assert.truthy(box:perf("script", "-F", "ip,sym"):gsub("%s+%x+ ", " "):find "burn [%a_ ]+ main")
    local notes = shell.output { "readelf", "-n", sandbox.workload "steps" }
    local id = notes:match "Build ID: (%x+)"
    expect.contains(box:perf "buildid-list", id .. " " .. sandbox.workload "steps")
  end)

  it("gives stock perf tracepoint fields and kernel symbols", function()
    needs.tracepoints()
    expect.status(0, box:record("-e", "sched:sched_process_exec", steps "sleep 0"))
    local text = box:perf("script", "-F", "comm,trace,ip,sym,dso")
    expect.contains(text, "filename=" .. sandbox.workload "steps", "exec", "([kernel.kallsyms])")
  end)

  it("goes through a pipe, while scripts and the command print to stderr", function()
    needs.tracepoints()
    local greet = { "--lua", "print 'from the script'" }
    local event = { "-e", "syscalls:sys_enter_lseek", "--filter", "fd == 999" }
    local result =
      piped({ greet, event, steps "numbered 300 say from-the-command" }, "perf script -i -")
    expect.contains(expect.status(0, result).stderr, "from the script", "from-the-command")
    assert.equal(300, #shell.lines(result.stdout))
    expect.contains(result.stdout, "syscalls:sys_enter_lseek: fd: 0x000003e7, offset: 0x0000012c")
    assert.is_false(box:exists "perf.data")
  end)

  it("is in time order across CPUs", function()
    needs.tracepoints()
    needs.cpus(2)
    local script = [[
      local last, backwards, cpus = 0, 0, {}
      hp.on("sample", function(s)
        backwards, last, cpus[s.cpu] = backwards + (s.time < last and 1 or 0), s.time, true
      end)
      hp.on("record_end", function() print(backwards, next(cpus, (next(cpus))) ~= nil) end)
    ]]
    local workload = steps "thread 2 cpu 0 getppid 20000 thread 2 cpu 1 getppid 20000"
    expect.output("0\ttrue\n", box:script(script, GETPPID, workload))
    assert.equal(40000, box:perf_count())
  end)

  it("is private, and keeps the one before it", function()
    needs.perf_events()
    box:write("perf.data", "earlier")
    expect.status(0, box:record "true")
    assert.equal("rw-------", lfs.attributes(box:path "perf.data", "permissions"))
    assert.equal("earlier", box:read "perf.data.old")
    assert.same({ "perf.data", "perf.data.old" }, recipes.files(box, "^perf"))
  end)

  it("is not written under --no-output, and a device is not replaced", function()
    needs.perf_events()
    expect.status(0, box:record("--no-output", "true"))
    assert.same({}, recipes.files(box, "^perf"))
    lfs.link("/dev/null", box:path "sink", true)
    expect.status(0, box:record("-o", "sink", "true"))
    assert.equal("link", lfs.symlinkattributes(box:path "sink", "mode"))
  end)

  it("goes to stdout under a name like /dev/stdout, and no such link is replaced", function()
    needs.perf_events()
    lfs.link("/proc/self/fd/1", box:path "stdout", true)
    lfs.link("/proc/self/fd/3", box:path "third", true)
    local command = [["$0" record --lua 'print "hello"' -o "$1" true >out.data 3>other]]
    expect.contains(box:run("sh", "-c", command, sandbox.binary, "stdout").stderr, "hello")
    expect.status(0, box:hookperf("replay", "-i", "out.data"))
    expect.refusal(box:run("sh", "-c", command, sandbox.binary, "third"), "descriptor")
    assert.equal("link", lfs.symlinkattributes(box:path "stdout", "mode"))
    assert.equal("link", lfs.symlinkattributes(box:path "third", "mode"))
  end)

  it("starts no command if the one before it cannot be moved aside", function()
    needs.perf_events()
    box:write("perf.data", "earlier")
    lfs.mkdir(box:path "perf.data.old")
    assert.equal("", expect.refusal(box:record("echo", "started"), "is a directory").stdout)
    assert.equal("earlier", box:read "perf.data")
  end)

  it("is not replaced by a snapshot of the same name", function()
    needs.tracepoints()
    local script = 'hp.on("sample", function() hp.keep_last(1); hp.snapshot "./perf.data" end)'
    expect.contains(box:script(script, GETPPID, steps "getppid 5").stderr, "the recording itself")
    assert.equal(5, box:perf_count())
    assert.is_false(box:exists "perf.data.old")
  end)

  it("is readable without a single sample", function()
    needs.tracepoints()
    expect.status(0, box:record(GETPPID, steps "sleep 0"))
    assert.equal(0, box:perf_count())
  end)

  it("is compressed by -z, in a file and in a pipe", function()
    needs.tracepoints()
    expect.status(0, box:record(GETPPID, "-z", steps "getppid 50000"))
    assert.equal(50000, box:perf_count())
    assert.is_true(#box:read "perf.data" < 50000 * 20)
    local count = "perf script -F tid -i - | wc -l"
    expect.output("50000\n", piped({ GETPPID, "-z", 9, steps "getppid 50000" }, count))
  end)

  it("can be compressed when single samples are nearly as large as a record may be", function()
    needs.perf_events()
    local dwarf = { "-e", "cpu-clock", "-F", 500, "--call-graph", "dwarf,65528" }
    local result = box:record(recipes.ACCOUNTANT, dwarf, "-z", steps "spin 50")
    assert.equal(recipes.accounts(result).samples, box:perf_count())
  end)
end)
