local build = require "spec.replay.build"
local crowds = require "spec.replay.crowds"
local expect = require "spec.support.expect"
local page_for = require "spec.consumers.page"
local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

describe("the flame graph in Chromium", function()
  local page, box = page_for(before_each, after_each, setup, teardown)

  local READ = { symbol = "vfs_read", kernel = true }
  local SAMPLES = {
    { comm = "app", period = 50e6, stack = { "parse", "load", "main" } },
    { comm = "app", period = 25e6, stack = { READ, "load", "main" } },
    { comm = "app", period = 25e6, stack = { "operator[]", "save", "main" } },
    { event = "faults", comm = "app", period = 3, stack = { "touch" } },
  }

  it("has tooltips, and draws the kernel in another colour", function()
    page:show(SAMPLES)
    assert.equal("load\n75.00%: 75 ms in 2 samples", page:tip_at(0.1, 3))
    expect.contains(page:tip_at(0.6, 4), "vfs_read (kernel)", "25.00% in itself")
    assert.same({ "warm", "blue" }, { page:color_at(0.4, 4), page:color_at(0.7, 4) })
    assert.equal("none", page:color_at(0.4, 5))
    page:screenshot(sandbox.build .. "/flamegraph.png")
  end)

  it("zooms on a click, and resets on Escape", function()
    page:show(SAMPLES)
    page:click(page:place(0.9, 3))
    expect.contains(page:text "summary", "zoomed to save, 25.00%")
    expect.contains(page:tip_at(0.1, 4), "operator[]")
    page:press "Escape"
    expect.contains(page:tip_at(0.1, 4), "parse")
  end)

  it("searches by text and by pattern, and counts nested matches once", function()
    page:show(SAMPLES)
    page:type "/operator["
    assert.equal("25.00% matched", page:text "matched")
    assert.same({ "warm", "purple" }, { page:color_at(0.4, 4), page:color_at(0.95, 4) })
    page:press "Escape"
    assert.equal("warm", page:color_at(0.95, 4))
    page:type "/^(load|parse)$"
    assert.equal("75.00% matched", page:text "matched")
  end)

  it("follows the window's size, and switches between events", function()
    page:show(SAMPLES)
    page:resize(700, 400)
    assert.is_true(select(3, page:place(0, 0)).width < 700)
    expect.contains(page:tip_at(0.9, 4), "operator[]")
    page:evaluate "document.getElementById('event').focus()"
    page:type "f"
    assert.equal("faults: 3 in 1 sample", page:text "summary")
  end)

  it("inverts the stacks, so that a function's callers hang below it", function()
    page:show {
      { comm = "app", period = 3, stack = { "copy", "load", "main" } },
      { comm = "app", period = 3, stack = { "copy", "save", "main" } },
      { comm = "app", period = 4, stack = { "parse", "load", "main" } },
    }
    page:click_on "#views [value=inverted]"
    page:point(page:place_from_top(0.5, 1))
    expect.contains(page:text "tip", "copy\n60.00%")
    page:point(page:place_from_top(0.5, 2))
    expect.contains(page:text "tip", "save\n30.00%")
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
    page:show(WITH_LINES)
    page:click_on "#views [value=table]"
    assert.same({ "50.00%", "50.00%", "mix" }, page:rows_of("functions", 3)[1])
    page:click_on "#sort-total"
    assert.same({ "30.00%", "80.00%", "hash" }, page:rows_of("functions", 3)[1])
    page:click_on "#sort-total"
    assert.same({ "", "30.00%", "save" }, page:rows_of("functions", 3)[1])
    page:click_on "#functions tbody tr:last-child"
    assert.same({ { "50.00%", "load" }, { "30.00%", "save" } }, page:rows_of("callers", 2))
    assert.same({ { "50.00%", "mix" } }, page:rows_of("callees", 2))
    local lines = { { "30.00%", "30.00%", "a.c:12" }, { "", "50.00%", "a.c:11" } }
    assert.same(lines, page:rows_of("lines", 3))
    page:screenshot(sandbox.build .. "/flamegraph-table.png")
    page:click_on "#callees tr"
    assert.same({ { "50.00%", "hash" } }, page:rows_of("callers", 2))
  end)

  it("works from the keyboard alone", function()
    page:show(WITH_LINES)
    page:press("ArrowUp", "ArrowUp", "ArrowRight")
    expect.contains(page:text "tip", "save\n")
    page:press "Enter"
    expect.contains(page:text "summary", "zoomed to save")
    page:press "Backspace"
    expect.contains(page:text "summary", "zoomed to app")
    page:press("ArrowUp", "ArrowUp", "f")
    assert.matches("^hash/bin/a", page:text "details")
    page:press "ArrowDown"
    assert.matches("^load/bin/a", page:text "details")
  end)

  local THREADS = {
    { pid = 10, tid = 10, comm = "server", period = 1e6, stack = { "accept" } },
    { pid = 10, tid = 11, comm = "worker", period = 2e6, stack = { "parse", "serve" } },
    { pid = 10, tid = 12, comm = "worker", period = 4e6, stack = { "reply", "serve" } },
    { pid = 20, tid = 20, comm = "cron", period = 8e6, stack = { "rotate" } },
  }

  it("narrows to a process, a thread, or the threads of one name", function()
    page:show(THREADS)
    for choice, summary in pairs {
      ["process 10"] = "7 ms in 3 samples", ["thread 11"] = "2 ms in 1 sample",
      ["named worker"] = "6 ms in 2 samples", All = "15 ms in 4 samples",
    } do
      page:choose(choice)
      assert.equal("cpu-clock: " .. summary, page:text "summary")
    end
  end)

  it("keeps its state in the URL, and goes back a step", function()
    page:show(THREADS)
    page:choose "process 10"
    page:click(page:place(0.9, 2))
    page:type "/reply"
    local function state()
      return { page:text "summary", page:text "matched", page:labels() }
    end
    local before, url = state(), page:evaluate "location.href"
    expect.contains(before[1], "7 ms", "zoomed to serve")
    page:visit "about:blank"
    page:visit(url)
    assert.same(before, state())
    page:press "3"
    page:back()
    assert.same(before, state())
    page:visit "about:blank"
    page:visit(url:gsub("#.*", "#view=table&event=length&fn=map&sort=x&thread=y&zoom=z"))
    assert.equal(5, #page:rows_of("functions", 1))
  end)

  it("colours inlined, generated, kernel and waiting frames", function()
    local run = support.start("flamegraph", { output = box:path "page.html", wall = true })
    local stack = { READ, { symbol = "jitted", generated = true }, at("mix", 3, true), "main" }
    run:fire("exec", { comm = "a" })
    run:fire("switch", { out = false })
    run:sample { time = 50, comm = "a", stack = stack }
    run:sample { event = "context-switches", time = 50, comm = "a", stack = { "poll", "main" } }
    run:fire("switch", { out = true })
    run:fire("switch", { time = 100, out = false })
    support.finish(run)
    page:open("page.html")
    local colors = {}
    for depth = 1, 5 do
      colors[depth] = page:color_at(0.4, depth)
    end
    assert.same({ "grey", "warm", "yellow", "green", "blue" }, colors)
    assert.same({ "lilac", "lilac" }, { page:color_at(0.9, 3), page:color_at(0.9, 4) })
    expect.contains(page:tip_at(0.9, 2), "main", "50.00% of it waiting")
    expect.contains(page:text "legend", "inlined", "generated", "kernel", "waiting")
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
    page:show(samples)
    page:resize(900, 600) -- for 15 letters in each box
    local written = "\n" .. table.concat(page:labels(), "\n") .. "\n"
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
    page:show(samples)
    expect.contains(table.concat(page:labels(), " "), " left:main.py right")
    page:resize(1024, 250)
    expect.contains(table.concat(page:labels(), " "), " left:main.py right")
  end)

  it("draws a diff in red where it grew and in blue where it shrank", function()
    box:write("base", "app;main;grew 20\napp;main;shrank 70\napp;main;gone 10\n")
    page:show({
      { comm = "app", period = 70, stack = { "grew", "main" } },
      { comm = "app", period = 30, stack = { "shrank", "main" } },
    }, "diff", { base = box:path "base" })
    local colors = { page:color_at(0.5, 2), page:color_at(0.5, 3), page:color_at(0.9, 3) }
    assert.same({ "grey", "warm", "blue" }, colors)
    expect.contains(page:tip_at(0.5, 3), "was 20.00%, so +50.00%")
    page:press "3"
    local rows = page:rows_of("functions", 5)
    assert.same({ "70.00%", "70.00%", "+50.00%", "+50.00%", "grew" }, rows[1])
    assert.same({ "", "", "-10.00%", "-10.00%", "gone" }, rows[3])
  end)

  it("shows hostile names as text", function()
    local markup = "<img src=x onerror=document.title='owned'>"
    page:show { { comm = support.HOSTILE[1], stack = { markup, support.HOSTILE[2] } } }
    expect.contains(page:tip_at(0.5, 1), support.HOSTILE_SHOWN)
    expect.contains(page:tip_at(0.5, 2), support.HOSTILE[2])
    expect.contains(page:tip_at(0.5, 3), markup)
    page:click(page:place(0.5, 3))
    page:press "3"
    expect.contains(page:text "details", markup)
    assert.same({ "Flame graph", 0 }, page:evaluate "[document.title, document.images.length]")
  end)

  -- Returns the tool's remarks.
  local function show_distinct(count, ...)
    local records, map = crowds.stacks(count)
    box:write("perf.data", build.file(records))
    box:write(("tmp/perf-%d.map"):format(build.TID), map)
    local result = expect.status(0, box:hookperf("replay", "-s", "flamegraph", "--symfs", ".", ...))
    page:open()
    return result.stderr
  end

  it("has all the weight of 200,000 stacks that were merged to fit 100M of memory", function()
    expect.contains(show_distinct(200000, "--hook-memory", "100M"), "the rarest stacks are merged")
    expect.contains(page:text "summary", "200,000 samples")
    expect.contains(page:text "legend", "rare")
  end)

  it("handles 100,000 distinct stacks", function()
    show_distinct(100000)
    expect.contains(page:text "summary", "100,000 samples")
    page:click(page:place(0.375, 3))
    expect.contains(page:text "summary", "zoomed to digit7, 1.00%")
    page:type "/digit0"
    assert.equal("40.95% matched", page:text "matched") -- all but 9^5 of them
    page:press "Enter"
    page:press "2"
    page:click(page:place_from_top(0.05, 1))
    expect.contains(page:text "summary", "zoomed to digit0, 10.00%")
    page:press("Backspace", "3")
    assert.same({ { "10.00%", "40.95%", "digit0" } }, page:rows_of("functions", 3))
  end)
end)
