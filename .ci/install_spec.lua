-- Installs as a user would, from a clone that is gone by the time that the result is used.
local expect = require "spec.support.expect"
local layout = require "spec.install.layout"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("an installed copy", function()
  local box = sandbox.each(before_each, after_each)

  local function run(...)
    return expect.status(0, box:run(...)).stdout
  end

  -- The origin has the files as they are, committed or not.
  local function install(...)
    local git = { "git", "--git-dir", box:path "origin.git", "--work-tree", sandbox.root }
    run("git", "init", "--quiet", "--bare", "origin.git")
    run(git, "add", "--all")
    run(git, "-c", "user.name=spec", "-c", "user.email=spec@localhost", "commit", "-qm", "All")
    run("git", "clone", "--quiet", "file://" .. box:path "origin.git", "clone")
    run("env", "-C", "clone", "MAKEFLAGS=-j" .. tonumber(run "nproc"), ...)
    run("rm", "-rf", "clone", "origin.git")
  end

  local function use_as_ordinary_user(tree)
    local user = { "env", "-i", "-C", "home", "HOME=" .. box:path "home", "CLANG=/no/clang" }
    table.insert(user, "PATH=" .. tree .. "/bin:/usr/bin:/bin")
    box:write("home/spec/a_spec.lua", layout.SPEC)
    if run("id", "-u") == "0\n" then
      run("chmod", "755", box.dir)
      run("chown", "-R", "65534", "home")
      user = { "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", user }
    end

    local workload = { "sh", "-c", "head -c 50M /dev/zero | sha256sum" }
    run(user, "hookperf", "record", "-s", "flamegraph", "--", workload)
    expect.contains(box:read "home/flamegraph.html", "<html", "sha256sum")

    expect.contains(run(user, "hookperf", "test"), "1 success ")
    expect.contains(run(user, layout.lua_path(tree), "busted", "--lua=luajit"), "1 success ")

    -- This runs each top level, which opens the hook's BPF.
    for _, line in ipairs(shell.lines(run(user, "hookperf", "list", "tools"))) do
      run(user, "hookperf", "record", "-s", line:match "%S+", "--help")
    end
  end

  it("from make install draws a flame graph and passes a spec", function()
    needs.ordinary_user()
    local prefix = box:path "prefix"
    install("make", "install", "PREFIX=" .. prefix)
    layout.check(prefix, prefix)
    use_as_ordinary_user(prefix)
  end)

  it("from luarocks make draws a flame graph and passes a spec", function()
    needs.ordinary_user()
    local tree = box:path "tree"
    -- With an empty directory as the only server, nothing can be fetched.
    local luarocks = { "luarocks", "--lua-version=5.1", "--tree", tree, "--only-server", box.dir }
    install(luarocks, "make")
    layout.check(tree, run(luarocks, "show", "--rock-dir", "hookperf"):match "[^\n]*")
    use_as_ordinary_user(tree)
    run(luarocks, "remove", "hookperf")
    assert.equal("", run("find", tree, "-name", "hookperf*"))
  end)
end)
