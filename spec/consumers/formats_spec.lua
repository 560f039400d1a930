-- Each format, from a real recording with hostile thread names, in a program that reads it.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.hooks.support"

local PROTO_DIRECTORY = "/usr/share/gocode/src/github.com/google/pprof/proto"

describe("the output of", function()
  local box = sandbox.each(before_each, after_each)

  local function record(hook, consumer, ...)
    needs.perf_events()
    needs.program(consumer)
    local options = { "-s", hook, "--set", "output=out", "-e", "cpu-clock", ... }
    expect.status(0, box:record(options, support.HOSTILE_COMMAND, "sleep", 30))
    return box:perf_count()
  end

  local function jq(filter, ...)
    expect.status(0, box:run("iconv", "-f", "UTF-8", "out"))
    return support.decode(expect.status(0, box:run("jq", { ... }, filter, "out")).stdout)
  end

  it("pprof is decoded by protoc", function()
    local samples = record("pprof", "protoc")
    local decode = "gzip -d <out | protoc -I %s --decode perftools.profiles.Profile profile.proto"
    local result = expect.status(0, box:run("sh", "-c", decode:format(PROTO_DIRECTORY)))
    assert.equal("", result.stderr)
    expect.contains(result.stdout, '"step_spin"', '"</script><!--"', "\nmapping {", "\nfunction {")
    assert.is_nil(result.stdout:find "\n *%d+[: ]", "a field that profile.proto lacks")
    for count in result.stdout:gmatch "value: (%d+)\n +value:" do
      samples = samples - count
    end
    assert.equal(0, samples)
  end)

  it("pprof is listed by go tool pprof, with the hot line of an inlined function", function()
    needs.perf_events()
    needs.program "go"
    expect.status(0, box:record("-s", "pprof", "-e", "cpu-clock:u", sandbox.workload "inlined"))
    local function pprof(...)
      return expect.status(0, box:run("go", "tool", "pprof", { ... }, "profile.pb.gz")).stdout
    end
    assert.matches("\n +[%d.]+ms +[%d.]+ms +%d+:[^\n]*/%* in leaf", pprof("-list", "leaf"))
    local id = shell.output { "readelf", "-n", sandbox.workload "inlined" }:match "Build ID: %x+"
    expect.contains(pprof "-top", "File: inlined", id, "leaf (inline)", "work::spin(int)")
  end)

  it("pprof's systemd unit passes systemd-analyze", function()
    needs.program "systemd-analyze"
    local unit = sandbox.root .. "/examples/hookperf-pprof.service"
    assert.equal("", expect.status(0, box:run("systemd-analyze", "verify", unit)).stderr)
  end)

  it("metrics passes promtool", function()
    local samples = record("metrics", "promtool")
    expect.output("", box:run("sh", "-c", "promtool check metrics <out 2>&1"))
    for count in box:read("out"):gmatch "\nhookperf_samples_total[^\n]* (%d+)" do
      samples = samples - count
    end
    assert.equal(0, samples)
  end)

  it("jsonl is read by jq", function()
    local samples = record("jsonl", "jq", "-g")
    assert.equal(samples, jq("length", "--slurp"))
    local spinners = 'map(select(any(.stack[]; .symbol == "step_spin")).comm) | unique'
    assert.same({ support.HOSTILE[2], 'a b;"c\\\n\\xff' }, jq(spinners, "--slurp"))
  end)

  it("timeline is read by jq, and its slices abut", function()
    local samples = record("timeline", "jq")
    assert.equal(samples, jq '.traceEvents | map(select(.cat == "cpu-clock")) | length')
    local slices, slept = jq '.traceEvents | map(select(.ph == "X"))', 0
    for i = 2, #slices do
      assert.near(slices[i - 1].ts + slices[i - 1].dur, slices[i].ts, 0.002)
      slept = slept + (slices[i].name == "sleeping" and slices[i].dur or 0)
    end
    assert.is_true(slept > 0)
  end)

  it("top refreshes in tmux below the command's output, and leaves the screen clean", function()
    needs.perf_events()
    needs.program "tmux"
    local function tmux(...)
      return expect.status(0, box:run("tmux", "-u", "-f", "/dev/null", "-S", "tmux", ...)).stdout
    end
    local function wait_for(pattern)
      return shell.wait_until(function()
        local screen = tmux("capture-pane", "-p", "-S", "-")
        return screen:find(pattern) and screen
      end, pattern)
    end
    box:write("command", ([[
      "%s" spin 60000 & spinner=$!
      until [ -e first ]; do sleep 0.05; done; seq 40
      until [ -e second ]; do sleep 0.05; done; kill $spinner
    ]]):format(sandbox.workload "steps"))
    local top = { "-s", "top", "--set", "rows=4", "--set", "interval=0.1", "sh", "command" }
    local line = shell.quote(shell.words(sandbox.binary, "record", top))
    tmux("new-session", "-d", "-x", 60, "-y", 20, line .. "; seq 100 130; read x")
    finally(function() tmux "kill-server" end)

    wait_for "^\n+[^\n]*samples[^\n]*\n +self[^\n]*\n[^\n]*burn"
    box:write("first", "")
    wait_for "\n40\n+[^\n]*samples[^\n]*\n +self"
    box:write("second", "")
    local screen = wait_for "\n130\n"
    local numbers = shell.output { "seq", 40 }
    assert.matches("^" .. numbers .. "[%l-]+: %d+ samples[^\n]*\n +self", screen)
    assert.equal(1, select(2, screen:gsub("self", "")))
    assert.equal("0 19\n", tmux("display", "-p", "#{scroll_region_upper} #{scroll_region_lower}"))
  end)
end)
