local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.probes.support"

local printed = support.printed

describe("a function that starts with a loop", function()
  local box = sandbox.each(before_each, after_each)

  local function record(...)
    needs.tracepoints()
    if not box:exists "prog" then
      shell.output { "cp", sandbox.workload "looping", box:path "prog" }
    end
    return box:record(shell.words(...), "--", "./prog")
  end

  local function entries(...)
    return printed(record(support.lister "arg1", "-e", ...))
  end

  -- What spec/workloads/looping.c gives if each function shows these values.
  local function each(values)
    return (("by_branch by_frame by_jump by_table "):gsub("(%S+) ", "uprobe:%1 " .. values .. "\n"))
  end

  local function in_kernel(script)
    needs.bpf()
    return printed(record("--no-output", "--lua", script))
  end

  it("is recorded once for each call, with its arguments #oldest #arm64", function()
    assert.equal(each "3 1 4 2", entries "uprobe:./prog:by_* arg1")
  end)

  it("has a filter judge calls, and not turns #arm64", function()
    assert.equal(each "3 4 2", entries("uprobe:./prog:by_* arg1", "--filter", "arg1 > 1"))
    assert.equal(each "1 2", entries("uprobe:./prog:by_* arg1", "--filter", "arg1 < 3"))
  end)

  it("has a period count calls", function()
    assert.equal("uprobe:by_jump 1 2\n", entries "uprobe:./prog:by_jump/period=2/ arg1")
  end)

  it("has a frequency weigh its samples by calls", function()
    -- The calls are 10 ms apart or more, so that each is due.
    local result = record("-e", "uprobe:./prog:by_frame/freq=200/ arg1", "--lua",
      [[hp.on("sample", function(s) io.write(s.fields.arg1, "x", s.period, " ") end)]])
    assert.equal("3x1 1x1 4x1 2x1 ", printed(result))
  end)

  it("is saved with its calls only", function()
    expect.status(0, record("-e", "uprobe:./prog:by_branch"))
    assert.equal(4, box:perf_count())
  end)

  it("is refused where the kernel cannot trap #arm64", function()
    expect.refusal(record("-e", "uprobe:./prog:locked"), "atomic", "probe a caller")
  end)

  it("is refused to a BPF program, and left out of its glob", function()
    needs.bpf()
    local function load(name)
      support.write_bpf(box, "count.bpf.c",
        ('SEC("uprobe/./prog:%s") int count(void *ctx) { return add(0, 1); }'):format(name))
      return record("--no-output", "--lua", "hp.bpf.load 'count.bpf.c'", support.slots(1))
    end
    expect.refusal(load "by_branch", "starts with a loop", "hp.kernel")
    expect.refusal(record("-e", "count.bpf.c"), "starts with a loop")
    local result = load "[bm][ya][_i][jn]*"
    assert.equal("1\n", printed(result))
    expect.contains(result.stderr, "uprobe:by_jump is left out")
  end)

  for _, name in ipairs { "by_branch", "by_jump", "by_frame", "by_table" } do
    for _, call in ipairs { "kernel", "span" } do
      it(("runs hp.%s once for each call: %s #oldest #arm64"):format(call, name), function()
        local script = "hp.%s('uprobe:./prog:%s', function(s) print(s.fields.arg1) end)"
        assert.equal("3\n1\n4\n2\n", in_kernel(script:format(call, name)))
      end)
    end
  end

  local TIMED = [[hp.span("uprobe:./prog:by_frame", function(s)
    if s.duration >= s.fields.arg1 * 10000000 then print(s.fields.arg1) end
  end)]]

  it("is timed by hp.span from its real entry", function()
    assert.equal("3\n1\n4\n2\n", in_kernel(TIMED))
  end)

  it("is timed from its real entry in a recording too", function()
    assert.equal("3\n1\n4\n2\n", printed(record("-o", "perf.data", "--lua", TIMED)))
  end)
end)
