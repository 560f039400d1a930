-- Runs the hooks of a seed in the kernel, in the harness and, if it is tame, in plain LuaJIT.
local ffi = require "ffi"
local generate = require "spec.kernel.differential.generate"
local inputs = require "spec.kernel.differential.inputs"
local plain = require "spec.kernel.differential.plain"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local testing = require "hookperf.testing"

local compare = {}

-- The lines of each hook together, in the order in which it printed them.
local function by_hook(lines)
  local order = {}
  for i = 1, #lines do
    order[i] = i
  end
  local function id(i) return tonumber(lines[i]:match "^%d+") end
  table.sort(order, function(a, b) return id(a) < id(b) or id(a) == id(b) and a < b end)
  for i, index in ipairs(order) do
    order[i] = lines[index]
  end
  return order
end

local function faults_in(stderr)
  local faults = {}
  for line, message in stderr:gmatch "%(script%.lua:(%d+)%) disabled: ([^\n]*)" do
    faults[#faults + 1] = ("%s: %s"):format(line, message)
  end
  return by_hook(faults)
end

local function first_difference(what, expected, actual)
  for i = 1, math.max(#expected, #actual) do
    if expected[i] ~= actual[i] then
      return ("the kernel has\n  %s\nand %s has\n  %s"):format(expected[i], what, actual[i])
    end
  end
end

local function select_lines(lines, keep)
  local kept = {}
  for _, line in ipairs(lines) do
    kept[#kept + 1] = keep(line)
  end
  return kept
end

local function feed(run, seed)
  local calls, memory = inputs.make(seed, inputs.ADDRESS)
  local bytes = ffi.string(memory, ffi.sizeof(memory))
  for _, call in ipairs(calls) do
    local address = tonumber(ffi.cast("uintptr_t", call.buf))
    call.buf =
      { ["&"] = address, ["*"] = address > 0 and bytes:sub(address - inputs.ADDRESS + 1) or nil }
    run:sample { fields = call }
  end
end

-- Returns what differs, or nil; and how many hooks faulted and how many lines they printed.
-- With `is_saved`, a replay of the live run is compared too.
function compare.seed(dir, seed, count, is_saved)
  local source = generate.script(seed, count)
  local path = shell.write(dir .. "/script.lua", source)
  for _, name in ipairs { "spec", "spec/kernel", "spec/kernel/differential" } do
    require("lfs").mkdir(dir .. "/" .. name)
  end
  local module = "/spec/kernel/differential/transcript.lua"
  shell.write(dir .. module, shell.read(sandbox.root .. module))

  local live = shell.spawn {
    sandbox.binary,
    "record",
    "-s",
    path,
    is_saved and "--save=" .. dir .. "/saved" or "--no-output",
    "--",
    "luajit",
    "spec/kernel/differential/calls.lua",
    seed,
  }
  local loaded, run = pcall(testing.load, path)
  live = live:wait()
  if not loaded or live.status ~= 0 and live.status ~= 123 then
    return loaded and live.stderr or run
  end
  run:start()
  feed(run, seed)
  run:finish()

  local printed, faults = by_hook(shell.lines(live.stdout)), faults_in(live.stderr)
  local problem = first_difference("the harness", faults, faults_in(run:output "stderr"))
    or first_difference("the harness", printed, by_hook(shell.lines(run:output())))
  if not problem and is_saved then
    local later = shell.spawn({ sandbox.binary, path, "-i", dir .. "/saved" }):wait()
    problem = first_difference("the replay", faults, faults_in(later.stderr))
      or first_difference("the replay", printed, by_hook(shell.lines(later.stdout)))
      or later.stderr:match "[^\n]*never read[^\n]*"
  end
  if not problem and generate.is_tame(seed) then
    local plain_printed, plain_faults = plain(source, inputs.make(seed))
    problem = first_difference(
      "LuaJIT",
      select_lines(faults, function(line) return tonumber(line:match "^%d+") end),
      plain_faults
    ) or first_difference(
      "LuaJIT",
      select_lines(
        printed,
        function(line) return not line:find "^%d+ aggregation" and line or nil end
      ),
      by_hook(plain_printed)
    )
  end
  return problem, #faults, #printed
end

return compare
