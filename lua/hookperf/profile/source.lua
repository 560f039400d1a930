--- The text of source files. Their paths come from the recorded programs, and may name anything.
local ffi = require "ffi"
local report = require "hookperf.report"

local source = {}

-- Unlike `struct stat`, this is the same on every architecture.
local Status = ffi.typeof [[struct {
  uint32_t before[7]; uint16_t mode; uint64_t inode, size, after[26];
}]]
ffi.cdef 'int hp_statx(int, const char *, int, unsigned, void *) asm("statx");'

local AT_FDCWD, TYPE_AND_SIZE, REGULAR = -100, 0x201, 8
local LARGEST_FILE, LONGEST_LINE = 16 * 2 ^ 20, 200

--- Only a regular file is opened, since a pipe or a device could keep hookperf waiting.
---@param path string
---@return string text empty if there is none to be had
local function read(path)
  local status = Status() --[[@as any]]
  local is_regular = ffi.C.hp_statx(AT_FDCWD, path, 0, TYPE_AND_SIZE, status) == 0
    and math.floor(status.mode / 2 ^ 12) == REGULAR
  local stream = is_regular and status.size <= LARGEST_FILE and io.open(path, "rb")
  if not stream then
    return ""
  end
  local text = stream:read(tonumber(status.size) --[[@as integer]])
  stream:close()
  return text or ""
end

---@param path string
---@param wanted table<integer, any> by line number
---@return table<integer, string> lines those that the file has, trimmed and escaped
function source.lines_of(path, wanted)
  local lines, number = {}, 0
  for line in read(path):gmatch "([^\n]*)\n?" do
    number = number + 1
    local first = wanted[number] and line:find "%S"
    if first then
      local text = line:sub(first, first + LONGEST_LINE - 1):gsub("%s+", " "):gsub(" $", "")
      lines[number] = report.escape(text)
    end
  end
  return lines
end

return source
