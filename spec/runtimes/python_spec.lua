local sandbox = require "spec.support.sandbox"
local suite = require "spec.runtimes.suite"

local PACKAGES = { "python-freethreading=3.14" }
for minor = 9, 15 do
  table.insert(PACKAGES, "python=3." .. minor)
end

for _, build in ipairs(suite.builds("/usr/bin/python3", PACKAGES, "python3")) do
  describe(("Python (%s)"):format(build.title), function()
    local box = sandbox.each(before_each, after_each)

    suite.declare(it, box, {
      name = "python",
      program = "known.py",
      command = function() return { build.path(), "known.py" } end,
    })
  end)
end
