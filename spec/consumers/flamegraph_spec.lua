local build = require "spec.replay.build"
local crowds = require "spec.replay.crowds"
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

  local function show(samples, tool, settings)
    needs.program "chromium"
    settings = settings or {}
    settings.output = box:path "flamegraph.html"
    support.feed(tool or "flamegraph", settings, samples)
    browser = open(box, "flamegraph.html")
  end

  -- The place on the screen that is `part` of the way across, in a row counted from the bottom.
  local function place(part, depth)
    local area = browser:evaluate(CANVAS .. ".getBoundingClientRect().toJSON()")
    return area.left + part * area.width, area.bottom - depth * ROW - 3, area
  end

  local function place_from_top(part, depth)
    local x, _, area = place(part, 0)
    return x, area.top + depth * ROW + 8
  end

  local function click_on(selector)
    local query = ("document.querySelector(%q).getBoundingClientRect().toJSON()"):format(selector)
    local area = browser:evaluate(query)
    browser:click(area.x + area.width / 2, area.y + area.height / 2)
  end

  -- The text of the first cells in each row of a table.
  local function rows_of(id, cells)
    local query = "[...document.querySelectorAll('#%s tr:has(td)')]"
      .. ".map(row => [...row.cells].slice(0, %d).map(cell => cell.textContent))"
    return browser:evaluate(query:format(id, cells))
  end

  -- What the canvas writes when it is drawn again.
  local function labels()
    return browser:evaluate [[{
      const pen = document.getElementById('graph').getContext('2d'), written = [];
      pen.fillText = text => written.push(text);
      document.getElementById('view').onscroll();
      delete pen.fillText;
      return written;
    }]]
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
    local most, least = math.max(red, green, blue), math.min(red, green, blue)
    return alpha == 0 and "none" or most - least < 16 and "grey"
      or most == red and (least == green and blue > green + 30 and "purple"
        or green - blue > 0.7 * (red - blue) and "yellow" or "warm")
      or least == blue and "green" or least == green and red > green + 30 and "purple"
      or green < red + 20 and "lilac" or "blue"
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

  it("inverts the stacks, so that a function's callers hang below it", function()
    show {
      { comm = "app", period = 3, stack = { "copy", "load", "main" } },
      { comm = "app", period = 3, stack = { "copy", "save", "main" } },
      { comm = "app", period = 4, stack = { "parse", "load", "main" } },
    }
    click_on "#views [value=inverted]"
    browser:point(place_from_top(0.5, 1))
    expect.contains(browser:text "tip", "copy\n60.00%")
    browser:point(place_from_top(0.5, 2))
    expect.contains(browser:text "tip", "save\n30.00%")
  end)

  local function at(symbol, line, inlined)
    return { symbol = symbol, line = line, inlined = inlined, file = "/src/a.c", dso = "/bin/a" }
  end

  local WITH_LINES = {
    { comm = "app", period = 5, stack = { at("mix", 3, true), at("hash", 11), at("load", 20) } },
    { comm = "app", period = 3, stack = { at("hash", 12), at("save", 30) } },
    { comm = "app", period = 2, stack = { at("load", 21) } },
  }

  it("has a table that sorts, with the callers, callees and lines of a function", function()
    show(WITH_LINES)
    click_on "#views [value=table]"
    assert.same({ "50.00%", "50.00%", "mix" }, rows_of("functions", 3)[1])
    click_on "#sort-total"
    assert.same({ "30.00%", "80.00%", "hash" }, rows_of("functions", 3)[1])
    click_on "#sort-total"
    assert.same({ "", "30.00%", "save" }, rows_of("functions", 3)[1])
    click_on "#functions tbody tr:last-child"
    assert.same({ { "50.00%", "load" }, { "30.00%", "save" } }, rows_of("callers", 2))
    assert.same({ { "50.00%", "mix" } }, rows_of("callees", 2))
    local lines = { { "", "50.00%", "a.c:11" }, { "30.00%", "30.00%", "a.c:12" } }
    assert.same(lines, rows_of("lines", 3))
    browser:screenshot(sandbox.build .. "/flamegraph-table.png")
    click_on "#callees tr"
    assert.same({ { "50.00%", "hash" } }, rows_of("callers", 2))
  end)

  it("works from the keyboard alone", function()
    show(WITH_LINES)
    browser:press("ArrowUp", "ArrowUp", "ArrowRight")
    expect.contains(browser:text "tip", "save\n")
    browser:press "Enter"
    expect.contains(browser:text "summary", "zoomed to save")
    browser:press "Backspace"
    expect.contains(browser:text "summary", "zoomed to app")
    browser:press("ArrowUp", "ArrowUp", "f")
    assert.matches("^hash/bin/a", browser:text "details")
    browser:press "ArrowDown"
    assert.matches("^load/bin/a", browser:text "details")
  end)

  local THREADS = {
    { pid = 10, tid = 10, comm = "server", period = 1e6, stack = { "accept" } },
    { pid = 10, tid = 11, comm = "worker", period = 2e6, stack = { "parse", "serve" } },
    { pid = 10, tid = 12, comm = "worker", period = 4e6, stack = { "reply", "serve" } },
    { pid = 20, tid = 20, comm = "cron", period = 8e6, stack = { "rotate" } },
  }

  local function choose(text)
    browser:evaluate "document.getElementById('thread').focus()"
    browser:type(text)
    browser:evaluate "document.getElementById('thread').blur()"
  end

  it("narrows to a process, a thread, or the threads of one name", function()
    show(THREADS)
    for choice, summary in pairs {
      ["process 10"] = "7 ms in 3 samples", ["thread 11"] = "2 ms in 1 sample",
      ["named worker"] = "6 ms in 2 samples", All = "15 ms in 4 samples",
    } do
      choose(choice)
      assert.equal("cpu-clock: " .. summary, browser:text "summary")
    end
  end)

  it("keeps its state in the URL, and goes back a step", function()
    show(THREADS)
    choose "process 10"
    browser:click(place(0.9, 2))
    browser:type "/reply"
    local function state()
      return { browser:text "summary", browser:text "matched", labels() }
    end
    local before, url = state(), browser:evaluate "location.href"
    expect.contains(before[1], "7 ms", "zoomed to serve")
    browser:visit "about:blank"
    browser:visit(url)
    assert.same(before, state())
    browser:press "3"
    browser:evaluate "new Promise(go => (addEventListener('popstate', () => go()), history.back()))"
    assert.same(before, state())
    browser:visit "about:blank"
    browser:visit(url:gsub("#.*", "#view=table&event=length&fn=map&sort=x&thread=y&zoom=z"))
    assert.equal(5, #rows_of("functions", 1))
  end)

  it("colours inlined, generated, kernel and waiting frames", function()
    needs.program "chromium"
    local run = support.start("flamegraph", { output = box:path "page.html", wall = true })
    local stack = { READ, { symbol = "jitted", generated = true }, at("mix", 3, true), "main" }
    run:fire("exec", { comm = "a" })
    run:sample { time = 50, comm = "a", stack = stack }
    run:sample { event = "context-switches", time = 50, comm = "a", stack = { "poll", "main" } }
    run:fire("switch", { out = true })
    run:fire("switch", { time = 100, out = false })
    support.finish(run)
    browser = open(box, "page.html")
    local colors = {}
    for depth = 1, 5 do
      colors[depth] = color_at(0.4, depth)
    end
    assert.same({ "grey", "warm", "yellow", "green", "blue" }, colors)
    assert.same({ "lilac", "lilac" }, { color_at(0.9, 3), color_at(0.9, 4) })
    expect.contains(tip_at(0.9, 2), "main", "50.00% of it waiting")
    expect.contains(browser:text "legend", "inlined", "generated", "kernel", "waiting")
  end)

  it("keeps the telling end of a name that is too long for its box", function()
    local SHORT = {
      ["<core::fmt::Inner>::entry_with::<<core::fmt::Set>::entry::{closure#0}>::{closure#0}"] =
        "entry_with{}",
      ["alloc::vec::partial_eq::<impl core::cmp::PartialEq<U> for alloc::vec::Vec<T,A>>::eq"] =
        "vec::Vec::eq",
      ["<hashbrown::raw::Table<T> as core::ops::Drop>::drop"] = "Table::drop",
      ["std::vector<int, std::allocator<int> >::push(void (*)(int)) const"] = "vector::push",
      ["algebra::Row<double>::operator<<(std::ostream&)"] = "Row::operator<<",
      ["github.com/acme/web.(*Server).handleRequest"] = "\u{2026}.handleRequest",
      ["unlink_chunk.constprop.0"] = "unlink_chunk",
      ["[libz.so.1.2.13+0x5d80]"] = "[libz+0x5d80]",
    }
    local samples = {}
    for name in pairs(SHORT) do
      samples[#samples + 1] = { stack = { name } }
    end
    show(samples)
    browser:resize(900, 600) -- for 15 letters in each box
    local written = "\n" .. table.concat(labels(), "\n") .. "\n"
    for _, short in pairs(SHORT) do
      expect.contains(written, "\n" .. short .. "\n")
    end
  end)

  it("opens where a deep graph forks", function()
    local samples = {}
    for i, name in ipairs { "py::left:/app/main.py", "right" } do
      samples[i] = { stack = {} }
      for depth = 1, 100 do
        samples[i].stack[depth] = depth == 50 and { symbol = name, generated = true } or "f"
      end
    end
    show(samples)
    expect.contains(table.concat(labels(), " "), " left:main.py right")
    browser:resize(1024, 250)
    expect.contains(table.concat(labels(), " "), " left:main.py right")
  end)

  it("draws a diff in red where it grew and in blue where it shrank", function()
    box:write("base", "app;main;grew 20\napp;main;shrank 70\napp;main;gone 10\n")
    show({
      { comm = "app", period = 70, stack = { "grew", "main" } },
      { comm = "app", period = 30, stack = { "shrank", "main" } },
    }, "diff", { base = box:path "base" })
    local colors = { color_at(0.5, 2), color_at(0.5, 3), color_at(0.9, 3) }
    assert.same({ "grey", "warm", "blue" }, colors)
    expect.contains(tip_at(0.5, 3), "was 20.00%, so +50.00%")
    browser:press "3"
    local rows = rows_of("functions", 5)
    assert.same({ "70.00%", "70.00%", "+50.00%", "+50.00%", "grew" }, rows[1])
    assert.same({ "", "", "-10.00%", "-10.00%", "gone" }, rows[3])
  end)

  it("shows hostile names as text", function()
    local markup = "<img src=x onerror=document.title='owned'>"
    show { { comm = support.HOSTILE[1], stack = { markup, support.HOSTILE[2] } } }
    expect.contains(tip_at(0.5, 1), support.HOSTILE_SHOWN)
    expect.contains(tip_at(0.5, 2), support.HOSTILE[2])
    expect.contains(tip_at(0.5, 3), markup)
    browser:click(place(0.5, 3))
    browser:press "3"
    expect.contains(browser:text "details", markup)
    assert.same({ "Flame graph", 0 }, browser:evaluate "[document.title, document.images.length]")
  end)

  -- Returns the tool's remarks.
  local function show_distinct(count, ...)
    needs.program "chromium"
    local records, map = crowds.stacks(count)
    box:write("perf.data", build.file(records))
    box:write(("tmp/perf-%d.map"):format(build.TID), map)
    local result = expect.status(0, box:hookperf("replay", "-s", "flamegraph", "--symfs", ".", ...))
    browser = open(box, "flamegraph.html")
    return result.stderr
  end

  it("has all the weight of 200,000 stacks that were merged to fit 100M of memory", function()
    expect.contains(show_distinct(200000, "--hook-memory", "100M"), "the rarest stacks are merged")
    expect.contains(browser:text "summary", "200,000 samples")
    expect.contains(browser:text "legend", "rare")
  end)

  it("handles 100,000 distinct stacks", function()
    show_distinct(100000)
    expect.contains(browser:text "summary", "100,000 samples")
    browser:click(place(0.375, 3))
    expect.contains(browser:text "summary", "zoomed to digit7, 1.00%")
    browser:type "/digit0"
    assert.equal("40.95% matched", browser:text "matched") -- all but 9^5 of them
    browser:press "Enter"
    browser:press "2"
    browser:click(place_from_top(0.05, 1))
    expect.contains(browser:text "summary", "zoomed to digit0, 10.00%")
    browser:press "3"
    assert.same({ { "10.00%", "40.95%", "digit0" } }, rows_of("functions", 3))
  end)
end)
