local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local steps, GETPPID, ACCOUNTANT = recipes.steps, recipes.GETPPID, recipes.ACCOUNTANT

describe("a hook that throws", function()
  local box = sandbox.each(before_each, after_each)

  it("has set its flag, is gone from hp.hooks, and cost the others nothing", function()
    needs.tracepoints()
    local script = [[
      local ctx, before, after = {}, 0, 0
      hp.on("sample", function() before = before + 1 end)
      local function bad(_, c) c.flag = 1234; return c.none.field end
      hp.on("sample", bad, { ctx = ctx, name = "bad" })
      hp.on("sample", function() after = after + 1 end)
      hp.on("fault", function(f) print(f.point, f.name, f.script, f.kind, f.message) end)
      hp.on("record_end", function() print(ctx.flag, #hp.hooks "sample", before, after) end)
    ]]
    local result = expect.status(123, box:script(script, GETPPID, steps "getppid 5000"))
    local message = "attempt to index field 'none' (a nil value)"
    assert.equal(
      "sample\tbad\tscript.lua\terror\t" .. message .. "\n1234\t2\t5000\t5000\n",
      result.stdout
    )
    local report = "hookperf: hook 'sample' (script.lua:3) disabled: "
      .. message
      .. "\nstack traceback:\n"
    assert.equal(report, result.stderr:sub(1, #report))
    assert.equal(1, select(2, result.stderr:gsub("disabled", "")))
  end)

  it("keeps every later sample if it is a filter", function()
    needs.tracepoints()
    local script = "hp.on('filter', function() assert(hp.stats().dropped < 400); return false end)"
    expect.status(123, box:script(script, GETPPID, steps "getppid 1000"))
    assert.equal(600, box:perf_count())
  end)

  it("is contained at every point, also in a fault hook", function()
    needs.tracepoints()
    local script = [[
      for point in ("fault record_start exec fork switch exit record_end"):gmatch "%S+" do
        hp.on(point, function() error(point) end)
      end
      hp.every(0.001, error)
    ]]
    local result = box:script(script, ACCOUNTANT, GETPPID, steps "fork 1 sleep 50 getppid 10")
    assert.equal(8, select(2, expect.status(123, result).stderr:gsub("disabled", "")))
    assert.equal(10, recipes.accounts(result).seen)
  end)
end)

describe("a sample hook leaves status 123 and all 20,000 events in the file after", function()
  local box = sandbox.each(before_each, after_each)
  local KIND = { "--lua", "hp.on('fault', function(fault) print('kind ' .. fault.kind) end)" }

  local function run(body, ...)
    needs.tracepoints()
    -- The hook is compiled by the time that it goes wrong.
    local script = "local n = 0; hp.on('sample', function(s) n = n + 1; if n >= 3000 then "
      .. body
      .. " end end)"
    local result = box:script(script, KIND, ACCOUNTANT, GETPPID, { ... }, steps "getppid 20000")
    expect.status(123, result)
    assert.equal(20000, box:perf_count())
    return result
  end

  local function disables(what, body, kind, message)
    it(what, function()
      local limit = kind == "timeout" and { "--hook-timeout", "200ms" }
        or { "--hook-timeout", "30s" }
      local result = run(body, limit, "--hook-memory", "32M")
      expect.contains(result.stderr, "hook 'sample' (script.lua:1) disabled: " .. message)
      expect.contains(result.stdout, "kind " .. kind)
      assert.equal(20000, recipes.accounts(result).seen)
    end)
  end

  local function ends_scripting(what, body, message)
    it(what, function()
      local result = run(body, "--hook-timeout", "200ms")
      expect.contains(result.stderr, "scripting ended: hook 'sample' (script.lua:1) " .. message)
      assert.equal("", result.stdout)
    end)
  end

  local LOOP = "function() while true do end end"
  local function thrown(tostring)
    return "error(setmetatable({}, { __tostring = " .. tostring .. " }))"
  end

  disables("nil thrown", "error()", "error", "nil was thrown")
  disables("a table whose __tostring throws", thrown "error", "error", "a table was thrown")
  disables("a table whose __tostring loops", thrown(LOOP), "timeout", "timeout")
  disables("a stray yield", "coroutine.yield()", "error", "attempt to yield")
  disables(
    "endless recursion",
    "local function f() return 1 + f() end f()",
    "error",
    "stack overflow"
  )
  disables(
    "endless recursion under pcall",
    "local function f() pcall(f) f() end f()",
    "error",
    "stack"
  )
  disables(
    "endless recursion through C",
    "local function f() ('x'):gsub('.', f) end f()",
    "error",
    "stack"
  )
  disables("endless coroutines", "local function f() coroutine.wrap(f)() end f()", "error", "stack")
  disables(
    "an endless loop",
    "while true do end",
    "timeout",
    "timeout: one call ran for more than 0.2 s"
  )
  disables("an endless goto", "::again:: goto again", "timeout", "timeout")
  disables("endless tail calls", "local function f() return f() end f()", "timeout", "timeout")
  for what, call in pairs {
    ["names the sample"] = "s.symbol",
    ["compresses"] = "require('hookperf.report').gzip(text)",
  } do
    it("a loop that only " .. what .. ", and so is nearly always in hookperf's own code", function()
      local loop = "local text, _ = ('x'):rep(1e6), s.symbol; began = os.clock(); "
        .. "hp.on('fault', function() print('spent', os.clock() - began) end); "
        .. ("while true do _ = %s end"):format(call)
      local result = run(loop, "--hook-timeout", "100ms")
      expect.contains(result.stderr, "hook 'sample' (script.lua:1) disabled: timeout")
      -- CPU time, which load does not stretch.
      assert.is_true(tonumber(result.stdout:match "spent\t(%S+)") < 1.5, result.stdout)
    end)
  end
  disables(
    "a loop in pcall in a loop",
    "while true do pcall(" .. LOOP .. ") end",
    "timeout",
    "timeout"
  )
  disables("a loop in a final pcall", "return pcall(" .. LOOP .. ")", "timeout", "timeout")
  disables(
    "a loop in a coroutine",
    "repeat coroutine.resume(coroutine.create(" .. LOOP .. ")) until false",
    "timeout",
    "timeout"
  )
  disables(
    "a loop that clears the debug hook",
    "repeat debug.sethook() until false",
    "timeout",
    "timeout"
  )
  disables("a long sleep", recipes.WAITS:gsub("\n", " ") .. "nap(600)", "timeout", "timeout")
  disables(
    "endless allocation",
    "local t = {} repeat t[#t + 1] = {} until false",
    "memory",
    "out of memory"
  )
  disables(
    "a little more with each call",
    "T = T or {}; T[n] = ('x'):rep(9999) .. n",
    "memory",
    "out of"
  )
  disables("one huge string", "pcall(string.rep, 'x', 2 ^ 30)", "memory", "out of memory")
  ends_scripting("a NULL store", "require('ffi').cast('int *', 0)[0] = 1", "crashed with SIGSEGV")
  ends_scripting(
    "abort()",
    "local ffi = require 'ffi'; ffi.cdef 'void abort();'; ffi.C.abort()",
    "crashed with SIGABRT"
  )
  ends_scripting(
    "a pattern that backtracks for hours",
    "('a'):rep(99):find(('a-'):rep(30) .. 'b')",
    "is stuck"
  )

  for name, number in pairs { BUS = 7, ILL = 4, FPE = 8 } do
    local raise = "local ffi = require 'ffi'; ffi.cdef 'int raise(int);'; ffi.C.raise("
      .. number
      .. ")"
    ends_scripting("SIG" .. name, raise, "crashed with SIG" .. name)
  end

  it(
    "endless allocation, with the default limits",
    function() run "local t = {} repeat t[#t + 1] = ('x'):rep(1000) .. #t until false" end
  )
end)

describe("the budgets", function()
  local box = sandbox.each(before_each, after_each)

  it("leave alone much garbage, deep recursion, many long calls and a slow start", function()
    needs.tracepoints()
    local script = recipes.WAITS
      .. [[
      local function depth(n) return n == 0 and 0 or 1 + depth(n - 1) end
      nap(0.7)
      hp.on("record_start", function() nap(0.7) end)
      hp.on("sample", function()
        for i = 1, 2000 do local _ = ("x"):rep(10000) .. i end
        assert(depth(5000) == 5000)
        nap(0.1)
      end)
    ]]
    local limits = { "--hook-timeout", "600ms", "--hook-memory", "8M" }
    expect.status(0, box:script(script, GETPPID, limits, steps "getppid 8"))
  end)

  it("do not charge a hook for the time in which the process was stopped", function()
    needs.tracepoints()
    local script =
      "hp.on('sample', function() print 'in'; io.flush(); repeat until io.open 'go' end)"
    local process = box:spawn(sandbox.binary, "record", "--lua", script, GETPPID, steps "getppid 1")
    process:wait_for "in"
    recipes.freeze(process)
    shell.output { "sleep", 1.2 }
    box:write("go", "")
    process:signal "CONT"
    expect.status(0, process:wait())
  end)

  it("unload the whole script that fills the heap, and no other", function()
    needs.tracepoints()
    local script = [[
      local hoard = {}
      hp.on("sample", function() hoard[#hoard + 1] = ("x"):rep(9999) .. #hoard end)
      hp.on("record_end", function() print("still here", #hoard) end)
      hp.every(100, function() return hoard end)
    ]]
    local result =
      box:script(script, ACCOUNTANT, GETPPID, "--hook-memory", "8M", steps "getppid 5000")
    expect.contains(expect.status(123, result).stderr, "script.lua is unloaded")
    assert.matches("^accounts: seen=5000 ", result.stdout)
  end)

  it("end scripting when unloading frees too little", function()
    needs.tracepoints()
    local script = [[
      hp.on("sample", function(s) package.loaded[("x"):rep(9999) .. s.time] = true end)
    ]]
    local result =
      box:script(script, ACCOUNTANT, GETPPID, "--hook-memory", "8M", steps "getppid 5000")
    expect.contains(expect.status(123, result).stderr, "scripting ended", "--hook-memory")
    assert.equal("", result.stdout)
    assert.equal(5000, box:perf_count())
  end)
end)

describe("a crash that is not a script's", function()
  local box = sandbox.each(before_each, after_each)

  it("in hookperf's own code, called from a hook, is owned up to #arm64", function()
    needs.tracepoints()
    local script = "hp.on('sample', function() require('ffi').C.hp_comm(nil, 1) end)"
    box:write("script.lua", 'local hp = require "hookperf"; ' .. script)
    -- The sanitizers would report this crash, which is on purpose, as a fault of the spec.
    local unchecked = { "env", "-u", "ASAN_OPTIONS", "-u", "UBSAN_OPTIONS" }
    local result =
      box:run(unchecked, sandbox.binary, "record", "-s", "script.lua", GETPPID, steps "getppid 1")
    assert.is_true(result.status ~= 0 and result.status ~= 123)
    assert.truthy(
      result.stderr:find "crashed in its own code" or result.stderr:find "runtime error"
    )
    assert.is_nil(result.stderr:find "scripting ended")
  end)

  it("in a loop over pairs, which Debian 12's LuaJIT miscompiles, does not happen", function()
    local script = [[
      local function run(t, a, b, c, d, e)
        local z, last = 0, nil
        for key, val in pairs(t) do
          if d.y then z = 0 end
          b.w = b; z = z + #e; z = z + d.x; b.x = z
          last = { key, e }; last = val; val.w = d
          break
        end
        return z, last
      end
      local function new() return { x = 1 } end
      local all = { { [new()] = new(), [new()] = new() }, new(), new(), new(), new(), new() }
      for _ = 1, 300 do run(all[1], all[2], all[3], all[4], all[5], all[6]) end
      print(all[3].x)
    ]]
    -- Only on one line does it get the registers that show the fault.
    expect.output("1\n", box:script((script:gsub("\n", " ")), "--no-output", "--", "true"))
  end)

  it("in a long trace, at a C function that gives a bool, does not happen", function()
    local script = [[
      local ffi = require "ffi"
      ffi.cdef 'bool is_set(int) asm("abs");'
      local calls, ring = ("ring = ring.next; last = C.is_set(1) "):rep(2100), {}
      ring.next = ring
      -- Each call makes two exits, and only one of them shows the fault.
      for _, first in ipairs { "", "if ring == last then return end " } do
        local body = first .. calls .. "return last"
        local run = loadstring("return function(C, ring, last) " .. body .. " end")()
        for _ = 1, 300 do assert(run(ffi.C, ring)) end
      end
      print "done"
    ]]
    expect.output("done\n", box:script(script, "--no-output", "--", "true"))
  end)

  it("sent from outside during a hook ends the process", function()
    needs.tracepoints()
    local script = "hp.on('sample', function() print 'in'; io.flush(); while true do end end)"
    local options = { "--lua", script, "--hook-timeout", "5m", GETPPID }
    local process = box:spawn(sandbox.binary, "record", options, steps "getppid 1")
    process:wait_for "in"
    process:signal "ABRT"
    expect.status(128 + 6, process:wait())
  end)
end)

describe("a name with control characters", function()
  local box = sandbox.each(before_each, after_each)
  local NAME, SHOWN = "a\27[2J\nb\194\155é", "a\\x1b[2J\\x0ab\\xc2\\x9bé"

  it("is escaped in the report of a fault, and raw for `fault` hooks", function()
    needs.tracepoints()
    local script = [[
      hp.on("sample", function(s) error(s.comm) end)
      hp.on("fault", function(fault) io.write(fault.message) end)
    ]]
    local result = box:script(script, GETPPID, steps "name", NAME, "getppid", 1)
    expect.contains(expect.status(123, result).stderr, "disabled: " .. SHOWN .. "\nstack traceback")
    assert.equal(NAME, result.stdout)
  end)

  it("is escaped under -v, and in a refusal", function()
    needs.tracepoints()
    expect.status(0, box:run("cp", sandbox.workload "steps", NAME))
    expect.status(0, box:record("-g", GETPPID, "--", "./" .. NAME, "getppid", 1))
    os.remove(box:path(NAME))
    expect.status(0, box:run("rm", "-rf", ".debug"))
    expect.contains(box:hookperf("replay", "-v").stderr, "/" .. SHOWN .. ": the file that was")
    expect.refusal(box:hookperf("replay", NAME), SHOWN)
  end)
end)
