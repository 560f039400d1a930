local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.bpf.support"

for _, kind in ipairs { "ring", "perf" } do
  describe("a " .. kind .. " buffer", function()
    local box = sandbox.each(before_each, after_each)

    -- `count` is a hook that checks the order; `seen` is how many records it has had.
    local function words(source)
      support.needs_programs()
      return support.record(box, recipes.WAITS .. ([[
        local obj = load("streams", { rodata = { through_perf = %s } })
        local buffer, seen = obj.maps.%s, 0
        local function count(record)
          seen = seen + 1
          if record.number ~= seen then error(record.number .. " came in place of " .. seen) end
        end
      ]]):format(kind == "perf", kind) .. source)
    end

    local function passes(source, ...)
      return support.passed(box, box:run(words(source), ...))
    end

    it("delivers a million records in order, with none missing", function()
      needs.host()
      passes([[
        buffer:on("numbered", count)
        hp.on("record_end", function(rec)
          assert.same({ 1e6, 0, 0 }, { seen, obj.globals.refused, rec.lost })
          done()
        end)
      ]], support.getppid(1000000))
    end)

    it("keeps the order of a task that changes CPUs #guest", function()
      needs.cpus(2)
      passes([[
        buffer:on("numbered", count)
        hp.on("record_end", function() assert.equal(600, seen); done() end)
      ]], recipes.steps(("cpu 1 getppid 3 cpu 0 getppid 3 "):rep(100)))
    end)

    it("delivers and prints while the recording is idle", function()
      local source = 'buffer:on("numbered", function(record) print("got " .. record.number) end)'
      local process = box:spawn(words(source), recipes.steps "getppid 1 sleep 600000")
      process:wait_for "got 1\n"
      process:signal "INT"
      expect.output("got 1\n", process:wait())
    end)

    it("holds more than the kernel can while a hook is stuck", function()
      needs.host()
      passes([[
        buffer:on("numbered", function(record)
          while obj.globals.sent < 400000 do nap(0.01) end
          count(record)
        end)
        hp.on("record_end", function() assert.equal(400000, seen); done() end)
      ]], "--hook-timeout", "60s", support.getppid(400000))
    end)

    it("accounts for what does not fit in --backlog", function()
      needs.host()
      passes(([[
        local reported = 0
        buffer:on(nil, function()
          while obj.globals.sent < 400000 do nap(0.01) end
          seen = seen + 1
        end)
        hp.on("lost", function(loss)
          assert.equal("bpf", loss.reason)
          assert.is_number(loss.cpu)
          reported = reported + loss.count
        end)
        hp.on("record_end", function(rec)
          local refused = obj.globals.refused
          assert.is_true(refused > 0)
          assert.equal(400000, seen + refused)
          assert.same({ %s * refused, reported }, { reported, rec.lost })
          done()
        end)
      ]]):format(kind == "perf" and 1 or 0), "--hook-timeout", "60s", "--backlog", "1M",
        support.getppid(400000))
    end)

    it("delivers nothing after hp.stop", function()
      passes([[
        buffer:on("numbered", function(record) count(record); if seen == 5 then hp.stop() end end)
        hp.on("record_end", function() assert.equal(5, seen); done() end)
      ]], support.getppid(1000))
    end)

    it("stops with its object", function()
      passes([[
        buffer:on("numbered", function(record) count(record); if seen == 5 then obj:close() end end)
        hp.on("record_end", function() assert.equal(5, seen); done() end)
      ]], support.getppid(1000))
    end)
  end)
end

