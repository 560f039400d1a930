local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local session = require "spec.repl.session"
local support = require "spec.testing.support"

local LSEEK = "syscalls:sys_enter_lseek"

describe("hp.percentiles", function()
  local box = sandbox.each(before_each, after_each)

  local function output_of(source)
    local run = support.start(box, source)
    run:finish()
    assert.same({}, run:faults())
    return (run:output():gsub("[\t ]+", " "))
  end

  it("is within 3% of any value, of either sign, whole or not", function()
    local worst = output_of [[
      local all, worst = hp.percentiles(), 0
      local function try(value)
        all:add(-2 ^ 63); all:add(value); all:add(-1ULL)
        worst = math.max(worst, math.abs(tonumber(all:drain():get():at(50)) / value - 1))
      end
      hp.on("record_end", function() print(worst) end)
      for value = 1, 4200 do try(value); try(-value) end
      for power = -20, 62.9, 0.0173 do try(2 ^ power); try(-math.ceil(2 ^ power)) end
    ]]
    assert.near(0.029, tonumber(worst), 0.001)
  end)

  it("ranks as the nearest value, and has its ends and small numbers exactly", function()
    assert.equal("1000 -7 -7 -7 20 20 63 123456789\n0 nil nil\n", output_of [[
      local all = hp.percentiles()
      for value, times in pairs { [-7] = 500, [20] = 490, [63] = 9, [123456789] = 1 } do
        for _ = 1, times do all:add(value) end
      end
      local row, none = all:get(), all:get "absent"
      print(row.count, row.min, row:at(0), row:at(50), row:at(50.1), row:at(99), row:at(99.9),
        row:at(100))
      print(none.count, none:at(50), none.max)
    ]])
  end)

  it("prints its busiest row first, in its unit", function()
    local headings = " count p50 p90 p99 p99.9 max\n"
    local once = "1 9 ms 9 ms 9 ms 9 ms 9 ms\n"
    local rows = "often 3 5 us 5 us 5 us 5 us 5 us\nonce " .. once
    assert.equal(headings:sub(2) .. " " .. once .. "t:\n" .. headings .. rows, output_of [[
      local times = hp.percentiles("t", { unit = "ns" })
      times:by("once"):add(9e6)
      for _ = 1, 3 do times:by("often"):add(5000) end
      print(times:get "once")
    ]])
  end)

  it("refuses what is no percent", function()
    for call, message in pairs {
      [":at(101)"] = "from 0 to 100, not 101",
      [":at(0 / 0)"] = "from 0 to 100",
      [":at '50'"] = "from 0 to 100",
      [".at(50)"] = "with a colon",
    } do
      support.raises(message, support.load, box, "hp.percentiles():get()" .. call)
    end
  end)

  it("gives the same in the kernel as in user space, for all 64 bits #oldest", function()
    local source = [[
      local there, here = hp.percentiles(), hp.percentiles()
      local tell = hp.user(function(key, value) here:by(key):add(value) end)
      local function both(key, value) there:by(key):add(value); tell(key, value) end
      hp.kernel("syscalls:sys_enter_lseek", function(s)
        local n = s.fields.offset
        local wide = bit.rshift(0x9e3779b97f4a7c15ULL * n, n % 64)
        both(1, n); both(2, wide); both(3, 0LL - n * n * n); both(4, n - 1000)
        both(5, bit.arshift(0x1e3779b97f4a7c15LL * n, n % 64))
      end)
      hp.on("record_end", function()
        for key = 1, 5 do
          local a, b, differences = there:get(key), here:get(key), 0
          for rank = 0, 2000 do
            differences = differences + (a:at(rank / 20) == b:at(rank / 20) and 0 or 1)
          end
          print(a.count, b.count, differences)
        end
      end)
    ]]
    local printed = kernel.printed(box, source, recipes.steps "numbered 2000")
    assert.equal(("2000 2000 0\n"):rep(5), printed)
  end)

  it("keeps the rows that the kernel has no room for, and drains them", function()
    assert.equal("1000 1000 0 0\n", kernel.printed(box, [[
      local all = hp.percentiles()
      hp.kernel("syscalls:sys_enter_lseek", function(s)
        all:by(s.fields.offset):add(-s.fields.offset)
      end)
      hp.on("record_end", function(rec)
        local rows, right = all:drain(), 0
        for _, row in ipairs(rows) do
          right = right + (row.value.count == 1 and row.value:at(50) == -row.keys[1] and 1 or 0)
        end
        print(#rows, right, #all:rows(), rec.lost)
      end)
    ]], recipes.steps "numbered 1000"))
  end)

  it("keeps its rows over a reload", function()
    kernel.needs_kernel()
    local run = session.start(box, [[
      local offsets = hp.percentiles "offsets"
      hp.kernel("syscalls:sys_enter_lseek", function(s) offsets:add(s.fields.offset) end)
    ]], "lseek 50 say sought await go lseek 7")
    run.process:wait_for "sought"
    expect.contains(run:ask ".reload", "reloaded")
    box:write("go", "")
    assert.matches("\n +2 +7 +50 +50 +50 +50\n$", expect.status(0, run.process:wait()).stdout)
  end)

  it("is in one-liners, live and in replay, with figures for --json", function()
    kernel.needs_kernel()
    local words = { "trace", "--json", LSEEK, "percentiles(offset, comm)" }
    local line = '{"name":"percentiles(offset, comm)","kind":"percentiles","keys":["steps"],'
      .. '"value":{"count":60,"max":60,"p50":30,"p90":54,"p99":60,"p99.9":60}}\n'
    expect.output(line, box:hookperf(words, "--save", "a", recipes.steps "numbered 60"))
    expect.output(line, box:hookperf(words, "-i", "a"))
  end)
end)
