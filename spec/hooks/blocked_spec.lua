local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local stuck = require "spec.hooks.stuck"
local support = require "spec.hooks.support"
local testing = require "hookperf.testing"

describe("a wait that began before the run", function()
  local box = sandbox.each(before_each, after_each)

  local TELL_DURATION =
    { "--lua", "hp.on('record_end', function(rec) print('lasted', rec.duration) end)" }

  local function weight(folded, name)
    return tonumber(folded:match(";" .. name .. ";[^\n]* (%d+)\n") or error(folded))
  end

  local function duration(result)
    return tonumber(expect.status(0, result).stdout:match "lasted\t(%d+)")
  end

  it("is in offcpu for both threads of a deadlock #guest #oldest", function()
    needs.bpf()
    local pid = stuck.start(box, "deadlock").pid
    local result = expect.status(0, box:hookperf("offcpu", "-p", pid, "--duration", "50ms"))
    assert.matches("payer +%S*futex%S* +[^\n]*take < pay < ", result.stdout)
    assert.matches("auditor +%S*futex%S* +[^\n]*take < audit < ", result.stdout)
    assert.equal("", result.stderr)
  end)

  it("ends in offcpu when its thread runs, also in a PID namespace", function()
    needs.bpf()
    needs.root()
    local script = [[
      mkfifo out err
      "$1" held idle >out & target=$!
      exec 3<out; read ready <&3
      "$0" offcpu --format folded -p $target "$2" "$3" \
        --lua "hp.on('blocked', function() io.stderr:write 'looked\n' end)" 2>err & tool=$!
      exec 4<err; read looked <&4
      kill -USR1 $target; read passed <&3
      kill -TERM $tool; wait $tool
    ]]
    local contain = { "unshare", "-pf", "--mount-proc", "--kill-child" }
    local words = { sandbox.binary, stuck.PROGRAM, TELL_DURATION }
    local result = box:run(contain, "sh", "-c", script, words)
    assert.equal(duration(result), weight(result.stdout, "await_work"))
    assert.is_true(weight(result.stdout, "pass_gate") < duration(result))
  end)

  it("lasts the whole run under --wall, and in a replay without the program", function()
    needs.perf_events()
    shell.output { "cp", stuck.PROGRAM, box.dir }
    local process = stuck.spawn(box, "./stuck", "deadlock")
    local target = { "-p", process.pid, "--duration", "50ms", "--save", "perf.data" }
    local live = box:hookperf("folded", "--wall", target, TELL_DURATION)
    assert.equal(duration(live), weight(live.stdout, "pay"))

    process:kill()
    os.remove(box:path "stuck")
    expect.output(live.stdout, box:hookperf("folded", "--wall", "-i", "perf.data", TELL_DURATION))
    local switches = box:perf("script", "--show-switch-events")
    assert.matches("payer [^\n]*PERF_RECORD_SWITCH OUT", switches)

    local run = testing.load("folded", { set = { wall = true } })
    run:replay(box:path "perf.data")
    assert.equal(duration(live), weight(support.finish(run), "pay"))
  end)

  it("is there for the whole machine, but not for some of its CPUs #guest", function()
    needs.guest()
    stuck.start(box, "deadlock")
    local tool = { "offcpu", "--format=folded", "--duration", "50ms" }
    expect.contains(expect.status(0, box:hookperf(tool, "-a")).stdout, ";pay;take;")
    assert.is_nil(expect.status(0, box:hookperf(tool, "-C", 0)).stdout:find ";pay;take;")
    expect.contains(expect.status(0, box:hookperf "threads").stdout, "deadlock: ", "kthreadd")
  end)

  it("is not skipped when the hooks have run out of time", function()
    needs.perf_events()
    local source = [[
      local is_first = true
      hp.on("blocked", function(thread)
        os.execute(is_first and "sleep 1.2" or "true")
        is_first = false
        print(thread.comm)
      end)
    ]]
    local flags = { "--hook-timeout", "1m", "--duration", "1ms" }
    expect.output("stuck\nidle\n", box:script(source, flags, "-p", stuck.start(box, "idle").pid))
  end)

  it("counts from the end of a delay", function()
    needs.bpf()
    local target = { "-p", stuck.start(box, "idle").pid, "-D", 20 }
    local stop = "hp.on('blocked', function() hp.every(0.01, function() hp.stop() end) end)"
    local result = box:hookperf("offcpu", "--format=folded", target, TELL_DURATION, "--lua", stop)
    assert.is_true(weight(result.stdout, "await_work") <= duration(result) - 20e6)
  end)

  it("leaves a command's delay out of its wall time", function()
    needs.bpf()
    local stop = "hp.on('blocked', function() hp.every(0.01, function() hp.stop() end) end)"
    local command = { "-D", 300, "--", stuck.PROGRAM, "idle" }
    local result = box:hookperf("folded", "--wall", TELL_DURATION, "--lua", stop, command)
    assert.is_true(weight(result.stdout, "await_work") <= duration(result) - 300e6)
    assert.not_matches("missing stack", result.stdout)
    assert.not_matches("root", result.stderr)
  end)

  it("is a slice of the timeline, also of a file that has only switches", function()
    needs.perf_events()
    local target = { "-p", stuck.start(box, "idle").pid, "--duration", "50ms" }
    expect.status(0, box:record("--switch-events", target))
    for _, source in ipairs { target, { "-i", "perf.data" } } do
      local trace = expect.status(0, box:hookperf("timeline", "-o", "-", source)).stdout
      local tid = assert(trace:match '"tid":(%d+),[^\n]*"name":"idle"', trace)
      assert.matches('"tid":' .. tid .. ',[^\n]*"name":"sleeping","ts":0.000,', trace)
    end
  end)
end)
