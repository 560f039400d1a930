local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

describe("bad input gives status 125, starts nothing and touches no file:", function()
  local box = sandbox.each(before_each, after_each)

  local function refuses(what, arguments, ...)
    local message = { ... }
    it(what, function()
      needs.tracepoints()
      box:write("perf.data", "earlier")
      local result = box:record(arguments, "--", "touch", "started")
      expect.refusal(result, unpack(message))
      assert.is_true(#result.stderr < 500, result.stderr)
      assert.same({ "perf.data" }, recipes.files(box, "^%a"))
      assert.equal("earlier", box:read "perf.data")
    end)
  end

  local function lua(code) return { "--lua", code } end

  refuses("an unknown flag", "--scrip=x", "unknown flag --scrip", "'--script'")
  refuses("a misspelled flag", "--duraton", "did you mean '--duration'")
  refuses("an unknown letter", "-Y", "unknown flag -Y", "--help")
  refuses("a value for a plain flag", "--quiet=1", "takes no value")
  refuses("an unknown event", { "-e", "cpu-clok:u" }, "did you mean 'cpu-clock'", "list events")
  refuses("an unknown tracepoint", { "-e", "sched:sched_swich" }, "'sched:sched_switch'")
  refuses("an unknown PMU", { "-e", "nopmu/event=1/" }, "the PMUs here are", "software")
  refuses("an unknown modifier", { "-e", "cpu-clock:z" }, "unknown modifier 'z'")
  refuses("an unknown term", { "-e", "cpu-clock/perod=1/" }, "unknown term 'perod'", "period=N")
  refuses("unclosed terms", { "-e", "cpu-clock/period=1" }, "closing '/'")
  refuses("an unclosed group", { "-e", "{cpu-clock,faults" }, "not well formed")
  refuses("an empty event", { "-e", "cpu-clock," }, "unknown event ''")
  refuses("a filter without an event", { "--filter", "a" }, "the -e before it")
  refuses("a filter on a counter", { "-e", "cpu-clock", "--filter", "a" }, "is for tracepoints")
  refuses("a bad filter", { "-e", "sched:sched_switch", "--filter", "no == 1" }, "prev_pid")
  refuses("a bad rate", { "-F", "0" }, "-F: '0' is not a whole number above zero")
  refuses("two rates", { "-F", 10, "-c", 10 }, "use one of them")
  refuses("a bad time", { "--duration", "10x" }, "like 500ms")
  refuses("a bad size", { "--backlog", "-1" }, "like 512K")
  refuses("a bad ring", { "-m", "0" }, "not a ring size")
  refuses("a bad call graph", { "--call-graph", "lbr" }, "use fp")
  refuses("a process that is not there", { "-p", 99999999 }, "there is no process 99999999")
  refuses("a CPU that is not there", { "-C", 8000 }, "CPU 8000 is not online")
  refuses("a cgroup that is not there", { "-G", "no/such" }, "-G: ")
  refuses("an output in no directory", { "-o", "no/such" }, "cannot write no/such")
  refuses("snapshots in no directory", { "--keep-last", "1s", "-o", "no/such" }, "cannot write no/")
  refuses("a directory as output", { "-o", "." }, "Is a directory")
  refuses("outputs that contradict", { "-o", "x", "--no-output" }, "contradict")
  refuses("a limit without rotation", { "--switch-max-files", 2 }, "--switch-output")
  refuses("a script that is not there", { "-s", "nope.lua" }, "cannot read the script nope.lua")
  refuses("a syntax error", lua "\nlocal = 1", "does not load", ":2:")
  refuses("an error at top level", lua "\n\nerror 'no way'", ":3: no way")
  refuses("an unknown point", lua "hp.on('sampel', print)", "'sampel'", "record_start, sample")
  refuses("an unknown hook option", lua "hp.on('sample', print, { cxt = 1 })", "ctx, event, name")
  refuses("an unknown event in a script", lua "hp.event 'nope'", ":1: hp.event: unknown event")
  refuses("an unknown setting", { lua "hp.option('min', 1)", "--set", "mni=2" }, "mni", "are: min")
  refuses("a setting without a script", { "--set", "a=1" }, "no script has such an option")
  refuses("a setting of another type", { lua "hp.option('n', 1)", "--set", "n=x" }, "not a number")
  refuses("a setting without a value", { "--set", "n" }, "NAME=VALUE")
  refuses("a cancelled start", lua "hp.on('record_start', function() return false end)", "cancels")
  refuses(
    "a top level that eats memory",
    { "--hook-memory", "8M", lua "local t repeat t = {t} until false" },
    "memory"
  )
  refuses("a top level that crashes", lua "require('ffi').cast('int *', 8)[0] = 1", "SIGSEGV")

  it("an unknown command", function()
    expect.refusal(box:hookperf "recrod", "did you mean 'record'")
    expect.refusal(box:hookperf(), "Usage")
    expect.refusal(box:record "-e", "-e needs a value")
  end)
end)
