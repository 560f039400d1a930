local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local lfs = require "lfs"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local SPIN = recipes.steps "spin 60"

-- The path of each tool's file or folder, by its name.
local function shipped_tools()
  local paths = {}
  for file in lfs.dir "hooks" do
    if file:find "^%l" and file ~= "runtimes" then
      paths[file:match "^%l+"] = "hooks/" .. file
    end
  end
  return paths
end

describe("the shipped tools", function()
  local box = sandbox.each(before_each, after_each)

  it("are listed, and each has a manual", function()
    local listing = expect.status(0, box:hookperf("list", "tools")).stdout
    local count = 0
    for name in pairs(shipped_tools()) do
      local summary = assert(("\n" .. listing):match("\n" .. name .. " +(%u[^\n]+)"), name)
      local help = expect.status(0, box:record("-s", name, "--help"))
      expect.contains(help.stdout, summary, "hookperf record -s " .. name)
      assert(help.stdout:find "  %-%-set " or help.stdout:find "has no options", name)
      assert.equal("", help.stderr)
      count = count + 1
    end
    assert.equal(count, #shell.lines(listing))
    assert.same({}, recipes.files(box, "^%w"))
  end)

  it("have no option that hides a flag for choosing the target", function()
    local targets = box:record("--help").stdout:match "\nTargets:?\n(.-)\n\n"
    expect.contains(targets, "--pid", "--no-children")
    for name in pairs(shipped_tools()) do
      for option in box:record("-s", name, "--help").stdout:gmatch "  %-%-set ([%w_]+)" do
        local flag = option:gsub("_", "%%-")
        assert.is_nil(targets:find("%-%-" .. flag .. "%s") or targets:find("no%-" .. flag), name)
      end
    end
  end)

  it("are suggested for a name that is none", function()
    box:write("flamgraph", "print 'ran'")
    local result = box:record("-s", "flamgraph", "true")
    expect.refusal(result, "did you mean 'flamegraph'", "-s ./flamgraph", "folded")
  end)

  it("draw a flame graph for an ordinary user, with no other flag", function()
    needs.ordinary_user()
    shell.output { "cp", sandbox.workload "steps", box.dir }
    local command = { "record", "-s", "flamegraph", "--", "./steps", "spin", 60 }
    expect.status(0, box:run(box:unprivileged(), command))
    expect.contains(box:read "flamegraph.html", '"step_spin"', '"burn"', "</html>")
    assert.is_true(box:exists "perf.data")
  end)

  for name, remedy in pairs {
    locks = "locks --save", fslatency = "fslatency --save", vfsstat = "vfsstat --save",
    runqlat = "runqlat --save", runqlen = "runqlen --save", threads = "-p",
  } do
    it(("have %s, which refuses a file without its events"):format(name), function()
      box:write("perf.data", build.file { build.sample(0) })
      local result = expect.refusal(box:hookperf(name, "-i", "perf.data"), remedy)
      assert.equal("", result.stdout)
      assert.not_matches("traceback", result.stderr)
    end)
  end

  it("give an empty answer for a saved run in which nothing happened", function()
    needs.bpf()
    expect.status(0, box:hookperf("locks", "--save", "calm.data", "--", "true"))
    local result = expect.status(0, box:hookperf("locks", "-i", "calm.data"))
    expect.contains(result.stderr, "no thread waited for a lock")
  end)

  local FLAGS = {
    diff = { "--base", "base.folded" },
    funclatency = { "--function", sandbox.workload "steps" .. ":step_spin" },
    slowcall = { "--function", sandbox.workload "steps" .. ":step_spin" },
  }

  for name, path in pairs(shipped_tools()) do
    -- Such a tool's hooks run for tasks outside the target too.
    local source = shell.output { "grep", "-rh", "", path }
    local sees_everyone = source:find "everyone" or source:find "%.follow%("
    local tag = sees_everyone and " #guest" or ""

    it(("have %s, which runs when it is copied alone%s"):format(name, tag), function()
      needs.bpf()
      if sees_everyone then
        needs.guest()
      end
      shell.output { "cp", "-r", path, box:path "mine" }
      box:write("base.folded", "steps;main 1\n")
      local result = expect.status(0, box:hookperf("./mine", FLAGS[name] or {}, SPIN))
      assert.not_matches("disabled", result.stderr)
    end)

    it(("have %s, which uses only documented names"):format(name), function()
      local manual = shell.output { "sh", "-c", "cat docs/*.md" }
      local code = source:gsub("%-%-[^\n]*", "")
      for module in code:gmatch 'require "(.-)"' do
        local is_own = shell.exists(("%s/%s.lua"):format(path, module))
        local is_luajits = module == "ffi" or module == "bit" or module:find "^table%."
          or module == "string.buffer"
        assert(is_own or is_luajits or manual:find('require "' .. module .. '"', 1, true), module)
      end
      for module, member in code:gsub('"[^"\n]*"', ""):gmatch "%f[%w_.](%l+)%.([%w_]+)" do
        if code:find("local " .. module .. ' = require "hookperf') then
          assert(manual:find(module .. "%." .. member .. "%f[^%w_]"), module .. "." .. member)
        end
      end
    end)
  end

  it("write JSON for numbers that JSON lacks", function()
    box:write("perf.data", build.file {})
    box:write("a.lua", [[
      local float = require("ffi").typeof "double"
      print(require("hookperf.report").json { 0 / 0, 1 / 0, -1 / 0, float(1 / 0), 2 ^ 70, -1ULL,
        0.5 })
    ]])
    local wanted = "[null,null,null,null,1.1805916207174113e+21,18446744073709551615,0.5]\n"
    expect.output(wanted, box:hookperf("replay", "-s", "a.lua"))
  end)

  it("take no module from the working directory", function()
    needs.perf_events()
    box:write("hooks/top/panel.lua", "error 'planted'")
    box:write("panel.lua", "error 'planted'")
    expect.status(0, box:record("-s", "top", SPIN))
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
