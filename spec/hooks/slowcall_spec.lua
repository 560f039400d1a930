local support = require "spec.hooks.support"

describe("slowcall", function()
  it("takes snapshots of slow calls, a window apart, up to a limit", function()
    local settings = { ["function"] = "./server:handle", ms = 50, seconds = 2, snapshots = 2 }
    local run = support.start("slowcall", settings)
    for _, seconds in ipairs { 0.05, 0.25, 1, 1.5 } do
      run:sample { event = "uprobe:handle" }
      run:advance(seconds)
      run:sample { event = "uretprobe:handle", comm = "server" }
    end
    local actions = {}
    for i, action in ipairs(run:actions()) do
      actions[i] = { action.kind, action.time }
    end
    assert.same({ { "snapshot", 0.3e9 }, { "snapshot", 2.8e9 }, { "stop", 2.8e9 } }, actions)
    local report, remarks = support.finish(run)
    assert.matches("^250 ms in server %(7%): slowcall%-%d+%-1%.data\n1.50 s in ", report)
    assert.matches("slower than 50 ms: 3; snapshots: 2", remarks)
  end)
end)
