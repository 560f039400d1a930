-- The files that are read and written most, by process
--
--   hookperf filetop -- COMMAND
--   hookperf filetop --interval 1 --sort writes
--
-- It counts the system calls that succeed on plain files, whether the cache or a disk serves them.
-- READ and WRITTEN are bytes. I/O through io_uring or mapped memory is not seen.
local files = require "hookperf.files"
local hp = require "hookperf"

local order = hp.option("sort", "bytes", "the order", {
  choices = { "bytes", "read", "written", "reads", "writes" },
})
local most = hp.option("rows", 20, "how many files to show", { min = 1, max = 1e9 })
local interval = hp.option("interval", 0, "print a table every so many seconds; 0 for one", {
  min = 0,
})

local PATH_MAX, LONGEST_KEY = 4096, 256

local moved = hp.summary("moved", { silent = true, metric = false })

-- A key in the kernel is short, so the rare long path is added up in user space.
local add_long = hp.user(function(pid, comm, path, is_write, bytes)
  moved:by(pid, comm, path, is_write):add(bytes)
end)

files.on_transfer(function(s, file, is_write)
  local bytes = s.fields.retval
  if bytes >= 0 then
    -- A memfd has only a name.
    local path = hp.path(file, LONGEST_KEY) or hp.str(file.f_path.dentry.d_name.name, LONGEST_KEY)
    if path and path:sub(1, 3) == "..." then
      add_long(s.pid, s.comm, hp.path(file, PATH_MAX), is_write, bytes)
    else
      moved:by(s.pid, s.comm, path, is_write):add(bytes)
    end
  end
end)

--- What each process has done to each file since the last call, in the order to show.
---@return table[]
local function take_uses()
  local uses, by_name = {}, {}
  for _, row in ipairs(moved:drain()) do
    local pid, comm, path, is_write = unpack(row.keys)
    local name = table.concat({ path, pid, comm }, "\0")
    local use = by_name[name]
    if not use then
      use = { name = name, keys = row.keys, bytes = 0 }
      use.reads, use.read, use.writes, use.written = 0, 0, 0, 0
      by_name[name], uses[#uses + 1] = use, use
    end
    use[is_write and "writes" or "reads"] = row.value.count
    use[is_write and "written" or "read"], use.bytes = row.value.total, use.bytes + row.value.total
  end
  table.sort(uses, function(a, b)
    return a[order] > b[order] or a[order] == b[order] and a.name < b.name
  end)
  return uses
end

local row = hp.columns({
  { "PID", width = 7 },
  { "COMM", width = 16 },
  { "READS", width = 8, right = true },
  { "READ", width = 12, right = true },
  { "WRITES", width = 8, right = true },
  { "WRITTEN", width = 12, right = true },
  "FILE",
}, { time = true })

local function show()
  local uses = take_uses()
  for i = 1, math.min(#uses, most) do
    local use = uses[i]
    row(use.keys[1], use.keys[2], use.reads, use.read, use.writes, use.written, use.keys[3])
  end
  if #uses > most then
    hp.notice("rows left out: %d; --rows shows more", #uses - most)
  end
end

if interval > 0 then
  hp.every(interval, show)
end
hp.on("record_end", show)
