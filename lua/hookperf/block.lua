--- Follows block requests from the task that makes them to their completion.
local hp = require "hookperf"
local notes = require "hookperf.runtime.notes"
local schema = require "hookperf.base.schema"

local MINORS = 2 ^ 20

local block = {}

local DISKS = schema.list(schema.record { number = schema.text, name = schema.text })

---@return { number: string, name: string }[]
local function list_disks()
  local list, file = {}, io.open "/proc/diskstats"
  for major, minor, name in (file and file:read "*a" or ""):gmatch " *(%d+) +(%d+) (%S+)[^\n]*" do
    list[#list + 1] = { number = major .. ":" .. minor, name = name }
  end
  if file then
    file:close()
  end
  return list
end

---@type table<string, string>
local names = {}

---@return { number: string, name: string }[]
local function disks() return notes.answer("disks", list_disks, DISKS) end

--- Such as "sda", or "8:0" if the machine has no such disk.
---@param dev integer the kernel's number for it
---@return string
function block.disk_name(dev)
  local number = ("%d:%d"):format(math.floor(dev / MINORS), dev % MINORS)
  if not names[number] then
    for _, disk in ipairs(disks()) do
      names[disk.number] = disk.name
    end
    names[number] = names[number] or number
  end
  return names[number]
end

--- Only the making of a request happens in its task: a worker may issue it, and an interrupt
--- completes it. The tracepoints know it by its disk and its first sector.
---@param on_done fun(s: any, request: any) kernel code; a request is `{ pid, comm, issued }`
function block.follow(on_done)
  disks() -- now, for a saved file to have them
  local requests, everyone = hp.map { name = "disk requests", size = 16384 }, { everyone = true }

  hp.kernel("block:block_getrq", function(s)
    local f = s.fields
    if f.nr_sector > 0 then
      requests[{ f.dev, f.sector }] = { pid = s.pid, comm = s.comm, issued = 0 }
    end
  end)

  -- A request that grows at its front gets another first sector.
  hp.kernel("block:block_bio_frontmerge", function(s)
    local f = s.fields
    local old = requests[{ f.dev, f.sector + f.nr_sector }]
    if old then
      requests[{ f.dev, f.sector + f.nr_sector }] = nil
      requests[{ f.dev, f.sector }] = { pid = old.pid, comm = old.comm, issued = 0 }
    end
  end, everyone)

  -- One that is appended to another never completes by itself.
  hp.kernel(
    "block:block_rq_merge",
    function(s) requests[{ s.fields.dev, s.fields.sector }] = nil end,
    everyone
  )

  hp.kernel("block:block_rq_issue", function(s)
    local f = s.fields
    local made = requests[{ f.dev, f.sector }]
    if made and f.nr_sector > 0 then
      requests[{ f.dev, f.sector }] = { pid = made.pid, comm = made.comm, issued = s.time }
    end
  end, everyone)

  hp.kernel("block:block_rq_complete", function(s)
    local f = s.fields
    local request = requests[{ f.dev, f.sector }]
    if request and f.nr_sector > 0 then
      requests[{ f.dev, f.sector }] = nil
      if request.issued > 0 then
        on_done(s, request)
      end
    end
  end, everyone)
end

return block
