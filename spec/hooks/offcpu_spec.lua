local support = require "spec.hooks.support"

describe("offcpu", function()
  local SITE = { comm = "db", pid = 7, user_stack = 1, kernel_stack = 2 }

  local function start(settings)
    local run, kernel = support.start("offcpu", settings), {}
    for i, name in ipairs { "bpf_prog_1_on_switch", "bpf_trace_run4", "schedule", "pipe_read" } do
      kernel[i] = { symbol = name, kernel = true }
    end
    run.maps.stacks:put_stack(1, { "read", "main" })
    run.maps.stacks:put_stack(2, kernel)
    run.maps.totals:set(SITE, { nanoseconds = 3e9, count = 2 })
    return run
  end

  it("adds the sleeps that are still going on", function()
    local run = start()
    run.maps.sleeping:set(8, { site = SITE, since = 1e9 })
    run:advance(5)
    local row = support.row(support.finish(run), "db")
    assert.same({ "7 s", "3", "db", "pipe_read", "read < main" }, row)
  end)

  it("leaves its own frames out", function()
    local stacks = support.finish(start { format = "folded" })
    assert.equal("db;main;read;pipe_read;schedule 3000000000\n", stacks)
  end)

  it("counts the time of a stack that found no room", function()
    local run = start { format = "folded" }
    run.maps.totals:set({ comm = "x", user_stack = -17, kernel_stack = 2 }, { nanoseconds = 5 })
    local stacks, remarks = support.finish(run)
    assert.matches("x;[missing stack];pipe_read;schedule 5\n", stacks, 1, true)
    assert.matches("raise --set stacks", remarks, 1, true)
  end)

  it("keeps apart two programs of one process that have the same addresses", function()
    local run = start { format = "folded" }
    run:advance(0.5)
    run:fire("exec", { pid = 7, comm = "next" })
    run:advance(1)
    local site = { comm = "next", pid = 7, user_stack = 1, kernel_stack = 2 }
    run.maps.stacks:put_stack(1, { "new" })
    run.maps.totals:set(site, { nanoseconds = 5, count = 1, since = 1e9 })
    assert.matches("next;new;pipe_read;schedule 5\n", (support.finish(run)), 1, true)
  end)

  it("draws a flame graph", function()
    local page = support.finish(start { format = "flamegraph", output = "-" })
    assert.matches('["kernel","pipe_read"', page, 1, true)
  end)
end)
