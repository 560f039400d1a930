-- Runs the C programs of this folder, and reports each of their tests as a spec.
local lfs = require "lfs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

for file in lfs.dir "spec/unit" do
  local part = file:match "^(.*)%.c$"
  if part then
    describe(part, function()
      local result = shell.run { sandbox.build .. "/unit/" .. part }
      local log = result.stdout .. result.stderr
      for name in shell.read("spec/unit/" .. file):gmatch "\nTEST%(([%w_]+)%)" do
        it((name:gsub("_", " ")), function()
          assert(log:find("OK ] " .. name .. "\n", 1, true), log)
        end)
      end
      it("ends cleanly", function()
        assert.equal(0, result.status, log)
      end)
    end)
  end
end
