local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"

describe("hookperf doctor", function()
  local box = sandbox.each(before_each, after_each)

  it("reports what works, and recovers from each kind of fault", function()
    needs.bpf()
    needs.tracepoints()
    local report = expect.status(0, box:hookperf "doctor").stdout
    assert.matches("\ntracepoints +ok\n", report)
    assert.matches("\nBPF programs +ok\n", report)
    assert.equal(5, select(2, report:gsub("recovery: [%a ]+ ok\n", "")))
  end)

  it("gives an ordinary user the remedy for each gap", function()
    needs.ordinary_user()
    local report = expect.status(0, box:run(box:unprivileged(), "doctor")).stdout
    assert.matches("^your own commands +ok\n", report)
    assert.matches("\nBPF programs +no +[^\n]*CAP_BPF", report)
    for gap in report:gmatch " no  +([^\n]*)" do
      assert.matches("; %a", gap)
    end
  end)

  it("fires the test point of the scripts that it is given", function()
    needs.perf_events()
    local script = [[
      local ctx = {}
      hp.on("test", function(_, c) c.flag = 1234; error "on purpose" end, { ctx = ctx })
      hp.on("test", function() print(ctx.flag, #hp.hooks "test") end)
    ]]
    local result = expect.status(123, box:hookperf("doctor", "--lua", script))
    expect.contains(result.stdout, "\n1234\t1\n")
    expect.contains(result.stderr, "hook 'test' (--lua:2) disabled: on purpose")
    expect.refusal(box:hookperf("doctor", "--lua", "("), "does not load")
  end)
end)
