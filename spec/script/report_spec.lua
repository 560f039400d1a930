package.path = "lua/?.lua;" .. package.path

local report = require "hookperf.report"

describe("hookperf.report", function()
  it("writes sizes and times with three digits", function()
    local function all(unit, ...)
      local texts = { ... }
      for i, value in ipairs(texts) do
        texts[i] = unit(value)
      end
      return table.concat(texts, ", ")
    end
    local sizes = all(report.bytes, 0, 1023, 1536, 10 * 2 ^ 30, -1ULL)
    assert.equal("0 B, 1023 B, 1.50 KiB, 10 GiB, 16 EiB", sizes)
    local times = all(report.duration, 999, 12345, 1.25e6, 7200e9)
    assert.equal("999 ns, 12.3 us, 1.25 ms, 7200 s", times)
  end)

  it("escapes what could move a cursor or break UTF-8, and nothing else", function()
    assert.equal("a b\\x0a\\x1b[0m\\xff\\xc2\\x9b é€😀", report.escape "a b\n\27[0m\255\194\155 é€😀")
    assert.equal("\\xed\\xa0\\x80\\xe2\\x82", report.escape "\237\160\128\226\130")
  end)

  it("lines up text to the left and quantities to the right", function()
    local rows = { { "é\n", 5, "1.50 KiB" }, { "longer", 2 ^ 53, "3 B" } }
    assert.equal(table.concat({
      "name               count      size",
      "é\\x0a                  5  1.50 KiB",
      "longer  9007199254740992       3 B",
    }, "\n"), report.table(rows, { "name", "count", "size" }))
  end)

  it("counts exactly past 2^53, and ranks with ties in the order of their keys", function()
    local counter = report.counter()
    for _, key in ipairs { "b", "a", 10, 9 } do
      counter:add(key)
    end
    counter:add(nil, 2 ^ 53)
    counter:add(nil)
    local keys = {}
    for i, entry in ipairs(counter:top(4)) do
      keys[i] = entry.key
    end
    assert.same({ "[unknown]", 9, 10, "a" }, keys)
    assert.equal("9007199254740993ULL", tostring(counter:get "[unknown]"))
    assert.equal("9007199254740997ULL", tostring(counter.total))
  end)

  it("puts the values on both sides of each power of two in their buckets", function()
    for power = 1, 63 do
      local histogram, edge = report.histogram(), 2ULL ^ power
      histogram:add(edge - 1)
      histogram:add(edge, 2)
      local below, above = unpack(histogram:buckets())
      assert.is_true(below.high == edge - 1 and below.count == 1, power)
      assert.is_true(above.low == edge and above.count == 2, power)
    end
  end)

  it("escapes in JSON each byte that needs it, and no other", function()
    local plain = {}
    for byte = 0, 255 do
      local text = "a" .. string.char(byte)
      plain[#plain + 1] = report.json(text) == '"' .. text .. '"' and string.char(byte) or nil
    end
    assert.equal(95 - #'"\\<', #plain)
    assert.not_matches('[%z%c"\\<\128-\255]', table.concat(plain))
    assert.equal("[-1,18446744073709551615]", report.json { -1LL, -1ULL })
  end)

  it("draws a histogram", function()
    local histogram = report.histogram()
    histogram:add(0)
    histogram:add(3, 40)
    assert.equal(table.concat({
      "from  to  count",
      "   0   0      1  #",
      "   1   1      0",
      "   2   3     40  " .. ("#"):rep(40),
    }, "\n"), histogram:format())
    assert.equal(histogram:format(), tostring(histogram))
    assert.has_error(function() histogram:add(0 / 0) end)
  end)
end)
