local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.testing.support"

describe("a kernel hook in a spec", function()
  local box = sandbox.each(before_each, after_each)

  it("walks pointers that are fed as tables and strings", function()
    local run = support.start(
      box,
      [[
      hp.kernel("kprobe:tcp_close", function(s)
        local f = s.fields
        print(f.sk.__sk_common.skc_dport, f.sk.gone.member, s.task.cred.uid.val, s.uid, f.sk)
        print(hp.str(f.path), hp.str(f.path + 1, 2), hp.str(f.argv[1]), f.argv[2], f.list[1],
          #f.list)
        print(hp.bytes(f.path, 2), hp.cast("struct tcp_sock", f.sk).rtt, hp.str(f.address), s.event)
      end)
    ]]
    )
    assert.is_false(run:sample {
      uid = 5,
      task = { cred = { uid = { val = 7 } } },
      fields = {
        sk = { ["&"] = 4096, __sk_common = { skc_dport = 80 }, rtt = 3 },
        path = "/etc\0rest",
        argv = { "ls", "-l" },
        list = { 4, 5 },
        address = 99,
      },
    })
    support.printed(run, "80 nil 7 5 4096", "/etc et -l nil 4 2", "/e 3 nil kprobe:tcp_close")
  end)

  it("leaves nothing of a long string in the short one that follows", function()
    local run = support.start(
      box,
      [[
      local seen = hp.map()
      hp.kernel("kprobe:do_open", function(s)
        local path = hp.str(s.fields.path, 400)
        seen[path] = (seen[path] or 0) + 1
        print(#path, path == "/a", seen[path], path)
      end)
    ]]
    )
    local long = ("0123456789"):rep(39)
    for _, path in ipairs { "/a", long, "/a" } do
      run:sample { fields = { path = path } }
    end
    support.printed(run, "2 true 1 /a", "390 false 1 " .. long, "2 true 2 /a")
  end)

  it("is fed NULL, bools, lists of nodes and bytes to cast", function()
    local run = support.start(
      box,
      [[
      hp.span("uprobe:./server:find", function(s)
        local f, count, node = s.fields, 0, s.fields.first
        while node do count, node = count + node.size, node.next end
        print(f.retval and "found" or "null", f.retval == nil, f.is_new, count, hp.path(f.file))
        print(hp.cast("u16", f.bytes)[1], hp.str(hp.cast("char **", f.argv)[1]), f.state == "BUSY")
        print(hp.has_member("struct node", "size"), hp.has_member("struct node", "length"))
      end)
    ]]
    )
    local last = { size = 4, next = { ["&"] = 0 } }
    local fields = { first = { size = 1, next = { size = 2, next = last } }, is_new = false }
    fields.retval, fields.file, fields.state = { ["&"] = 0 }, "/etc/passwd", "BUSY"
    fields.bytes, fields.argv = "\1\2\3\4", { "ls", "-l" }
    run:span { fields = fields }
    support.printed(run, "null true false 7 /etc/passwd", "1027 -l true", "true false")
  end)

  it("takes other types from sample to sample, also in a map", function()
    local run = support.start(
      box,
      [[
      local last = hp.map()
      hp.every(1, function() last[1] = { is = true } end)
      hp.kernel("cpu-clock", function(s) print(last[1]); last[1] = s.fields.x end)
    ]]
    )
    for _, x in ipairs { 1, "a", ("b"):rep(300), -2 ^ 60, 0 } do
      run:sample { fields = { x = x } }
    end
    run:advance(1)
    run:sample()
    support.printed(run, "nil", "1", "a", ("b"):rep(300), "-1152921504606846976", "{ is = true }")
  end)

  it("filters, and sample hooks see what it keeps", function()
    local run = support.start(
      box,
      [[
      hp.event("syscalls:sys_enter_read", { filter = function(s) return s.fields.fd > 2 end })
      hp.on("sample", function(s) print(s.fields.fd) end)
    ]]
    )
    assert.same(
      { false, true },
      { run:sample { fields = { fd = 0 } }, run:sample { fields = { fd = 3 } } }
    )
    support.printed(run, "3")
  end)

  it("has the kernel's faults, while other Lua keeps its own division", function()
    local run = support.start(
      box,
      [[
      local tell = hp.user(function(n) print(n / 0) end)
      hp.kernel("cpu-clock", function(s)
        tell(1)
        tell(math.floor(1 / s.cpu))
      end)
    ]]
    )
    run:sample()
    run:sample()
    assert.equal("inf\n", run:output())
    assert.equal("division by zero", run:faults()[1].message)
    expect.contains(run:output "stderr", "(script.lua:4) disabled")
  end)

  it("sees a setting change, and stops during a pause", function()
    local run = support.start(
      box,
      [[
      local least = 1
      local raise = hp.user(function(ns) least = ns; print(ns, hp.now()) end)
      hp.span("uprobe:libc:malloc",
        function(s) if s.duration > least then raise(s.duration) end end)
      hp.every(1, hp.pause)
    ]]
    )
    for _, duration in ipairs { 5, 3, 9 } do
      run:span { duration = duration, time = 100 }
    end
    run:advance(1)
    run:span { duration = 50 }
    support.printed(run, "5 100", "9 100")
    support.raises(
      "the script has no span on cpu-clock",
      function()
        support.start(box, 'hp.kernel("cpu-clock", function() end)'):span { event = "cpu-clock" }
      end
    )
  end)
end)

describe("a kernel hook in a replay", function()
  local box = sandbox.each(before_each, after_each)

  local SCRIPT = [[
    local seeks, opens = hp.summary "seeks", hp.sum "opens"
    local tell = hp.user(function(offset) print(offset, hp.now() > 0) end)
    hp.span("syscalls:sys_enter_lseek", function(s)
      seeks:by(s.event, s.comm, s.fields.retval, s.duration > 0):add(s.fields.offset)
      if s.fields.offset < 0 then tell(s.fields.offset) end
    end)
    hp.kernel("syscalls:sys_enter_openat", function(s)
      opens:by(s.fields.dfd, s.fields.filename ~= nil):add()
    end)
  ]]

  it("gives what it gave live", function()
    kernel.needs_kernel()
    local events = "syscalls:sys_enter_lseek,syscalls:sys_exit_lseek,syscalls:sys_enter_openat"
    local live = box:script(SCRIPT, "-e", events, recipes.steps "numbered 2000 lseek -5")
    expect.contains(
      expect.status(0, live).stdout,
      "-5\ttrue\n",
      "-9  true   2001  2000995",
      "-100  true"
    )
    expect.output(live.stdout, box:hookperf("replay", "-s", "script.lua"))
  end)

  it("says that it cannot follow a pointer", function()
    kernel.needs_kernel()
    local event = "syscalls:sys_enter_openat"
    expect.status(0, box:record("-e", event, "--", "true"))
    local result = box:hookperf("trace", "-i", "perf.data", event, "print(str(filename))")
    assert.matches("^nil\n", expect.status(0, result).stdout)
    expect.contains(result.stderr, "a file holds addresses but not what lies there")
  end)

  it("says when the file has no samples for it", function()
    kernel.needs_kernel()
    box:script(SCRIPT, "-e", "syscalls:sys_enter_lseek", recipes.steps "lseek 1")
    expect.contains(
      expect.output("", box:hookperf("replay", "-s", "script.lua")).stderr,
      "hp.span does not run: the file has no samples of syscalls:sys_exit_lseek",
      "hp.kernel does not run: the file has no samples of syscalls:sys_enter_openat"
    )
  end)
end)
