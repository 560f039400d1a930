-- Writes scripts that make their assertions inside hookperf, where the maps are.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"

local support = {}

support.fixtures = sandbox.root .. "/spec/bpf/fixtures"

-- One line, so that a failure's line number counts from the start of the spec's own text.
local PRELUDE = ([[
  local hp, assert = require "hookperf", require "luassert"
  local function load(name, options) return hp.bpf.load(%q .. name .. ".bpf.c", options) end
  local function raises(part, ...)
    local ok, message = pcall(...)
    assert.is_false(ok, "no error with: " .. part)
    assert.matches(part, message, 1, true)
  end
  local function collect(iterator)
    local all = {}
    for key, value in iterator do assert.is_nil(all[key]); all[key] = value end
    return all
  end
  local function done() io.open("done", "w"):close() end
]]):format(support.fixtures .. "/"):gsub("\n", " ")

-- Saves `source` as script.lua, and returns the words that record with it.
function support.record(box, source)
  box:write("script.lua", PRELUDE .. source)
  return { sandbox.binary, "record", "-s", "script.lua" }
end

-- The script has to call done(), which shows that its assertions were reached.
function support.passed(box, result)
  expect.status(0, result)
  assert(box:exists "done", "the script did not reach done()\n" .. result.stderr)
  return result
end

function support.needs_programs()
  needs.bpf()
  needs.tracepoints()
end

-- Compiles as a user would, without hookperf.
function support.compile(box, source, object)
  local multiarch = box:run("cc", "-print-multiarch").stdout:match "%S+"
  local headers = { "-I", sandbox.root .. "/include", "-idirafter", "/usr/include/" .. multiarch }
  return box:run("clang", "-target", "bpf", "-O2", "-g", headers, "-c", source, "-o", object)
end

function support.getppid(count)
  return { "--", sandbox.workload "getppid", count }
end

return support
