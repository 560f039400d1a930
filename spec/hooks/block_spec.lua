local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

local DISK = 4000 * 2 ^ 20 + 16 -- no machine has it, so it is shown as 4000:16

local function step(run, name, pid, sector, sectors)
  local fields = { dev = DISK, sector = sector, nr_sector = sectors or 8, rwbs = "WS" }
  local comm = pid == 7 and "d\27d" or "kworker"
  run:sample { event = "block:block_" .. name, pid = pid, comm = comm, fields = fields }
end

-- Another task issues and completes the request.
local function serve(run, seconds, sector, sectors)
  run:advance(1)
  step(run, "rq_issue", 99, sector, sectors)
  run:advance(seconds)
  step(run, "rq_complete", 99, sector, sectors)
end

describe("biosnoop", function()
  local function rows_of(run)
    return (support.finish(run):gsub("^[^\n]*\n", ""):gsub("%S+ +([^\n]*)", "%1"):gsub(" +", " "))
  end

  it("gives a request to the task that made it, and times it from its issue", function()
    local run = support.start("biosnoop", { ms = 2 })
    step(run, "getrq", 7, 64)
    step(run, "getrq", 7, 128)
    serve(run, 0.003, 64)
    serve(run, 0.001, 128)
    serve(run, 0.003, 64) -- somebody else's
    assert.equal("7 d\\x1bd 4000:16 WS 64 4096 3 ms\n", rows_of(run))
  end)

  it("follows merges, and leaves out flushes", function()
    local run = support.start "biosnoop"
    step(run, "getrq", 7, 64)
    step(run, "getrq", 7, 72)
    step(run, "getrq", 7, 0, 0)
    step(run, "bio_frontmerge", 7, 56)
    step(run, "rq_merge", 7, 72)
    serve(run, 0.003, 56, 24)
    serve(run, 0.003, 64)
    serve(run, 0.003, 72)
    serve(run, 0.003, 0, 0)
    assert.equal("7 d\\x1bd 4000:16 WS 56 12288 3 ms\n", rows_of(run))
  end)
end)

describe("biolatency", function()
  it("counts each request in its disk's histogram", function()
    local run = support.start "biolatency"
    for _, seconds in ipairs { 0.003, 0.004, 0.005 } do
      step(run, "getrq", 7, 64)
      serve(run, seconds, 64)
    end
    local wanted = "disk latency, 4000:16:.*2.10 ms +4.19 ms +2 .*4.19 ms +8.39 ms +1 "
    assert.matches(wanted, (support.finish(run)))
  end)
end)

describe("the disk tools, live,", function()
  local box = sandbox.each(before_each, after_each)

  it("see the target's requests, and not its neighbour's #guest #oldest", function()
    needs.guest()
    local noise =
      "while dd if=/dev/vda of=/dev/null iflag=direct skip=9999 count=1; do sleep 0.2; done"
    box:spawn("sh", "-c", noise):wait_for("records", "stderr")
    local copy =
      "dd if=/dev/vda of=/dev/vda iflag=direct oflag=direct bs=8k skip=1 seek=100 count=5"
    local result =
      box:hookperf("biosnoop", "-s", "biolatency", "--", "sh", "-c", copy .. "; sleep 1")
    local output, seen, wanted, counted = expect.status(0, result).stdout, {}, {}, 0
    for comm, kind, sector, bytes in output:gmatch " (%S+) +vda +(%u)%u* +(%d+) +(%d+) " do
      seen[#seen + 1] = table.concat({ comm, kind, sector, bytes }, " ")
    end
    for i = 0, 4 do
      table.insert(wanted, ("dd R %d 8192"):format(16 + 16 * i))
      table.insert(wanted, ("dd W %d 8192"):format(1600 + 16 * i))
    end
    assert.same(wanted, seen)
    for count in output:match("disk latency, vda:(.*)"):gmatch "s +(%d+) +#" do
      counted = counted + count
    end
    assert.equal(10, counted)
  end)
end)
