-- Usage: luajit spec/fuzz/seeds.lua HOOKPERF DIRECTORY
-- Fills the directory with small recordings. Those that this user cannot make are left out.
local build = require "spec.replay.build"
local shell = require "spec.support.shell"

local hookperf, directory = ...

for name, bytes in pairs(build.assortment()) do
  shell.write(directory .. "/built-" .. name, bytes)
end

local flags = {
  plain = { "-e", "cpu-clock", "--switch-events" },
  stacks = { "-e", "{cpu-clock,page-faults/period=20/}", "-g" },
  copies = { "-e", "cpu-clock", "--call-graph", "dwarf,256" },
  compressed = { "-e", "cpu-clock", "-z" },
  tracepoints = { "-e", "sched:sched_process_exec,raw_syscalls:sys_exit" },
}

local recorders = { hookperf = { hookperf, "record" }, perf = { "perf", "record", "-N" } }

for recorder, command in pairs(recorders) do
  for name, words in pairs(flags) do
    local path = ("%s/%s-%s"):format(directory, recorder, name)
    os.remove(path)
    shell.run(shell.words(command, words, "-o", path, "--", "true"))
    local piped = shell.run(shell.words(command, words, "-o", "-", "--", "true"))
    shell.write(path .. "-pipe", piped.stdout)
  end
end

for name, words in pairs { plain = {}, stacks = { "--call-graph", "auto" } } do
  local path = ("%s/names-%s"):format(directory, name)
  os.remove(path)
  local event = { "-e", "cpu-clock" }
  shell.run(shell.words(recorders.hookperf, event, words, "--names", "-o", path, "true"))
end

for name, target in pairs { saved = directory .. "/saved", ["saved-pipe"] = "-" } do
  local path = directory .. "/" .. name
  os.remove(path)
  local trace = { "trace", "syscalls:sys_enter_openat", "count(str(filename), stack)" }
  local result = shell.run(shell.words(hookperf, trace, "--save", target, "--", "true"))
  if target == "-" then
    shell.write(path, result.stdout)
  end
end
