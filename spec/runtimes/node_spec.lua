local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local suite = require "spec.runtimes.suite"

local JUDGE = sandbox.root .. "/spec/runtimes/node_judge.lua"

local NAPS = [[
  function napping() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20); }
  require("fs").writeSync(1, "ready\n");
  for (;;) napping();
]]

-- Flags that keep the functions in one tier. Only Node 24 has Maglev, and the others stay below.
local TIERS = {
  { "interpreted", "--max-opt=0" },
  { "baseline", "--max-opt=1" },
  { "Maglev's", "--max-opt=2" },
  { "TurboFan's", "--max-opt=3", inlines = true },
}

local builds = suite.builds("/usr/bin/node", { "nodejs=20", "nodejs=22", "nodejs=24" }, "node")

-- Debian 12 has Node 18.
builds[1].path = function()
  local is_known = shell.run({ "sh", "-c", "/usr/bin/node --version" }).stdout:find "^v2[024]%."
  return is_known and "/usr/bin/node" or needs.conda_program("nodejs=20", "node", "--fetch")
end

local function place_of(frame)
  return frame and ("%s %s:%s"):format(frame.symbol, (frame.file or ""):match "[^/]*$", frame.line)
end

for index, build in ipairs(builds) do
  describe(("Node (%s)"):format(build.title), function()
    local box = sandbox.each(before_each, after_each)

    local function record(...)
      needs.perf_events()
      return suite.stacks_in(box:record("-s", suite.SCRIPT, "--", build.path(), ...))
    end

    suite.declare(it, box, {
      name = "node",
      program = "known.js",
      steps = true,
      command = function() return { build.path(), "known.js" } end,
    })

    for _, tier in ipairs(TIERS) do
      it(("names %s functions while collections move them"):format(tier[1]), function()
        local expected = {}
        for i, name in ipairs { "step", "spin", "round" } do
          expected[i] = ("%s moving.js:%d"):format(name, suite.line_of("moving.js", name))
        end
        local total, right, inlined, other = 0, 0, 0, nil
        for _, stack in ipairs(record("--expose-gc", tier[2], suite.PROGRAMS .. "moving.js")) do
          if stack[1] and stack[1].symbol:find "atan" then
            local own = stack.own
            local places = { place_of(own[1]), place_of(own[2]), place_of(own[3]) }
            total, inlined = total + 1, inlined + (own[1] and own[1].inlined and 1 or 0)
            if table.concat(places, ";") == table.concat(expected, ";") then
              right = right + 1
            else
              other = table.concat(places, ";")
            end
          end
        end
        -- Optimized code can be freed before it is read, and TurboFan's positions are not exact.
        local figures = ("%d of %d; another is %s"):format(right, total, other)
        assert.is_true(total > 20 and right > 0.5 * total, figures)
        assert.is_true(inlined > 0 or not tier.inlines, "nothing was inlined")
      end)
    end

    it("does not name a function after one that has taken its place", function()
      needs.perf_events()
      local flags = { "--expose-gc", "--no-compilation-cache", "--always-sparkplug", "--max-opt=1" }
      local program = suite.PROGRAMS .. "replaced.js"
      local process, release = suite.start(box, build.path(), flags, program)
      local words = { "record", "--call-graph", "auto,2048", "-s", suite.SCRIPT, "-p", process.pid }
      local recorder = box:spawn(sandbox.binary, words)
      recorder:wait_for "recording"
      recorder:signal "STOP"
      release()
      process:wait_for "replaced"
      recorder:signal "CONT"
      recorder:signal "INT"
      local total, wrong = 0, 0
      for _, stack in ipairs(suite.stacks_in(recorder:wait())) do
        total = total + (stack.own[1] and 1 or 0)
        wrong = wrong + (suite.find(stack.own, "later") and 1 or 0)
      end
      -- A closure, its function and its code can all be replaced in step, by rare chance.
      assert.is_true(total > 30 and wrong < 0.05 * total, ("%d of %d"):format(wrong, total))
    end)

    it("puts native code between a worker's functions, and below them", function()
      local total, right = 0, 0
      for _, stack in ipairs(record(suite.PROGRAMS .. "worker.js")) do
        local _, revive = suite.find(stack, "revive")
        local _, parse = suite.find(stack, "parse")
        if (stack[1] and stack[1].symbol or ""):find "deflate" then
          local has_native = revive and parse and parse > revive and not stack[revive + 1].runtime
          total = total + 1
          right = right + (has_native and stack.tid ~= stack.pid and 1 or 0)
        end
      end
      assert.is_true(total > 20 and right > 0.9 * total, ("%d of %d"):format(right, total))
    end)

    it("says in which function the time off the CPU went", function()
      needs.bpf()
      local process = box:spawn(build.path(), "-e", NAPS)
      process:wait_for "ready"
      local result = box:hookperf("offcpu", "-p", process.pid, "--", "sleep", 0.5)
      expect.contains(expect.status(0, result).stdout, "napping")
    end)

    if suite.is_thorough and index > 1 then
      local function npm(...)
        needs.perf_events()
        local directory = build.path():gsub("bin/node$", "lib/node_modules/npm")
        return { build.path(), { ... }, suite.PROGRAMS .. "npm.js", directory }
      end

      it("names the stacks of npm, which is already running", function()
        local total, named = 0, 0
        local recorded = suite.watch(box, npm(), sandbox.binary, "record")
        for _, stack in ipairs(suite.stacks_in(recorded)) do
          -- The threads that collect and compile have no JavaScript to name.
          if stack.partial or suite.find(stack, "Builtins_JSEntry") or #stack.own > 0 then
            local is_named = #stack.own > 0 and not suite.find(stack.own, "function%]")
            total, named = total + 1, named + (is_named and not stack.partial and 1 or 0)
          end
        end
        print(("%s: %d of %d stacks are whole and named"):format(build.title, named, total))
        assert.is_true(total > 300 and named >= 0.95 * total)
      end)

      it("agrees with V8's own names for npm", function()
        local command = npm("--perf-prof", "--interpreted-frames-native-stack")
        -- For code from npm's cache, V8 logs the position of a line in place of its number.
        local process, release = suite.start(box, "env", "NODE_DISABLE_COMPILE_CACHE=1", command)
        local recorder = box:spawn(sandbox.binary, "record", "-s", JUDGE, "-p", process.pid)
        recorder:wait_for "recording"
        release()
        expect.status(0, process:wait())
        expect.status(0, recorder:wait())
        local said = expect.status(0, box:hookperf("replay", "-s", JUDGE)).stdout
        local judged, wrong = said:match "judged (%d+), wrong (%d+)"
        print(("%s: %d of %d stacks have a wrong name"):format(build.title, wrong, judged))
        assert.is_true(tonumber(judged) > 2000 and wrong / judged < 0.001, said)
      end)
    end
  end)
end

describe("a Node that is too old", function()
  local box = sandbox.each(before_each, after_each)

  if suite.is_thorough then
    it("gets a notice, and keeps its native frames", function()
      needs.perf_events()
      local node = needs.conda_program("nodejs=18", "node", "--fetch")
      local result = box:record("-s", suite.SCRIPT, "--", node, suite.PROGRAMS .. "known.js", 0.2)
      expect.contains(result.stderr, "this Node is not 20, 22 or 24")
      expect.contains(result.stdout, "node::Start")
      assert.not_matches('runtime = "', result.stdout)
    end)
  end
end)
