local expect = require "spec.support.expect"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.bpf.support"

describe("the BPF example", function()
  local box = sandbox.each(before_each, after_each)
  local examples = sandbox.root .. "/examples/"

  it("opens.lua prints the files that are opened", function()
    support.needs_programs()
    box:write("empty file", "")
    local result = box:record("-s", examples .. "opens.lua", "--", "cat", "empty file")
    assert.matches("\ncat\tempty file\n$", expect.status(0, result).stdout)
  end)

  it("one_file.bpf.c prints what its programs noted", function()
    support.needs_programs()
    local tool = examples .. "one_file.bpf.c"
    local result = box:record("-s", tool, recipes.GETPPID, support.getppid(9))
    assert.matches("^9 samples since %d+ ns\n$", expect.status(0, result).stdout)
  end)
end)
