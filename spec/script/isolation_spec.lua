-- A script can hurt only itself.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local steps, GETPPID = recipes.steps, recipes.GETPPID

-- It uses the library, makes garbage for each sample, and has a hook that the runtime must report.
local BYSTANDER = { "--lua", [[
  local report, seen = require "hookperf.report", 0
  hp.on("sample", function() seen = seen + #table.concat { ("x"):rep(999), seen }:sub(1, 1) end)
  hp.on("record_end", function()
    io.write(string.format("%d %s", math.floor(seen), ("a"):upper()), " ", report.bytes(2048), "\n")
  end)
]] }
local UNHARMED = "2000 A 2 KiB\n"
local WORKLOAD = { GETPPID, steps "getppid 2000" }

describe("a script that changes the library", function()
  local box = sandbox.each(before_each, after_each)

  for what, code in pairs {
    ["by emptying it"] = [[
      local next, type = next, type
      for _, module in next, { string, table, math, io, os, bit, debug, require "ffi" } do
        for name in next, module do module[name] = nil end
      end
      assert(type(string.format) == "nil")
    ]],
    ["by replacing functions"] = "string.upper, string.format, math.floor = error, error, error",
    ["through require"] = "require('string').format = nil; require('_G').math.floor = nil",
    ["through code that it loads"] = "load 'string.format, math, pairs = nil'()",
    ["through the metatable of strings"] = [[
      getmetatable("").__index.rep = nil; getmetatable("").__index = {}
    ]],
    ["by changing hookperf's modules"] = "hp.on, require('hookperf.report').bytes = nil, nil",
    ["through the metatable of files"] = [[
      local meta = getmetatable(io.stdout)
      meta.__index.write, meta.__index.flush, meta.__gc = nil, error, error; io.open "/dev/null"
    ]],
    ["by clearing package"] = [[
      for name in pairs(package.loaded) do package.loaded[name] = nil end
      package.preload, package.searchpath = nil, nil
    ]],
    ["by redirecting io.write"] = "io.output 'mine'; io.write 'x'; io.close()",
  } do
    it(what .. " harms neither another script nor the report of a fault", function()
      needs.tracepoints()
      local script = "hp.on('record_start', function() assert(false, 'own') end); " .. code
      local result = expect.status(123, box:script(script, BYSTANDER, WORKLOAD))
      assert.equal(UNHARMED, result.stdout)
      expect.contains(result.stderr, "hook 'record_start' (script.lua:1) disabled: own")
    end)
  end

  it("keeps its own methods and operators of strings", function()
    needs.perf_events()
    local code = [[
      function string:greet() return %q .. self end
      local meta = getmetatable ""
      meta.__mod = function(text, value) return text:format(value .. %d) end
      print(("!"):greet(), string.greet "?")
      hp.on("record_end", function() print(("."):greet(), "<%%s>" %% "v") end)
    ]]
    local indexer = [[
      getmetatable("").__index = function(text, key) return string[key] or text:sub(key, key) end
      string.len = function() return "mine" end
      hp.on("record_end", function() print(("abc")[2], ("abc"):len(), (""):rep(2) == "") end)
    ]]
    local other = "hp.on('record_end', function() print(('').greet, ('abc')[2], ('abc'):len()) end)"
    local scripts = {}
    for i, text in ipairs { code:format("a", 1), code:format("b", 2), indexer, other } do
      scripts[i] = { "--lua", text }
    end
    local expected = "a!\ta?\nb!\tb?\na.\t<v1>\nb.\t<v2>\nb\tmine\ttrue\nnil\tnil\t3\n"
    expect.output(expected, box:record(scripts, "true"))
  end)

  it("keeps its own methods of files", function()
    needs.perf_events()
    local script = [[
      local methods = getmetatable(io.stdout).__index
      local write = methods.write
      function methods:say(text) self:write(text, "\n") end
      function methods:write(...) return write(self, "> ", ...) end
      hp.on("record_end", function() io.stdout:say "own" end)
    ]]
    local other = { "--lua", "hp.on('record_end', function() io.stdout:write 'other' end)" }
    expect.output("> own\nother", box:script(script, other, "true"))
  end)

  it("sees what a module from the LuaRocks path adds, which cannot harm the runtime", function()
    needs.perf_events()
    box:write("rocks/adds.lua", "function string:twice() return self:rep(2) end table.concat = nil")
    local script = [[
      package.path = "./rocks/?.lua"; require "adds"; require "table.new"
      print(("a"):twice(), string.twice "b", type(table.new))
    ]]
    local other = { "--lua", "print((require 'dkjson').encode(1))" }
    expect.output("aa\tbb\tfunction\n", box:script(script, "true"))
    expect.output("1\n", box:script("package.path = ''", other, "true"))
  end)
end)

describe("a finalizer", function()
  local box = sandbox.each(before_each, after_each)
  local FAULTS = { "--lua", "hp.on('fault', function(f) print(f.point, f.script, f.kind) end)" }
  local PROXY = "getmetatable(newproxy(true)).__gc = fn"

  for what, case in pairs {
    ["of a proxy that throws"] = { PROXY, "error 'no'", "error" },
    ["of ffi.gc that throws"] = { "ffi.gc(ffi.new 'int[1]', fn)", "error {}", "error" },
    ["of a metatype that throws"] = {
      "ffi.metatype(ffi.typeof 'struct { int a; }', { __gc = fn })()", "error()", "error",
    },
    ["that is no function"] = { "ffi.gc(ffi.new 'int[1]', 5)", "", "error" },
    ["that never returns"] = {
      PROXY, "repeat pcall(function() while true do end end) until false", "timeout",
    },
    ["that recurses"] = { PROXY, "local function f() return 1 + f() end f()", "error" },
    ["that fills the heap"] = { PROXY, "repeat T = { T } until false", "memory" },
  } do
    it(what .. " is reported once, and costs no hook", function()
      needs.tracepoints()
      -- The objects are let go just before the bystander makes garbage.
      local script = ([[
        local ffi = require "ffi"
        hp.on("record_start", function()
          for _ = 1, 3 do local fn = function() local T; %s end; %s end
        end)
      ]]):format(case[2], case[1])
      local limits = { "--hook-timeout", case[3] == "timeout" and "300ms" or "30s" }
      local result = box:script(script, BYSTANDER, FAULTS, limits, "--hook-memory=16M", WORKLOAD)
      expect.status(123, result)
      assert.equal(("finalizer\tscript.lua\t%s\n"):format(case[3]) .. UNHARMED, result.stdout)
      assert.equal(1, select(2, result.stderr:gsub("disabled", "")), result.stderr)
    end)
  end

  it("that works runs when it did before, and gives a hook no more time", function()
    needs.tracepoints()
    local script = [[
      local ffi, count = require "ffi", 0
      local function counted() count = count + 1 end
      ffi.gc(ffi.gc(ffi.new "int[1]", error), nil); ffi.gc(ffi.new "int[1]", counted)
      collectgarbage(); print(count)
      KEPT = newproxy(true); getmetatable(KEPT).__gc = function() print "closed" end
      hp.on("sample", function() while true do ffi.gc(ffi.new "int[1]", counted) end end)
    ]]
    local result = box:script(script, "--hook-timeout", "200ms", GETPPID, steps "getppid 1")
    expect.contains(expect.status(123, result).stderr, "'sample' (script.lua:6) disabled: timeout")
    assert.equal("1\nclosed\n", result.stdout)
  end)
end)

describe("a command that a hook runs", function()
  local box = sandbox.each(before_each, after_each)

  it("is ended when the hook's time is up, and costs only that hook", function()
    needs.tracepoints()
    local script = [[
      hp.on("sample", function() os.execute "sleep 600 & echo $! >a; wait" end)
      hp.on("sample", function() io.popen("sleep 600 & echo $! >b; wait"):read() end)
    ]]
    local result = box:script(script, BYSTANDER, "--hook-timeout", "500ms", WORKLOAD)
    assert.equal(UNHARMED, expect.status(123, result).stdout)
    assert.equal(2, select(2, result.stderr:gsub("disabled: timeout", "")), result.stderr)
    for _, name in ipairs { "a", "b" } do
      assert.is_false(recipes.is_running(box:read(name):match "%d+"))
    end
  end)

  it("holds up nobody when its file is collected", function()
    needs.tracepoints()
    local script = "io.popen 'until [ -e done ]; do sleep 0.1; done'"
    local finish = { "--lua", "hp.on('record_end', function() io.open('done', 'w') end)" }
    expect.output(UNHARMED, box:script(script, BYSTANDER, finish, WORKLOAD))
  end)

  it("gives its status and its output", function()
    needs.perf_events()
    local script = [[
      print(os.execute "exit 3", os.execute "kill $$", io.popen("echo read"):read())
      io.popen("sleep 0.1; cat", "w"):write "written\n"
    ]]
    local code = [[print(os.execute "exit 3", os.execute "kill $$", "read")]]
    expect.output(shell.output { "luajit", "-e", code } .. "written\n", box:script(script, "true"))
  end)
end)

describe("a script that changes directory", function()
  local box = sandbox.each(before_each, after_each)
  local MOVE = "require('lfs').chdir 'away'; "
  local MOVE_BY_FFI = "local f = require 'ffi'; f.cdef 'int chdir(const char *);' f.C.chdir 'away'"

  before_each(function() box:write("away/keep", "") end)

  it("stays there itself, and moves no other script", function()
    needs.tracepoints()
    local mover = "hp.on('sample', function() if not MOVED then MOVED = true; %s end end)"
    local writer = "hp.on('sample', function() io.open('%s', 'a'):write 'x' end)"
    local script = mover:format(MOVE_BY_FFI) .. writer:format "own"
    local other = { "--lua", writer:format "other" }
    expect.status(0, box:script(script, other, GETPPID, steps "getppid 3"))
    assert.same({ "xxx", "xxx" }, { box:read "away/own", box:read "other" })
    assert.is_false(box:exists "own" or box:exists "away/other")
  end)

  it("moves no recording, snapshot, report, socket or later script", function()
    needs.tracepoints()
    box:write("later.lua", "print 'loaded'")
    local others = { "-s", "later.lua", "-s", "timeline", "--listen", "socket" }
    local result = box:script(MOVE, others, "--switch-output=100K", GETPPID, steps "getppid 9000")
    expect.output("loaded\n", result)
    assert.is_true(#recipes.files(box, "^perf%.data%.%d") > 1 and box:exists "timeline.json")

    local snapshots = MOVE .. "hp.on('record_end', function() hp.snapshot(); hp.snapshot 'own' end)"
    expect.status(0, box:script(snapshots, "--keep-last", "1s", "-o", "window", "true"))
    assert.equal(1, #recipes.files(box, "^window%.%d"))
    assert.equal("keep\nown\n", shell.output { "ls", box:path "away" })
    assert.is_false(box:exists "socket")
  end)
end)

describe("a 64-bit integer", function()
  local box = sandbox.each(before_each, after_each)

  it("joins a string as its digits, also in compiled code", function()
    needs.perf_events()
    local script = [[
      local n, text = hp.int(-1ULL)
      for _ = 1, 500 do text = "x" .. n .. " " .. -5LL .. 7 end
      print(text, n .. "", (pcall(function() return n .. {} end)))
      local ffi = require "ffi"
      local meta = { __concat = function() return "own" end }
      local own = ffi.metatype(ffi.typeof "struct { int a; }", meta)
      print("x" .. own(), (pcall(function() return "x" .. ffi.new "int[1]" end)))
    ]]
    local digits = "18446744073709551615"
    local expected = ("x%s -57\t%s\tfalse\nown\tfalse\n"):format(digits, digits)
    expect.output(expected, box:script(script, "true"))
  end)
end)
