-- Runs of scripts that a spec gives as text.
local assert = require "luassert"
local testing = require "hookperf.testing"

local support = {}

-- `hp` is in scope from line 1.
function support.load(box, source, options)
  return testing.load(box:write("script.lua", 'local hp = require "hookperf"; ' .. source), options)
end

function support.start(box, source, options)
  local run = support.load(box, source, options)
  assert.is_true(run:start())
  return run
end

-- A run whose script prints the expressions for each sample.
function support.printing(box, expressions, options)
  local source = ('hp.on("sample", function(s) print(%s) end)'):format(expressions)
  return support.start(box, source, options)
end

function support.printed(run, ...)
  assert.same({}, run:faults())
  assert.equal(table.concat({ ... }, "\n") .. "\n", (run:output():gsub("\t", " ")))
end

function support.raises(part, ...)
  local ok, message = pcall(...)
  assert.is_false(ok, "no error with: " .. part)
  assert.matches(part, message, 1, true)
end

return support
