local testing = require "hookperf.testing"

describe("slow_reads", function()
  it("reports only the slow read, and counts both", function()
    local run = testing.load("slow_reads.lua", { set = { ms = 4.1 } })
    run:start()
    run:span { comm = "cat", duration = 4.0e6, fields = { fd = 3 } }
    run:span { comm = "cat", duration = 4.5e6, fields = { fd = 7 } }
    assert.equal("cat: fd 7 took 4.5 ms\n", run:output())
    run:finish()
    assert.matches("read latency, cat:.*2.10 ms +4.19 ms +1 .*4.19 ms +8.39 ms +1", run:output())
  end)
end)
