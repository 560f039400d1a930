local support = require "spec.hooks.support"

describe("folded", function()
  local READ = { { symbol = "vfs_read", kernel = true }, { dso = "/lib/libc.so.6" }, "main" }

  it("adds up periods by thread and stack, root first", function()
    assert.equal("cat;main;[libc.so.6];vfs_read_[k] 30\ncc;main;parse 5\n", (
      support.feed("folded", { mark_kernel = true }, {
        { comm = "cc", stack = { "parse", "main" }, period = 5 },
        { comm = "cat", stack = READ, period = 10 },
        { comm = "cat", stack = READ, period = 20 },
      })
    ))
  end)

  it("merges stacks that differ only in their addresses", function()
    assert.equal("a;f 2\n", (support.feed("folded", {}, {
      { comm = "a", stack = { { symbol = "f", addr = 1 } } },
      { comm = "a", stack = { { symbol = "f", addr = 2 } } },
    })))
  end)

  it("keeps a hostile name in its place", function()
    local samples = { { comm = support.HOSTILE[1], stack = { "x;y\n", "# z" } } }
    assert.equal('a b:"c\\\\x0a\\xff;_ z;x:y\\x0a 1\n', (support.feed("folded", {}, samples)))
  end)

  it("folds one event, and names the others", function()
    local samples = { { event = "a", stack = { "f" } }, { event = "b", stack = { "g" } } }
    local stacks, remarks = support.feed("folded", {}, samples)
    assert.equal("[unknown];f 1\n", stacks)
    assert.matches("--set event=NAME among: a, b", remarks, 1, true)
    assert.same({ "[unknown];g 1\n", "" }, { support.feed("folded", { event = "b" }, samples) })
  end)

  it("falls back on the leaf, and says what to record", function()
    local stacks, remarks = support.feed("folded", {}, { { comm = "a", symbol = "f" }, {} })
    assert.equal("[unknown];[unknown] 1\na;f 1\n", stacks)
    assert.matches("record with -g", remarks, 1, true)
  end)

  it("sorts its lines as text", function()
    local samples = {}
    for i, stack in ipairs { { "g", "f" }, { "f1" }, { "f" }, { "f~" }, { "e" } } do
      samples[i] = { comm = "a", stack = stack }
    end
    assert.equal("a;e 1\na;f 1\na;f1 1\na;f;g 1\na;f~ 1\n", (support.feed("folded", {}, samples)))
  end)

  it("weighs by a field, and counts the samples that cannot be weighed", function()
    local function malloc(caller, size)
      return { event = "uprobe:malloc", comm = "a", stack = { caller }, fields = { size = size } }
    end
    local stacks, remarks = support.feed("folded", { weigh_by = "size" }, {
      malloc("f", 100), malloc("f", 28), malloc("g", 2 ^ 40), malloc("h", -1), malloc("h", -1ULL),
      { event = "other", stack = { "f" }, fields = { fd = 1, count = 2 } },
    })
    assert.equal("a;f 128\na;g 1099511627776\n", stacks)
    assert.matches("2 samples are left out: their size is negative", remarks)
    assert.matches("other has no field size; choose among: count, fd", remarks)
  end)
end)
