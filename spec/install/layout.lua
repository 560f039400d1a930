-- What every way of installing has to give.
local assert = require "luassert"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local layout = {}

-- `tree` has the command and the modules, `prefix` the rest. They differ only for a rock.
function layout.check(tree, prefix)
  local function same(source, installed)
    local result = shell.run { "diff", "-r", sandbox.root .. "/" .. source, installed }
    assert.equal("", result.stdout .. result.stderr)
  end
  assert.matches("^hookperf %d", shell.output { tree .. "/bin/hookperf", "--version" })
  same("lua/hookperf", tree .. "/share/lua/5.1/hookperf")
  same("lua/hookperf", prefix .. "/share/hookperf/luacats/hookperf")
  same("hooks", prefix .. "/share/hookperf/hooks")
  same("include/hookperf.bpf.h", prefix .. "/include/hookperf.bpf.h")
  same("docs/hookperf.1", prefix .. "/share/man/man1/hookperf.1")
  same("tools/completion.bash", prefix .. "/share/bash-completion/completions/hookperf")
end

-- A user's spec, which needs nothing but what is installed.
layout.SPEC = [[
  local testing = require "hookperf.testing"
  it("folds a stack", function()
    local run = testing.load "folded"
    run:start()
    run:sample { comm = "cc", period = 3, stack = { "parse", "main" } }
    run:finish()
    assert.equal("cc;main;parse 3\n", run:output())
  end)
]]

-- What puts the modules below `tree` on Lua's path.
function layout.lua_path(tree)
  return ("LUA_PATH=%s/share/lua/5.1/?.lua;%s/share/lua/5.1/?/init.lua;;"):format(tree, tree)
end

return layout
