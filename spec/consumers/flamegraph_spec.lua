local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local open = require "spec.consumers.browser"
local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

local CANVAS, ROW = "document.getElementById('graph')", 18

describe("the flame graph in Chromium", function()
  local browser

  after_each(function()
    if browser then
      browser:close()
      assert.same({}, browser.complaints)
    end
    browser = nil
  end)

  local box = sandbox.each(before_each, after_each)

  local function show(samples)
    needs.program "chromium"
    support.feed("flamegraph", { output = box:path "flamegraph.html" }, samples)
    browser = open(box, "flamegraph.html")
  end

  -- The place on the screen that is `part` of the way across, in a row counted from the bottom.
  local function place(part, depth)
    local area = browser:evaluate(CANVAS .. ".getBoundingClientRect().toJSON()")
    return area.left + part * area.width, area.bottom - depth * ROW - 3, area
  end

  local function tip_at(part, depth)
    local x, y = place(part, depth)
    browser:point(x, y)
    return browser:text "tip"
  end

  local function color_at(part, depth)
    local x, y, area = place(part, depth)
    local pixel = "[..." .. CANVAS .. ".getContext('2d').getImageData(%d, %d, 1, 1).data]"
    local red, green, blue, alpha = unpack(browser:evaluate(pixel:format(x - area.x, y - area.y)))
    return alpha == 0 and "none" or red < blue and red < green and "blue"
      or green < red and green < blue and "purple" or "warm"
  end

  local READ = { symbol = "vfs_read", kernel = true }
  local SAMPLES = {
    { comm = "app", period = 50e6, stack = { "parse", "load", "main" } },
    { comm = "app", period = 25e6, stack = { READ, "load", "main" } },
    { comm = "app", period = 25e6, stack = { "operator[]", "save", "main" } },
    { event = "faults", comm = "app", period = 3, stack = { "touch" } },
  }

  it("has tooltips, and draws the kernel in another colour", function()
    show(SAMPLES)
    assert.equal("load\n75.00%: 75 ms in 2 samples", tip_at(0.1, 3))
    expect.contains(tip_at(0.6, 4), "vfs_read (kernel)", "25.00% in itself")
    assert.same({ "warm", "blue" }, { color_at(0.4, 4), color_at(0.7, 4) })
    assert.equal("none", color_at(0.4, 5))
    browser:screenshot(sandbox.build .. "/flamegraph.png")
  end)

  it("zooms on a click, and resets on Escape", function()
    show(SAMPLES)
    browser:click(place(0.9, 3))
    expect.contains(browser:text "summary", "zoomed to save, 25.00%")
    expect.contains(tip_at(0.1, 4), "operator[]")
    browser:press "Escape"
    expect.contains(tip_at(0.1, 4), "parse")
  end)

  it("searches by text and by pattern, and counts nested matches once", function()
    show(SAMPLES)
    browser:type "/operator["
    assert.equal("25.00% matched", browser:text "matched")
    assert.same({ "warm", "purple" }, { color_at(0.4, 4), color_at(0.95, 4) })
    browser:press "Escape"
    assert.equal("warm", color_at(0.95, 4))
    browser:type "/^(load|parse)$"
    assert.equal("75.00% matched", browser:text "matched")
  end)

  it("follows the window's size, and switches between events", function()
    show(SAMPLES)
    browser:resize(700, 400)
    assert.is_true(select(3, place(0, 0)).width < 700)
    expect.contains(tip_at(0.9, 4), "operator[]")
    browser:evaluate "document.getElementById('event').focus()"
    browser:type "f"
    assert.equal("faults: 3 in 1 sample", browser:text "summary")
  end)

  it("shows hostile names as text", function()
    local markup = "<img src=x onerror=document.title='owned'>"
    show { { comm = support.HOSTILE[1], stack = { markup, support.HOSTILE[2] } } }
    expect.contains(tip_at(0.5, 1), support.HOSTILE_SHOWN)
    expect.contains(tip_at(0.5, 2), support.HOSTILE[2])
    expect.contains(tip_at(0.5, 3), markup)
    browser:click(place(0.5, 3))
    assert.same({ "Flame graph", 0 }, browser:evaluate "[document.title, document.images.length]")
  end)

  it("handles 100,000 distinct stacks", function()
    needs.program "chromium"
    local symbols, records = {}, { build.comm(0, "app") }
    for digit = 0, 9 do
      symbols[#symbols + 1] = ("%x 100 digit%d\n"):format(0x1000 + digit * 0x100, digit)
    end
    for number = 0, 99999 do
      local chain = { build.USER }
      for digit in ("%05d"):format(number):rep(4):reverse():gmatch "." do
        chain[#chain + 1] = 0x1010 + digit * 0x100
      end
      records[#records + 1] = build.sample(number + 1, { ip = chain[2], chain = chain })
    end
    local ids = build.u32(build.TID, build.TID)
    local anonymous = ids .. build.u64(0x1000, 0x1000, 0) .. "//anon\0\0"
    local trailer = ids .. build.u64(build.START, 0, build.ID)
    table.insert(records, 2, build.record(1, anonymous .. trailer, 2))
    box:write("perf.data", build.file(records))
    box:write(("tmp/perf-%d.map"):format(build.TID), table.concat(symbols))
    expect.status(0, box:hookperf("replay", "-s", "flamegraph", "--symfs", box.dir))

    browser = open(box, "flamegraph.html")
    expect.contains(browser:text "summary", "100,000 samples")
    browser:click(place(0.375, 3))
    expect.contains(browser:text "summary", "zoomed to digit7, 1.00%")
    browser:type "/digit0"
    assert.equal("40.95% matched", browser:text "matched") -- all but 9^5 of them
  end)
end)
