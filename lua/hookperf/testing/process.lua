--- A hookperf that a spec has started. Its stdin is a channel, and what it prints is kept.
local channel = require "hookperf.testing.channel"
local libc = require "hookperf.testing.libc"

---@class hookperf.Child
---@field channel hookperf.Channel
---@field stdout integer
---@field stderr integer
---@field pid integer? nil once it has been waited for
---@field status integer?
---@field finalizer userdata
local Process = {}
Process.__index = Process

-- The collector does not know that a forgotten run holds a process and three descriptors.
local STARTS_PER_COLLECTION = 16
local starts = 0

--- The program that belongs with these modules: in their checkout, or under their prefix.
---@return string
local function find_program()
  local own_path = libc.real_path(debug.getinfo(1, "S").source:sub(2)) or ""
  local root = own_path:match "^(.*)/[^/]+/hookperf/testing/process%.lua$"
  local prefix = root and root:match "^(.*)/share/lua$"
  return os.getenv "HOOKPERF_BINARY"
    or root and libc.real_path(prefix and prefix .. "/bin/hookperf" or root .. "/build/hookperf")
    or "hookperf"
end

local program = find_program()

--- It ends when it finds the channel closed.
function Process:finish()
  if self.pid then
    libc.close(self.channel.fd)
    self.channel.fd, self.status, self.pid = -1, libc.wait(self.pid), nil
  end
end

--- Why it has ended, in its own words.
---@return string
function Process:last_words()
  self:finish()
  local words = libc.contents(self.stderr):gsub("^hookperf: ", ""):gsub("\nhookperf: ", "\n")
  local signal = self.status % 128
  if signal ~= 0 then
    return ("%shookperf was killed by signal %d"):format(words, signal)
  end
  return words ~= "" and words:gsub("\n$", "") or "hookperf has ended without a word"
end

---@param stream "stdout"|"stderr"
---@return string
function Process:printed(stream)
  return libc.contents(self[stream])
end

local process = {}

---@param arguments string[]
---@return hookperf.Child
function process.start(arguments)
  starts = starts + 1
  if starts % STARTS_PER_COLLECTION == 0 then
    collectgarbage()
  end

  local ours, theirs = libc.socket_pair()
  local stdout, stderr = libc.memory_file "stdout", libc.memory_file "stderr"
  local pid, reason = libc.spawn({ program, unpack(arguments) }, { theirs, stdout, stderr })
  libc.close(theirs)

  local self = { channel = channel.new(ours), stdout = stdout, stderr = stderr, pid = pid }
  self.finalizer = newproxy(true)
  getmetatable(self.finalizer).__gc = function()
    self:finish()
    libc.close(stdout)
    libc.close(stderr)
  end
  setmetatable(self, Process)
  if not pid then
    libc.close(ours)
    local remedy = "build or install hookperf, or set HOOKPERF_BINARY to it"
    error(("cannot run %s: %s; %s"):format(program, reason, remedy), 0)
  end
  return self
end

return process
