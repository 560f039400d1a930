local support = require "spec.hooks.support"

describe("flamegraph", function()
  local function draw(samples, title)
    local page = support.feed("flamegraph", { output = "-", title = title }, samples)
    return page, support.decode(page:match '<script id="data"[^>]*>(.-)</script>')
  end

  it("shares the common frames of stacks, and marks the kernel's", function()
    local _, data = draw {
      { comm = "a", stack = { "f", "main" }, period = 5 },
      { comm = "a", stack = { { symbol = "f", kernel = true }, "main" }, period = 7 },
    }
    assert.same({ { 5, 1, 0, 0, 1, 2 }, { 7, 1, 2, 3 } }, data.profiles[1].stacks)
    assert.is_true(data.profiles[1].isTime)
    assert.same({ "kernel", "f", "" }, data.labels[4])
  end)

  it("keeps hostile names out of the markup", function()
    local samples = { { comm = support.HOSTILE[1], stack = { support.HOSTILE[2] } } }
    local page, data = draw(samples, "<b>@DATA@ %1")
    assert.equal(support.HOSTILE_SHOWN, data.labels[1][2])
    assert.equal(support.HOSTILE[2], data.labels[2][2])
    assert.equal("<b>@DATA@ %1", data.about.title)
    assert.is_nil(page:find "<!%-%-" or page:find "<b>" or page:find "[\128-\255]")
  end)

  it("refers to nothing outside the file", function()
    local page = draw { { stack = { "f" } } }
    assert.is_nil(page:find "https?:" or page:find "src=" or page:find "href=" or page:find "url%(")
  end)

  it("writes no page without samples", function()
    local page, remarks = support.feed("flamegraph", { output = "-" }, {})
    assert.equal("", page)
    assert.matches("there are no samples", remarks)
  end)

  it("merges the rarest stacks into the callers that they share with the others", function()
    local page, remarks = support.feed("flamegraph", { output = "-", most_stacks = 2 }, {
      { comm = "a", period = 1, stack = { "x", "load", "main" } },
      { comm = "a", period = 50, stack = { "parse", "load", "main" } },
      { comm = "a", period = 2, stack = { "y", "load", "main" } },
      { comm = "b", period = 1, stack = { "z" } },
      { comm = "a", period = 40, stack = { "save", "main" } },
    })
    assert.same({
      ["a;main;load;parse"] = 50, ["a;main;save"] = 40,
      ["a;main;load;[rare stacks]"] = 3, ["b;[rare stacks]"] = 1,
    }, support.stacks_of_page(page))
    assert.matches("raise --most-stacks above 2", remarks, 1, true)
  end)
end)
