local compare = require "spec.kernel.differential.compare"
local sandbox = require "spec.support.sandbox"
local support = require "spec.kernel.support"

describe("generated kernel hooks", function()
  local box = sandbox.each(before_each, after_each)

  local function agree(seeds, count, is_saved)
    support.needs_kernel()
    for _, seed in ipairs(seeds) do
      local problem, _, lines = compare.seed(box.dir, seed, count, is_saved)
      assert.is_nil(problem, "seed " .. seed)
      assert.is_true(lines > 3 * count)
    end
  end

  it(
    "give the same in the kernel and in LuaJIT #guest #oldest #arm64 #preempt",
    function() agree({ 1 }, 20) end
  )

  it("do so when saved, and in a replay #guest #oldest", function() agree({ 5 }, 10, true) end)

  it("do so for more seeds", function() agree({ 2, 3, 4, 34 }, 40) end)
end)
