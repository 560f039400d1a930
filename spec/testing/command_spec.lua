local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("hookperf test", function()
  local box = sandbox.each(before_each, after_each)

  local function write_specs()
    box:write("hello.lua", 'print "from the working directory"')
    box:write("spec/hello.lua", 'print "shadowed"')
    box:write("spec/beside.lua", 'print "from beside the spec"')
    box:write("spec/a_spec.lua", [[
      local testing = require "hookperf.testing"
      it("finds its scripts", function()
        assert.equal("from the working directory\n", testing.load("hello.lua"):output())
        assert.equal("from beside the spec\n", testing.load("beside.lua"):output())
      end)
    ]])
    box:write("spec/b_spec.lua", [[
      require "hookperf.testing"
      it("fails", function() assert.is_nil(jit) end)
    ]])
  end

  it("runs busted under LuaJIT, with its arguments and its status", function()
    write_specs()
    expect.contains(expect.status(1, box:hookperf "test").stdout, "1 success / 1 failure / 0 err")
    local chosen = box:hookperf("test", "--filter", "finds its")
    expect.contains(expect.status(0, chosen).stdout, "1 success / 0 failures")
  end)

  it("passes the example for an ordinary user, with only a copy of the program", function()
    needs.bpf()
    shell.output { "cp", "-r", sandbox.root .. "/examples", box.dir }
    local test = { "env", "-u", "XDG_CACHE_HOME", box:unprivileged(), "test" }
    expect.contains(expect.status(0, box:run(test, "examples/writes_spec.lua")).stdout, "1 success")
  end)

  it("has that example in its manual", function()
    local example = shell.read("examples/writes_spec.lua"):gsub("^[^\n]*\n", "")
    expect.contains(shell.read "docs/testing.md", example)
  end)

  it("says what to install", function()
    expect.refusal(box:run("env", "PATH=/nowhere", sandbox.binary, "test"), "apt install luajit")
    local without_busted = box:run("env", "LUA_PATH=/nowhere/?.lua", sandbox.binary, "test")
    expect.refusal(without_busted, "apt install lua-busted")
  end)

  it("keeps --stage for the harness", function()
    expect.refusal(box:hookperf("test", "--stage"), "--stage is for hookperf.testing")
  end)

  it("is not needed by the harness, which then says what it lacks", function()
    write_specs()
    local path = ("LUA_PATH=%s/lua/?.lua;%s/lua/?/init.lua;;"):format(sandbox.root, sandbox.root)
    local busted = { "env", "HOOKPERF_BINARY=/nowhere", path, "busted", "--lua=luajit" }
    expect.contains(box:run(busted, "spec/a_spec.lua").stdout, "cannot run /nowhere: No such file")
    local plain = box:run("env", path, "luajit", "-e", 'jit = nil; require "hookperf.testing"')
    expect.contains(plain.stderr, "needs LuaJIT; run `hookperf test`")
  end)
end)
