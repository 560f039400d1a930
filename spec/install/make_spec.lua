local expect = require "spec.support.expect"
local layout = require "spec.install.layout"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("make install", function()
  local box = sandbox.each(before_each, after_each)

  -- Takes the program as it is built, whatever the flags were.
  local function make(...)
    local build = "BUILD=" .. sandbox.build:sub(#sandbox.root + 2)
    local strict = { "sh", "-c", 'umask 077; exec "$@"', "-" }
    expect.status(0, box:run(strict, "make", "-C", sandbox.root, "--old-file=all", build, ...))
  end

  it("puts everything below DESTDIR for all to read, and uninstall takes it away", function()
    local places = { "DESTDIR=" .. box:path "a stage", "PREFIX=/opt/hp" }
    local prefix = box:path "a stage/opt/hp"
    box:write("a stage/opt/hp/share/lua/5.1/hookperf/stale.lua", "")
    local neighbour = box:write("a stage/opt/hp/share/lua/5.1/other.lua", "")
    make("install", places)
    layout.check(prefix, prefix)
    local unit = shell.read(prefix .. "/lib/systemd/system/hookperf@.service")
    expect.contains(unit, 'ExecStart="/opt/hp/bin/hookperf" %i')
    assert.equal("", shell.output { "find", prefix, "!", "-perm", "-o=r" })
    make("uninstall", places)
    assert.equal(neighbour .. "\n", shell.output { "find", box:path "a stage", "-type", "f" })
    assert.equal("", shell.output { "find", box:path "a stage", "-name", "hookperf*" })
  end)

  it("gives plain busted modules that find their own program", function()
    make("install", "PREFIX=" .. box:path "prefix")
    box:write("spec/a_spec.lua", layout.SPEC)
    local env = { "env", "-u", "HOOKPERF_BINARY", layout.lua_path(box:path "prefix") }
    expect.contains(expect.status(0, box:run(env, "busted", "--lua=luajit")).stdout, "1 success ")
  end)

  it("has a rockspec of the same version", function()
    local version = box:hookperf("--version").stdout:match "%d[%d.]*"
    local rockspec = {}
    assert(loadfile(("hookperf-%s-1.rockspec"):format(version), "t", rockspec))()
    assert.equal(version .. "-1", rockspec.version)
  end)
end)
