-- The real binary, with files that lack things, outputs that fail, and readers that leave.
local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local lfs = require "lfs"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.hooks.support"

local REPORTERS = { "top", "flamegraph", "folded", "pprof", "timeline", "jsonl", "metrics" }
local WRITERS = { "flamegraph", "folded", "pprof", "timeline", "jsonl", "metrics", "offcpu" }
local CORPUS = os.getenv "HOOKPERF_CORPUS" or sandbox.root .. "/../shared/corpus"

local function scripts(names)
  local words = {}
  for i, name in ipairs(names) do
    words[i] = { "-s", name }
  end
  return words
end

describe("a shipped tool", function()
  local box = sandbox.each(before_each, after_each)

  -- A file of one sample, which holds only these words.
  local function write_bare_file(layout, ...)
    local options = { layout = layout - 0x101a7 } -- less what build.attr starts from
    box:write("perf.data", build.file({ build.record(9, build.u64(...), 2) }, options))
  end

  for what, members in pairs {
    ["no period, CPU or stacks"] = { 1 + 2 + 4, 0x1000, 0x500000005, build.START },
    ["only an address"] = { 1, 0x1000 },
    ["only a time"] = { 4, build.START },
  } do
    it("reports on a file with " .. what .. ", or says what to record", function()
      write_bare_file(unpack(members))
      for _, name in ipairs(REPORTERS) do
        local result = expect.status(0, box:hookperf("replay", "-s", name))
        assert.matches("%a", result.stdout .. result.stderr .. (box:read "hookperf.prom" or ""))
      end
      for _, name in ipairs { "offcpu", "runqlat" } do
        expect.refusal(box:hookperf("replay", "-s", name), "--save")
      end
      expect.refusal(box:hookperf("replay", "-s", "syscalls"), "record that one too")
      for _, name in ipairs { "funclatency", "slowcall" } do
        local result = box:hookperf("replay", "-s", name, "--set", "function=a:b")
        expect.refusal(result, "record that one too")
        assert.is_nil(result.stderr:find "traceback")
      end
    end)
  end

  it("reads other projects' recordings", function()
    local index = shell.read(CORPUS .. "/INDEX.tsv")
    if not index then
      needs.excuse "needs the recordings that $HOOKPERF_CORPUS/INDEX.tsv lists"
    end
    for name in index:gmatch "\n([^\t]+)" do
      expect.status(0, box:hookperf("replay", "-i", CORPUS .. "/" .. name, scripts(REPORTERS)))
    end
  end)

  it("gets hostile thread names from the kernel, and keeps its output well formed", function()
    needs.perf_events()
    local hooks = scripts { "folded", "timeline", "flamegraph", "metrics" }
    local result = expect.status(0, box:record(hooks, support.HOSTILE_COMMAND))
    for _, line in ipairs(shell.lines(result.stdout)) do
      assert.matches("^[ -~]+;[ -~]+ %d+$", line)
    end
    expect.contains(result.stdout, 'a b:"c\\\\x0a\\xff;')
    assert.is_table(support.decode(box:read "timeline.json").traceEvents)
    assert.equal(2, select(2, box:read("flamegraph.html"):gsub("</script>", "")))
    expect.contains(box:read "hookperf.prom", [[comm="a b;\"c\\\\x0a\\xff"}]])
  end)

  it("refuses a path that it cannot write, before the command runs", function()
    for _, name in ipairs(WRITERS) do
      for _, path in ipairs { "no/such/place", "." } do
        local result = box:record("-s", name, "--set", "output=" .. path, "touch", "ran")
        expect.refusal(result, "cannot write " .. path, "--set output=")
      end
    end
    local slowcall = box:record("-s", "slowcall", "--set", "output=no/x", "touch", "ran")
    expect.refusal(slowcall, "cannot write no/x", "--set output=")
    assert.same({}, recipes.files(box, "^%w"))
  end)

  it("never writes over a recording", function()
    needs.perf_events()
    local options = { "-s", "flamegraph", "--set", "output=perf.data" }
    expect.refusal(box:record(options, recipes.steps "spin 20"), "It is a recording")
    expect.refusal(box:hookperf("replay", options), "It is a recording")
    assert.is_true(box:perf_count() > 0)
  end)

  it("refuses a setting that makes no sense", function()
    expect.refusal(box:record("-s", "top", "--set", "rows=0", "true"), "--set rows", "range")
    expect.refusal(box:record("-s", "metrics", "--set", "by=x", "true"), "comm, symbol, dso")
  end)

  it("leaves the earlier file when the command cannot run", function()
    needs.perf_events()
    box:write("timeline.json", "earlier")
    expect.status(127, box:record("-s", "timeline", "./absent"))
    assert.same({ "timeline.json" }, recipes.files(box, "^%w"))
    assert.equal("earlier", box:read "timeline.json")
  end)

  it("writes through a link, and fails on a full disk", function()
    write_bare_file(1, 0x1000)
    lfs.link("/dev/full", box:path "full", true)
    local result = box:hookperf("replay", "-s", "flamegraph", "--set", "output=full")
    expect.refusal(result, "cannot write full: No space left")
    assert.equal("link", lfs.symlinkattributes(box:path "full", "mode"))
  end)

  it("stops quietly, with the file finished, when its reader leaves", function()
    needs.perf_events()
    local options = { "record", "-e", "cpu-clock:u", "-s", "jsonl" }
    local command = shell.words(sandbox.binary, options, recipes.steps "spin 60000")
    local result = box:run("bash", "-o", "pipefail", "-c", shell.quote(command) .. " | head -1")
    assert.equal("", expect.status(0, result).stderr)
    assert.equal("steps", support.decode(result.stdout).comm)
    assert.is_true(box:perf_count() > 0)
  end)

  it("passes a rare event down a pipe while the recording goes on", function()
    needs.tracepoints()
    local command = shell.words(sandbox.binary, "record", "-s", "jsonl", recipes.GETPPID)
    local steps = shell.words(recipes.steps "getppid 1 await seen")
    local process = box:spawn("sh", "-c", shell.quote(shell.words(command, steps)) .. " | cat")
    process:wait_for "sys_enter_getppid"
    box:write("seen", "")
    assert.equal(1, #shell.lines(expect.status(0, process:wait()).stdout))
  end)
end)
