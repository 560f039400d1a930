-- Samples on their way through many hooks, once those are compiled.
local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local replay = require("spec.replay.support").replay
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local SAMPLES = 20000

local records = {}
for i = 1, SAMPLES do
  records[i] = build.sample(i * 1000, { ip = i })
end
local FILE = build.file(records)

describe("many hooks", function()
  local box = sandbox.each(before_each, after_each)

  before_each(function() box:write("perf.data", FILE) end)

  it("run in order for each sample, until a filter drops it", function()
    local script = [[
      local expected, sample, wrong, calls = 1, 1, 0, 0
      for i = 1, 100 do
        hp.on(i <= 50 and "filter" or "sample", function(s, ctx)
          wrong = wrong + ((ctx == expected and s.ip == sample) and 0 or 1)
          local drops = i <= 50 and sample % 100 == i
          calls, expected = calls + 1, expected + 1
          if drops or i == 100 then expected, sample = 1, sample + 1 end
          return not drops
        end, { ctx = i })
      end
      hp.on("record_end", function(rec) print(wrong, calls, rec.samples, rec.dropped) end)
    ]]
    local calls = SAMPLES / 100 * (50 * 100 + 50 * 51 / 2)
    expect.output(("0\t%d\t10000\t10000\n"):format(calls), replay(box, script))
  end)

  -- Twenty hooks that count their calls. The tenth runs `deed` at sample 15,000.
  local function with_deed(deed, ...)
    local script = [[
      local calls, handles = {}, {}
      for i = 1, 20 do
        calls[i] = 0
        handles[i] = hp.on("sample", function(s)
          calls[i] = calls[i] + 1
          if i == 10 and s.ip == 15000 then %s end
        end)
      end
      hp.on("record_end", function(rec) print(calls[9], calls[10], calls[11], rec.samples) end)
    ]]
    return replay(box, script:format(deed), ...)
  end

  it("lose no sample to one that fails or runs too long", function()
    for _, deed in ipairs { "error 'no'", "while true do end" } do
      local result = expect.status(123, with_deed(deed, "--hook-timeout", "200ms"))
      assert.equal("20000\t15000\t20000\t20000\n", result.stdout)
    end
  end)

  it("do not call one that an earlier one has just removed", function()
    expect.output("20000\t20000\t14999\t20000\n", with_deed "handles[11]:remove()")
  end)

  it("all see the sample at which one stops the run, and no later one", function()
    expect.output("15000\t15000\t15000\t15000\n", with_deed "hp.stop()")
  end)

  it("go on when a script switches the compiler off", function()
    expect.output("20000\t20000\t20000\t20000\n", with_deed "jit.off() jit.flush()")
  end)

  -- The interpreter allocates to read a sample, and compiled code does not.
  local function bytes_for_each_sample(hooks, extra)
    local script = [=[
      local BRANCHY = [[local n = 0 return function(s)
        local k = s.ip %% %d
        if k == 0 then n = n + s.cpu elseif k %% 2 == 1 then n = n - s.tid else n = n + 1 end
      end]]
      for i = 1, HOOKS do
        hp.on("sample", loadstring(BRANCHY:format(i % 7 + 3))())
        if i == 1 then EXTRA end
      end
      local before
      hp.every(0.015, function()
        collectgarbage "stop"
        before = collectgarbage "count"
      end)
      hp.every(0.0199, function() print((collectgarbage "count" - before) * 1024 / 4900) end)
    ]=]
    local code = script:gsub("%u+", { HOOKS = hooks, EXTRA = extra or "" })
    return tonumber(expect.status(0, replay(box, code)).stdout)
  end

  it("are all compiled, whatever their number and their branches", function()
    for _, hooks in ipairs { 1, 2, 15, 20, 32, 100 } do
      assert.is_true(bytes_for_each_sample(hooks) < 16, hooks .. " hooks")
    end
  end)

  it("stay compiled beside one that cannot be", function()
    local closure = "hp.on('sample', function(s) return function() return s end end)"
    local beside_one = bytes_for_each_sample(1, closure)
    assert.is_true(beside_one > 16)
    assert.is_true(bytes_for_each_sample(40, closure) < beside_one + 16)
  end)

  it("are compiled when hundreds share one function", function()
    local shared = "for _ = 1, 600 do hp.on('sample', function(s) return s.cpu end) end"
    assert.is_true(bytes_for_each_sample(1, shared) < 16)
  end)

  it("are compiled after a long time in which they kept changing", function()
    local churn = [[
      for _ = 1, 9 do hp.on("sample", function(s) return s.cpu end) end
      hp.every(0.0001, function()
        if hp.now() < 1.3e7 then hp.on("sample", print):remove() end
      end)
    ]]
    assert.is_true(bytes_for_each_sample(1, churn) < 16)
  end)

  it("are compiled again after the JIT has dropped its traces", function()
    local flush = "local once; once = hp.every(0.005, function() jit.flush() once:remove() end)"
    assert.is_true(bytes_for_each_sample(40, flush) < 16)
  end)
end)

describe("compiled hooks", function()
  local box = sandbox.each(before_each, after_each)

  it("allocate nothing to read members, fields and a map", function()
    needs.tracepoints()
    needs.bpf()
    local script = [[
      local n, by_tid, by_comm, by_place, sum = 0, {}, {}, {}, 0
      local settings = hp.bpf.load "map.bpf.c".maps.sums
      hp.on("sample", function(s)
        by_place[s.symbol], by_place[s.stack_id] = true, true
        settings:set(0, (settings:get(0) or 0) + 1)
      end)
      hp.on("filter", function(s) return s.fields.fd == 999 end)
      hp.on("sample", function(s)
        by_tid[s.tid], by_comm[s.comm] = (by_tid[s.tid] or 0) + 1, (by_comm[s.comm] or 0) + 1
        n, sum = n + 1, sum + s.fields.offset + s.period + s.time * 0
      end)
      local rates, from, before = {}, 0, 0
      hp.every(0.001, function()
        if n - from < 10000 then return end
        collectgarbage "stop"
        rates[#rates + 1] = (collectgarbage "count" - before) * 1024 / (n - from)
        from, before = n, collectgarbage "count"
      end)
      hp.on("record_end", function()
        table.sort(rates)
        print(n, rates[math.ceil(#rates / 2)])
      end)
    ]]
    box:write("map.bpf.c", shell.read(sandbox.root .. "/bench/sum_map.bpf.c"))
    local event = { "-e", "syscalls:sys_enter_lseek", "-g" }
    local result = expect.status(0, box:script(script, event, recipes.steps "numbered 300000"))
    -- The median, since the JIT allocates too, whenever it chooses.
    assert.is_true(tonumber(result.stdout:match "^300000\t(.*)" or 2) < 2, result.stdout)
  end)
end)
