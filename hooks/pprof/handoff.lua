--- Hands files to a command, with no shell and without waiting for it.
local ffi = require "ffi"
local hp = require "hookperf"
local report = require "hookperf.report"

ffi.cdef [[
  extern char **handoff_environ __asm__("environ");
  int handoff_spawn(int *, const char *, void *, void *, const char **, char **)
    __asm__("posix_spawnp");
  int handoff_spawn_init(void *) __asm__("posix_spawnattr_init");
  int handoff_spawn_flags(void *, short) __asm__("posix_spawnattr_setflags");
  int handoff_spawn_default(void *, const void *) __asm__("posix_spawnattr_setsigdefault");
  int handoff_sigfillset(void *) __asm__("sigfillset");
  int handoff_waitpid(int, int *, int) __asm__("waitpid");
  const char *handoff_strerror(int) __asm__("strerror");
]]

local C = ffi.C --[[@as any]]
local SET_SIGNAL_DEFAULTS, SET_SIGNAL_MASK, SET_SESSION, NO_HANG = 0x04, 0x08, 0x80, 1
local Opaque = ffi.typeof "uint64_t[64]" -- larger than libc's attributes and sets of signals
local MOST_RUNNING = 8

--- In a session of its own, so that the Ctrl-C which ends the recording does not end it too.
---@param words string[]
---@return integer? pid
---@return string? problem
local function spawn(words)
  local pid, attributes, signals = ffi.new "int[1]", Opaque(), Opaque() ---@type any, any, any
  local arguments = ffi.new("const char *[?]", #words + 1) --[[@as any]]
  for i, word in ipairs(words) do
    arguments[i - 1] = word
  end
  C.handoff_spawn_init(attributes)
  C.handoff_sigfillset(signals)
  C.handoff_spawn_default(attributes, signals)
  C.handoff_spawn_flags(attributes, SET_SIGNAL_DEFAULTS + SET_SIGNAL_MASK + SET_SESSION)
  local failure = C.handoff_spawn(pid, words[1], nil, attributes, arguments, C.handoff_environ)
  if failure ~= 0 then
    return nil, ("cannot run %s: %s"):format(words[1], ffi.string(C.handoff_strerror(failure)))
  end
  return pid[0]
end

---@param path string
---@param problem string?
local function complain(path, problem)
  hp.notice("%s was not handed over: %s", path, problem)
end

---@param running table<integer, string> paths by pid; those that have ended are taken out
---@return integer count of the rest
local function reap(running)
  local count, status = 0, ffi.new "int[1]" --[[@as any]]
  for pid, path in pairs(running) do
    status[0] = 0
    if C.handoff_waitpid(pid, status, NO_HANG) == 0 then
      count = count + 1
    else
      running[pid] = nil
    end
    local signal, code = status[0] % 128, math.floor(status[0] / 256)
    if status[0] ~= 0 then
      complain(path, "the command ended with status " .. (signal > 0 and 128 + signal or code))
    end
  end
  return count
end

---@param command string in which `{}` stands for the path; without that, the path is the last word
---@return fun(path: string)? hand_over
---@return string? problem
return function(command)
  local template, running = report.words(command), {}
  if not template or #template == 0 then
    return nil, "--command: give a program and its arguments, and close each quote"
  elseif not command:find("{}", 1, true) then
    template[#template + 1] = "{}"
  end
  return function(path)
    if reap(running) >= MOST_RUNNING then
      return complain(path, MOST_RUNNING .. " commands are still running; give them a time limit")
    end
    local words = {}
    for i, word in ipairs(template) do
      words[i] = word:gsub("{}", function() return path:find "^%-" and "./" .. path or path end)
    end
    local pid, problem = spawn(words)
    if not pid then
      return complain(path, problem)
    end
    running[pid] = path
  end
end
