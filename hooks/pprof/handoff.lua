--- Hands files to a command, with no shell. Only the end of the run waits for it.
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
  int handoff_usleep(unsigned) __asm__("usleep");
  const char *handoff_strerror(int) __asm__("strerror");
]]

local C = ffi.C --[[@as any]]
local SET_SIGNAL_DEFAULTS, SET_SIGNAL_MASK, SET_SESSION, NO_HANG = 0x04, 0x08, 0x80, 1
local Opaque = ffi.typeof "uint64_t[64]" -- larger than libc's attributes and sets of signals
local MOST_RUNNING = 8
local POLL_MICROSECONDS, POLLS_IN_SILENCE, MOST_POLLS = 1e4, 100, 3000

local handoff = {}

hp.state.running = hp.state.running or {}

--- The paths of the commands that have not been seen to end, by pid.
---@type table<integer, string>
local running = hp.state.running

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

--- Also under -q, which is how a service runs.
---@param path string
---@param problem string?
local function complain(path, problem)
  local message = ("%s was not handed over: %s"):format(path, problem)
  io.stderr:write("hookperf: ", report.escape(message), "\n")
end

--- Takes out the commands that have ended.
---@return integer count of the rest
local function reap()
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
function handoff.new(command)
  local template = report.words(command)
  if not template or #template == 0 then
    return nil, "--command: give a program and its arguments, and close each quote"
  elseif not command:find("{}", 1, true) then
    template[#template + 1] = "{}"
  end
  return function(path)
    if reap() >= MOST_RUNNING then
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

--- Waits up to half a minute for the commands that are still running, to report how they end.
function handoff.await()
  for poll = 1, MOST_POLLS do
    if reap() == 0 then
      return
    elseif poll == POLLS_IN_SILENCE then
      hp.notice "waiting for --command to end"
    end
    C.handoff_usleep(POLL_MICROSECONDS)
  end
  for pid, path in pairs(running) do
    complain(path, ("the command is still running, as process %d, and goes on alone"):format(pid))
  end
end

return handoff
