-- Usage: luajit fuzz.lua HOOKS [FIRST_SEED]. Compares that many generated hooks, for `make fuzz`.
local compare = require "spec.kernel.differential.compare"
local shell = require "spec.support.shell"

local HOOKS_PER_SEED = 50

local total, first = tonumber(arg[1]), tonumber(arg[2]) or 1
local dir = shell.output({ "mktemp", "-d", "-t", "hookperf-fuzz.XXXXXX" }):gsub("\n", "")
local faulted = 0

for done = HOOKS_PER_SEED, total, HOOKS_PER_SEED do
  local seed = first + done / HOOKS_PER_SEED - 1
  local problem, faults = compare.seed(dir, seed, HOOKS_PER_SEED, seed % 3 == 0)
  if problem then
    print(("seed %d, in %s/script.lua: %s"):format(seed, dir, problem))
    os.exit(1)
  end
  faulted = faulted + faults
  if done % 5000 == 0 or done + HOOKS_PER_SEED > total then
    print(("%d hooks agree, %d of them up to a fault"):format(done, faulted))
  end
  collectgarbage() -- which ends the harness's processes
end
shell.output { "rm", "-rf", dir }
