local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

describe("every public function, called with anything, raises at worst a Lua error", function()
  local box = sandbox.each(before_each, after_each)
  local script = sandbox.root .. "/spec/script/fixtures/misuse.lua"

  for seed = 1, tonumber(os.getenv "HOOKPERF_MISUSE_SEEDS") or 3 do
    it("with seed " .. seed, function()
      needs.bpf()
      local options =
        { "-s", script, "--set", "seed=" .. seed, "--hook-timeout", "50s", "-q", "-g" }
      local result = box:record(options, recipes.GETPPID, recipes.steps "getppid 20 await done")
      local calls, errors = expect.status(0, result).stdout:match "(%d+) calls, (%d+) errors"
      assert.is_true(tonumber(calls) > 20000 and tonumber(errors) > 5000, result.stdout)
      assert.is_true(tonumber(calls) - tonumber(errors) > 2000, result.stdout)
    end)
  end
end)
