local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local lfs = require "lfs"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local SPIN = recipes.steps "spin 60"

describe("the shelf", function()
  local box = sandbox.each(before_each, after_each)

  it("lists each hook, and each has a manual", function()
    local listing = expect.status(0, box:hookperf("list", "hooks")).stdout
    local count = 0
    for file in lfs.dir "hooks" do
      local name = file:match "^(.*)%.lua$"
      if name then
        local summary = assert(("\n" .. listing):match("\n" .. name .. " +(%u[^\n]+)"), name)
        local help = expect.status(0, box:record("-s", name, "--help"))
        expect.contains(help.stdout, summary, "hookperf record -s " .. name)
        assert(help.stdout:find "  %-%-set " or help.stdout:find "has no options", name)
        assert.equal("", help.stderr)
        count = count + 1
      end
    end
    assert.equal(count, #shell.lines(listing))
    assert.same({}, recipes.files(box, "^%w"))
  end)

  it("refuses a name that it lacks", function()
    box:write("flamgraph", "print 'ran'")
    local result = box:record("-s", "flamgraph", "true")
    expect.refusal(result, "did you mean 'flamegraph'", "-s ./flamgraph", "folded")
  end)

  it("draws a flame graph for an ordinary user, with no other flag", function()
    needs.ordinary_user()
    shell.output { "cp", sandbox.workload "steps", box.dir }
    local command = { "record", "-s", "flamegraph", "--", "./steps", "spin", 60 }
    expect.status(0, box:run(box:unprivileged(), command))
    expect.contains(box:read "flamegraph.html", '"step_spin"', '"burn"', "</html>")
    assert.is_true(box:exists "perf.data")
  end)

  it("runs a copy of a hook", function()
    needs.perf_events()
    box:write("mine.lua", shell.read "hooks/folded.lua")
    expect.contains(expect.status(0, box:record("-s", "mine.lua", SPIN)).stdout, "step_spin;burn ")
  end)

  it("writes JSON for numbers that JSON lacks", function()
    box:write("perf.data", build.file {})
    box:write("a.lua", [[
      local float = require("ffi").typeof "double"
      print(require("hookperf.report").json { 0 / 0, 1 / 0, -1 / 0, float(1 / 0), 2 ^ 70, -1ULL,
        0.5 })
    ]])
    local wanted = "[null,null,null,null,1.1805916207174113e+21,18446744073709551615,0.5]\n"
    expect.output(wanted, box:hookperf("replay", "-s", "a.lua"))
  end)

  it("takes no module from the working directory", function()
    needs.perf_events()
    box:write("hooks/shelf/profile.lua", "error 'planted'")
    box:write("shelf/profile.lua", "error 'planted'")
    expect.status(0, box:record("-s", "folded", SPIN))
  end)
end)

describe("the default events", function()
  local box = sandbox.each(before_each, after_each)

  local function attrs(options, ...)
    needs.perf_events()
    expect.status(0, box:script(("hp.event('default', %s)"):format(options), { ... }, "true"))
    return shell.lines(box:perf("evlist", "-v"))
  end

  it("follow the script where the command line is silent", function()
    local events = attrs "{ freq = 99, call_graph = 'fp' }"
    assert.equal(1, #events)
    expect.contains(events[1], "sample_freq }: 99,", "CALLCHAIN")
  end)

  it("follow -F and --call-graph", function()
    local events = attrs("{ freq = 99, call_graph = 'fp' }", "-F", 250, "--call-graph", "dwarf")
    expect.contains(events[1], "sample_freq }: 250,", "STACK_USER")
  end)

  it("are those of -e, with stacks added and their rates kept", function()
    local events = attrs("{ freq = 99, call_graph = 'fp' }", "-e", "faults,cs/call-graph=no/")
    assert.equal(2, #events)
    expect.contains(events[1], "faults", "sample_freq }: 4000,", "CALLCHAIN")
    assert.is_nil(events[2]:find "CALLCHAIN")
  end)

  it("are shared between scripts", function()
    local events = attrs("{ freq = 99 }", "-s", "folded")
    assert.equal(1, #events)
    expect.contains(events[1], "CALLCHAIN")
  end)

  it("take no name or filter", function()
    expect.refusal(box:script("hp.event('default', { name = 'x' })", "true"), "name the event")
  end)
end)
