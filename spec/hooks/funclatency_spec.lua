local support = require "spec.hooks.support"
local testing = require "hookperf.testing"

describe("funclatency", function()
  it("pairs calls by thread, the innermost first", function()
    local report = support.feed("funclatency", { ["function"] = "./server:handle" }, {
      { event = "uretprobe:handle", time = 0 },
      { event = "uprobe:handle", time = 0 },
      { event = "uprobe:handle", time = 100, tid = 8 },
      { event = "uprobe:handle", time = 200 },
      { event = "uretprobe:handle", time = 300 },
      { event = "uretprobe:handle", time = 400, tid = 8 },
      { event = "uretprobe:handle", time = 500 },
    })
    local summary = { "handle", "3", "900 ns", "100 ns", "300 ns", "500 ns" }
    assert.same(summary, support.row(report, "handle"))
    assert.equal("2", support.row(report, "511 ns")[3])
    local median, tail = report:match "\ncount +p50 +p90[^\n]*\n +3 +(%d+) ns +(%d+) ns"
    assert.near(300, tonumber(median), 9)
    assert.equal("500", tail)
  end)

  it("takes a bare name for the kernel's, and forgets calls at a loss", function()
    local run = support.start("funclatency", { ["function"] = "vfs_read" })
    run:sample { event = "kprobe:vfs_read" }
    run:fire("lost", { count = 1, reason = "ring" })
    run:sample { event = "kretprobe:vfs_read" }
    assert.matches("no call of vfs_read returned", (select(2, support.finish(run))))
  end)

  it("asks for a function", function()
    assert.error_matches(function() testing.load "funclatency" end, "%-%-set function=")
  end)
end)
