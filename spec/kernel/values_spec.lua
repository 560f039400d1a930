-- What C's types and the script's values are to kernel code.
local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.testing.support"

local CHAIN = sandbox.workload "chain"

describe("kernel code", function()
  local box = sandbox.each(before_each, after_each)

  local function gives(expected, head, body, ...)
    assert.same({ expected .. "\n" }, { kernel.everywhere(box, head, body, ...) })
  end

  it("keeps the sign of a 64-bit field, whatever its size", function()
    local body = "print(x > -1, math.max(x, -1), x - (x + 5), -x, math.floor(x / -1000), x % 7)"
    gives(
      "true 1700000000000000000 -5 -1700000000000000000 -1700000000000000 1",
      "",
      body,
      "1700000000000000000"
    )
    body =
      "local u = hp.unsigned(x, 64); print(u, u > 0, u > -1, u - 10, 3 - u > 0, math.min(u, -1))"
    gives(
      "5 true true -5 false -1\n18446744073709551600 true true 18446744073709551590 true -1",
      "",
      body,
      5,
      -16
    )
  end)

  it("compares with 2^63 also once the JIT has compiled it #arm64", function()
    local body = [[
      local count = 0
      for i = 1, 500 do
        if hp.unsigned(x - i % 2, 64) == 0x8000000000000000ULL then count = count + 1 end
      end
      print(count)]]
    gives("250", "", body, "-0x7fffffffffffffff")
  end)

  it("keeps the last bit of a constant just past 2^53", function()
    gives("9007199254740993 1", "", "print(bit.bor(2 ^ 53, 1), x)", 1)
  end)

  it("gives bit 64 bits of a wide field or constant, and 32 of the rest", function()
    local body = [[
      local low = hp.signed(x, 32)
      print(bit.rshift(x, 12), bit.band(x, 0xff00000000), bit.band(x, mask), bit.lshift(x, 32))
      print(bit.lshift(low, 31), bit.bor(low, 0x100000000), bit.bnot(hp.unsigned(x, 64)))]]
    local expected = "268435456 0 0 4294967296\n-2147483648 4294967297 18446742974197923838"
    gives(expected, "local mask = 0xfe00000000", body, "0x10000000001")
    gives(
      "77309411328 77309411328",
      "local mask = 0xff00000000",
      "print(bit.band(x, 0xff00000000), bit.band(x, mask))",
      "0x1234567890"
    )
    gives(
      "-1 255 -1 4294967295",
      "",
      "print(hp.signed(x, 8), hp.unsigned(x, 8), hp.signed(x, 32), hp.unsigned(x, 32))",
      "0xffffffff"
    )
  end)

  it("leaves arithmetic among settings to user space", function()
    local head = "local ms, parts, T = 0.5, 4, { rate = 1.5 }"
    local body =
      "print(x > ms * 1e6, x + ms * 1e6, x * (T.rate * 2), math.floor(ms * 7), "
      .. "x < 10 / parts, 2 ^ parts)"
    gives("false 500002 6 3 true 16", head, body, 2)
    local _, fault = kernel.everywhere(box, head, "print(x + ms * 3)", 2)
    expect.contains(fault, "can only compare with a fraction")
  end)

  it("follows a setting that is part of a calculation", function()
    local run = support.start(
      box,
      [[
      local ms = 1
      hp.span("uprobe:libc:malloc", function(s) print(s.duration > ms * 1e6) end)
    ]]
    )
    for _, ms in ipairs { 1, 0.25 } do
      run.globals.ms = ms
      run:span { duration = 3e5 }
    end
    support.printed(run, "false", "true")
  end)

  it("reads the bytes of a string, and orders strings", function()
    local body =
      'local c = s.comm; print(c:byte(x), c:byte(-x), c:byte(x + 9), c:sub(x, x + 1), '
      .. 'c < "stepz", c >= "steps")'
    gives("116 112 nil te true true", "", body, 2)
  end)

  it("changes a member of a map's table in place", function()
    local head =
      "local m = hp.map(); hp.on('record_end', function() print(m[1].n, m[1].last, m[2]) end)"
    local body = [[
      local entry = m[1] or { n = 10 }
      entry.n = entry.n + 1
      if not m[1] then m[1] = entry end
      m[1].last = x]]
    gives("13 7 nil", head, body, 5, 6, 7)
    local _, fault = kernel.everywhere(box, head, "m[1] = { n = 1 }; m[x].n = 2", 2)
    assert.equal("attempt to index a nil value", fault)
  end)

  it("loses no update of such a member among threads #guest #oldest", function()
    local source = [[
      local m = hp.map()
      m[1] = { calls = 0, twice = 0 }
      hp.kernel("syscalls:sys_enter_lseek", function()
        local entry = m[1]
        entry.calls = entry.calls + 1
        entry.twice = entry.twice + 2
      end)
      hp.on("record_end", function() print(m[1].calls, m[1].twice) end)
    ]]
    assert.equal(
      "80000 160000\n",
      kernel.printed(box, source, sandbox.workload "throng", 4, 20000, "seek")
    )
  end)

  it("chooses between like aggregations", function()
    local head = 'local small, large = hp.sum "small", hp.sum "large"'
    gives(
      "small:\nsteps 3\n\nlarge:\nsteps 70",
      head,
      "local sum = x < 10 and small or large; sum:by(s.comm):add(x)",
      1,
      70,
      2
    )
  end)

  it("looks in nested tables, and through __index", function()
    local head =
      "local T = setmetatable({ a = { min = 1 } }, { __index = { steps = { min = 5 } } })"
    gives(
      "5 1 1 5",
      head,
      "print(T[s.comm].min, T.a.min, (T[x] or T.a).min, (x > 0 and T.steps or T.a).min)",
      1
    )
  end)

  it("has room for 12,000 keys in a map, live and in replay", function()
    kernel.needs_kernel()
    local source = [[
      local m = hp.map()
      hp.kernel("syscalls:sys_enter_lseek", function(s) m[s.fields.offset] = true end)
      hp.on("record_end", function() local n = 0; for _ in pairs(m) do n = n + 1 end; print(n) end)
    ]]
    local event = "syscalls:sys_enter_lseek"
    expect.output("12000\n", box:script(source, "-e", event, recipes.steps "numbered 12000"))
    expect.output("12000\n", box:hookperf("replay", "-s", "script.lua"))
  end)

  local function on_chain(body, count)
    kernel.needs_kernel()
    local source = [[
      local a, m, MIXED = hp.sum "states", hp.map(), { BUSY = 1, ["?"] = 2, [-2] = 3 }
      local HEIR = setmetatable({}, { __index = m })
      hp.kernel("uprobe:%s:visit", function(s)
        local f = s.fields
        %s
      end)
    ]]
    return box:script(source:format(CHAIN, body), CHAIN, count or 3)
  end

  it("has C's bools and enums #guest #oldest", function()
    local result = on_chain [[
      local first = f.first
      print(first.is_odd, first.next.is_odd, f.has_any,
        first.state == "IDLE", f.last == "GONE", f.last)
      while first do a:by(first.state):add(); first = first.next end]]
    expect.output("true\tfalse\ttrue\ttrue\ttrue\t-2\nstates:\nBUSY  2\nIDLE  1\n", result)
    expect.refusal(
      on_chain "print(f.first.is_odd == 1)",
      "a C bool is true or false, and no number"
    )
    expect.refusal(on_chain "print(f.has_any + 1)", "a C bool is true or false")
    expect.refusal(on_chain 'print(f.last == "BUSI")', "no 'BUSI' (did you mean 'BUSY'?)")
  end)

  it("keeps an enum's name beside a default, or refuses", function()
    local result = on_chain [[
      local state, absent = f.first.next.state or "?", f.first.next.next.next.state or "?"
      print(state == "BUSY", state == "IDLE", state == "?", absent == "?", absent == "IDLE")
      print(MIXED[state], MIXED[absent], MIXED[f.last], MIXED[f.first.state])]]
    expect.output("true\tfalse\tfalse\ttrue\tfalse\n1\t2\t3\tnil\n", result)
    expect.refusal(on_chain 'print((f.first.state or 0) == "BUSY")', "test it for nil with an if")
    expect.refusal(on_chain "print(MIXED[f.first.state or 0])", "test it for nil with an if")
    expect.refusal(on_chain "print(({ GONE = 1 })[f.last])", "member must be constant")
    expect.refusal(on_chain "m.GONE = 1; print(m[f.last])", "has strings as keys")
  end)

  it("refuses to set a member through a copy that is out of date", function()
    local body = "m[1] = { n = 1 }; local e = m[1]; %s; e.n = e.n + 1; print(m[1].n)"
    expect.output("3\n", on_chain(body:format "if f.has_any then e.n = 2 end; m[1].other = 1"))
    expect.refusal(on_chain(body:format "m[1].n = m[1].n + 1"), "read it again, as in m[k].n = v")
  end)

  it("refuses a table whose __index is a map", function()
    expect.refusal(on_chain "m[1] = 7; print(HEIR[1])", "cannot follow __index to an hp.map")
  end)

  it("takes a cast for a pointer, and never for its integer", function()
    expect.output("1\n", on_chain 'print(hp.cast("long", f.first)[1])')
    for _, use in ipairs {
      "print(%s)",
      "print(%s < 0)",
      "print(%s == -1)",
      "a:add(%s * 2)",
      "a:by(%s + 1):add()",
    } do
      expect.refusal(on_chain(use:format 'hp.cast("int", f.arg1)'), "write hp.signed(x, 32)")
    end
    expect.refusal(on_chain 'print(f.first == "a")', "read that with hp.str")
  end)

  it(
    "prefers the script's own struct, and checks no branch that hp.has_member rules out",
    function()
      kernel.needs_kernel()
      local source = [[
      require("ffi").cdef "struct node { void *skipped; int low, high; };"
      hp.kernel("uprobe:CHAIN:visit", function(s)
        print(hp.cast("struct node", s.fields.first.next).low, hp.has_member("struct none", "x"))
        if hp.has_member("struct task_struct", "absent") then print(s.task.absent)
        elseif hp.has_member("struct task_struct", "pid") then print(s.task.pid > 0) end
      end)
    ]]
      assert.equal("2 false\ntrue\n", kernel.printed(box, source:gsub("CHAIN", CHAIN), CHAIN, 3))
    end
  )

  it("compares a pointer to char with text", function()
    local source = [[
      local WANTED = { ["here.txt"] = 1 }
      hp.span("syscalls:sys_enter_openat", function(s)
        local name = s.fields.filename
        if (name or "none") == "here.txt" or name == "here" then print(WANTED[name]) end
      end)
    ]]
    box:write("here.txt", "")
    assert.equal("1\n", kernel.printed(box, source, "cat", "here.txt"))
    local run = support.start(box, source)
    run:span { fields = { filename = "here.txt" } }
    run:span { fields = { filename = { ["&"] = 4096, ["*"] = "here.txt!" } } }
    support.printed(run, "1")
  end)

  local PATHS = [[
    hp.kernel("syscalls:sys_enter_lseek", function(s)
      local files = s.task.files.fdt.fd
      print(hp.path(files[7]), hp.path(files[7], 12), hp.path(files[0]), hp.path(s.task.fs.root))
    end)
  ]]

  it("gives whole paths, across mounts #guest #oldest #arm64", function()
    needs.root()
    local script = 'mkdir -p a; mount -t tmpfs none a; mkdir -p "a/b c/d"; '
      .. 'mount -t tmpfs none "a/b c/d"; echo | "$@" 7>"a/b c/d/file"'
    local printed = kernel.printed(
      box,
      PATHS,
      "unshare",
      "-m",
      "sh",
      "-c",
      script,
      "sh",
      sandbox.workload "steps",
      "lseek",
      1
    )
    assert.equal(box.dir .. "/a/b c/d/file .../d/file nil /\n", printed:match "[^\n]*\n$")
  end)

  it("has the task's group and cgroup", function()
    needs.root()
    local source =
      'hp.kernel("syscalls:sys_enter_getppid", function(s) print(s.uid, s.gid, s.cgroup > 0) end)'
    local command = { "setpriv", "--regid=77", "--clear-groups", sandbox.workload "getppid", 1 }
    assert.equal("0 77 true\n", kernel.printed(box, source, unpack(command)))
  end)
end)
