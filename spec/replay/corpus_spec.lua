local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.replay.support"

local CORPUS = os.getenv "HOOKPERF_CORPUS" or sandbox.root .. "/../shared/corpus"

describe("a recording from another project", function()
  local box = sandbox.each(before_each, after_each)
  local index = shell.read(CORPUS .. "/INDEX.tsv")

  if not index then
    it("is read", function()
      needs.excuse "needs the recordings that $HOOKPERF_CORPUS/INDEX.tsv lists"
    end)
  end

  for name, count, what in (index or ""):gmatch "\n([^\t]+)\t(%d+)\t([^\t]*)" do
    it(name .. " is read as perf reads it, and copied", function()
      local path = CORPUS .. "/" .. name
      assert.equal(tonumber(count), support.count(box, "-i", path, "-o", "copy.data"))
      assert.equal(tonumber(count), box:perf_count "copy.data")
      support.agrees_with_perf(box, path, what:find "SAMPLE_READ")
      support.agrees_with_perf(box, "copy.data", what:find "SAMPLE_READ")
    end)
  end
end)
