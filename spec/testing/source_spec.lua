local needs = require "spec.support.needs"
local expect = require "spec.support.expect"
local sandbox = require "spec.support.sandbox"
local support = require "spec.testing.support"

describe("source = true under the harness", function()
  local box = sandbox.each(before_each, after_each)
  local SHOW = [[
    local function show(frames)
      local parts = {}
      for i, f in ipairs(frames) do
        local line = f.line and ":" .. f.line or ""
        parts[i] = (f.inlined and "+" or "") .. (f.symbol or "?") .. line
      end
      return table.concat(parts, ";")
    end
    local SOURCE = { source = true }
  ]]
  local STACK = {
    { symbol = "min", inlined = true, file = "algo.h", line = 3 },
    { symbol = "sort", signature = "sort(int*)", file = "sort.cc", line = 7, dso = "/bin/app",
      build_id = "abcd", file_offset = 4100, function_start = 0, map_start = 8192, map_end = 16384,
      map_offset = 4096 },
    "main",
  }

  local function printing(expressions)
    local hook = ('hp.on("sample", function(s) print(%s) end)'):format(expressions)
    return support.start(box, SHOW .. hook)
  end

  it("shows a spec's inlined frames only to those who ask", function()
    local run = printing [[s.symbol, show(s:stack()), show(s:stack(SOURCE)),
      show(hp.stack(s.stack_id, {}, SOURCE)), show(select(2, hp.symbolize(s.ip, s.pid, SOURCE)))]]
    run:sample { stack = STACK }
    support.printed(run, "sort sort;main +min:3;sort:7;main +min:3;sort:7;main +min:3;sort:7")
  end)

  it("leaves a spec's lines out for those who want none", function()
    local run = printing "show(hp.stack(s.stack_id, {}, { source = true, lines = false }))"
    run:sample { stack = STACK }
    support.printed(run, "sort;main")
  end)

  it("gives an inlined frame the place of the function that it is in", function()
    local run = support.start(box, [[hp.on("sample", function(s)
      for _, f in ipairs(s:stack { source = true }) do
        print(f.addr == s.ip, f.file, f.signature, f.dso, f.build_id, f.file_offset,
          f.function_start, f.map_start, f.map_end, f.map_offset)
      end
    end)]])
    run:sample { stack = STACK }
    support.printed(
      run,
      "true algo.h nil /bin/app abcd 4100 0 8192 16384 4096",
      "true sort.cc sort(int*) /bin/app abcd 4100 0 8192 16384 4096",
      "false nil nil nil nil nil nil nil nil nil"
    )
  end)

  it("takes two lines of a function for two stacks", function()
    local run = printing "s.stack_id, show(s:stack(SOURCE))"
    for _, line in ipairs { 1, 2, 1 } do
      run:sample { stack = { { symbol = "f", line = line } } }
    end
    support.printed(run, "1 f:1", "2 f:2", "1 f:1")
  end)

  it("refuses a stack that ends with an inlined frame", function()
    local run = printing "s.symbol"
    support.raises("ends with an inlined frame", run.sample, run, { stack = { STACK[1] } })
  end)

  it("sees in run:replay what hookperf replay sees", function()
    needs.perf_events()
    expect.status(0, box:record("-e", "cpu-clock:u", "-g", "--", sandbox.workload "inlined"))
    local run = support.load(box, SHOW .. [[
      hp.on("sample", function(s) print(show(s:stack(SOURCE)), show(s:stack())) end)
    ]])
    run:replay(box:path "perf.data")
    expect.contains(run:output(), "+work::middle:")
    expect.output(run:output(), box:hookperf("replay", "-s", "script.lua"))
  end)
end)
