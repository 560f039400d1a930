local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

describe("a script that declares probes", function()
  local box = sandbox.each(before_each, after_each)

  it("selects them in replay, whatever their binary and arguments", function()
    needs.root()
    needs.tracepoints()
    local script = ([[
      hp.event "uprobe:STEPS:step_lseek offset,uretprobe:STEPS:step_lseek"
      hp.on("sample", function(s) print(s.event, s.fields.offset) end)
    ]]):gsub("STEPS", { STEPS = sandbox.workload "steps" })
    local expected = "uprobe:step_lseek\t77\nuretprobe:step_lseek\tnil\n"
    expect.output(expected, box:script(script, recipes.GETPPID, recipes.steps "getppid 1 lseek 77"))
    expect.output(expected, box:hookperf("replay", "-s", "script.lua"))
  end)
end)
