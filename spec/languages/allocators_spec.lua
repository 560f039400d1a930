local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local sandbox = require "spec.support.sandbox"

local SOURCE = sandbox.root .. "/spec/languages/programs/leaks.cc"

local LINKED = {
  glibc = {},
  ["a static glibc"] = { "-static" },
  jemalloc = { "-l:libjemalloc.so.2" },
  tcmalloc = { "-l:libtcmalloc_minimal.so.4" },
  mimalloc = { "-lmimalloc" },
}

describe("memleak", function()
  local box = sandbox.each(before_each, after_each)

  for name, flags in pairs(LINKED) do
    it(("finds what malloc and new leave in %s"):format(name), function()
      kernel.needs_kernel()
      local options = { "-std=c++17", "-O1", "-g", "-fno-omit-frame-pointer", "-Wl,--no-as-needed" }
      expect.status(0, box:run("g++", options, SOURCE, "-o", "leaks", flags))
      local result = expect.status(0, box:hookperf("memleak", "--rows", 100, "--", "./leaks"))
      local by_caller = {}
      for bytes, stack in result.stdout:gmatch "(%d+) bytes in %d+ blocks from\n(.-)\n\n" do
        local caller = stack:match " (by_%a+)"
        if caller then
          by_caller[caller] = (by_caller[caller] or 0) + bytes
        end
      end
      assert.same({ by_new = 13640, by_malloc = 63767 }, by_caller)
      assert.equal("", result.stderr)
    end)
  end
end)
