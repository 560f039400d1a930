--- Follows block requests from the task that makes them to their completion.
local hp = require "hookperf"

local MINORS = 2 ^ 20

local block = {}

---@type table<integer, string>
local names = {}

--- Such as "sda", or "8:0" if this machine has no such disk.
---@param dev integer the kernel's number for it
---@return string
function block.disk_name(dev)
  if not names[dev] then
    local number = ("%d:%d"):format(math.floor(dev / MINORS), dev % MINORS)
    local file = io.open("/sys/dev/block/" .. number .. "/uevent")
    names[dev] = file and (file:read "*a" or ""):match "DEVNAME=([^\n]+)" or number
    if file then
      file:close()
    end
  end
  return names[dev]
end

--- Only the making of a request happens in its task: a worker may issue it, and an interrupt
--- completes it. The tracepoints know it by its disk and its first sector.
---@param on_done fun(s: any, request: any) kernel code; a request is `{ pid, comm, issued }`
function block.follow(on_done)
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
