local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.replay.support"

local sample, each = build.sample, support.each

describe("the reader", function()
  local box = sandbox.each(before_each, after_each)
  local TIMES = each "s.time"

  local function replay(bytes, code, ...)
    box:write("perf.data", bytes)
    return support.replay(box, code or TIMES, ...)
  end

  local function through_pipe(bytes, code)
    box:write("perf.data", bytes)
    return box:run("sh", "-c", 'cat perf.data | "$0" replay -i - --lua "$1"', sandbox.binary, code)
  end

  it("sorts across a round, and counts time from the earliest record", function()
    local records = { sample(30), build.ROUND, sample(10), sample(40), build.ROUND, sample(35) }
    expect.output("0\n20\n25\n30\n", replay(build.file(records)))
    expect.output("0\n20\n25\n30\n", through_pipe(build.file(records), TIMES))
    expect.output("0\n20\n25\n30\n", through_pipe(build.pipe(records), TIMES))
  end)

  it("sorts a file without rounds that is larger than what it keeps in memory", function()
    local records, filler = {}, ("\0"):rep(1000)
    for cpu = 0, 3 do
      for i = 0, 4999 do
        records[#records + 1] = sample(4 * i + 3 - cpu, { rest = filler })
        records[#records + 1] = i % 100 == 0 and build.record(90, "unknown.") or nil
      end
    end
    local code = 'local n = 0 hp.on("sample", function(s) assert(s.time == n) n = n + 1 end) '
    expect.output("20000\n", replay(build.file(records), code .. support.COUNT))
    expect.output("20000\n", through_pipe(build.pipe(records), code .. support.COUNT))
  end)

  it("keeps the file's order among equal times", function()
    local records = { sample(5, { ip = 1 }), sample(0, { ip = 2 }), sample(5, { ip = 3 }) }
    expect.output("2\n1\n3\n", replay(build.file(records), each "s.ip"))
  end)

  for _, type in ipairs { 81, 83 } do
    it("reads records that span compressed records of type " .. type, function()
      local records = build.compressed(type, { sample(1), sample(3), sample(2) }, 37)
      table.insert(records, 3, build.ROUND)
      table.insert(records, 5, build.auxtrace "a trace.")
      table.insert(records, 1, sample(0))
      table.insert(records, sample(4))
      expect.output("0\n1\n2\n3\n4\n", replay(build.file(records)))
      expect.output("0\n1\n2\n3\n4\n", through_pipe(build.pipe(records), TIMES))
    end)
  end

  for _, size in ipairs { 64, 136, 144 } do
    it("copies for perf a file with unknown records and attrs of size " .. size, function()
      local unknown = build.record(40, "unknown.") .. build.record(99, "") .. build.auxtrace "\9..."
      local records = { sample(0), unknown, sample(1, { id = build.ID + 1 }) }
      local events = { { size = size }, { size = size, config = 2 } }
      local file = build.file(records, { events = events })
      expect.output("cpu-clock\npage-faults\n", replay(file, each "s.event", "-o", "copy.data"))
      support.agrees_with_perf(box, "copy.data")
      expect.output("0\n", replay(build.pipe({ sample(0) }, { size = size })))
    end)
  end

  it("counts losses once, though perf repeats them in a total", function()
    local code = 'hp.on("lost", function(loss) print(loss.count) end) ' .. support.at_end "rec.lost"
    local records = { sample(0), build.lost(1, 5), build.lost_samples(2, 1) }
    records[4] = build.lost_samples(nil, 7) .. build.lost_samples(nil, 100, 0x8000)
    expect.output("5\n1\n2\n8\n", replay(build.file(records), code, "-o", "copy.data"))
    expect.output("5\n1\n2\n8\n", support.replay(box, code, "-i", "copy.data"))
  end)

  it("gives a switch the name that its thread had from the start", function()
    local records = { build.comm(nil, "worker"), build.switch(1) }
    local code = 'hp.on("switch", function(switch) print(switch.comm) end)'
    expect.output("worker\n", replay(build.file(records), code))
  end)

  it("says once that the kernel has throttled tasks, and keeps that in a copy", function()
    local idle = build.throttle(4, 0)
    local records = { sample(0), build.throttle(1), sample(2), build.throttle(3), idle }
    expect.output("0\n2\n", replay(build.file(records), TIMES, "-o", "copy.data"))
    for _, path in ipairs { "perf.data", "copy.data" } do
      local said = expect.status(0, support.replay(box, TIMES, "-i", path)).stderr
      assert.matches("^hookperf: 2 sample bursts were lost: the kernel throttled[^\n]*\n$", said)
    end
  end)

  it("gives every whole record of a truncated file, and one warning", function()
    local records = { sample(0), sample(1), sample(2) }
    for _, bytes in ipairs { build.file(records), build.pipe(records) } do
      local result = expect.output("0\n1\n", replay(bytes:sub(1, -5)))
      expect.contains(result.stderr, "truncated", "offset " .. #bytes - #records[3])
      assert.equal(1, #shell.lines(result.stderr))
    end
    local result = expect.output("0\n1\n", replay(build.file(records):sub(1, -#records[3] - 1)))
    expect.contains(result.stderr, "truncated")
    result = replay(build.pipe { unpack(build.compressed(83, records, 70), 1, 2) })
    expect.contains(expect.output("0\n1\n", result).stderr, "truncated")
  end)

  for cause, damage in pairs {
    ["a size of 0 bytes"] = build.u64(0),
    ["too short"] = build.record(9, build.u64(build.ID)),
    ["none of the recording's events"] = sample(1, { id = 99 }),
    ["type 3 is too short"] = build.record(3, "pid.tid.no NUL.."),
    ["type 22 is too short"] = build.record(22, build.u64(1, 1000)),
    ["past the end of the data"] = build.u32(9) .. build.u16(0, 4000),
    ["a compressed record cannot be read"] = build.record(81, "not zstd"),
    ["a compressed record is too short"] = build.record(83, build.u64(1000)),
    ["limit of 256 MiB"] = build.bomb(257),
    ["described after the recording has begun"] = build.record(64, build.attr {}),
  } do
    it("gives what precedes damage, its offset and status 125: " .. cause, function()
      local file = build.file({ sample(0), damage, sample(2) }, { events = { {}, {} } })
      local result = replay(file, TIMES, "-o", "copy.data")
      expect.refusal(result, cause, ("damaged at offset %d:"):format(#file - #damage - #sample(2)))
      assert.equal("0\n", result.stdout)
      assert.equal(1, box:perf_count "copy.data")
    end)
  end

  it("refuses an event that a pipe describes after a sample", function()
    local records = { build.comm(0, "a"), sample(1), build.record(64, build.attr {}) }
    expect.refusal(replay(build.pipe(records)), "described after the recording has begun")
  end)

  for cause, bytes in pairs {
    ["is empty"] = "",
    ["not a perf.data"] = "#!/bin/sh\necho hello\n",
    ["big-endian"] = "2ELIFREP" .. ("\0"):rep(200),
    ["ends before the end of its header"] = build.file({}):sub(1, 50),
    ["ends before the end of its attrs"] = build.file({}):sub(1, 150),
    ["the limits are 64 and 4096"] = build.file({ sample(0) }, { size = 5000 }),
    ["ids in different places"] = build.file({}, { events = { {}, { layout = -0x10000 } } }),
    ["describes no events"] = "PERFILE2" .. build.u64(16),
  } do
    it("refuses a file, and writes nothing: " .. cause, function()
      expect.refusal(replay(bytes, TIMES, "-o", "copy.data"), "perf.data", cause)
      assert.is_false(box:exists "copy.data")
    end)
  end
end)
