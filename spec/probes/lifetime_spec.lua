local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.probes.support"

local probed = support.probed

describe("a probe's dynamic event", function()
  local box = sandbox.each(before_each, after_each)
  local probe

  local function prepare()
    needs.tracepoints()
    support.install(box)
    probe = "uprobe:" .. box:path "probed" .. ":handle level"
  end

  local function defined()
    return support.defined(box:path "probed")
  end

  -- Stops in its script, when the event is defined and nothing has it open.
  local function start_and_hold(...)
    local hold = [[
      print "held"; io.stdout:flush()
      while not io.open "go" do os.execute "sleep 0.02" end
    ]]
    local run = box:spawn(..., sandbox.binary, "record", "-e", probe, "--lua", hold, probed "call")
    run:wait_for "held"
    return run
  end

  it("is removed at exit, also after a failure", function()
    prepare()
    expect.status(0, box:record("-e", probe, probed "call"))
    expect.refusal(box:record("-e", probe, "-e", "nonsense", "--", "true"), "nonsense")
    expect.refusal(box:record("-e", probe, "--filter", "x", "--", "true"), "level")
    assert.equal(0, defined())
  end)

  it("is removed by the next run after a kill #guest", function()
    prepare()
    local run = start_and_hold {}
    assert.equal(1, defined())
    run:signal "KILL"
    run:wait()
    expect.status(0, box:record("-e", "cpu-clock", "--", "true"))
    assert.equal(0, defined())
  end)

  it("is left alone while its run lives, in whatever PID namespace", function()
    prepare()
    local apart = { "unshare", "--pid", "--fork", "--kill-child", "--mount-proc" }
    local run = start_and_hold(apart)
    local other = { sandbox.binary, "record", "-o", "other.data", "-e", probe, "--", "true" }
    expect.status(0, box:run(other))
    expect.status(0, box:run(apart, other))
    assert.equal(1, defined())
    box:write("go", "")
    expect.status(0, run:wait())
    assert.equal(1, box:perf_count())
    assert.equal(0, defined())
  end)

  it("is shared by equal requests", function()
    prepare()
    local result = box:script(("hp.event(%q); hp.event(%q)"):format(probe, probe), probed "call")
    expect.status(0, result)
    assert.equal(1, box:perf_count())
  end)

  it("can be added after the start, and goes when it is closed", function()
    prepare()
    box:write("script.lua", ([[
      local hp, event = require "hookperf"
      hp.event "syscalls:sys_enter_getppid"
      hp.on("exec", function(task)
        if task.comm == "probed" then -- and so its fork is over
          event = hp.event(%q)
          io.open("go", "w"):close()
        end
      end)
      hp.on("sample", function(s)
        event:close()
        print(s.event, s.fields.level)
      end, { event = "uprobe:*" })
    ]]):format(probe))
    local command = "./probed wait call; while [ ! -e end ]; do sleep 0.02; done"
    local run = box:spawn(sandbox.binary, "record", "-s", "script.lua", "--", "sh", "-c", command)
    run:wait_for "uprobe:handle\t-7"
    assert.equal(0, defined())
    shell.write(box:path "end", "")
    expect.status(0, run:wait())
  end)

  it("reaches a child that is born while it is being opened", function()
    prepare()
    local source = sandbox.root .. "/spec/probes/slow_open.c"
    expect.status(0, box:run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-oslow.so", source))
    local script = ([[
      local event
      hp.event "syscalls:sys_enter_getppid"
      hp.on("exec", function()
        if not event then
          io.open("hold", "w"):close()
          event = hp.event(%q)
          io.open("go", "w"):close()
        end
      end)
      hp.on("sample", function(s) print(s.fields.level) end, { event = "uprobe:*" })
    ]]):format(probe)
    local preload = 'LD_PRELOAD=./slow.so ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 "$@"'
    local command = "until [ -e held ]; do :; done; (: >born; exec ./probed wait call >out); :"
    local record = { sandbox.binary, "record", "--hook-timeout", "60s", "--lua", script }
    expect.output("-7\n", box:run("sh", "-c", preload, "sh", record, "--", "sh", "-c", command))
  end)

  it("needs a privilege, and says so", function()
    prepare()
    needs.ordinary_user()
    expect.refusal(box:run(box:unprivileged(), "record", "-e", probe, "--", "true"), "run as root")
  end)
end)
