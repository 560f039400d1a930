local support = require "spec.hooks.support"

describe("jsonl", function()
  it("writes what a sample has, and leaves out the rest", function()
    local line = support.feed("jsonl", {}, {
      { time = 5, cpu = 1, stack = { { symbol = "f", addr = 0xffffffff81000001ULL } } },
    })
    local address = "0xffffffff81000001"
    assert.same({
      event = "cpu-clock", time = 5, pid = 7, tid = 7, cpu = 1, ip = address, symbol = "f",
      kernel = false, stack = { { addr = address, symbol = "f", kernel = false } },
    }, support.decode(line))
  end)

  it("writes integers in full", function()
    local fields = { a = 2 ^ 53, b = 0xffffffffffffffffULL, c = { -1, 2 } }
    local expected = '"fields":{"a":9007199254740992,"b":18446744073709551615,"c":[-1,2]}'
    assert.matches(expected, support.feed("jsonl", {}, { { fields = fields } }), 1, true)
  end)

  it("keeps a hostile name on one line, and in UTF-8", function()
    local line = support.feed("jsonl", {}, { { comm = support.HOSTILE[1], symbol = "\195\169" } })
    assert.matches("^[^\n]*\n$", line)
    assert.equal('a b;"c\\\n\\xff', support.decode(line).comm)
    assert.equal("\195\169", support.decode(line).symbol)
  end)

  it("can leave stacks out", function()
    local line = support.feed("jsonl", { stacks = false }, { { stack = { "f" } } })
    assert.is_nil(support.decode(line).stack)
  end)
end)
