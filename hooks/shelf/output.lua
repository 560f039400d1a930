--- Where a hook's words and files go. A file is written under another name and then renamed, so a
--- reader sees the old one or the new one, and a run that fails leaves the old one.
local ffi = require "ffi"
local hp = require "hookperf"

-- Under names of their own, which no script's cdef can contradict.
ffi.cdef [[
  int shelf_access(const char *, int) __asm__("access");
  int shelf_getpid(void) __asm__("getpid");
  int shelf_statx(int, const char *, int, unsigned, void *) __asm__("statx");
]]

local C = ffi.C --[[@as any]]
local AT_FDCWD, AT_SYMLINK_NOFOLLOW, STATX_TYPE, W_OK = -100, 0x100, 1, 2
local DIRECTORY, REGULAR = 4, 8
local CANNOT_RUN = 125

local output = {}

--- Remarks go to stderr, since stdout may be a report or the command's own.
---@param format string
---@param ... any
function output.say(format, ...)
  io.stdout:flush()
  io.stderr:write("hookperf: ", format:format(...), "\n")
end

---@param path string
---@param flags integer
---@return integer? type the top four bits of the mode; nil if there is no such file
local function type_of(path, flags)
  local status = ffi.new "struct { uint32_t before[7]; uint16_t mode; uint8_t after[226]; }"
  local found = C.shelf_statx(AT_FDCWD, path, flags, STATX_TYPE, status) == 0
  return found and math.floor((status --[[@as any]]).mode / 0x1000) or nil
end

local OVER_A_RECORDING = "It is a recording"

---@param path string
---@return boolean
local function is_recording(path)
  local stream = type_of(path, 0) == REGULAR and io.open(path, "rb")
  local magic = stream and stream:read(8)
  return stream and stream:close() and magic == "PERFILE2" or false
end

---@class shelf.File
---@field path string
---@field private draft string? nil if the path is written in place
---@field private stream file*?
---@field private problem string?
local File = {}
File.__index = File

---@param reason string as io and os give it, perhaps after a path
---@return string
function File:explain(reason)
  local text = "cannot write %s: %s; choose another path with --set output=PATH"
  return text:format(self.path, reason:match ".*: (.*)" or reason)
end

---@return file*? stream
---@return string? problem
function File:open()
  if self.path == "-" then
    return io.stdout
  end
  -- "x" refuses a link that someone has planted in a shared directory.
  return io.open(self.draft or self.path, self.draft and "wbx" or "wb" --[[@as any]])
end

--- Finds out at once whether the path can be written, and leaves nothing there. "-" is stdout.
---@param path string
---@return shelf.File? file
---@return string? problem
function output.file(path)
  local file = setmetatable({ path = path }, File)
  local kind = type_of(path, AT_SYMLINK_NOFOLLOW)
  if path == "-" then
    return file
  elseif path == "" or type_of(path, 0) == DIRECTORY then
    return nil, file:explain "It is not the name of a file"
  elseif is_recording(path) then
    return nil, file:explain(OVER_A_RECORDING)
  elseif kind and kind ~= REGULAR then -- a link, a pipe or a device, which must stay what it is
    local allowed = C.shelf_access(path, W_OK) == 0
    return allowed and file or nil, file:explain "It leads nowhere that can be written"
  end
  local draft = ("%s.%d.tmp"):format(path, C.shelf_getpid())
  file = setmetatable({ path = path, draft = draft }, File)
  local stream, problem = file:open()
  if not stream then
    return nil, file:explain(problem --[[@as string]])
  end
  stream:close()
  os.remove(draft)
  return file
end

--- A failure ends the recording; `commit` reports it.
---@param ... string
function File:write(...)
  if not self.stream and not self.problem then
    self.stream, self.problem = self:open()
  end
  if not self.problem then
    self.problem = select(2, self.stream:write(...))
  end
  if self.problem then
    hp.stop(CANNOT_RUN)
  end
end

--- Puts what was written in place. The next write starts a new version.
---@return boolean
function File:commit()
  self:write ""
  local stream, problem = self.stream, self.problem
  if stream and stream ~= io.stdout then
    local _, unflushed = stream:close()
    problem = problem or unflushed --[[@as string?]]
  end
  if stream and self.draft then
    -- This run's own recording was not there at the start.
    problem = problem or is_recording(self.path) and OVER_A_RECORDING or nil
    problem = problem or select(2, os.rename(self.draft, self.path))
    os.remove(self.draft)
  end
  self.stream, self.problem = nil, nil
  if problem then
    output.say("%s", self:explain(problem))
    hp.stop(CANNOT_RUN)
  end
  return not problem
end

--- Commits, and tells the user what to do with the file.
---@param advice string
function File:deliver(advice)
  if self:commit() and self.path ~= "-" then
    output.say("wrote %s; %s", self.path, advice)
  end
end

return output
