-- What the specs of kernel hooks share.
local assert = require "luassert"
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local testing = require "spec.testing.support"

local support = {}

local function squeezed(text) return (text:gsub("[\t ]+", " ")) end

function support.needs_kernel()
  needs.bpf()
  needs.tracepoints()
end

-- What a script prints in a recording that has to succeed, with single spaces for other gaps.
function support.printed(box, source, ...)
  support.needs_kernel()
  return squeezed(expect.status(0, box:script(source, ...)).stdout)
end

local SEEK = "syscalls:sys_enter_lseek"

-- Runs a hook on seeks to these offsets, which it has as `x`: live, in a replay and in the harness.
-- All three have to print the same and have the same fault. Returns those two.
function support.everywhere(box, head, body, ...)
  support.needs_kernel()
  local source = '%s; hp.kernel("%s", function(s) local x = s.fields.offset\n%s\nend)'
  source = source:format(head ~= "" and head or "local _", SEEK, body)
  local function fault_in(stderr) return stderr:match "%(script%.lua:%d+%) disabled: ([^\n]*)" end
  local live =
    box:script(source, "-e", SEEK, recipes.steps("lseek " .. table.concat({ ... }, " lseek ")))
  local fault = fault_in(live.stderr)
  expect.status(fault and 123 or 0, live)

  local replayed = box:hookperf("replay", "-s", "script.lua")
  assert.same({ live.stdout, fault }, { replayed.stdout, fault_in(replayed.stderr) }, "in replay")
  local run = testing.start(box, source)
  for _, offset in ipairs { ... } do
    run:sample { comm = "steps", fields = { offset = loadstring("return " .. offset .. "LL")() } }
  end
  run:finish()
  assert.same({ live.stdout, fault }, { run:output(), fault_in(run:output "stderr") }, "in a spec")
  return squeezed(live.stdout), fault
end

-- The script of the manual's first page.
support.SLOW_READS = require("spec.support.sandbox").root .. "/examples/slow_reads.lua"

return support
