local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local page_for = require "spec.consumers.page"
local sandbox = require "spec.support.sandbox"

describe("the page of a recording", function()
  local page, box = page_for(before_each, after_each, setup, teardown)

  local function tool(name, ...)
    return expect.status(0, box:hookperf(name, "-i", "perf.data", ...)).stdout
  end

  local function record(...)
    needs.perf_events()
    expect.status(0, box:hookperf("flamegraph", "--save", "perf.data", ...))
    page:open()
  end

  local function record_phases(...)
    record({ ... }, "--", sandbox.workload "phases")
  end

  -- The cells of each row of a table that a tool has printed.
  local function cells_of(text)
    local rows = {}
    for line in text:gmatch "\n *(%d[^\n]*)" do
      rows[#rows + 1] = {}
      for cell in (line .. "  "):gmatch "(.-)  +" do
        table.insert(rows[#rows], cell)
      end
    end
    return rows
  end

  -- The name and the shares of each row, in one order.
  local function normalized(rows, shares_at, name_at)
    local list = {}
    for i, row in ipairs(rows) do
      list[i] = { name = row[name_at or #row] }
      for j, at in ipairs(shares_at) do
        list[i][j] = tonumber((row[at]:gsub("%%", ""))) or 0
      end
    end
    table.sort(list, function(a, b)
      return a.name < b.name or a.name == b.name and a[1] + a[#a] < b[1] + b[#b]
    end)
    return list
  end

  -- C rounds a half to even and JavaScript rounds it up, so the last digit may differ.
  local function assert_rows(expected, got)
    assert.is_true(#expected > 0)
    for i = 1, math.max(#expected, #got) do
      assert.equal((expected[i] or {}).name, (got[i] or {}).name)
      for j, share in ipairs(expected[i]) do
        assert.near(share, got[i][j], 0.011, expected[i].name)
      end
    end
  end

  -- The cells of a table of the page, with whole names.
  local function table_of(id)
    page:evaluate(("document.getElementById('more-%s')?.click()"):format(id))
    return page:evaluate(([[[...document.querySelectorAll('#%s tr:has(.share):has(td)')].map(
      row => [...row.cells].map(cell => cell.title || cell.textContent))]]):format(id))
  end

  local function assert_table_is_top(...)
    local top = cells_of(tool("top", "--rows", 500, ...))
    assert_rows(normalized(top, { 1, 3 }), normalized(table_of "functions", { 1, 2 }, 3))
  end

  -- The share of the folded stacks for which `test(";main;work;")` holds.
  local function folded_share(test, ...)
    local part, whole = 0, 0
    for stack, weight in tool("folded", ...):gmatch "([^\n]*) (%d+)\n" do
      local frames = stack:gsub("^[^;]*", "") .. ";"
      part, whole = part + (test(frames) and weight or 0), whole + weight
    end
    return 100 * part / whole
  end

  local function having(name)
    return function(frames) return frames:find(";" .. name .. ";", 1, true) end
  end

  local function assert_share(expected, text)
    assert.is_true(expected > 0)
    assert.near(expected, tonumber(text:match "([%d.]+)%%"), 0.006, text)
  end

  local function assert_search(name, ...)
    assert_share(folded_share(having(name), ...), page:search(name))
    page:press "Escape"
  end

  local function choose_function(name)
    page:press "3"
    page:search(name)
    page:press "Enter"
    page:click_on "#functions tbody tr td"
  end

  local function stretch()
    return assert(page:evaluate("location.hash"):match "time=([^&]*)")
  end

  it("has the table, the callers and the lines of top", function()
    record_phases()
    page:press "3"
    assert_table_is_top()
    local by_line = cells_of(tool("top", "--by", "line", "--rows", 5000))
    for _, name in ipairs { "descend", "relay", "V::operator[]" } do
      choose_function(name)
      local callers = cells_of(tool("top", "--callers", name))
      assert_rows(normalized(callers, { 3 }, 4), normalized(table_of "callers", { 1 }, 2))
      local expected, lines = {}, table_of "lines"
      for _, row in ipairs(by_line) do
        expected[#expected + 1] = row[5] == name and row or nil
      end
      for _, row in ipairs(lines) do
        row[3] = row[3]:match "[^/]*$"
      end
      assert_rows(normalized(expected, { 1, 3 }, 4), normalized(lines, { 1, 2 }, 3))
      page:press "Escape"
    end
  end)

  it("has the shares of folded in each graph and each search", function()
    record_phases()
    local stripped = assert(tool("folded"):match "%[libz[^;]*%+0x%x+%]")
    for _, name in ipairs { "V::operator()", "V::operator[]", "descend", stripped } do
      assert_search(name)
    end
    page:search "first_phase"
    page:press "Enter"
    assert_share(folded_share(having "first_phase"), page:text "tip")

    page:press("Escape", "2", "ArrowDown")
    local hottest = page:text("tip"):match "[^\n]*"
    local ending = ";" .. hottest .. ";"
    assert_share(folded_share(function(frames) return frames:sub(-#ending) == ending end),
      page:text "tip")

    choose_function "V::operator()"
    page:press("4", "ArrowUp")
    assert.matches("^descend\n", page:text "tip")
    assert_share(folded_share(having "descend;V::operator()"), page:text "tip")
    page:press "Escape"
    choose_function "first_phase"
    page:press("4", "ArrowDown")
    assert.matches("^descend\n", page:text "tip")
    assert_share(folded_share(having "first_phase;descend"), page:text "tip")
  end)

  it("gives each phase its own function, and agrees with top on a stretch and a thread", function()
    record_phases()
    page:press "3"
    -- On a loaded machine the pause may be anywhere, so the samples say where it is.
    box:write("pause.lua", [[
      local hp = require "hookperf"
      local last
      hp.on("sample", function(s)
        for _, frame in ipairs(s:stack()) do
          last = frame.symbol == "first_phase" and s.time or last
        end
      end)
      hp.on("record_end", function() print((last + 50e6) / hp.now()) end)
    ]])
    local pause = tonumber(tool("replay", "-s", "./pause.lua"))
    local lane = page:area_of ".lane canvas"
    for edge, phase in pairs { [lane.left + 1] = "first_phase", [lane.right] = "second_phase" } do
      page:drag(lane.left + pause * lane.width, edge, lane.top + 5)
      assert.same({ phase }, { page:text("functions"):match "%l+_phase" })
      assert.equal(1, select(2, page:text("functions"):gsub("_phase", "")))
      assert_table_is_top("--time", stretch())
    end

    page:drag(lane.left + pause * lane.width, lane.right, lane.top + 5)
    page:click_on ".lane button[title^=packer]"
    local tid = page:evaluate("location.hash"):match "tid%-(%d+)"
    local filter = 'require("hookperf").on("filter", function(s) return s.tid == %d end)'
    box:write("thread.lua", filter:format(tid))
    assert_table_is_top("--time", stretch(), "-s", "./thread.lua")
    page:press "1"
    assert_search("pack", "--time", stretch(), "-s", "./thread.lua")
    page:press "3"
    assert_table_is_top("-s", "./thread.lua")
  end)

  it("agrees with top on waits", function()
    needs.root()
    record_phases "--wall"
    assert_search("[waiting]", "--wall")
    page:press "3"
    local top = cells_of(tool("top", "--wall", "--rows", 500))
    assert_rows(normalized(top, { 1, 3, 4 }), normalized(table_of "functions", { 1, 2, 3 }, 4))
    page:press "1"
    page:screenshot(sandbox.build .. "/flamegraph-wall.png")
  end)

  it("keeps every self and total when recursion is collapsed", function()
    record_phases()
    page:go "view=table&collapse=recursion"
    assert_table_is_top()
  end)

  it("agrees with top on Python's functions", function()
    box:write("fib.py", "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(30)\n")
    record("--no-runtimes", "--", needs.python_with_perf(), "-X", "perf", "fib.py")
    local name = assert(tool("folded"):match "py::fib:[^;]*")
    assert_search(name)
    choose_function(name)
    local callers = cells_of(tool("top", "--callers", name))
    assert_rows(normalized(callers, { 3 }, 4), normalized(table_of "callers", { 1 }, 2))
    expect.contains(page:text "details", "No lines: its runtime gave only the name")
    os.remove(("/tmp/perf-%s.map"):format(page:text("thread"):match "process (%d+)"))
  end)

  it("has the terminal's figures in a diff, by share and by weight", function()
    record_phases()
    box:write("base", tool("folded", "--time", ",100ms") .. "phases;main;gone 7000000\n")
    for _, flags in ipairs { {}, { "--absolute" } } do
      local printed = cells_of(tool("diff", "--base", "base", "--rows", 500, flags))
      page:open "diff.html"
      page:press "3"
      assert_rows(normalized(printed, { 1, 2, 3, 4, 5, 6 }),
        normalized(table_of "functions", { 7, 1, 3, 8, 2, 4 }, 5))
    end
    page:screenshot(sandbox.build .. "/flamegraph-diff.png")
  end)
end)
