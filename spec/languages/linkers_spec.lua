local needs = require "spec.support.needs"
local programs = require "spec.languages.programs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.probes.support"

describe("a program's layout", function()
  local box = sandbox.each(before_each, after_each)

  for _, linker in ipairs(programs.LINKERS) do
    it("does not hide its functions, when linked by " .. linker, function()
      needs.tracepoints()
      local shop = programs.install(box, "gcc -g -O2 -fuse-ld=" .. linker, "shop.c")
      local result = box:record("-e", "uprobe:./shop:sell item", support.printer "item", "--", shop)
      assert.equal("uprobe:sell 1\nuprobe:sell 2\n", support.printed(result))
    end)
  end
end)
