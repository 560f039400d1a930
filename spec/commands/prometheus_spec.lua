local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local session = require "spec.repl.session"
local shell = require "spec.support.shell"
local support = require "spec.hooks.support"

local LSEEK = "syscalls:sys_enter_lseek"

describe("a Prometheus file", function()
  local box = sandbox.each(before_each, after_each)

  -- The values by series, without the common prefix. No series may be there twice.
  local function read()
    local values = {}
    for series, value in ("\n" .. box:read "out.prom"):gmatch "\nhookperf_([^\n]*) (%S+)" do
      assert.is_nil(values[series], series)
      values[series] = tonumber(value)
    end
    return values
  end

  -- Each of the `steps` runs at a tick of its own. Gives what the file held after each, and stderr.
  local function written(declarations, steps)
    box:write("script.lua", ([[
      local hp = require "hookperf"
      hp.prometheus %q
      %s
      local steps = { function() %s end }
      hp.every(4.9, function() table.remove(steps, 1)() end)
    ]]):format(box:path "out.prom", declarations, table.concat(steps, " end, function() ")))
    local run, files = support.start(box:path "script.lua"), {}
    for i = 1, #steps do
      run:advance(5)
      files[i] = read()
    end
    return files, select(2, support.finish(run))
  end

  it("has each kind of aggregation from the kernel, with exact sums #guest #oldest", function()
    kernel.needs_kernel()
    local code = "count(comm) hist(offset, fd) summary(offset) percentiles(offset + 0)"
    local work = recipes.steps "numbered 100"
    expect.status(0, box:hookperf("trace", "--prometheus", "out.prom", LSEEK, code, work))
    local values, name = read(), "syscalls_sys_enter_lseek"
    for series, value in pairs {
      ['_total{comm="steps"}'] = 100,
      ['_offset_bucket{fd="999",le="63"}'] = 63,
      ['_offset_bucket{fd="999",le="1099511627775"}'] = 100,
      ['_offset_bucket{fd="999",le="+Inf"}'] = 100,
      ['_offset_sum{fd="999"}'] = 5050,
      ["_offset_2_count"] = 100,
      ["_offset_2_sum"] = 5050,
      ['_offset_0_bucket{le="53"}'] = 53,
      ["_offset_0_sum"] = 5050,
    } do
      assert.equal(value, values[name .. series], series)
    end
    assert.equal(0, values['lost_total{file="out.prom"}'])
  end)

  it("has base units, even buckets, and labels that stay text", function()
    local values = written([[
      local time = hp.sum("Busy time!", { unit = "ns", labels = "comm" })
      local sizes = hp.hist("sent bytes", { unit = "bytes", step = 10, max = 20 })
      local hidden = hp.sum("hidden", { metric = false })
    ]], { [[
      time:by('"\n\255'):add(1e9) time:by('"\\x0a\\xff'):add(5e8) time:by(""):add(1e9) time:add(1e9)
      time:by("a", 2):add(1) sizes:add(9) sizes:add(10) sizes:add(99) hidden:add()
    ]] })[1]
    assert.same({
      [ [[busy_time_seconds_total{comm="\"\\x0a\\xff"}]] ] = 1.5,
      ["busy_time_seconds_total"] = 2,
      ['busy_time_seconds_total{comm="a",key2="2"}'] = 1e-9,
      ['sent_bytes_bucket{le="-1"}'] = 0,
      ['sent_bytes_bucket{le="9"}'] = 1,
      ['sent_bytes_bucket{le="19"}'] = 2,
      ['sent_bytes_bucket{le="+Inf"}'] = 3,
      ["sent_bytes_sum"] = 118,
      ["sent_bytes_count"] = 3,
      ['lost_total{file="out.prom"}'] = 0,
    }, values)
  end)

  it("keeps what is drained, deleted or taken away", function()
    local files, stderr = written('local sum, hist = hp.sum "s", hp.hist "h"', {
      "sum:by(1):add(5) hist:add(3) sum:drain() sum:by(1):add(1)",
      "sum:by(1):add(1) sum:delete(1) sum:delete(2) hist:drain() hist:add(3)",
      "sum:by(1):add(-4)",
      "sum:by(1):add(1)",
    })
    for i, total in ipairs { 6, 7, 7, 8 } do
      assert.equal(total, files[i]['s_total{key1="1"}'])
    end
    assert.same({ 2, 6 }, { files[4]['h_bucket{le="3"}'], files[4].h_sum })
    assert.is_nil(files[4]['s_total{key1="2"}'])
    expect.contains(stderr, "hookperf_s_total cannot fall")
  end)

  it("bounds the series, and loses no count to that", function()
    local files, stderr = written('local sum = hp.sum("s", { labels = "n" })', {
      "for n = 1, 1500 do sum:by(n):add() end sum:drain()",
      "for n = 1, 3000 do sum:by(n):add() end",
    })
    assert.same({ 2, 2500 }, { files[2]['s_total{n="1000"}'], files[2]['s_total{n="[other]"}'] })
    assert.equal(1001, select(2, box:read("out.prom"):gsub("\nhookperf_s_total", "")))
    expect.contains(stderr, "has 1000 sets of labels")
  end)

  it("goes on counting across reloads, also one that starts an aggregation afresh", function()
    kernel.needs_kernel()
    local source = [[
      local calls = hp.sum("calls", { size = %d })
      hp.kernel("syscalls:sys_enter_getppid", function() calls:add() end)
    ]]
    local work = "getppid 3 say a await 1 getppid 4 say b await 2 getppid 5"
    local run = session.start(box, source:format(1), work, "--prometheus", "out.prom")
    run.process:wait_for "a\n"
    run:ask ".reload"
    box:write("1", "")
    run.process:wait_for "b\n"
    run:rewrite(source:format(2))
    run:ask ".reload"
    run.process:signal "USR1"
    shell.wait_until(function() return box:exists "out.prom" and read().calls_total == 7 end, "7")
    box:write("2", "")
    expect.contains(expect.status(0, run.process:wait()).stdout, "calls: 5\n")
    assert.equal(12, read().calls_total)
  end)

  it("is kept for a tool, which prints what it always does", function()
    kernel.needs_kernel()
    local flags = { "--prometheus", "out.prom", recipes.steps "getppid 7" }
    assert.matches("^syscall ", expect.status(0, box:hookperf("syscalls", flags)).stdout)
    assert.equal(7, read()['syscall_latency_seconds_count{syscall="getppid"}'])
    expect.output("", box:hookperf("metrics", flags))
    assert.same({ 0, false }, { read().missed_samples_total, box:exists "hookperf.prom" })
  end)

  it("is refused before the command runs, if it cannot be written or would be empty", function()
    needs.perf_events()
    local function try(path, code)
      return box:record("--prometheus", path, "--lua", code, "touch", "ran")
    end
    expect.refusal(try("absent/out.prom", 'hp.sum "s"'), "absent/out.prom", "with --prometheus")
    expect.refusal(try("out.prom", "hp.sum()"), "no aggregation with a name")
    for _, labels in ipairs { '"le"', '"a-b"', '{ "a", "a" }', '{ a = "b" }', "7", '"key2"' } do
      expect.refusal(try("out.prom", ("hp.sum('s', { labels = %s })"):format(labels)), "a label")
    end
    assert.same({}, recipes.files(box, "^[ro]"))
  end)
end)
