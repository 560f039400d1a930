local expect = require "spec.support.expect"
local page_for = require "spec.consumers.page"
local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

describe("the page's", function()
  local page, box = page_for(before_each, after_each, setup, teardown)

  local function at(symbol, line, dso)
    return { symbol = symbol, line = line, file = line and "/src/a.c", dso = dso or "/bin/a" }
  end

  local function of(period, ...)
    return { comm = "app", period = period, stack = { ... } }
  end

  local function focused()
    return page:evaluate "document.activeElement.id || document.activeElement.textContent"
  end

  describe("search", function()
    local SAMPLES = {
      of(7, "V::operator()", "main"), of(51, "V::operator[]", "main"),
      of(2, "[libz.so.1+0x4970]", "main"), of(30, "load_all", "main"), of(10, "load", "main"),
    }

    it("takes a name for a name, and says when a pattern is broken", function()
      page:show(SAMPLES)
      for text, verdict in pairs {
        ["V::operator()"] = "7.00%", ["[libz.so.1+0x4970]"] = "2.00%", ["[waiting]"] = "0.00%",
        operator = "58.00%", app = "0.00%", ["load.*"] = "40.00%", ["(load"] = "Broken pattern",
      } do
        assert.equal(verdict, page:search(text):sub(1, #verdict), text)
        page:press "Escape"
      end
      assert.equal("10.00% matched", page:search "load")
      page:click_on "#partly"
      assert.equal("40.00% matched", page:text "matched")
    end)

    it("steps from match to match, and zooms to one that is too thin to see", function()
      page:show { of(9000, "f", "a"), of(999, "f", "b"), of(1, "f", "c") }
      page:search "f"
      for _, step in ipairs {
        { "Enter", "90.00%" }, { "n", "9.99%" }, { "N", "90.00%" }, { "n", "9.99%" },
        { "n", "0.01%" },
      } do
        page:press(step[1])
        expect.contains(page:text "tip", "f\n" .. step[2])
      end
      expect.contains(page:text "summary", "zoomed to c")
      page:press "n"
      expect.contains(page:text "tip", "f\n90.00%")
    end)

    it("and a chosen function are undone by Back", function()
      page:show(SAMPLES)
      page:press "3"
      page:search "oper"
      page:press("Enter", "ArrowDown")
      assert.matches("^V::operator%(%)", page:text "details")
      page:back()
      assert.matches("^V::operator%[%]", page:text "details")
      page:back()
      assert.same({ "", 6 }, { page:text "matched", #page:rows_of("functions", 1) })
    end)
  end)

  describe("table", function()
    it("puts a function's own lines first, and has all within reach", function()
      local samples = { of(1e6, at("run", 99)), of(1e6, at("bare", nil, "/lib/libc.so")) }
      for line = 1, 20 do
        table.insert(samples, of(5e6, at("callee", 1), at("run", line)))
      end
      page:show(samples)
      page:press("3", "ArrowDown")
      assert.same({ "0.98%", "99.02%", "run", "1 ms", "101 ms" }, page:rows_of("functions", 5)[2])
      assert.same({ "0.98%", "0.98%", "a.c:99", "1 ms" }, page:rows_of("lines", 4)[1])
      page:evaluate "document.getElementById('more-lines').focus()"
      page:press "Enter"
      assert.equal(21, #page:rows_of("lines", 1))
      page:click_on "#functions tbody tr:last-child td"
      expect.contains(page:text "details", "No lines: libc.so has no debug information")
    end)

    it("leaves the browser its keys on a row", function()
      page:show { of(2, "f", "main") }
      page:press "3"
      page:click_on "#functions tbody td"
      assert.same({ true, true, true }, page:evaluate [[
        [{ key: "Tab" }, { key: "F5" }, { key: "c", ctrlKey: true }].map(given => document
          .activeElement.dispatchEvent(
            new KeyboardEvent("keydown", { ...given, bubbles: true, cancelable: true })))]])
      page:press("Tab", "Enter")
      expect.contains(page:text "tip", "f\n100.00%")
    end)

    it("has source only under --source, as text, and only of sampled lines", function()
      local markup = "<img src=x onerror=document.title='owned'></script>"
      box:write("a.c", "secret\n\t" .. markup .. "\r\n")
      expect.status(0, box:run("mkfifo", "pipe.c"))
      local samples = {
        of(2, { symbol = "f", file = box:path "a.c", line = 2 }),
        of(1, { symbol = "g", file = box:path "pipe.c", line = 1 }),
      }
      page:show(samples)
      assert.not_matches("onerror", box:read "flamegraph.html")
      page:show(samples, "flamegraph", { source = true })
      assert.not_matches("secret", box:read "flamegraph.html")
      page:press "3"
      assert.same({ markup }, page:rows_of("lines", 1)[2])
      assert.same({ "Flame graph", 0 }, page:evaluate "[document.title, document.images.length]")
      page:press "ArrowDown"
      expect.contains(page:text "details", "No source")
    end)
  end)

  it("tooltip has the line of that level of a recursion", function()
    page:show { of(1, at("f", 3), at("f", 5), at("f", 7)) }
    for depth, line in pairs { [2] = "a.c:7", [3] = "a.c:5", [4] = "a.c:3" } do
      expect.contains(page:tip_at(0.5, depth), line)
    end
  end)

  it("zoom holds in every view", function()
    page:show { of(3, "copy", "load", "main"), of(5, "copy", "save", "main"), of(2, "main") }
    page:click(page:place(0.1, 3))
    page:press("2", "ArrowDown")
    expect.contains(page:text "tip", "copy\n30.00%")
    page:press "3"
    assert.same({ "30.00%", "30.00%", "copy" }, page:rows_of("functions", 3)[1])
    page:press("4", "ArrowUp")
    expect.contains(page:text "tip", "load\n30.00%")
    page:press("Enter", "g")
    expect.contains(page:text "summary", "zoomed to load, 30.00%")
    expect.contains(page:text "tip", "load\n30.00%")
  end)

  it("menu collapses recursion, the kernel and a library", function()
    local function kernel(symbol)
      return { symbol = symbol, kernel = true }
    end
    page:show { of(1, kernel "copy", kernel "enter", at("inner", nil, "/lib/z.so"),
      at("outer", nil, "/lib/z.so"), "b", "a", "b", "a", "a", "main") }
    local function drawn()
      return table.concat(page:labels(), " ")
    end
    page:press("c", " ")
    assert.equal("all app main a b outer inner enter copy", drawn())
    page:press("Tab", " ")
    assert.equal("all app main a b outer inner enter", drawn())
    page:press("Tab", " ", "Escape", "3")
    assert.same({ "100.00%", "100.00%", "enter" }, page:rows_of("functions", 3)[1])
    page:press "1"
    assert.equal("all app main a b outer enter", drawn())
  end)

  it("runtime frames have their colour, their lines and a row for each file", function()
    box:write("draw.lua", [[
      local hp = require "hookperf"
      local function entry(file, weight)
        local frame = { runtime = "python", symbol = "run", file = file, line = 4 }
        local stack = { frame, { symbol = "main" } }
        return { comm = "app", weight = weight, samples = 1, stack = stack }
      end
      local file = assert(hp.output "flamegraph.html")
      hp.on("record_end", function()
        local one = { name = "n", entries = { entry("/a.py", 3), entry("/b.py", 1) } }
        require("hookperf.profile").flame_graph(file, { title = "", counted = "sample" }, { one })
      end)
    ]])
    expect.status(0, box:record("-s", "./draw.lua", "--", "true"))
    page:open()
    assert.same({ "warm", "purple" }, { page:color_at(0.5, 2), page:color_at(0.5, 3) })
    expect.contains(page:text "legend", "native code", "Python, Java")
    page:press "3"
    assert.same({ { "75.00%", "75.00%", "a.py:4" } }, page:rows_of("lines", 3))
    assert.equal(3, #page:rows_of("functions", 1))
  end)

  describe("diff", function()
    it("compares a chosen thread with the same thread of the base", function()
      box:write("base", "app;f 10\napp;g 30\nold;h 60\n")
      local new = { comm = "new", period = 9e6, stack = { "k" } }
      page:show({ of(3e6, "f"), of(1e6, "g"), new }, "diff", { base = box:path "base" })
      page:go "view=table&thread=name-app"
      assert.same({ "75.00%", "75.00%", "+50.00%", "+50.00%", "f", "", "25.00%" },
        page:rows_of("functions", 7)[1])
      page:go "view=table&thread=name-old"
      assert.same({ { "", "", "-100.00%", "-100.00%", "h", "gone", "100.00%" } },
        page:rows_of("functions", 7))
      page:press "1"
      expect.contains(page:text "summary", "only the base has it")
      page:go "view=table&thread=name-new"
      assert.same({ { "100.00%", "100.00%", "+100.00%", "+100.00%", "k", "new", "" } },
        page:rows_of("functions", 7))
    end)

    it("has the largest loss first among many functions", function()
      local samples = {}
      for i = 1, 600 do
        samples[i] = of(1, "f" .. i)
      end
      box:write("base", "app;lost 1\n")
      page:show(samples, "diff", { base = box:path "base" })
      page:press "3"
      assert.equal("lost", page:rows_of("functions", 5)[1][5])
    end)
  end)

  describe("strip", function()
    it("divides a wait among the stretches that it spans", function()
      local run = support.start("flamegraph", { output = box:path "flamegraph.html", wall = true })
      run:fire("exec", { comm = "a" })
      run:fire("switch", { out = false })
      run:sample { time = 10e6, comm = "a", stack = { "work" } }
      run:sample { event = "context-switches", time = 10e6, comm = "a", stack = { "poll" } }
      run:fire("switch", { out = true })
      run:fire("switch", { time = 110e6, out = false })
      support.finish(run)
      page:open()
      page:go "time=30ms,55ms"
      expect.contains(page:text "summary", "wall: 25 ms", "100.00% waiting", "0.030 s to 0.055 s")
      page:go "time=0ms,20ms"
      expect.contains(page:text "summary", "wall: 20 ms", "50.00% waiting")
    end)

    it("keeps uneven weights exact in the coarse slices of a day", function()
      local samples, HOUR = {}, 3600e9
      for i = 1, 2400 do
        samples[i] = { event = "cycles", time = i * HOUR / 100, period = i, stack = { "f" } }
      end
      page:show(samples)
      assert.is_true(tonumber(box:read("flamegraph.html"):match '"count":(%d+)') <= 513)
      page:go(("time=0ms,%dms"):format(2 ^ 25)) -- the end of a slice, after 932 samples
      expect.contains(page:text "summary", "434,778 in 932 samples")
    end)

    it("has fewer slices where many stacks are in each, and loses no weight", function()
      box:write("draw.lua", [[
        local hp, profile = require "hookperf", require "hookperf.profile"
        local file, all = assert(hp.output "flamegraph.html"), profile.tally(nil, nil, true)
        hp.on("record_end", function()
          local measure, who, stacks = { name = "n", rank = 1 }, { comm = "app" }, {}
          for n = 0, 512 * 3000 - 1 do
            stacks[n % 3000] = stacks[n % 3000] or { { symbol = "f" .. n } }
            all.add(measure, who, stacks[n % 3000], 0.5, 1, nil, math.floor(n / 3000) * 1e6)
          end
          profile.flame_graph(file, { title = "", counted = "sample" }, all.profiles)
        end)
      ]])
      expect.status(0, box:record("-s", "./draw.lua", "--", "true"))
      assert.is_true(#box:read "flamegraph.html" < 2 ^ 20)
      page:open()
      page:go "time=0ms,128ms"
      expect.contains(page:text "summary", "n: 192,000 in 384,000 samples")
    end)
  end)

  it("jobs can be done by keyboard, in the dark and at 400 px", function()
    local samples = {}
    for i = 0, 99 do
      samples[i + 1] = of(1e6, at(i < 50 and "start_up" or "serve_requests", 3), at("main", 9))
      samples[i + 1].time = i * 1e6
    end
    page:show(samples)
    page:set_scheme "dark"
    page:resize(400, 700)
    page:press "t"
    assert.equal("strip", focused())
    for _ = 1, 15 do
      page:press "Shift+ArrowLeft"
    end
    expect.contains(page:text "summary", "42 ms in 42 samples")
    page:press("PageDown", "PageDown", "ArrowRight", "Enter", "ArrowUp", "ArrowUp", "Enter")
    page:press "ArrowUp"
    expect.contains(page:text "tip", "serve_requests\n", "100.00%: 39 ms")
    page:screenshot(sandbox.build .. "/flamegraph-narrow.png")

    -- A zoom's caller has light letters on a dark box, and the marked box a light edge.
    local function brightest(depth, rise, height)
      local _, y, area = page:place(0, depth)
      local read = "Math.max(...document.getElementById('graph').getContext('2d').getImageData("
        .. "0, %d, 40, %d).data.filter((_, i, all) => i %% 4 === 2 && all[i + 1] > 200))"
      return page:evaluate(read:format(y - area.y - rise, height))
    end
    assert.is_true(brightest(1, 10, 10) > 200)
    assert.is_true(brightest(3, 16, 1) > 200)

    page:press "f"
    local name = page:area_of "#functions td.name"
    assert.is_true(name.width > 150 and name.right <= 400)
    assert.equal("serve_requests", page:rows_of("functions", 3)[1][3])
    assert.is_true(page:evaluate [=[[...document.querySelectorAll("td")]
      .every(cell => cell.scrollWidth <= cell.clientWidth)]=])
    assert.equal(400, page:evaluate "document.documentElement.scrollWidth")
    page:screenshot(sandbox.build .. "/flamegraph-narrow-table.png")
  end)
end)
