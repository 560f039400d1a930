-- How long each kind of file system takes to read, write, open and sync, as histograms
--
--   hookperf fslatency
--   hookperf fslatency --type xfs --interval 5 -p PID
--
-- It times the system calls on plain files, so it shows what programs wait for: the cache, locks
-- and the disk together. A copy counts as a read and as a write. An open that fails has no file
-- system, and is left out. I/O through io_uring or mapped memory is not seen.
local files = require "hookperf.files"
local hp = require "hookperf"

local wanted = hp.option("type", "", "only this kind of file system, as in ext4")
local interval = hp.option("interval", 0, "print a report every so many seconds; 0 for one", {
  min = 0,
})

local LONGEST_NAME = 32

local latency =
  hp.hist("latency", { unit = "ns", metric = "file latency", labels = { "type", "operation" } })

---@param s hookperf.SpanSample
---@param file any
---@param operation string
local function add(s, file, operation)
  local kind = file and hp.str(file.f_inode.i_sb.s_type.name, LONGEST_NAME)
  if kind and (wanted == "" or kind == wanted) then
    latency:by(kind, operation):add(s.duration)
  end
end

files.on_transfer(function(s, file, is_write) add(s, file, is_write and "write" or "read") end)

hp.span(files.opens, function(s)
  local file = files.of(s.task, s.fields.retval)
  if file and files.is_regular(file) then
    add(s, file, "open")
  end
end)

-- That of a directory counts too: it is how a new name is made to last.
hp.span(files.entries "fsync,fdatasync", function(s)
  if s.fields.retval == 0 or files.is_regular(files.of(s.task, s.fields.fd)) then
    add(s, files.of(s.task, s.fields.fd), "sync")
  end
end)

local has_printed = false

if interval > 0 then
  hp.every(interval, function()
    local drained = latency:drain()
    if #drained > 0 then
      print(drained)
      has_printed = true
    end
  end)
end

hp.on("record_end", function()
  if not has_printed and #latency:rows() == 0 then
    local kind = wanted == "" and "" or " of the type " .. wanted
    hp.notice("no file on a file system%s was used; `findmnt` shows the types", kind)
  end
end)
