local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

describe("gethostlatency", function()
  local box = sandbox.each(before_each, after_each)

  it("names errors, and shows only the lookups that are slow enough", function()
    local run = support.start("gethostlatency", { ms = 1.5 })
    for _, call in ipairs { { 1e6, 0 }, { 2e6, 0 }, { 5e9, 0xfffffffd } } do
      local fields = { arg1 = "db\27", retval = call[2] }
      run:span { event = "uprobe:getaddrinfo", comm = "app", duration = call[1], fields = fields }
    end
    local wanted = { "7 app 2 ms ok db\\x1b", "7 app 5 s EAI_AGAIN db\\x1b" }
    assert.same(wanted, support.rows((support.finish(run))))
  end)

  it("gives one line for each of a program's lookups #oldest #arm64", function()
    local lines = support.live(box, "gethostlatency", "--", sandbox.workload "chores", "lookup")
    for i, line in ipairs(lines) do
      lines[i] = line:match "^%d+ chores [%d.]+ %l?s (.*)"
    end
    assert.same({
      "ok 127.0.0.1",
      "EAI_NONAME a.invalid",
      "ok 127.0.0.2",
      "failed b.invalid",
      "ok 127.0.0.3",
      "failed c.invalid",
    }, lines)
  end)
end)
