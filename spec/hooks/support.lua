-- What the specs of the shipped tools share.
local assert = require "luassert"
local dkjson = require "dkjson"
local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local testing = require "hookperf.testing"

local support = {}

support.HOSTILE = { 'a b;"c\\\n\255', "</script><!--" }
support.HOSTILE_SHOWN = 'a b;"c\\\\x0a\\xff' -- the first, as report.escape has it

-- A command whose threads have those names.
support.HOSTILE_COMMAND = {
  "--", sandbox.workload "steps",
  "name", support.HOSTILE[1], "spin", 40, "name", support.HOSTILE[2], "spin", 40,
}

function support.start(hook, settings)
  local run = testing.load(hook, { set = settings, target = 7 })
  assert.is_true(run:start())
  return run
end

-- Returns stdout and stderr.
function support.finish(run)
  run:finish()
  assert.same({}, run:faults())
  return run:output(), run:output "stderr"
end

-- A whole run over the given samples.
function support.feed(hook, settings, samples)
  local run = support.start(hook, settings)
  for _, sample in ipairs(samples) do
    run:sample(sample)
  end
  return support.finish(run)
end

-- The lines below the headings, without their times, and with single spaces.
function support.rows(text)
  local lines = shell.lines(text)
  assert.matches("^TIME ", table.remove(lines, 1))
  for i, line in ipairs(lines) do
    lines[i] = line:gsub("^%S+ +", ""):gsub(" +", " ")
  end
  return lines
end

-- Those of a run on the real kernel, which has to succeed, and its result.
function support.live(box, ...)
  kernel.needs_kernel()
  local result = expect.status(0, box:hookperf(...))
  return support.rows(result.stdout), result
end

function support.decode(text)
  local value, after, problem = dkjson.decode(text)
  assert(value and text:find("^%s*$", after), tostring(problem) .. " in:\n" .. text)
  return value
end

-- The weights of the first profile in a flame graph's page, by folded stack.
function support.stacks_of_page(page)
  local data = support.decode(page:match '<script id="data"[^>]*>(.-)</script>')
  local weights, names = {}, {}
  for _, stack in ipairs(data.profiles[1].stacks) do
    for i = 4, #stack do
      local label = data.labels[stack[i] + 1]
      names[stack[3] + i - 3] = (data.labels[(tonumber(label[1]) or -1) + 1] or label)[2]
    end
    local line = table.concat(names, ";", 1, stack[3] + #stack - 3)
    weights[line] = (weights[line] or 0) + stack[1]
  end
  return weights
end

-- The cells of the table row that holds `text`. Empty cells are left out.
function support.row(report, text)
  for line in report:gmatch "[^\n]+" do
    if line:find(text, 1, true) then
      local cells = {}
      for cell in (line .. "  "):gmatch " *(.-)  +" do
        cells[#cells + 1] = cell
      end
      return cells
    end
  end
  error(("no row has '%s' in:\n%s"):format(text, report), 2)
end

-- The opposite of report.duration.
function support.nanoseconds(text)
  local number, unit = text:match "^([%d.]+) (%l+)$"
  return number * ({ ns = 1, us = 1e3, ms = 1e6, s = 1e9 })[unit]
end

return support
