-- Timers in great numbers, and timers that add timers.
local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local replay = require("spec.replay.support").replay
local sandbox = require "spec.support.sandbox"

local steps, GETPPID = recipes.steps, recipes.GETPPID

local ONE_SECOND = build.file { build.sample(0), build.sample(1e9) }
local DOUBLING = "local function tick() hp.every(0.001, tick) end; tick() "

describe("in a replay of one second,", function()
  local box = sandbox.each(before_each, after_each)

  before_each(function() box:write("perf.data", ONE_SECOND) end)

  it("thousands of timers fire in time order, and at one time in the order of adding", function()
    local script = [[
      local last_time, last, wrong, calls, handles = 0, 0, 0, 0, {}
      for i = 1, 8000 do
        handles[i] = hp.every(({ 0.3, 0.2, 0.45, 0.6 })[i % 4 + 1], function()
          local now = hp.now()
          if now < last_time or now == last_time and i <= last then wrong = wrong + 1 end
          last_time, last, calls = now, i, calls + 1
        end)
      end
      for i = 1, 8000, 8 do handles[i]:remove() end
      hp.on("record_end", function() print(wrong, calls) end)
    ]]
    expect.output(("0\t%d\n"):format(2000 * 3 + 1000 * 5 + 2000 * 2 + 2000), replay(box, script))
  end)

  it("a timer that registers itself again is left to tick alone, and that is said", function()
    local script = [[
      local late = 0
      local function tick()
        late = late + (hp.now() > 5e8 and 1 or 0)
        hp.every(0.001, tick)
      end
      tick()
      hp.on("record_end", function() print(late) end)
    ]]
    local result = expect.output("500\n", replay(box, script))
    expect.contains(result.stderr, "hook 'timer' (--lua:2) has multiplied")
    assert.equal(1, select(2, result.stderr:gsub("multiplied", "")))
  end)

  it("chains of timers that each remove themselves go on", function()
    local script = [[
      local calls = 0
      local function again()
        local timer
        timer = hp.every(0.0001, function() calls = calls + 1; timer:remove(); again() end)
      end
      local start
      start = hp.every(0.1, function() start:remove(); again(); again() end)
      hp.on("record_end", function() print(calls) end)
    ]]
    assert.equal("", expect.output("18000\n", replay(box, script)).stderr)
  end)
end)

describe("a recording ends with its command, in spite of", function()
  local box = sandbox.each(before_each, after_each)
  local SPIN = "local function spin() local t = os.clock() repeat until os.clock() - t > %g end "

  -- Were every tick to fire, each of these would take far longer than a spec may.
  local cases = {
    ["a timer that registers itself again"] = DOUBLING,
    ["timers that are too slow only together"] = SPIN:format(0.0009)
      .. "for _ = 1, 500 do hp.every(0.001, spin) end",
    ["a slow timer that replaces itself"] = SPIN:format(0.2) .. [[
      local function again()
        local timer
        timer = hp.every(0.0001, function() timer:remove(); spin(); again() end)
      end
      again()
    ]],
  }

  for name, script in pairs(cases) do
    it(name, function()
      needs.tracepoints()
      local patience = { "--hook-timeout", "30s" }
      expect.status(0, box:script(script, GETPPID, patience, steps "getppid 10 sleep 300"))
      assert.equal(10, box:perf_count())
    end)
  end
end)