describe("a hook for records", function()
  local box = sandbox.each(before_each, after_each)

  local function run(source, ...)
    support.needs_programs()
    return box:run(support.record(box, recipes.WAITS:gsub("\n", " ") .. source), ...)
  end

  local function passes(...)
    return support.passed(box, run(...))
  end

  it("faults, times out and is removed alone", function()
    local result = run([[
      local ring, seen, once = load("streams").maps.ring, 0, nil
      ring:on("numbered", function(record) record.number = 0; error "oops" end)
      ring:on("numbered", function() while true do end end)
      once = ring:on(nil, function(bytes) print(#bytes, bytes:byte()); once:remove() end)
      ring:on("numbered", function(record) seen = seen + record.number end)
      hp.on("fault", function(fault) print(fault.point, fault.kind) end)
      hp.on("record_end", function() print(seen) end)
    ]], "--hook-timeout", "200ms", support.getppid(10))
    expect.status(123, result)
    expect.contains(result.stderr, "hook 'record' (script.lua:2) disabled: oops")
    assert.equal("record\terror\nrecord\ttimeout\n8\t1\n55\n", result.stdout)
  end)

  it("goes with a script that is unloaded", function()
    local result = run([[
      local ring, hoard = load("streams").maps.ring, {}
      ring:on(nil, function() while true do hoard[#hoard + 1] = {} end end)
      ring:on(nil, function() print "still here" end)
    ]], "--hook-memory", "16M", "--hook-timeout", "60s", support.getppid(10))
    expect.contains(expect.status(123, result).stderr, "script.lua is unloaded")
    assert.equal("", result.stdout)
  end)

  it("leaves time for samples and timers, and counts what a deadline cuts off", function()
    passes([[
      local obj, seen, samples, ticks, reported = load "streams", 0, 0, 0, 0
      obj.maps.ring:on(nil, function() seen = seen + 1; nap(0.02) end)
      hp.on("sample", function() samples = samples + 1 end)
      hp.every(0.05, function() ticks = ticks + 1 end)
      hp.on("lost", function(loss) reported = reported + loss.count end)
      hp.on("record_end", function(rec)
        assert.same({ 5000, 5000, reported }, { samples, seen + reported, rec.lost })
        assert.is_true(ticks > 0 and seen > 0 and reported > 0)
        done()
      end)
    ]], recipes.GETPPID, "--duration", "1s", recipes.steps "getppid 5000 sleep 600000")
  end)

  it("is called from compiled code that allocates nothing", function()
    needs.host()
    passes([[
      local obj, seen, before = load "streams", 0, nil
      obj.maps.ring:on("__u64", function(number) seen = number end)
      hp.on("exec", function() while obj.globals.sent < 200000 do nap(0.01) end end)
      hp.on("record_start", function()
        collectgarbage "stop"
        before = collectgarbage "count"
      end)
      hp.on("record_end", function()
        local bytes = (collectgarbage "count" - before) * 1024
        assert.equal(200000, seen)
        -- The interpreter boxes four pointers and integers for each record, at 16 bytes or more.
        assert.is_true(bytes < 200000 * 16, bytes .. " bytes")
        done()
      end)
    ]], "--hook-timeout", "60s", support.getppid(200000))
  end)

  it("gets records that woke nobody", function()
    passes([[
      local ring = load("streams", { rodata = { ring_flags = 1 } }).maps.ring
      ring:on(nil, function() done(); hp.stop() end)
    ]], recipes.steps "sleep 100 getppid 1 sleep 600000")
  end)

  it("takes a type from DWARF, however it is laid out #guest", function()
    passes([[
      load("records").maps.awkward:on("awkward_t", function(record)
        assert.same({
          first = 200, narrow = 5, straddling = -3, wide = hp.int(-1ULL), level = -2, flag = true,
          whole = 0x0102, halves = { 2, 1 }, grid = { { 0, 0, 0 }, { 0, 0, -6 } },
          names = { "", "b" }, pointer = 4096,
        }, record)
        done()
      end)
    ]], "--", "true")
  end)

  it("takes records that are shorter or longer than their type", function()
    passes([[
      local buffer, messages, open_ended, bytes = load("records").maps.messages, {}, {}, {}
      buffer:on("struct message", function(record) table.insert(messages, record) end)
      buffer:on("open_ended", function(record) table.insert(open_ended, record) end)
      buffer:on(nil, function(record) table.insert(bytes, record) end)
      hp.on("record_end", function()
        local whole = "\1\0\0\0abcd\0efghijklmno"
        assert.same({ whole:sub(1, 16), whole:sub(1, 6), "\1", whole }, bytes)
        for i, text in ipairs { "abcd", "ab", "", "abcd" } do
          assert.same({ id = 1, text = text }, messages[i])
          assert.equal(bytes[i], hp.bpf.bytes(messages[i]))
        end
        assert.same({ id = 1, rest = { 0, 0x6261 } }, open_ended[2])
        assert.same({ id = 1, rest = {} }, open_ended[3])
        done()
      end)
    ]], "--", "true")
  end)

  it("says when the type went with the DWARF", function()
    local source = support.fixtures .. "/records.bpf.c"
    expect.status(0, support.compile(box, source, "records.o"))
    expect.status(0, box:run("bpftool", "gen", "object", "stripped.o", "records.o"))
    local code = 'hp.bpf.load("stripped.o").maps.messages:on("message", print)'
    expect.refusal(box:record("--lua", code, "--help"), "no type 'message' in its BTF", "no DWARF")
  end)

  it("runs an object in the manner of libbpf-tools #guest", function()
    box:run("cp", sandbox.workload "getppid", "copy")
    passes([[
      local obj = load("snoop", {
        rodata = { wanted_pids = { -1, hp.target.pid }, ignored_comm = "env", detail = 1 },
        programs = { exec_raw = false, exec_old = false, on_call = "uprobe:./copy:main" },
      })
      local events = {}
      obj.maps.events:on("event", function(event) table.insert(events, event) end)
      hp.on("record_end", function()
        local me = tonumber(io.open("/proc/self/stat"):read "*n")
        assert.same({
          { pid = hp.target.pid, parent = me, is_modern = true, comm = "copy", path = "./copy" },
        }, events)
        assert.same({ 2, 1 }, { obj.globals.execs, obj.globals.calls })
        done()
      end)
    ]], "--", "env", "./copy")
  end)
end)
