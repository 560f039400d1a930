local testing = require "hookperf.testing"

describe("naptime", function()
  it("tells a length from a deadline, and passes over a bad pointer", function()
    local run = testing.load "naptime.lua"
    local function sleep(flags, rqtp)
      local event, fields = "syscalls:sys_enter_clock_nanosleep", { flags = flags, rqtp = rqtp }
      run:span { event = event, comm = "cron", duration = 1.6e9, fields = fields }
    end
    run:start()
    sleep(0, { tv_sec = 1, tv_nsec = 5e8 })
    sleep(1, { tv_sec = 86400, tv_nsec = 0 })
    sleep(0, 0)
    assert.equal(
      "cron asked for 1.50 s and slept 1.60 s\ncron asked for a deadline and slept 1.60 s\n",
      run:output()
    )
  end)
end)
