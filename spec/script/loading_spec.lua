local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

describe("a script", function()
  local box = sandbox.each(before_each, after_each)
  local lines =
    'local hp = require "hookperf"\nhp.on("record_start", function()\n  error "here"\nend)\n'

  for form, case in pairs {
    ["CRLF line ends"] = { "a.lua", lines:gsub("\n", "\r\n"), 3 },
    ["a byte-order mark"] = { "a.lua", "\239\187\191" .. lines, 3 },
    ["a #! line"] = { "a.lua", "#!/usr/bin/env -S hookperf record -s\n" .. lines, 4 },
    ["all three"] = { "a.lua", "\239\187\191#!x\r\n" .. lines:gsub("\n", "\r\n"), 4 },
    ["spaces in a long path"] = { ("my dir "):rep(12) .. "/my script.lua", lines, 3 },
  } do
    it("runs with " .. form .. ", and its line numbers are right", function()
      needs.perf_events()
      box:write(case[1], case[2])
      local result = expect.status(123, box:record("-s", case[1], "true"))
      local place = case[1]:match "[^/]*$" .. ":" .. case[3]
      expect.contains(
        result.stderr,
        "hookperf: hook 'record_start' (" .. place .. ") disabled: here\n"
      )
    end)
  end

  it("in UTF-16 is refused with the remedy", function()
    box:write("a.lua", "\255\254" .. lines:gsub(".", "%0\0"))
    expect.refusal(box:record("-s", "a.lua", "true"), "UTF-16", "UTF-8")
  end)

  it("with a character from a web page is told where that is", function()
    needs.perf_events()
    local function run(text)
      box:write("a.lua", "-- \226\128\156fine\226\128\157\nprint '1\194\160ms'\n" .. text)
      return box:record("-s", "a.lua", "true")
    end
    assert.not_matches("line", expect.status(0, run "").stderr)
    expect.refusal(run "print(\226\128\156a b\226\128\157)", "a.lua: line 3 has a curly quote")
    expect.refusal(run "\27[1mprint\27[0m()", "line 3 has a terminal's colour code")
    -- This is valid Lua, which sets a global with a strange name.
    local valid = expect.status(0, run "local\194\160x = 1")
    expect.contains(valid.stderr, "line 3 has a no-break space")
    expect.refusal(box:hookperf("trace", "cpu-clock", "count(\194\160comm)", "--", "true"),
      "has a no-break space")
  end)

  it("keeps Lua's own globals when it forbids undeclared ones", function()
    needs.perf_events()
    local strict = [[
      setmetatable(_G, { __index = function(_, name) error("undeclared " .. name, 0) end })
      print(pcall(function() return typo end))
    ]]
    expect.output("false\tundeclared typo\n", box:script(strict, "true"))
  end)

  it("has its own globals, state and modules, and none from the working directory", function()
    needs.perf_events()
    local source = [[
      local hp = require "hookperf"
      print(shared, hp.state.name, (pcall(require, "planted")))
      shared, hp.state.name = true, require("util").name
      hp.on("record_end", function() print(hp.state.name) end)
    ]]
    box:write("planted.lua", "return true")
    for _, name in ipairs { "one", "two" } do
      box:write(name .. "/main.lua", source)
      box:write(name .. "/util.lua", ("return { name = %q }"):format(name))
    end
    local result = box:record("-s", "one/main.lua", "-s", "two/main.lua", "true")
    expect.output("nil\tnil\tfalse\nnil\tnil\tfalse\none\ntwo\n", result)
  end)

  it("has the modules beside it, though another has required their namesakes", function()
    needs.perf_events()
    box:write("rocks/util.lua", 'return "rock"')
    box:write("rocks/writer.lua", 'return "rock"') -- as is a part of the tool pprof
    box:write("own/util.lua", 'return "own"')
    box:write("own/main.lua", 'print(require "util")')
    local first = 'package.path = "./rocks/?.lua"; print(require "util", require "writer")'
    local result = box:record("--lua", first, "-s", "own/main.lua", "-s", "pprof", "true")
    assert.equal("rock\trock\nown\n", expect.status(0, result).stdout)
  end)

  it("gets its options as the types of their defaults", function()
    needs.perf_events()
    local script = [[
      print(hp.option("n", 1) + 1, hp.option("big", 0), hp.option("on", true))
      print(hp.option("s", "") .. "!", hp.option("unset", 2.5), hp.option "bare")
    ]]
    local set =
      { "--set", "n=0x10", "--set", "big=18446744073709551615", "--set=on=no", "--set", "s=a=b" }
    expect.output(
      "17\t18446744073709551615\tfalse\na=b!\t2.5\tnil\n",
      box:script(script, set, "true")
    )
  end)

  it("shows its options with --help, and records nothing", function()
    local script = "hp.event 'sched:sched_switch'; hp.option('min', 4096, 'the least that counts')"
    local expected = "Options of script.lua:\n  --set min=4096  the least that counts\n"
    expect.output(expected, box:script(script, "--help"))
    assert.same({}, recipes.files(box, "^perf"))
  end)

  it("prints in order with the commands that it runs", function()
    needs.perf_events()
    local script = 'print "a"; os.execute "echo b"; print "c"; io.popen("echo d", "w"):close()'
    expect.output("a\nb\nc\nd\n", box:script(script, "true"))
  end)

  it("prints whole numbers in full, and knows system calls and errors by name", function()
    needs.perf_events()
    local script = [[
      print(1.2e15, 2 ^ 53, 0.5, -3, 0, 5ULL, -5LL, nil, "x")
      print(hp.syscall_name(jit.arch == "x64" and 110 or 173), hp.errno_name(2), hp.errno_name(-13))
      print(hp.syscall_name(-1), hp.syscall_name(2 ^ 40), hp.errno_name(0), hp.syscall_name(462))
    ]]
    local numbers = "1200000000000000\t9007199254740992\t0.5\t-3\t0\t5\t-5\tnil\tx\n"
    local names = "getppid\tENOENT\tEACCES\nnil\tnil\tnil\tmseal\n"
    expect.output(numbers .. names, box:script(script, "true"))
  end)
end)
