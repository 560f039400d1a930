--- Open files in kernel hooks, and the system calls that move their data.
local bit = require "bit"
local hp = require "hookperf"

local S_IFMT, S_IFREG, S_IFSOCK = 0xf000, 0x8000, 0xc000

local files = {}

--- In the kernel: the `struct file` behind a descriptor, or nil.
---@param task any
---@param fd integer?
---@return any file
function files.of(task, fd)
  local open = task.files.fdt
  if fd and fd >= 0 and fd < (open.max_fds or 0) then
    local file = open.fd[fd]
    if file.f_inode.i_mode then
      return file
    end
  end
end

--- In the kernel: whether it is a plain file, and not a pipe, a socket or a device.
---@param file any
---@return boolean
function files.is_regular(file) return bit.band(file.f_inode.i_mode or 0, S_IFMT) == S_IFREG end

--- In the kernel.
---@param file any
---@return boolean
function files.is_socket(file) return bit.band(file.f_inode.i_mode or 0, S_IFMT) == S_IFSOCK end

--- The events at which system calls begin.
---@param names string as in "read,write"
---@return string
function files.entries(names) return (names:gsub("[^,]+", "syscalls:sys_enter_%0")) end

--- Those of the calls that open a file by its path.
files.opens = files.entries((hp.arch == "x86_64" and "open,creat," or "") .. "openat,openat2")

--- Runs kernel code as each read or write of a plain file returns. A copy is one of each.
---@param on_transfer fun(s: hookperf.SpanSample, file: any, is_write: boolean)
function files.on_transfer(on_transfer)
  local function moved(s, fd, is_write)
    local file = files.of(s.task, fd)
    if file and files.is_regular(file) then
      on_transfer(s, file, is_write)
    end
  end
  local reads = files.entries "read,readv,pread64,preadv,preadv2"
  local writes = files.entries "write,writev,pwrite64,pwritev,pwritev2"
  hp.span(reads, function(s) moved(s, s.fields.fd, false) end)
  hp.span(writes, function(s) moved(s, s.fields.fd, true) end)
  hp.span(files.entries "copy_file_range,splice,sendfile64", function(s)
    moved(s, s.fields.fd_in or s.fields.in_fd, false)
    moved(s, s.fields.fd_out or s.fields.out_fd, true)
  end)
end

return files
