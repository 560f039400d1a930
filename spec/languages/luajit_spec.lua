local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

describe("with the LuaJIT of Debian experimental", function()
  local box = sandbox.each(before_each, after_each)

  local function unpacked(...)
    local result = box:run(sandbox.root .. "/spec/guest/unpacked", ...)
    if result.status ~= 0 then
      needs.excuse "needs a LuaJIT in Debian experimental, which has one only at times"
    end
    return result.stdout:match "[^\n]+"
  end

  it("kernel code has the bit operators", function()
    kernel.needs_kernel()
    local luajit = unpacked("experimental", "libluajit-5.1-2", "libluajit-5.1-common")
    local libraries = "/usr/lib/" .. box:run("cc", "-dumpmachine").stdout:match "%S+"
    local libc = unpacked("sid", "libc6") .. libraries
    local loader = box:run("find", libc, "-name", "ld-linux*").stdout:match "[^\n]+"
    local result = box:run(
      { "env", ("LUA_PATH=%s/usr/share/luajit-2.1/?.lua;;"):format(luajit) },
      { loader, "--library-path", luajit .. libraries .. ":" .. libc, sandbox.binary },
      { "trace", "syscalls:sys_enter_lseek" },
      "local x = offset; print(x & 3, x | 8, x ~ 1, ~x, x << 40, x >> 1, -x ~>> 1)",
      recipes.steps "lseek 7"
    )
    expect.output("3\t15\t6\t-8\t7696581394432\t3\t-4\n", result)
  end)
end)
