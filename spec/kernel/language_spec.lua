local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local sandbox = require "spec.support.sandbox"
local support = require "spec.testing.support"

describe("kernel code", function()
  local box = sandbox.each(before_each, after_each)

  local PRELUDE =
    "local computed = setmetatable({}, { __index = print, __eq = print }); "
    .. 'local n, t, m, a = 1, {}, hp.map(), hp.sum(); hp.kernel("sched:sched_switch", function(s)\n'

  for body, advice in pairs {
    ["goto b; ::a:: n:len(); ::b:: if s.pid > 0 then goto a end"] = "cannot jump into a loop",
    ["for _ in pairs(t) do end"] = "cannot loop with pairs",
    ['print(s.comm .. "x")'] = "cannot join strings with ..; pass the pieces to print",
    ["n = n + 1"] =
      "cannot assign 'n', which it captures; declare a local, or keep state in an hp.map",
    ["total = 1"] = "cannot assign the global 'total'",
    ["t[s.pid] = 1"] = "cannot change 't'; keep what changes in an hp.map",
    ["a:add(s.pid / 2)"] = "a / b must stand in math.floor(a / b)",
    ["a:add(s.pid * 0.5)"] = "for x * 0.25, write math.floor(x / 4)",
    ["a:add(s.pid ^ 2)"] = "cannot raise to a power",
    ["print(tostring(s.pid))"] = "cannot call tostring.",
    ["print(s.comm:upper())"] = "a string has :sub, :find and :byte, # and ==, and no 'upper'",
    ['print(s.comm:find "a+")'] =
      'no patterns, and finds only constant text; write s:find("text", 1, true)',
    ["print(s.pdi)"] = "s has no member 'pdi' (did you mean 'pid'?); it has: cgroup, comm,",
    ["print(s.symbol)"] = "send s.ip to a function from hp.user",
    ["print(s.duration)"] = "it is for hp.span",
    ["print(a:get())"] = "has :add, :by(...):add and :delete, and no 'get'",
    ["a.add(1)"] = "add is a method: call it with a colon",
    ["m[1] = { x = {} }"] = "a table in kernel code is flat",
    ["m[{ 1, 2, 3, 4, 5 }] = 1"] = "a list of up to 4",
    ["local function f() end"] = "cannot make a function; define it outside the hook",
    ["print(computed[s.comm])"] = "cannot call the __index of 'computed'",
    ["print(computed == t)"] = "cannot call __eq of 'computed'",
    ["local u = { x = 1 }; local v = u; u.x = 2"] = "a table that has a second name",
    ["local u = { x = 1 }; u[s.pid] = 2"] = "is a list, and has no named members",
    ["local u = {}; u[s.pid] = 2; m[1] = u"] = "a list can be indexed, passed and sent, but not",
    ["m[1] = {}; local e = m[1]; m[2] = e; e.x = 1"] = "read it again, as in m[k].x = v",
    ["(s.pid > 0 and a or m):add()"] = "must know which table, list, function or map this is",
    ["print(hp.signed(s.pid, 65))"] = "a constant from 1 to 64",
    ["print(hp.path(1 + 1))"] = "hp.path takes a pointer to a struct file",
    ["print(hp.state.x)"] = "cannot reach hp.state",
    ["print(undefined + 1)"] = "'undefined' is nil",
    ["print(hp.str(s.ip, s.pid))"] = "hp.str: max must be a constant from 1 to 4096",
  } do
    it("is refused with its line and a remedy: " .. body, function()
      support.raises("script.lua:2: ", support.load, box, PRELUDE .. body .. "\nend)")
      support.raises(advice, support.load, box, PRELUDE .. body .. "\nend)")
    end)
  end

  it("is refused if it calls itself, or is too large", function()
    support.raises(
      "script.lua:1: kernel code cannot call itself",
      support.load,
      box,
      'local function f(s) f(s) end; hp.kernel("cpu-clock", f)'
    )
    support.raises(
      "too large for the kernel, where the limit is 32000 instructions",
      support.load,
      box,
      PRELUDE .. ("a:by(s.pid):add()"):rep(2000, " ") .. " end)"
    )
  end)

  it("is told the real fields and members #guest #oldest", function()
    kernel.needs_kernel()
    expect.refusal(
      box:script(PRELUDE .. "print(s.fields.prev_pd)\nend)", "true"),
      "script.lua:2: " .. "sched:sched_switch has no field 'prev_pd' (did you mean 'prev_pid'?)",
      "its fields are: next_comm"
    )
    expect.refusal(
      box:script(PRELUDE .. "print(s.task.cred.uid.value)\nend)", "true"),
      "has no member 'value'",
      "its members are: val"
    )
    expect.refusal(
      box:script(PRELUDE .. 'print(hp.cast("struct nope", 1))\nend)', "true"),
      "script.lua:2: hp.cast: the kernel has no type 'struct nope'"
    )
    expect.refusal(
      box:script('hp.span("sched:sched_switch", print)', "true"),
      "Lua function of your own"
    )
    expect.refusal(
      box:script('hp.span("sched:sched_switch", function() end)', "true"),
      "is not the entry of a call"
    )
  end)

  it("is taken by the verifier up to the largest size #guest #oldest", function()
    local output = kernel.printed(
      box,
      [[
      local found, long = hp.sum "found", hp.map()
      hp.kernel("syscalls:sys_enter_getppid", function(s)
        long[1] = hp.str(s.task.mm.arg_start, 2048)
        for i = 1, 50 do
          if i > s.cpu % 1 + 40 then break end
          found:add(s.comm:find("ep", 1, true) + i - i)
        end
        found:by(long[1]:sub(-5), (long[1]:find("/steps", 1, true)) ~= nil):add()
      end)
    ]],
      require("spec.support.recipes").steps "getppid 1"
    )
    assert.equal("found:\n 120\nsteps true 1\n", output)
  end)
end)
