local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local GREETER = [[
-- Greets someone
--
--   hookperf greet --first-name NAME
local hp = require "hookperf"
local name = hp.option("first_name", "you", "whom to greet")
local times = hp.option("times", 1, "how often")
local loud = hp.option("loud", false, "in capitals")
hp.event "task-clock"
hp.on("record_end", function() print(name, times, loud) end)
]]

describe("a tool as a command", function()
  local box = sandbox.each(before_each, after_each)

  local function script(source, ...)
    box:write("tool.lua", 'local hp = require "hookperf"; ' .. source)
    return box:hookperf("./tool.lua", ...)
  end

  local function greet(...)
    needs.perf_events()
    box:write("greet.lua", GREETER)
    return box:hookperf("./greet.lua", ...)
  end

  it("leads --help", function()
    local help = expect.status(0, box:hookperf "--help").stdout
    assert.matches("^Usage: hookperf TOOL.*hookperf trace.*\n  flamegraph .*\n  record ", help)
  end)

  it("is listed there under its subject, or last if it is the user's", function()
    assert.not_matches("Other tools", box:hookperf("--help").stdout)
    box:write(".local/share/hookperf/tools/mine.lua", "-- Of mine")
    local help = box:hookperf("--help").stdout
    assert.matches("\n\nNetwork:\n  gethostlatency +Each lookup[^\n]*\n  tcpaccept ", help)
    assert.matches("\n\nOther tools:\n  mine +Of mine\n\nCommands:\n", help)
  end)

  it("is suggested for a word of perf's, a slip, or a file without its path", function()
    expect.refusal(box:hookperf "report", "hookperf top -i")
    expect.refusal(box:hookperf "script", "hookperf replay")
    expect.refusal(box:hookperf "probe", "hookperf trace uprobe:")
    expect.refusal(box:hookperf "flamegrahp", "flamegraph")
    box:write("mine", "")
    expect.refusal(box:hookperf "mine", "./mine")
    expect.refusal(box:hookperf("./absent.lua", "--", "true"), "absent.lua")
  end)

  it("takes its options as flags", function()
    expect.output("you\t1\tfalse\n", greet("--", "true"))
    local flags = { "--first-name", "a b=c", "--loud", "--times", "-3" }
    expect.output("a b=c\t-3\ttrue\n", greet(flags, "--", "true"))
    flags = { "--first_name=--x", "--loud", "--no-loud", "--set", "times=2" }
    expect.output("--x\t2\tfalse\n", greet(flags, "--", "true"))
  end)

  it("takes the last value of an option, however it is spelled", function()
    expect.output("you\t3\tfalse\n", greet("--times", "2", "--set", "times=3", "--", "true"))
    expect.output("you\t2\tfalse\n", greet("--set", "times=3", "--times", "2", "--", "true"))
  end)

  it("refuses bad flags before the command starts", function()
    local command = { "--", "touch", "ran" }
    expect.refusal(greet("--tims", "2", command), "unknown flag --tims", "--times")
    expect.refusal(greet("--times", "many", command), "--times", "not a number")
    expect.refusal(greet("--times", command), "--times needs a value")
    expect.refusal(greet("--no-times", command), "unknown flag --no-times")
    expect.refusal(greet("--loud", "touch"), "a command comes after --")
    expect.refusal(greet("touch", "ran"), "a command comes after --")
    expect.refusal(greet("-o", "x", command), "no option `output`", "--save")
    expect.refusal(greet("--save", command), "--save needs the name of a file")
    expect.refusal(greet("-o", command), "-o needs the name of a file")
    expect.refusal(greet("-i", "x", command), "no command can run")
    assert.is_false(box:exists "ran")
  end)

  it("leaves the flags after -- to the command, and has its status", function()
    local result =
      expect.status(3, greet("--", "sh", "-c", 'echo "$@"; exit 3', "", "-i", "--help"))
    assert.equal("-i --help\nyou\t1\tfalse\n", result.stdout)
  end)

  it("has a page, from its first comment and its options", function()
    local page = expect.status(0, greet "--help").stdout
    assert.matches("^Greets someone\n\n  hookperf greet", page)
    assert.matches("\n  %-%-first%-name you +whom to greet\n", page)
    expect.contains(page, "--[no-]loud (off)", "--save FILE")
    expect.contains(expect.status(0, box:hookperf("top", "-h")).stdout, "Options of top:")
  end)

  it("has its own option where record has the same flag, and record's letter", function()
    needs.tracepoints()
    local source = [[
      local count, seen = hp.option("count", 0), 0
      hp.on("sample", function() seen = seen + 1 end)
      hp.on("record_end", function() print(count, seen) end)
    ]]
    local flags = { recipes.GETPPID, "--count", "7", "-c", "1" }
    expect.output("7\t14\n", script(source, flags, recipes.steps "getppid 14"))
  end)

  it("runs its top level once, and takes a flag for an option that a module declares", function()
    needs.perf_events()
    box:write("options.lua", 'return require("hookperf").option("count", 5)')
    local source = 'io.open("ran", "a"):write "x"; print((require "options"))'
    expect.output("1000\n", script(source, "--count", "1000", "--", "true"))
    assert.equal("x", box:read "ran")
  end)

  it("may have a boolean option where record's flag has a value", function()
    needs.perf_events()
    local source = 'print(hp.option("count", false), hp.option("style", "a"))'
    expect.output("true\ta\n", script(source, "--count", "--", "true"))
    expect.output("true\tb\n", script(source, "--count", "--style", "b", "-q", "--", "true"))
    expect.refusal(script(source, "--freq", "--", "true"), "--freq needs a value")
  end)

  it("leaves record the flags that it does not declare, in their order", function()
    needs.tracepoints()
    local source = [[
      local seen = 0
      hp.event "default"
      hp.on("sample", function() seen = seen + 1 end)
      hp.on("record_end", function() print(seen, hp.call_graph, hp.option("duration", "own")) end)
    ]]
    local flags =
      { "--event", "syscalls:sys_enter_getppid", "--filter", "common_pid > 0", "--stacks",
      "-e", "syscalls:sys_enter_getuid", "--count", "1" }
    expect.output("14\tfp\town\n", script(source, flags, recipes.steps "getppid 14"))
    assert.matches("^hookperf: %-%-count: ", script(source, "--count", "x", "--", "true").stderr)
  end)

  it("refuses by name a flag that hookperf needed before its option was declared", function()
    needs.perf_events()
    expect.refusal(script('hp.option("verbose", false)', "--verbose", "--", "true"),
      "--verbose is both hookperf's flag and the script's option", "--set verbose=VALUE", "-v for")
    local late = 'hp.event "task-clock"; print(hp.option("count", 1), hp.option("duration", 1))'
    expect.refusal(script(late, "--count", "100000", "--", "true"), "before that is declared")
    expect.output("2\t3\n", script(late, "--set", "count=2", "--duration", "3", "--", "true"))
  end)

  it("refuses a value outside an option's limits, and names the flag", function()
    needs.perf_events()
    local source = [[print(hp.option("rows", 5, "how many", { min = 1, max = 9 }),
      hp.option("by", "comm", "the key", { choices = { "comm", "dso" } }))]]
    expect.output("9\tdso\n", script(source, "--rows", "9", "--by", "dso", "--", "true"))
    assert.equal("hookperf: --rows: 0 is out of range; give a number from 1 to 9\n",
      expect.refusal(script(source, "--rows", "0", "--", "true")).stderr)
    expect.refusal(script(source, "--by", "pid", "--", "true"), "--by: ", "among: comm, dso")
    expect.contains(script(source, "--help").stdout, "the key: comm, dso")
  end)

  it("prints columns and notices escaped, and rows as JSON lines under --json", function()
    needs.perf_events()
    local source = [[
      local row = hp.columns { { "N", width = 3, right = true }, "NAME", "REST" }
      hp.on("record_end", function()
        row(1, "a\27b", true)
        row(22, nil)
        hp.notice("%s!", "\27[2J")
      end)
    ]]
    local result = script(source, "--", "true")
    expect.output("  N NAME    REST\n  1 a\\x1bb  true\n 22 ?       ?\n", result)
    expect.contains(result.stderr, "hookperf: \\x1b[2J!\n")
    local lines = '{"N":1,"NAME":"a\\u001bb","REST":true}\n{"N":22,"NAME":null,"REST":null}\n'
    assert.equal("", expect.output(lines, script(source, "--json", "-q", "--", "true")).stderr)
  end)

  it("gives a notice the lines of its format, and escapes those of its arguments", function()
    needs.perf_events()
    local result = script([[hp.notice("one\ntwo %s\n", "a\nb")]], "--", "true")
    assert.matches("^hookperf: one\n  two a\\x0ab\n", expect.status(0, result).stderr)
  end)

  it("leaves record a flag whose name it only mentions", function()
    needs.perf_events()
    local source = 'print(hp.option("key", "duration"))'
    expect.output("duration\n", script(source, "--duration", "10ms", recipes.steps "sleep 9000"))
  end)

  it("cannot take the flags that say what is to run, but --set reaches such an option", function()
    needs.perf_events()
    local source = 'print(hp.option("lua", "own"), hp.option("save", "own"))'
    local flags = { "--lua", "print(1)", "--set", "save=x", "--", "true" }
    expect.output("own\tx\n1\n", script(source, flags))
  end)

  it("writes perf.data only under --save, and reads one with -i", function()
    needs.perf_events()
    local work = recipes.steps "spin 50"
    expect.contains(expect.status(0, box:hookperf("folded", work)).stdout, "burn")
    assert.same({}, recipes.files(box, "data"))

    expect.output("", box:hookperf("folded", "-qo", "live.txt", "--save", "kept.data", work))
    assert.same({ "kept.data" }, recipes.files(box, "data"))
    assert.is_true(box:perf_count "kept.data" > 0)
    expect.contains(box:read "live.txt", "burn")
    for _, input in ipairs { { "-i", "kept.data" }, "--input=kept.data", "-qikept.data" } do
      expect.output(box:read "live.txt", box:hookperf("folded", input))
    end
    expect.refusal(box:hookperf("folded", "-i", "absent.data"), "absent.data")
  end)

  it("prints aggregations as JSON lines under --json", function()
    needs.perf_events()
    local source =
      'local sum = hp.sum "s"; hp.on("record_start", function() sum:by("k"):add(5) end)'
    local line = '{"name":"s","kind":"sum","keys":["k"],"value":5}\n'
    expect.output(line, script(source, "--json", "--", "true"))
  end)

  it("can start with #!", function()
    needs.perf_events()
    box:write("greet", "#!/usr/bin/env hookperf\n" .. GREETER)
    shell.output { "chmod", "+x", box:path "greet" }
    local greeter = { "env", "PATH=" .. sandbox.build .. ":" .. os.getenv "PATH", "./greet" }
    expect.output("you\t2\tfalse\n", box:run(greeter, "--times", "2", "--", "true"))
    assert.matches("^Greets someone\n", box:run(greeter, "--help").stdout)
  end)

  describe("is looked up by name", function()
    local function hookperf(...)
      local path = ("HOOKPERF_PATH=/absent::%s"):format(box:path "own")
      local rocks = ("LUA_PATH=%s/rocks/share/lua/5.1/?.lua;;"):format(box.dir)
      return box:run("env", path, rocks, sandbox.binary, ...)
    end

    local function install(directory, name)
      box:write(
        ("%s/%s.lua"):format(directory, name),
        ("-- Of %s\nprint %q"):format(name, directory)
      )
    end

    it("in order, also by -s and by list", function()
      needs.perf_events()
      local places = { "rocks/share/lua/5.1/hookperf/tools", ".local/share/hookperf/tools", "own" }
      for _, place in ipairs(places) do
        install(place, "mine")
        expect.output(place .. "\n", hookperf("mine", "--", "true"))
      end
      expect.output("own\n", hookperf("record", "-s", "mine", "--", "true"))
      install("own", "top")
      install("own", "list")
      install("own", "mine_spec")
      assert.matches("Options of top:", hookperf("top", "--help").stdout)
      local _, count = hookperf("list", "hooks").stdout:gsub("\nmine[^\n]*Of mine", "")
      assert.equal(1, count)
    end)

    it("as a folder, with modules of its own", function()
      needs.perf_events()
      box:write("own/mine/init.lua", '-- Of a folder\nprint((require "part"))')
      box:write("own/mine/part.lua", 'return "found"')
      expect.output("found\n", hookperf("mine", "--", "true"))
      assert.matches("\nmine +Of a folder", hookperf("list", "hooks").stdout)
    end)

    it("in a rock", function()
      needs.perf_events()
      needs.program "luarocks"
      box:write("greet.lua", GREETER)
      box:write(
        "greet-1-1.rockspec",
        [[
        package, version = "greet", "1-1"
        source = { url = "." }
        build = { type = "builtin", modules = { ["hookperf.tools.greet"] = "greet.lua" } }
      ]]
      )
      expect.status(0, box:run("luarocks", "--lua-version=5.1", "--tree=rocks", "make"))
      expect.output("you\t1\ttrue\n", hookperf("greet", "--loud", "--", "true"))
    end)
  end)
end)
