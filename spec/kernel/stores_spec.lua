local sandbox = require "spec.support.sandbox"
local support = require "spec.testing.support"

describe("in user space", function()
  local box = sandbox.each(before_each, after_each)

  local function output_of(source)
    local run = support.start(box, source)
    run:finish()
    assert.same({}, run:faults())
    return run:output()
  end

  local function lines(...) return table.concat({ ... }, "\n") .. "\n" end

  it(
    "a sum prints its rows largest first, with their keys' texts",
    function()
      assert.equal(
        lines("calls:", "close      b  2 KiB", "[unknown]  a    3 B", "read       a    1 B"),
        output_of [[
        local names = { [0] = "read", [3] = "close" }
        local calls = hp.sum("calls",
          { unit = "bytes", keys = { function(n) return names[n] end } })
        calls:by(0, "a"):add()
        calls:by(3, "b"):add(2048)
        calls:by(nil, "a"):add(3)
        calls:by(9, "gone"):add()
        calls:delete(9, "gone")
        hp.sum "never added to"
      ]]
      )
    end
  )

  it("equal rows are in the order of their keys, whatever those are", function()
    assert.equal(
      lines(
        "9                    9007199254740993",
        "8                    9007199254740992",
        "                                    1",
        "-1                                  1",
        "2                                   1",
        "2                 1                 1",
        "2                 a                 1",
        "9007199254740993                    1",
        "10                                  1",
        "true                                1"
      ),
      output_of [[
        local sum = hp.sum()
        for _, key in ipairs { true, "10", 2ULL ^ 53 + 1, 2, -1 } do sum:by(key):add() end
        sum:by(2, "a"):add(); sum:by(2, 1):add(); sum:add()
        sum:by(8):add(2 ^ 53); sum:by(9):add(2ULL ^ 53 + 1)
        print(sum)
      ]]
    )
  end)

  it("thousands of rows come once each, in order and lined up", function()
    local expected = {}
    for total = 12, 1, -1 do
      for i = total, 3000, 12 do
        expected[#expected + 1] = ("%4d  %d  %2d  %2d\n"):format(i, i % 7, i % 11, total)
      end
    end
    assert.equal(table.concat(expected), output_of [[
      local sum = hp.sum()
      for i = 3000, 1, -1 do sum:by(i, i % 7, i % 11):add((i - 1) % 12 + 1) end
      print(sum)
    ]])
  end)

  it("a histogram has negative buckets, or even ones with open ends", function()
    local bar = ("#"):rep(40)
    assert.equal(
      lines(
        "from  to  count",
        "  -3  -2      1  " .. bar,
        "  -1  -1      0",
        "   0   0      1  " .. bar,
        "even, x:",
        "from  to   count",
        " ...   9        1  " .. bar,
        " 10    14       0",
        " 15    19       0",
        " 20    ...      1  " .. bar
      ):gsub(" +", " "),
      (
        output_of [[
        local signed, even = hp.hist(), hp.hist("even", { min = 10, max = 20, step = 5 })
        signed:add(-3); signed:add(0)
        even:by("x"):add(-1); even:by("x"):add(20)
        print(signed)
      ]]:gsub(" +", " ")
      )
    )
  end)

  it(
    "a summary is read, and drained, with nothing lost from a row that is held",
    function()
      assert.equal(
        lines(
          "2\t5\t1\t4\t2.5",
          "1\tk\t5\t2",
          "0\tnil",
          "s:",
          "   count  total  min  mean  max",
          "k      1      7    7     7    7"
        ),
        output_of [[
        local summary = hp.summary "s"
        local row = summary:by "k"
        row:add(1); row:add(4)
        local value = summary:get "k"
        print(value.count, value.total, value.min, value.max, value.mean)
        local drained = summary:drain()
        print(#drained:rows(), drained[1].keys[1], drained[1].value.total, drained:get("k").count)
        print(summary:get("k").count, summary:get("k").mean)
        row:add(7)
      ]]
      )
    end
  )

  it(
    "a map takes lists as keys and gives copies of records",
    function()
      assert.equal(
        lines("1\tnil\ttrue", "18446744073709551615\ttrue", "{ 1, a }\t1"),
        output_of [[
      local map = hp.map()
      map[{ 1, "a" }], map[-1ULL], map.gone = { n = 1 }, true, 1
      map[{ 1, "a" }].n, map.gone = 2, nil
      print(map[{ 1LL, "a" }].n, map[{ 1 }], map[0xffffffffffffffffULL])
      for key, value in pairs(map) do
        if type(key) == "table" then
          key, value = "{ " .. table.concat(key, ", ") .. " }", value.n
        end
        print(key, value)
      end
    ]]
      )
    end
  )

  it(
    "a size that is given holds, and what is refused reaches `lost`",
    function()
      assert.equal(
        lines "bpf\t3",
        output_of [[
      local sum = hp.sum(nil, { size = 2 })
      hp.on("lost", function(loss) print(loss.reason, loss.count) end)
      hp.on("record_start", function() for key = 1, 5 do sum:by(key):add() end end)
    ]]
      )
    end
  )

  for what, use in pairs {
    ["have been deleted"] = 'sum:by(key, "a"):add(); sum:by(key, "b"):add()\n'
      .. 'sum:delete(key, "a"); sum:delete(key, "b")',
    ["a full aggregation has refused"] = 'sum:by(0, 1):add(); sum:by(0, 2):add()\n'
      .. 'sum:by(key, "a"):add()',
  } do
    it("keys that " .. what .. " take no memory", function()
      local kibibytes = output_of(([[
        local sum = hp.sum(nil, { size = 2 })
        collectgarbage()
        local before = collectgarbage "count"
        for key = 1, 20000 do %s end
        collectgarbage()
        print(collectgarbage "count" - before)
        sum:drain()
      ]]):format(use))
      assert.is_true(tonumber(kibibytes) < 1024, kibibytes)
    end)
  end

  it("a row that is held still counts after its neighbours and itself were deleted", function()
    assert.equal(
      lines("1\t2\t3", "3"),
      output_of [[
        local sum = hp.sum()
        local outer, inner = sum:by(1), sum:by(1, 2)
        inner:add(); sum:by(1, 3):add(); sum:by(4, 5):add(); sum:by(4, 6):add(3)
        sum:delete(1, 2); sum:delete(1, 3); sum:delete(4, 5); sum:delete(4)
        outer:add(); inner:add(2)
        print(sum:get(1), sum:get(1, 2), sum:get(4, 6))
        print(#sum:rows())
      ]]
    )
  end)

  it("misuse is an error that says what to give", function()
    for source, message in pairs {
      ['hp.sum():add "1"'] = "the value to add must be a number, not '1'",
      ["hp.hist():add()"] = "must be a number, not nil",
      ["hp.sum().add(1)"] = "called with a colon",
      ["hp.sum():by(1, 2, 3, 4, 5)"] = "up to 4 keys",
      ["hp.sum():by(print)"] = "a key cannot be a function",
      ['hp.hist("h", { step = 1 })'] = "need both 'step' and 'max'",
      ['hp.hist("h", { step = 1, max = 1e6 })'] = "1 to 1000 steps",
      ['hp.sum("s", { step = 1 })'] = "unknown option 'step'",
      ["hp.map()[1] = 0.5"] = "a value is an integer",
      ["hp.map()[{ x = 1 }] = 1"] = "a list of up to 4",
      ["hp.str(1)"] = "hp.str is for kernel code",
    } do
      support.raises(message, support.load, box, source)
    end
  end)

  it("report gives a frame without a name its offset in its file, or else its address", function()
    assert.equal(
      lines("+0x6f7a (libffi.so.8)", "0x7f0000001000 (perf-7.map)"),
      output_of [[
        print(require("hookperf.report").stack {
          { addr = 0x7f0000006f7a, offset = 0x6f7a, dso = "/lib/libffi.so.8" },
          { addr = 0x7f0000001000, offset = 0x7f0000001000, dso = "/tmp/perf-7.map" },
        })
      ]]
    )
  end)

  it(
    "report gives addresses, ports, stacks, dates and tables of counters",
    function()
      assert.equal(
        lines(
          "10.0.0.1\t127.0.0.1\t1.2.3.4\t2001:db8::1\t80",
          "f+0x10 (libc.so)",
          "0xff",
          "+1.500",
          "a  2",
          "a  2",
          "-31\t-16"
        ),
        output_of [[
        local report = require "hookperf.report"
        print(report.ip "\10\0\0\1", report.ip(0x0100007f), report.ip { 1, 2, 3, 4 },
          report.ip("\32\1\13\184" .. ("\0"):rep(11) .. "\1"), report.port(0x5000))
        print(report.stack { { symbol = "f", offset = 16, dso = "/lib/libc.so" }, { addr = 255 } })
        print(report.date(1.5e9))
        local counter, histogram = report.counter(), report.histogram()
        counter:add("a", 2)
        print(report.table(counter:top()))
        print(counter)
        histogram:add(-21)
        print(histogram:buckets()[1].low, histogram:buckets()[1].high)
      ]]
      )
    end
  )
end)
