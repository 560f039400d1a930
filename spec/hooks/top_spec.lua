local support = require "spec.hooks.support"

describe("top", function()
  it("ranks functions by period, and tells namesakes apart by file", function()
    local report = support.feed("top", { rows = 2 }, {
      { symbol = "init", dso = "/bin/a", period = 10 },
      { symbol = "init", dso = "/bin/a", period = 10 },
      { symbol = "init", dso = "/lib/b.so", period = 75 },
      { period = 5 },
    })
    assert.equal([[
cpu-clock: 4 samples
 share  samples  file  function
75.00%        1  b.so  init
20.00%        2  a     init
]], report)
  end)

  it("gives each event a table", function()
    local report = support.feed("top", {}, {
      { event = "cycles", symbol = "f", period = 900 },
      { event = "faults", symbol = "g" },
    })
    assert.matches("^cycles: .*100.00%%[^\n]* f\n\nfaults: .*100.00%%[^\n]* g\n$", report)
  end)

  it("lets no name reach the terminal bare", function()
    assert.matches("\\x1b[2J", support.feed("top", {}, { { symbol = "\27[2J" } }), 1, true)
  end)

  it("says when there is nothing", function()
    assert.matches("there are no samples", (select(2, support.feed("top", {}, {}))))
  end)
end)
