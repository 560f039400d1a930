local sandbox = require "spec.support.sandbox"
local suite = require "spec.runtimes.suite"

local PACKAGES = { "perl=5.26", "perl=5.30", "perl=5.32", "perl=5.44" }

for _, build in ipairs(suite.builds("/usr/bin/perl", PACKAGES, "perl")) do
  describe(("Perl (%s)"):format(build.title), function()
    local box = sandbox.each(before_each, after_each)

    suite.declare(it, box, {
      name = "perl",
      program = "known.pl",
      command = function() return { build.path(), "known.pl" } end,
    })
  end)
end
