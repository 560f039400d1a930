-- hp.runtime, on a toy. spec/runtimes has the shipped modules.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"

local MODULE = {
  attach = 'return { top = file:symbol "toy_top" }',
  walk = [[
    local frame = thread:read(c.top)
    while frame ~= 0 do
      thread:frame(thread:read(frame + 8), thread:read(frame + 16))
      thread:entered(frame)
      frame = thread:read(frame)
    end
  ]],
  describe = 'return process:string(a), "a.toy", b',
}

-- The program lives until its frames have been read, however far hookperf lags.
local STOP_AFTER_A_WHILE = [[
  local count = 0
  hp.on("sample", function(s)
    count = count + (s.symbol == "crunch" and 1 or 0)
    return count == 400 and hp.stop()
  end)
]]

-- An emulated machine is slow.
local PATIENCE = { "--hook-timeout", "60s" }

local STOP_AT_HEAVY = [[
  hp.event("default", { call_graph = "auto", freq = 99 })
  hp.on("fault", function() hp.stop() end)
  hp.on("sample", function(s)
    for _, frame in ipairs(not s.partial and s:stack() or {}) do
      if frame.symbol == "heavy" then
        print(frame.runtime)
        return hp.stop()
      end
    end
  end)
]]

describe("a runtime's module", function()
  local box = sandbox.each(before_each, after_each)

  -- Gives the folded stacks, and stderr.
  local function profile(changes, ...)
    needs.bpf()
    local parts = setmetatable(changes, { __index = MODULE })
    box:write("toy.lua", ([[
      require("hookperf").runtime {
        name = "toy", files = { "to?" },
        attach = function(process, file) @attach end,
        walk = function(thread, c) @walk end,
        describe = function(process, c, a, b) @describe end,
      }
    ]]):gsub("@(%l+)", parts) .. "")
    local work = { "--lua", STOP_AFTER_A_WHILE, "--", sandbox.workload "toy", 1000000 }
    local result = box:record("-s", "toy.lua", "-s", "folded", PATIENCE, { ... }, work)
    return result.stdout, result.stderr
  end

  it("puts each frame just outside the native one that runs it #guest #oldest #arm64", function()
    local stacks = profile({}, "--native")
    expect.contains(stacks, ";main;first;interpret;second;interpret;third;interpret;crunch ")
  end)

  it("hides the runtime's own frames", function()
    expect.contains(profile {}, "toy;first;second;third ")
  end)

  it("may give inlined frames, or none", function()
    local describe = [[
      local name = process:string(a)
      return name == "second" and {} or { { symbol = name .. "'s own" }, { symbol = name } }
    ]]
    local stacks = profile { describe = describe }
    expect.contains(stacks, "toy;first;first's own;third;third's own ")
  end)

  it("has its reason told once if it declines a file", function()
    local stacks, said = profile { attach = 'return nil, "this toy is too new"' }
    assert.equal(1, select(2, said:gsub("toy: this toy is too new", "")))
    expect.contains(stacks, ";interpret;crunch ")
  end)

  it("is asked again if the process is not ready", function()
    local attach = "tries = (tries or 0) + 1; if tries < 4 then return false end; " .. MODULE.attach
    expect.contains(profile { attach = attach }, "toy;first;second;third ")
  end)

  it("is cut short in a circle of frames, which is no fault #oldest", function()
    local circle = { walk = "while true do thread:frame(c.top) end", describe = 'return "again"' }
    local stacks, said = profile(circle)
    assert.not_matches("disabled", said)
    expect.contains(stacks, "toy" .. (";again"):rep(1024) .. " ")
  end)

  for _, case in ipairs {
    { "attach", "error 'no toy'", "no toy" },
    { "attach", "return {}", "the constant 'top'" },
    { "walk", "io.write(c.top)", "toy.lua:4" },
    { "walk", "thread:frame(1 % (c.top - c.top))", "toy.lua:4" },
    { "describe", "error 'no name'", "no name" },
    { "describe", "return 5", "the symbol" },
    { "describe", "while true do end", "toy.lua:1" },
  } do
    it(("is switched off alone when its %s does: %s"):format(case[1], case[2]), function()
      local stacks, said = profile({ [case[1]] = case[2] }, "--hook-timeout", "200ms")
      assert.equal(1, select(2, said:gsub("disabled", "")), said)
      expect.contains(said, case[3])
      expect.contains(stacks, ";interpret;crunch ")
    end)
  end

  it("is refused with what it lacks", function()
    local partial = 'hp.runtime { name = "x", files = {}, attach = print, describe = print }'
    expect.refusal(box:script(partial, "--", "true"), "give 'walk' or 'step', or both")
  end)

  it("is shipped for Python #guest #oldest #arm64", function()
    needs.bpf()
    needs.program "/usr/bin/python3"
    local known = { "/usr/bin/python3", sandbox.root .. "/spec/runtimes/programs/known.py", 1000 }
    expect.output("python\n", box:script(STOP_AT_HEAVY, PATIENCE, "--", known))
  end)

  it("is shipped for LuaJIT #guest #oldest", function()
    needs.bpf()
    if jit.arch ~= "x64" then
      needs.excuse "needs x86-64"
    end
    local known = { "luajit", sandbox.root .. "/spec/runtimes/programs/known.lua", 1000 }
    expect.contains(box:script(STOP_AT_HEAVY, PATIENCE, "--", known).stdout, "luajit\n")
  end)
end)
