local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.bpf.support"

describe("a BPF program and its script", function()
  local box = sandbox.each(before_each, after_each)

  local function passes(source, calls, launcher)
    support.needs_programs()
    local words = support.record(box, source)
    return support.passed(box, box:run(launcher or {}, words, support.getppid(calls)))
  end

  it("share a map from record_start to record_end, and write no file #guest #oldest", function()
    passes([[
      local obj = load("total", { rodata = { weight = 3 } })
      hp.on("record_start", function() obj.maps.step:set(0, 2 ^ 40 + 1) end)
      hp.on("record_end", function()
        assert.equal(hp.int(10000 * (2ULL ^ 40 + 1)), obj.maps.total:get(0))
        assert.equal(30000, obj.globals.calls)
        done()
      end)
    ]], 10000)
    assert.is_false(box:exists "perf.data")
  end)

  it("see every CPU's 4 or 12 bytes from CPU 0 alone", function()
    needs.cpus(2)
    support.needs_programs()
    local record = support.record(box, [[
      local maps = load("total").maps
      hp.on("record_end", function()
        local narrow, wide = maps.narrow:get(0), collect(maps.wide:pairs())[0]
        assert.equal(io.open("/sys/devices/system/cpu/possible"):read():match "%d+$" + 1, #narrow)
        assert.same({ 30, 12 }, { narrow[1], narrow[2] })
        assert.same({ calls = 12, doubled = 24, negated = -12 }, wide[2])
        assert.equal(42, maps.narrow:sum(0))
        assert.same({ calls = 42, doubled = 84, negated = -42 }, maps.wide:sum(0))
        done()
      end)
    ]])
    local split = '"$0" 29; exec taskset -c 1 "$0" 12' -- and the shell makes one call
    local workload = { "sh", "-c", split, sandbox.workload "getppid" }
    support.passed(box, box:run("taskset", "-c", "0", record, "--", workload))
  end)

  it("have a slot for each of 128 possible CPUs, however few are online", function()
    needs.root()
    box:write("possible", "0-127\n")
    local pretend = 'mount --bind possible /sys/devices/system/cpu/possible && exec "$@"'
    passes([[
      local maps = load("total").maps
      hp.on("record_end", function()
        assert.same({ 128, 7 }, { #maps.narrow:get(0), maps.narrow:sum(0) })
        done()
      end)
    ]], 7, { "unshare", "--mount", "sh", "-c", pretend, "sh" })
  end)

  it("agree on packing, alignment, bit-fields, unions, enums and large numbers", function()
    passes([[
      local obj = load "layouts"
      local value = {
        full = "abcd", after = 101, spaced = 513, small = 5, negative = -16, flag = true,
        level = -2, low = 1, high = 2,
        tight = {
          tag = 255, unaligned = 0xdeadbeef, low = 6, straddling = hp.int(-(2LL ^ 61) - 1),
          full = hp.int(-2ULL),
        },
        large = { 10 * 2^30, hp.int(2ULL ^ 53 + 1), hp.int(0xffffffff81000010ULL), hp.int(-1ULL) },
      }
      local m = obj.maps.from_lua
      m:set(0, value)
      raises("negative must be a whole number from -16 to 15", m.set, m, 0, { negative = 16 })
      hp.on("record_end", function()
        assert.equal(1, obj.globals.agreed)
        value.word = 0x20001
        assert.same(value, obj.maps.to_lua:get(0))
        assert.equal(hp.bpf.bytes(m:get(0)), hp.bpf.bytes(obj.maps.to_lua:get(0)))
        local keys = {}
        for key, same in obj.maps.by_large:pairs() do
          assert.is_true(rawequal(key, same))
          keys[#keys + 1] = key
        end
        table.sort(keys)
        assert.same(value.large, keys)
        done()
      end)
    ]], 1)
  end)

  it("find each other's keys, whatever is in the padding or after a NUL", function()
    passes([[
      local obj = load "layouts"
      obj.maps.by_padded:set({ a = 1, b = 2 }, 1)
      hp.on("record_end", function()
        assert.equal(1, obj.globals.found_clean_key)
        assert.is_nil(obj.maps.by_padded:get { a = 3, b = 4 })
        for name, count in pairs { by_padded = 2, by_label = 1 } do
          local m, keys = obj.maps[name], {}
          for key in m:pairs() do keys[#keys + 1] = key end
          assert.equal(count, #keys)
          for _, key in ipairs(keys) do
            assert.equal(1, m:get(key))
            assert.is_true(m:delete(key))
          end
          assert.same({}, collect(m:pairs()))
        end
        done()
      end)
    ]], 1)
  end)

  it("take a negative stack id, signed or not, for a missing stack", function()
    passes([[
      local maps = load("layouts").maps
      hp.on("record_end", function()
        assert.same({ [-14] = 1, [7] = 1 }, collect(maps.by_signed_stack:pairs()))
        assert.same({ [2 ^ 32 - 14] = 1, [7] = 1 }, collect(maps.by_unsigned_stack:pairs()))
        assert.same({}, { hp.stack(-14), hp.stack(2 ^ 32 - 14) })
        done()
      end)
    ]], 1)
  end)

  for name, launcher in pairs { batches = {}, keys = sandbox.workload "no_batches" } do
    it("finish a loop by " .. name .. " under a busy writer", function()
      passes([[
        local obj, rounds = load "churn", 0
        hp.every(0.001, function()
          if obj.globals.calls > 1000 and rounds < 20 then
            rounds = rounds + 1
            local m = obj.maps.window
            collect(rounds % 2 == 0 and m:pairs() or m:drain())
          elseif rounds == 20 then
            done()
            hp.stop()
          end
        end)
      ]], "1000000000000", launcher)
    end)
  end

  it("stop with close, and leave out a program on request", function()
    passes([[
      local closed, without = load "total", load("total", { programs = { count = false } })
      local with = load "total"
      raises("each have a map 'total'", hp.bpf.map, "total")
      hp.on("record_start", function() closed:close() end)
      hp.on("record_end", function()
        assert.same({ 5, 0 }, { with.globals.calls, without.globals.calls })
        done()
      end)
    ]], 5)
  end)

  it("read many batches of a large map", function()
    passes([[
      local m = load("maps", { max_entries = { numbers = 200000 } }).maps.numbers
      for key = 1, 200000 do m:set(key, key * 2) end
      for _, method in ipairs { "pairs", "drain" } do
        local keys, values = 0, 0
        for key, value in m[method](m) do keys, values = keys + key, values + value end
        assert.same({ 20000100000, 40000200000 }, { keys, values })
      end
      assert.same({}, collect(m:pairs()))
      done()
    ]], 0)
  end)

  it("get and set integers in compiled code that allocates nothing", function()
    passes([[
      local m = load("maps").maps.numbers
      local function bump(times)
        for _ = 1, times do m:set(1, m:get(1) + 1) end
      end
      m:set(1, 0)
      bump(10000)
      collectgarbage "stop"
      local before = collectgarbage "count"
      bump(100000)
      local bytes = (collectgarbage "count" - before) * 1024
      assert.equal(110000, m:get(1))
      -- The interpreter boxes each 64-bit value and pointer, at 16 bytes or more apiece.
      assert.is_true(bytes < 100000, bytes .. " bytes")
      done()
    ]], 0)
  end)

  it("report a real build, as examples/writes.lua", function()
    support.needs_programs()
    local build = box:path "build"
    local make = { "make", "-s", "-C", sandbox.root, "BUILD=" .. build, build .. "/src/base/log.o" }
    local script = sandbox.root .. "/examples/writes.lua"
    local result = box:record("-s", script, "--set", "min=100", "--", "env", "MAKEFLAGS=", make)
    expect.status(0, result)

    local kept, dropped = result.stdout:match "(%d+) kept, (%d+) dropped, 0 lost\n$"
    assert.equal(tonumber(kept), box:perf_count())
    assert.is_true(tonumber(dropped) > 0)
    local in_map, in_file = 0, 0
    for _, line in ipairs(shell.lines(result.stdout)) do
      in_map = in_map + tonumber(line:match "^.+\t%d+\t(%d+)$" or 0)
    end
    -- perf has one spelling for the formats that it can parse, and one for those that it cannot.
    for count in box:perf("script"):gmatch "buf[:=] ?0x%x+,? count[:=] ?(%w+)" do
      in_file = in_file + tonumber(count)
    end
    assert.matches("\nas\t%d+\t%d+\n", "\n" .. result.stdout)
    assert.equal(in_file, in_map)
  end)
end)
