--- The few system calls that the harness needs. They are declared under names of their own, so
--- that they cannot clash with the declarations of a spec or a script.
local ffi = require "ffi"

ffi.cdef [[
extern char **hookperf_environ asm("environ");
int hookperf_socketpair(int, int, int, int *) asm("socketpair");
int hookperf_memfd_create(const char *, unsigned) asm("memfd_create");
int hookperf_close(int) asm("close");
ssize_t hookperf_send(int, const char *, size_t, int) asm("send");
ssize_t hookperf_read(int, char *, size_t) asm("read");
int hookperf_actions_init(void *) asm("posix_spawn_file_actions_init");
int hookperf_actions_dup2(void *, int, int) asm("posix_spawn_file_actions_adddup2");
int hookperf_actions_destroy(void *) asm("posix_spawn_file_actions_destroy");
int hookperf_spawn(int *, const char *, void *, void *, const char **, char **) asm("posix_spawnp");
int hookperf_waitpid(int, int *, int) asm("waitpid");
char *hookperf_realpath(const char *, char *) asm("realpath");
const char *hookperf_strerror(int) asm("strerror");
]]

local C = ffi.C --[[@as any]]
local Bytes = ffi.typeof "char[?]"

local AF_UNIX, SOCK_STREAM, SOCK_CLOEXEC, MFD_CLOEXEC = 1, 1, 0x80000, 1
local EINTR, MSG_NOSIGNAL, PATH_MAX = 4, 0x4000, 4096
local FILE_ACTIONS_WORDS = 32

local libc = {}

---@param errno integer
---@return string
local function reason(errno)
  return (ffi.string(C.hookperf_strerror(errno)))
end

---@param call function
---@param ... any
---@return integer result never negative because of a signal
local function retrying(call, ...)
  local result = tonumber(call(...)) --[[@as integer]]
  if result < 0 and ffi.errno() == EINTR then
    return retrying(call, ...)
  end
  return result
end

---@param result integer
---@return integer
local function granted(result)
  return result >= 0 and result or error("cannot start a run: " .. reason(ffi.errno()), 0)
end

---@return integer, integer
function libc.socket_pair()
  local fds = ffi.new "int[2]" --[[@as any]]
  granted(C.hookperf_socketpair(AF_UNIX, SOCK_STREAM + SOCK_CLOEXEC, 0, fds))
  return fds[0], fds[1]
end

---@param name string
---@return integer fd
function libc.memory_file(name)
  return granted(C.hookperf_memfd_create(name, MFD_CLOEXEC))
end

libc.close = C.hookperf_close

---@param fd integer
---@param bytes string
---@return boolean sent
function libc.send(fd, bytes)
  while #bytes > 0 do
    local sent = retrying(C.hookperf_send, fd, bytes, #bytes, MSG_NOSIGNAL)
    if sent < 0 then
      return false
    end
    bytes = bytes:sub(sent + 1)
  end
  return true
end

---@param fd integer
---@param size integer
---@return string? bytes nil if there are fewer
function libc.read(fd, size)
  local bytes, done = Bytes(size), 0 ---@type any, integer
  while done < size do
    local count = retrying(C.hookperf_read, fd, bytes + done, size - done)
    if count <= 0 then
      return nil
    end
    done = done + count
  end
  return (ffi.string(bytes, size))
end

--- All of a file, without moving the position at which another process writes to it.
---@param fd integer
---@return string
function libc.contents(fd)
  local file = assert(io.open("/proc/self/fd/" .. fd, "rb"))
  local contents = file:read "*a"
  file:close()
  return contents
end

---@param words string[]
---@param streams integer[] the descriptors for stdin, stdout and stderr
---@return integer? pid
---@return string? reason
function libc.spawn(words, streams)
  local actions, pid = ffi.new("uint64_t[?]", FILE_ACTIONS_WORDS), ffi.new "int[1]" --[[@as any]]
  local argv = ffi.new("const char *[?]", #words + 1) --[[@as any]]
  for i, word in ipairs(words) do
    argv[i - 1] = word
  end
  C.hookperf_actions_init(actions)
  for i, fd in ipairs(streams) do
    C.hookperf_actions_dup2(actions, fd, i - 1)
  end
  local errno = C.hookperf_spawn(pid, words[1], actions, nil, argv, C.hookperf_environ)
  C.hookperf_actions_destroy(actions)
  if errno ~= 0 then
    return nil, reason(errno)
  end
  return pid[0]
end

---@param pid integer
---@return integer status as waitpid gives it
function libc.wait(pid)
  local status = ffi.new "int[1]" --[[@as any]]
  retrying(C.hookperf_waitpid, pid, status, 0)
  return status[0]
end

---@param path string
---@return string? path nil if there is no such file
function libc.real_path(path)
  local resolved = Bytes(PATH_MAX)
  return C.hookperf_realpath(path, resolved) ~= nil and ffi.string(resolved) or nil
end

return libc
