local expect = require "spec.support.expect"
local lfs = require "lfs"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local session = require "spec.repl.session"
local shell = require "spec.support.shell"

describe("--listen", function()
  local box = sandbox.each(before_each, after_each)
  local IDLE = "sleep 600000"

  local function start(...)
    needs.perf_events()
    return session.start(box, "", IDLE, ...)
  end

  it("makes a private socket, and takes it away", function()
    local run = start()
    assert.equal("rw-------", lfs.attributes(box:path "socket", "permissions"))
    expect.status(0, run:finish())
    assert.is_false(box:exists "socket")
    expect.refusal(run:try "1", "cannot attach to socket", "--listen")
  end)

  it("replaces the socket of a dead run, but not a live one or another file", function()
    local run = start()
    expect.refusal(box:record("--listen", "socket", "touch", "started"), "in use")
    expect.refusal(box:record("--listen", "script.lua", "touch", "started"), "is not a socket")
    expect.refusal(box:record("--listen", ("x"):rep(200), "touch", "started"), "shorter")
    assert.is_false(box:exists "started")
    local workload = run:ask "hp.target.pid"
    run.process:signal "KILL"
    run.process:wait()
    shell.output { "kill", workload }
    assert.is_true(box:exists "socket")
    assert.equal("2", start():ask "1 + 1")
  end)

  it("refuses another user, also when the mode would let them in", function()
    needs.root()
    local run = start()
    local attach = { box:unprivileged(), "attach", "socket", "-e", "hp.stop(9)" }
    expect.refusal(box:run(attach), "Permission denied", "as root")
    shell.output { "chmod", "666", box:path "socket" }
    expect.refusal(box:run(attach), "another user's")
    expect.status(0, run:finish())
  end)

  it("charges a bad line to that line alone", function()
    local run = start("--hook-timeout", "200ms", "--hook-memory", "16M")
    for code, message in pairs {
      ["x = = 1"] = "unexpected symbol",
      ["if true then"] = "'end' expected",
      ["error 'on purpose'"] = "error: on purpose",
      ["while true do end"] = "timeout",
      ["local function f() return 1 + f() end f()"] = "stack overflow",
      ["local t = ('x'):rep(2 ^ 30)"] = "out of memory",
      [".nope"] = ".help",
      ["--" .. ("x"):rep(70000)] = "65536 bytes",
    } do
      expect.contains(expect.status(1, run:try(code)).stderr, message)
    end
    assert.equal("1\tnil\ta", run:ask "1, nil, 'a'")
    assert.is_nil(expect.status(0, run:finish()).stderr:find "error")
  end)

  it("joins input that is split across writes, and never runs half a line", function()
    local run = start()
    local client, abandoned = run:connect(), run:connect()
    abandoned.send "hp.stop(9)"
    abandoned.close()
    for byte in ("for i = 1, 2 do\r\nprint(i * 21)\nend\n"):gmatch "." do
      client.send(byte)
      require("system").sleep(0.001)
    end
    assert.equal("21\n42\n", client.finish())
    expect.status(0, run:finish())
  end)

  it("refuses a line over the limit, and takes the next", function()
    local client = start():connect()
    client.send("hp.stop(9) --" .. ("x"):rep(3e6) .. "\n'next'\n")
    assert.matches("^error: a line may have 65536 bytes[^\n]*\nnext\n$", client.finish())
  end)

  it("sends each client what its own lines and hooks print, until it leaves", function()
    needs.tracepoints()
    local steps = "await one getppid 1 await two getppid 1 " .. IDLE
    local run =
      session.start(box, "hp.on('sample', function() print 'script' end)", steps, recipes.GETPPID)
    local clients = { a = run:connect(), b = run:connect() }
    for name, client in pairs(clients) do
      client.send(("hp.on('sample', function() io.write '%s\\n' end); return 'ok'\n"):format(name))
    end
    shell.wait_until(function() return run:ask "#hp.hooks 'sample'" == "3" end, "the hooks")
    box:write("one", "")
    run.process:wait_for "script"
    assert.equal("ok\na\n", clients.a.finish())
    box:write("two", "")
    run.process:wait_for "a\n"
    assert.equal("ok\nb\nb\n", clients.b.finish())
    assert.equal("ready\nscript\nscript\na\n", run:finish().stdout)
  end)

  it("is not held up by a client that never reads, or by one that floods", function()
    needs.tracepoints()
    local steps = "await go rate 200000 getppid 200000 say done " .. IDLE
    local run = session.start(box, "", steps, recipes.GETPPID, recipes.ACCOUNTANT)
    local deaf, flooder = run:connect(), run:connect()
    deaf.send "hp.on('sample', function() print(('x'):rep(500)) end)\n"
    shell.wait_until(function() return run:ask "#hp.hooks 'sample'" == "2" end, "the hook")
    box:write("go", "")
    repeat
      flooder.send(("('x'):rep(10000)\n"):rep(1000), true)
    until run:ask "hp.stats().samples" == "200000"
    assert.matches("%d+ bytes of output were not read in time", deaf.finish():sub(-200))
    local accounts = recipes.accounts(expect.status(0, run:finish()))
    flooder.close()
    assert.same({ 200000, 0 }, { accounts.seen, accounts.lost })
  end)

  it("says so when scripting has ended, and records on", function()
    local run = start()
    expect.contains(
      expect.status(1, run:try "require('ffi').cast('int *', 8)[0] = 1").stderr,
      "SIGSEGV"
    )
    expect.contains(expect.status(1, run:try "1").stderr, "scripting has ended")
    expect.status(123, run:finish())
  end)

  it("takes piped lines, as --repl does, whose end of input ends the recording", function()
    local input = "x = {\n1 }\nx\nerror 'no'\n'last'"
    start()
    for command, status in pairs { ["attach socket"] = 1, ["record --repl sleep 600"] = 0 } do
      local words = { "sh", "-c", '"$0" ' .. command, sandbox.binary }
      local result = expect.status(status, shell.run(words, { cwd = box.dir, stdin = input }))
      assert.equal("{ 1 }\nlast\n", result.stdout)
      expect.contains(result.stderr, "'x' is a new global", "error: no")
    end
  end)
end)
