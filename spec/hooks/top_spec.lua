local support = require "spec.hooks.support"

describe("top", function()
  it("ranks functions by period, and tells namesakes apart by file", function()
    local report = support.feed("top", { rows = 2 }, {
      { symbol = "init", dso = "/bin/a", period = 10 },
      { symbol = "init", dso = "/bin/a", period = 10 },
      { symbol = "init", dso = "/lib/b.so", period = 75 },
      { period = 5 },
    })
    assert.equal([[
cpu-clock: 4 samples
 share  samples  file  function
75.00%        1  b.so  init
20.00%        2  a     init
]], report)
  end)

  it("ranks cgroups by their paths, and says if the samples have none", function()
    local samples = { { cgroup = "/a", period = 1 }, { cgroup = "/b", period = 3 } }
    local report, said = support.feed("top", { by = "cgroup" }, samples)
    assert.same({ { "75.00%", "1", "/b" }, "" }, { support.row(report, "/b"), said })
    assert.matches("%-%-all%-cgroups", (select(2, support.feed("top", { by = "cgroup" }, { {} }))))
  end)

  it("says how much of a CPU a clock's samples come to, without the idle task's", function()
    local run = support.start("top", {})
    run:sample { symbol = "work", period = 1e8 }
    run:sample { symbol = "halt", period = 9e8, pid = 0, comm = "swapper" }
    run:sample { event = "cycles", symbol = "work", period = 1e8 }
    run:advance(2)
    local report = support.finish(run)
    assert.matches("^cpu%-clock: 2 samples, 0.050 CPUs utilized over 2 s\n", report)
    assert.matches("\ncycles: 1 samples\n", report)
  end)

  it("says that a function without lines is the kernel's", function()
    local report = support.feed("top", { by = "line" }, {
      { stack = { { symbol = "do_futex", kernel = true } } },
    })
    assert.same({ "100.00%", "1", "[kernel]", "do_futex" }, support.row(report, "do_futex"))
  end)

  it("gives each event a table", function()
    local report = support.feed("top", {}, {
      { event = "cycles", symbol = "f", period = 900 },
      { event = "faults", symbol = "g" },
    })
    assert.matches("^cycles: .*100.00%%[^\n]* f\n\nfaults: .*100.00%%[^\n]* g\n$", report)
  end)

  it("lets no name reach the terminal bare", function()
    assert.matches("\\x1b[2J", support.feed("top", {}, { { symbol = "\27[2J" } }), 1, true)
  end)

  it("says when there is nothing", function()
    assert.matches("there are no samples", (select(2, support.feed("top", {}, {}))))
  end)

  local function frame(symbol, line, more)
    more = more or {}
    more.symbol, more.line, more.file, more.dso = symbol, line, line and "/src/a.cc", "/bin/a"
    return more
  end

  local MAIN = frame("main", 30)
  local SAMPLES = {
    { period = 50, stack = { frame("mix", 3, { inlined = true }), frame("hash", 11), MAIN } },
    { period = 20, stack = { frame("mix", 4, { inlined = true }), frame("hash", 11), MAIN } },
    { period = 20, stack = { frame("hash", 12), frame("hash", 13), frame("load", 21), MAIN } },
    { period = 10, stack = { frame("load"), MAIN }, pid = 8, comm = "child" },
  }

  it("has totals, in which a recursive function counts once", function()
    assert.equal([[
cpu-clock: 4 samples
  self  samples    total  file  function
70.00%        2   70.00%  a     mix
20.00%        1   90.00%  a     hash
10.00%        1   30.00%  a     load
 0.00%        0  100.00%  a     main
]], (support.feed("top", {}, SAMPLES)))
    assert.matches("function\n[^\n]*main\n", (support.feed("top", { sort = "total" }, SAMPLES)))
  end)

  it("gives an inlined function's share to its caller when told to", function()
    local report = support.feed("top", { inline = false }, SAMPLES)
    assert.same({ "90.00%", "3", "90.00%", "a", "hash" }, support.row(report, "hash"))
    assert.is_nil(report:find "mix")
  end)

  it("ranks lines, files and processes", function()
    local function row(by, text)
      return support.row(support.feed("top", { by = by }, SAMPLES), text)
    end
    assert.same({ "50.00%", "1", "50.00%", "a.cc:3", "mix" }, row("line", "mix"))
    assert.same({ "10.00%", "1", "10.00%", "?", "load" }, row("line", "?"))
    assert.same({ "90.00%", "3", "100.00%", "/src/a.cc" }, row("file", "/src"))
    assert.same({ "10.00%", "1", "8", "child" }, row("process", "child"))
  end)

  it("lists a function's callers, and suggests a name for one that is absent", function()
    local report = support.feed("top", { callers = "hash" }, SAMPLES)
    assert.matches("^hash is in 90.00%% of cpu%-clock\n", report)
    assert.same({ "77.78%", "2", "70.00%", "main" }, support.row(report, "main"))
    assert.same({ "22.22%", "1", "20.00%", "load", "main" }, support.row(report, "load"))
    assert.matches("did you mean: hash", (support.feed("top", { callers = "HAS" }, SAMPLES)))
  end)

  it("keeps overloads apart among the callers", function()
    local function from(period, signature)
      return { period = period, stack = { "copy", { symbol = "put", signature = signature } } }
    end
    local samples = { from(3, "put(int)"), from(1, "put()") }
    local report = support.feed("top", { callers = "copy" }, samples)
    assert.same({ "75.00%", "1", "75.00%", "put(int)" }, support.row(report, "put(int)"))
  end)

  it("tells overloads and stripped functions apart, and drops symbol versions", function()
    local function leaf(period, members)
      return { period = period, stack = { members } }
    end
    local report = support.feed("top", {}, {
      leaf(7, { symbol = "put", signature = "put(int)" }),
      leaf(6, { symbol = "put", signature = "put(char const*)" }),
      leaf(3, { symbol = "get", signature = "get(int)" }),
      leaf(2, { symbol = "get", signature = "get(int) [clone .cold]" }),
      leaf(4, { symbol = "read@@GLIBC_2.34" }),
      leaf(3, { symbol = "memcpy@plt" }),
      leaf(2, { dso = "/lib/libz.so.1", function_start = 0x1230 }),
      leaf(1, { dso = "/lib/libz.so.1", function_start = 0x4560 }),
    })
    assert.equal(
      "put(int) put(char const*) get read memcpy@plt [libz.so.1+0x1230] [libz.so.1+0x4560] ",
      (report:gsub("^.-function\n", ""):gsub("[^\n]*  ([^\n]+)\n", "%1 ")))
  end)
end)
