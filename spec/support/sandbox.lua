-- A scratch directory in which a spec runs hookperf and stock perf.
local lfs = require "lfs"
local shell = require "spec.support.shell"

local sandbox = {}

sandbox.root = lfs.currentdir()
sandbox.build = sandbox.root .. "/" .. (os.getenv "HOOKPERF_BUILD" or "build")
sandbox.binary = sandbox.build .. "/hookperf"

-- The program built from spec/workloads/NAME.c.
function sandbox.workload(name)
  return sandbox.build .. "/workloads/" .. name
end

local Sandbox = {}
Sandbox.__index = Sandbox

-- Gives each spec of the enclosing `describe` an empty directory, and ends what it left running.
-- Call it as `sandbox.each(before_each, after_each)`.
function sandbox.each(before_each, after_each)
  local box = setmetatable({}, Sandbox)
  before_each(function()
    box.dir = shell.output({ "mktemp", "-d", "-t", "hookperf-spec.XXXXXX" }):gsub("\n", "")
    box.processes = {}
  end)
  after_each(function()
    for _, process in ipairs(box.processes) do
      process:kill()
      process:wait()
    end
    shell.output { "rm", "-rf", box.dir }
  end)
  return box
end

function Sandbox:path(name)
  return self.dir .. "/" .. name
end

function Sandbox:write(name, contents)
  for slash in name:gmatch "()/" do
    lfs.mkdir(self:path(name:sub(1, slash)))
  end
  return shell.write(self:path(name), contents)
end

function Sandbox:read(name)
  return shell.read(self:path(name))
end

function Sandbox:exists(name)
  return shell.exists(self:path(name))
end

-- Arguments, here and below, are words or lists of words.
function Sandbox:spawn(...)
  -- HOME keeps perf's caches out of the user's; compiled BPF is shared between specs.
  local env = { HOME = self.dir, XDG_CACHE_HOME = os.getenv "HOOKPERF_SPEC_CACHE" or self.dir }
  env.DEBUGINFOD_URLS = "" -- many distributions set it, and no spec may depend on their servers
  local process = shell.spawn(shell.words(...), { cwd = self.dir, env = env })
  table.insert(self.processes, process)
  return process
end

-- Returns { status, stdout, stderr }.
function Sandbox:run(...)
  return self:spawn(...):wait()
end

function Sandbox:hookperf(...)
  return self:run(sandbox.binary, ...)
end

function Sandbox:record(...)
  return self:hookperf("record", ...)
end

-- Records with `source` saved as script.lua, where `hp` is in scope from line 1.
function Sandbox:script(source, ...)
  self:write("script.lua", 'local hp = require "hookperf"; ' .. source)
  return self:record("-s", "script.lua", ...)
end

-- The words that run a copy of hookperf as an ordinary user, who is given the directory.
-- `capabilities` are left to that user, as in "bpf perfmon".
function Sandbox:unprivileged(capabilities)
  shell.output { "cp", sandbox.binary, self.dir }
  if shell.output { "id", "-u" } ~= "0\n" then
    return { "./hookperf" }
  end
  shell.output { "chown", "65534", self.dir }
  local set = "-all" .. (capabilities or ""):gsub("%s*(%S+)", ",+%1")
  local user = { "--reuid=65534", "--regid=65534", "--clear-groups" }
  return shell.words("setpriv", user, "--inh-caps=" .. set, "--ambient-caps=" .. set, "./hookperf")
end

-- The output of stock perf, which has to succeed.
function Sandbox:perf(...)
  local result = self:run("perf", ...)
  assert(result.status == 0, "perf failed:\n" .. result.stderr)
  return result.stdout
end

-- How many samples stock perf finds in a file.
function Sandbox:perf_count(name)
  local stats = self:perf("report", "--stats", "-i", name or "perf.data")
  assert(stats:match "TOTAL events", "perf could not read the file:\n" .. stats)
  return tonumber(stats:match "%sSAMPLE events:%s+(%d+)" or 0)
end

return sandbox
