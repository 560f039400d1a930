local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

describe("memleak", function()
  local box = sandbox.each(before_each, after_each)

  local function allocate(run, name, caller, fields, pid)
    local stack = { name, caller }
    run:span { event = "uprobe:" .. name, pid = pid or 7, stack = stack, fields = fields }
  end

  local function free(run, address, pid)
    run:sample { event = "uprobe:free", pid = pid or 7, fields = { arg1 = address } }
  end

  it("lists what is left by stack, largest first", function()
    local run = support.start "memleak"
    allocate(run, "malloc", "small", { arg1 = 10, retval = 0x100 })
    allocate(run, "malloc", "small", { arg1 = 11, retval = 0x200 })
    allocate(run, "calloc", "large\27", { arg1 = 3, arg2 = 100, retval = 0x300 })
    allocate(run, "malloc", "freed", { arg1 = 999, retval = 0x400 })
    allocate(run, "malloc", "failed", { arg1 = 999, retval = 0 })
    free(run, 0x400)
    free(run, 0x300, 8) -- the same address in another process
    assert.matches(
      "^300 bytes in 1 blocks from\n +calloc.*\n +large\\x1b.*\n\n"
        .. "21 bytes in 2 blocks from\n +malloc.*\n +small.*\n\n"
        .. "not freed: 321 bytes in 3 blocks\n$",
      (support.finish(run))
    )
  end)

  it("follows a block that realloc moves, keeps or frees", function()
    local run = support.start "memleak"
    for address = 1, 3 do
      allocate(run, "malloc", "first", { arg1 = 1, retval = address })
    end
    allocate(run, "realloc", "moved", { arg1 = 1, arg2 = 20, retval = 4 })
    allocate(run, "realloc", "failed", { arg1 = 2, arg2 = 300, retval = 0 })
    allocate(run, "realloc", "freed", { arg1 = 3, arg2 = 0, retval = 0 })
    expect.contains(support.finish(run), "not freed: 21 bytes in 2 blocks")
  end)

  it("leaves out young blocks", function()
    local run = support.start("memleak", { older = 5 })
    allocate(run, "malloc", "old", { arg1 = 1, retval = 1 })
    run:advance(6)
    allocate(run, "malloc", "young", { arg1 = 20, retval = 2 })
    expect.contains(support.finish(run), "not freed: 1 bytes in 1 blocks\n")
  end)

  it("follows new and delete", function()
    local run = support.start "memleak"
    allocate(run, "_Znam", "kept", { arg1 = 30, retval = 1 })
    allocate(run, "_Znwm", "deleted", { arg1 = 400, retval = 2 })
    run:sample { event = "uprobe:_ZdlPvm", pid = 7, fields = { arg1 = 2 } }
    expect.contains(support.finish(run), "not freed: 30 bytes in 1 blocks\n")
  end)

  it("gives no total if it saw no allocation", function()
    local printed, remarks = support.finish(support.start "memleak")
    assert.equal("", printed)
    expect.contains(remarks, "no allocation was seen")
  end)

  it("closes the books of a program at its exec", function()
    kernel.needs_kernel()
    local result = expect.status(0, box:hookperf("memleak", "--", "sh", "-c", "x=1; exec true"))
    assert.equal("not freed: 0 bytes in 0 blocks\n", result.stdout)
  end)

  it("finds planted leaks to the byte, with their callers #arm64", function()
    kernel.needs_kernel()
    local result = expect.status(0, box:hookperf("memleak", "--", sandbox.workload "leak"))
    local printed, found = result.stdout, {}
    assert.equal("", result.stderr)
    for bytes, blocks, caller in printed:gmatch "(%d+) bytes in (%d+) %a+ from\n.-\n +([%w_]+)" do
      found[#found + 1] = ("%s %s %s"):format(bytes, blocks, caller)
    end
    assert.same({
      "300007 1 by_realloc",
      "3003 3 by_malloc",
      "2100 1 by_calloc",
      "640 1 by_alignment",
      "404 1 by_failed_realloc",
      "50 1 by_alignment",
      "5 1 by_alignment",
    }, found)
    expect.contains(printed, "not freed: 306209 bytes in 9 blocks")
  end)
end)
