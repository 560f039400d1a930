-- Assertions on the result of a run that show its stderr when they fail.
local assert = require "luassert"

local expect = {}

function expect.status(status, result)
  assert.equal(status, result.status, "stderr:\n" .. result.stderr .. "stdout:\n" .. result.stdout)
  return result
end

-- A successful run that printed exactly `stdout`.
function expect.output(stdout, result)
  assert.equal(stdout, expect.status(0, result).stdout)
  return result
end

function expect.contains(text, ...)
  for _, part in ipairs { ... } do
    assert(text:find(part, 1, true), ("'%s' is not in:\n%s"):format(part, text))
  end
end

-- Status 125, with each of the given pieces in the message.
function expect.refusal(result, ...)
  expect.contains(expect.status(125, result).stderr, ...)
  return result
end

return expect
