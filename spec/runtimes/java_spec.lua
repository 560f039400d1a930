local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local suite = require "spec.runtimes.suite"

local PACKAGES = { "openjdk=11", "openjdk=17", "openjdk=21", "openjdk=25" }

for _, build in ipairs(suite.builds("/usr/bin/java", PACKAGES, "java")) do
  describe(("Java (%s)"):format(build.title), function()
    local box = sandbox.each(before_each, after_each)

    suite.declare(it, box, {
      name = "java",
      program = "known.java",
      steps = true,
      command = function()
        shell.output { build.path() .. "c", "-d", box.dir, suite.PROGRAMS .. "known.java" }
        return { build.path(), "known" }
      end,
    })
  end)
end
