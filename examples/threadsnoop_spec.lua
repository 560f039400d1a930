local testing = require "hookperf.testing"

describe("threadsnoop", function()
  it("gives the address of a function that has no name", function()
    local run = testing.load "threadsnoop.lua"
    run:start()
    run:sample { event = "uprobe:pthread_create", pid = 7, comm = "db", fields = { arg3 = 0x1234 } }
    assert.equal("db (7) starts 0x1234\n", run:output())
  end)
end)
